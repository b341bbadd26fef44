package follow

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// maxListed is how many tables or columns an error names.
const maxListed = 50

// A Rule says what a change to a row of a table does to one cache. With neither Key
// nor Tags, it clears the cache.
type Rule struct {
	// Table is the table's name, as in "products" or "shop.products".
	Table string
	// Cache is the name that the service gives to levee.New or levee.NewIndex.
	Cache string
	// Key is the column of the cache's key, or those of a struct key in the order of its
	// fields. For a cache with a Key function it can be one template, as in Tags.
	Key []string
	// Tags are templates such as "category:{category_id}".
	Tags []string
}

// A rule is a Rule that has been parsed.
type rule struct {
	index int
	cache string
	key   *template
	tags  []template
	// keyless says that no rule gives the cache's keys, so that its Bloom filter can
	// hear of an insert only by being rebuilt.
	keyless bool
}

// Rules are parsed rules.
type Rules struct {
	// Tables has one for each name that the rules use. Two names can mean one table.
	Tables []*Table
	caches []string
	// hash is the same for the same rules in any order.
	hash uint64
}

// A Table is the rules of one table.
type Table struct {
	// Name is as the rules have it.
	Name string
	// Columns are those that the rules need, of the old row and of the new.
	Columns []string
	rules   []rule
}

// Compile parses rules. What is wrong with each is a [RuleError].
func Compile(list []Rule) (*Rules, error) {
	if len(list) == 0 {
		return nil, errors.New("there are no rules")
	}
	var (
		rs       Rules
		mistakes []error
	)
	for i, r := range list {
		parsed, err := parseRule(r)
		if err != nil {
			mistakes = append(mistakes, &RuleError{i, err})
			continue
		}
		keyed := slices.ContainsFunc(list, func(other Rule) bool { return other.Cache == r.Cache && len(other.Key) > 0 })
		parsed.index, parsed.keyless = i, !keyed
		rs.table(r.Table).add(parsed)
		if rs.hash += xxh3.HashString(fmt.Sprintf("%q%q%q%q", r.Table, r.Cache, r.Key, r.Tags)); !slices.Contains(rs.caches, r.Cache) {
			rs.caches = append(rs.caches, r.Cache)
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	return &rs, nil
}

func parseRule(r Rule) (rule, error) {
	parsed := rule{cache: r.Cache}
	switch {
	case r.Table == "":
		return parsed, errors.New("it names no table")
	case r.Cache == "":
		return parsed, errors.New("it names no cache")
	case len(r.Key) > 0:
		key, err := parseKey(r.Key)
		if err != nil {
			return parsed, fmt.Errorf("key: %w", err)
		}
		parsed.key = &key
	}
	for _, text := range r.Tags {
		tag, err := parseTemplate(text)
		if err != nil {
			return parsed, fmt.Errorf("tags: %w", err)
		}
		parsed.tags = append(parsed.tags, tag)
	}
	return parsed, nil
}

func (rs *Rules) table(name string) *Table {
	i := slices.IndexFunc(rs.Tables, func(t *Table) bool { return t.Name == name })
	if i < 0 {
		i, rs.Tables = len(rs.Tables), append(rs.Tables, &Table{Name: name})
	}
	return rs.Tables[i]
}

func (t *Table) add(r rule) {
	for _, f := range r.fields() {
		if f.index = slices.Index(t.Columns, f.column); f.index < 0 {
			f.index, t.Columns = len(t.Columns), append(t.Columns, f.column)
		}
	}
	t.rules = append(t.rules, r)
}

func (r *rule) fields() (all []*field) {
	templates := slices.Clone(r.tags)
	if r.key != nil {
		templates = append(templates, *r.key)
	}
	for _, t := range templates {
		for i := range t.fields {
			all = append(all, &t.fields[i])
		}
	}
	return all
}

// Mistake returns err as a [RuleError] of the table's first rule.
func (t *Table) Mistake(err error) error { return &RuleError{t.rules[0].index, err} }

// NotFound returns the [RuleError] for a table that is not among those that exist.
func (t *Table) NotFound(existing []string) error {
	return t.Mistake(fmt.Errorf("there is no table %q; the tables are: %s", t.Name, list(existing)))
}

// A Column is one that a table has.
type Column struct {
	Name string
	// Type is the database's name for it.
	Type string
	Kind Kind
	// Problem, if it is not empty, is why the log cannot show the column, and the fix.
	Problem string
}

// Check returns a [RuleError] for each rule that does not fit the table's columns.
func (t *Table) Check(columns []Column) error {
	var mistakes []error
	for _, r := range t.rules {
		for _, f := range r.fields() {
			if err := t.checkField(f, columns); err != nil {
				mistakes = append(mistakes, &RuleError{r.index, err})
				break
			}
		}
	}
	return errors.Join(mistakes...)
}

func (t *Table) checkField(f *field, columns []Column) error {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	i := slices.Index(names, f.column)
	if i < 0 {
		return fmt.Errorf("table %q has no column %q; its columns are: %s", t.Name, f.column, list(names))
	}
	switch c := columns[i]; {
	case c.Problem != "":
		return fmt.Errorf("column %q of %q %s", c.Name, t.Name, c.Problem)
	case c.Kind == Unknown:
		return fmt.Errorf("column %q of %q has type %s, which cannot be in a key or a tag", c.Name, t.Name, c.Type)
	case f.function != "" && !slices.Contains(functions[f.function].takes, c.Kind):
		return fmt.Errorf("column %q of %q has type %s, which %s() does not take", c.Name, t.Name, c.Type, f.function)
	}
	return nil
}

func list(names []string) string {
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > maxListed:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}
