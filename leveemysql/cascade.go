package leveemysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/leveecache/levee/internal/follow"
)

// An action is what a foreign key does to the rows that point to a changed one.
type action uint8

const (
	restrict action = iota
	propagate
	setNull
)

var actionNamed = map[string]action{"CASCADE": propagate, "SET NULL": setNull}

type foreignKey struct {
	name   string
	parent *table
	// from are the child's columns, and to the parent's.
	from, to           []string
	onDelete, onUpdate action
	// sole says that the child has no other key to that parent, whatever its actions.
	sole bool
}

// A tableRule is one rule, compiled on its own, and its table.
type tableRule struct {
	Rule
	table    *table
	compiled *follow.Table
}

// A cascade is what a change to a row does to a rule of another table. The log does not have
// the rows that InnoDB changes for a foreign key. Of their columns, those in the key are known
// from the parent's row, and a rule that needs any other has its cache cleared.
type cascade struct {
	projection
	cache string
	// key is the one that points to the table of the change.
	key *foreignKey
	// onUpdate says that it follows an update of the key's columns, and not a delete.
	onUpdate bool
	// moves says that the rule's columns get new values, and nulls that those are NULL.
	moves, nulls bool
}

func (c *cascade) follows(before, after image) bool {
	if !c.onUpdate {
		return c.key.parent.deletes(before, after)
	}
	return before.exists() && after.exists() && slices.ContainsFunc(c.key.to, func(name string) bool {
		column := c.key.parent.column(name)
		return column == nil || differs(before, after, column.index)
	})
}

func (c *cascade) change(before, after image) change {
	if c.moves && !c.nulls {
		return c.of(before, after)
	}
	changed := c.of(before, image{})
	if c.moves {
		for i, column := range c.columns {
			if c.after[i] = (follow.Value{}); column != nil {
				c.after[i] = column.value(nil)
			}
		}
		changed.after = c.after
	}
	return changed
}

// clears reports whether the parent's row lacks some of what the rule needs.
func (c *cascade) clears() bool { return slices.Contains(c.columns, nil) }

// addCascades gives each table above that of a rule its cascades to that rule.
func addCascades(r tableRule, all []tableRule) {
	w := walk{rule: r, seen: map[string]bool{}}
	own := r.table.columnsNamed(r.compiled.Columns)
	for _, key := range r.table.parents {
		moves := overlap(key.from, r.compiled.Columns)
		if deletes := key.onDelete == propagate; key.onDelete != restrict && (moves && !deletes || !isTagged(r, key, all)) {
			w.add(cascade{key: key, moves: moves && !deletes, nulls: !deletes}, own)
		}
		if key.onUpdate != restrict {
			w.add(cascade{key: key, onUpdate: true, moves: moves, nulls: key.onUpdate == setNull}, own)
		}
	}
}

// isTagged reports whether the rules themselves cover a parent's deletion: with tags made of
// the parent's key, for the cache that has the children by their own keys. A tag does not say
// which relation it stands for, so there must be only one: a post that is tagged with its
// author is not reached by deleting its editor, or a user who likes it.
func isTagged(r tableRule, key *foreignKey, all []tableRule) bool {
	ambiguous := !key.sole || slices.ContainsFunc(all, func(other tableRule) bool {
		return other.table != r.table && other.Cache == r.Cache && len(other.Key) > 0
	})
	return len(r.Tags) == 0 && len(r.Key) > 0 && key.parent != r.table && !ambiguous && slices.ContainsFunc(all, func(other tableRule) bool {
		return other.table == key.parent && other.Cache == r.Cache && len(other.Key) == 0 &&
			!slices.ContainsFunc(key.to, func(name string) bool { return indexOf(other.compiled.Columns, name) < 0 })
	})
}

// A walk goes up the foreign keys, which can form a circle.
type walk struct {
	rule tableRule
	seen map[string]bool
}

// add takes a cascade, and the rule's columns as they are in the child of its key.
func (w *walk) add(c cascade, inChild []*column) {
	parent, inParent := c.key.parent, make([]*column, len(inChild))
	state := fmt.Sprintf("%p %t %t %t", c.key, c.onUpdate, c.moves, c.nulls)
	for i, column := range inChild {
		if column != nil {
			if at := indexOf(c.key.from, column.name); at >= 0 {
				inParent[i] = parent.column(c.key.to[at])
			}
		}
		state += fmt.Sprintf(" %p", inParent[i])
	}
	if w.seen[state] {
		return
	}
	w.seen[state] = true
	c.projection, c.cache = newProjection(w.rule.compiled, inParent), w.rule.Cache
	parent.cascades = append(parent.cascades, c)

	for _, up := range parent.parents {
		if !c.onUpdate && up.onDelete == propagate {
			w.add(cascade{key: up, moves: c.moves, nulls: c.nulls}, inParent)
		}
		if !c.onUpdate || !overlap(up.from, c.key.to) {
			continue
		}
		if up.onDelete == setNull {
			w.add(cascade{key: up, moves: c.moves, nulls: true}, inParent)
		}
		if up.onUpdate != restrict {
			w.add(cascade{key: up, onUpdate: true, moves: c.moves, nulls: c.nulls || up.onUpdate == setNull}, inParent)
		}
	}
}

func indexOf(columns []string, name string) int {
	return slices.IndexFunc(columns, func(c string) bool { return strings.EqualFold(c, name) })
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return indexOf(b, name) >= 0 })
}
