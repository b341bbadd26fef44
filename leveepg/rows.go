package leveepg

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/leveecache/levee/internal/follow"
)

// A relation is a table or a partition, as the stream has described it.
type relation struct {
	*pglogrepl.RelationMessage
	// targets are the rules that concern it, according to catalog.
	targets []target
	catalog *catalog
}

// A target finds the columns of a table's rules in the rows of a relation.
type target struct {
	rules  *follow.Table
	fields []field
	// keyed says that all are in the replica identity.
	keyed         bool
	before, after []follow.Value
}

// A field is a column's place in a row. Its kind is Unknown if the row lacks it.
type field struct {
	place      int
	kind       follow.Kind
	inIdentity bool
}

// noRules stands for a relation that the catalog does not have. That may be a partition which
// is about to appear there, and the reset that follows must wait for its rows to be visible.
var noRules = []target{{rules: &follow.Table{}}}

func (s *stream) applyMessage(ctx context.Context, message pglogrepl.Message) error {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage: // which is sent only after the commit
		s.inTransaction = true
		s.sink.Begin(xid(m.Xid))
	case *pglogrepl.CommitMessage:
		s.inTransaction = false
		s.advance(lsn(m.TransactionEndLSN))
	case *pglogrepl.RelationMessage:
		s.relations[m.RelationID] = &relation{RelationMessage: m}
	case *pglogrepl.InsertMessage:
		return s.applyRow(ctx, m.RelationID, nil, m.Tuple, false)
	case *pglogrepl.UpdateMessage:
		return s.applyRow(ctx, m.RelationID, m.OldTuple, m.NewTuple, true)
	case *pglogrepl.DeleteMessage:
		return s.applyRow(ctx, m.RelationID, m.OldTuple, nil, true)
	case *pglogrepl.TruncateMessage:
		for _, id := range m.RelationIDs {
			for _, t := range s.targetsOf(id) {
				s.sink.Reset(t.rules, fmt.Sprintf("table %q was truncated", t.rules.Name))
			}
		}
	}
	return nil
}

// applyRow takes a row that existed before the change or did not. An update has no old tuple
// if the replica identity is unchanged.
func (s *stream) applyRow(ctx context.Context, id uint32, old, tuple *pglogrepl.TupleData, existed bool) error {
	for _, t := range s.targetsOf(id) {
		var before, after []follow.Value
		if tuple != nil {
			after = t.after
			for i, f := range t.fields {
				after[i] = f.valueIn(tuple)
			}
		}
		if existed && (old != nil || !t.keyed) {
			before = t.before
			for i, f := range t.fields {
				before[i] = f.oldValue(old, tuple)
				if after != nil && after[i].Kind == follow.Unknown { // it is stored out of line, and unchanged
					after[i] = before[i]
				}
			}
		}
		if err := s.sink.Row(ctx, t.rules, before, after); err != nil {
			return err
		}
	}
	return nil
}

// oldValue knows only the replica identity. An old tuple has NULL for any other column.
func (f field) oldValue(old, tuple *pglogrepl.TupleData) follow.Value {
	switch {
	case !f.inIdentity:
		return follow.Value{}
	case old == nil:
		return f.valueIn(tuple)
	}
	return f.valueIn(old)
}

func (f field) valueIn(tuple *pglogrepl.TupleData) follow.Value {
	if f.kind == follow.Unknown {
		return follow.Value{}
	}
	switch c := tuple.Columns[f.place]; c.DataType {
	case pglogrepl.TupleDataTypeNull:
		return follow.Value{Kind: f.kind, Null: true}
	case pglogrepl.TupleDataTypeText:
		return parseValue(f.kind, string(c.Data))
	}
	return follow.Value{}
}

func (s *stream) targetsOf(id uint32) []target {
	r, c := s.relations[id], s.catalog.Load()
	if r == nil { // the server describes a relation before its first row
		return noRules
	}
	if r.catalog != c {
		r.catalog, r.targets = c, nil
		for i := range c.tables {
			if t := &c.tables[i]; slices.ContainsFunc(t.Members, func(m member) bool { return m.OID == id }) {
				r.targets = append(r.targets, r.targetOf(t))
			}
		}
	}
	if len(r.targets) == 0 {
		return noRules
	}
	return r.targets
}

// targetOf does without a column whose type is no longer what it was in the log.
func (r *relation) targetOf(t *table) target {
	const partOfIdentity = 1
	n := len(t.rules.Columns)
	made := target{rules: t.rules, keyed: true, fields: make([]field, n), before: make([]follow.Value, n), after: make([]follow.Value, n)}
	for i, name := range t.rules.Columns {
		place := slices.IndexFunc(r.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })
		now := slices.IndexFunc(t.Columns, func(c column) bool { return c.Name == name })
		if place >= 0 && now >= 0 && t.Columns[now].TypeOID == r.Columns[place].DataType {
			made.fields[i] = field{place, t.Columns[now].kind(), r.Columns[place].Flags&partOfIdentity != 0}
		}
		made.keyed = made.keyed && made.fields[i].inIdentity
	}
	return made
}
