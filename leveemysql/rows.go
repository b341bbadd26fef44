package leveemysql

import (
	"context"
	"reflect"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/leveecache/levee/internal/follow"
)

// A layout is the types of a table's columns, as the log has them.
type layout struct {
	types []byte
	sizes []uint16
}

// An image is a row before or after a change. Without cells, there is no such row.
type image struct {
	cells []any // as go-mysql decodes them
	// skipped are the columns that a session's binlog_row_image has left out.
	skipped []int
}

func (m image) exists() bool { return m.cells != nil }

func (m image) has(column int) bool {
	return column < len(m.cells) && !slices.Contains(m.skipped, column)
}

// differs reports whether an update may have changed a column.
func differs(before, after image, column int) bool {
	return after.has(column) && (!before.has(column) || !reflect.DeepEqual(before.cells[column], after.cells[column]))
}

// A projection takes the values that some rules need from the rows of a table.
type projection struct {
	rules *follow.Table
	// columns has one for each of the rules' Columns, or nil if the table does not show it.
	columns       []*column
	before, after []follow.Value // reused
}

func newProjection(rules *follow.Table, columns []*column) projection {
	return projection{rules, columns, make([]follow.Value, len(columns)), make([]follow.Value, len(columns))}
}

// of returns a change that is valid until the next call.
func (p *projection) of(before, after image) change {
	c := change{table: p.rules}
	if before.exists() {
		c.before = p.fill(p.before, before, image{})
	}
	if after.exists() {
		c.after = p.fill(p.after, after, before) // what an update leaves out is unchanged
	}
	return c
}

func (p *projection) fill(values []follow.Value, from, otherwise image) []follow.Value {
	for i, c := range p.columns {
		switch {
		case c != nil && from.has(c.index):
			values[i] = c.value(from.cells[c.index])
		case c != nil && otherwise.has(c.index):
			values[i] = c.value(otherwise.cells[c.index])
		default:
			values[i] = follow.Value{}
		}
	}
	return values
}

func (r *reader) applyRows(ctx context.Context, rows *replication.RowsEvent, body []byte) error {
	t, err := r.tableOf(ctx, rows.Table)
	if t == nil || err != nil {
		return err
	}
	if rows.Decode(body) != nil {
		r.reset(t, "the rows of "+t.name.String()+" cannot be decoded")
		return nil //nolint:nilerr // reading it again would be no better
	}
	for i := 0; i < len(rows.Rows) && err == nil; i++ {
		row := image{rows.Rows[i], rows.SkippedColumns[i]}
		switch rows.Type() {
		case replication.EnumRowsEventTypeInsert:
			err = r.applyRow(ctx, t, image{}, row)
		case replication.EnumRowsEventTypeDelete:
			err = r.applyRow(ctx, t, row, image{})
		default: // the old row, then the new
			i++
			err = r.applyRow(ctx, t, row, image{rows.Rows[i], rows.SkippedColumns[i]})
		}
	}
	return err
}

// tableOf returns nil for a table that no rule depends on.
func (r *reader) tableOf(ctx context.Context, m *replication.TableMapEvent) (*table, error) {
	name := r.catalog.key(tableName{string(m.Schema), string(m.Table)})
	t := r.catalog.tables[name]
	if t == nil {
		return nil, nil
	}
	was := t.layout
	if slices.Equal(was.types, m.ColumnType) && slices.Equal(was.sizes, m.ColumnMeta) {
		return t, nil
	}
	if t.layout = (layout{m.ColumnType, m.ColumnMeta}); was.types == nil { // with no earlier rows to compare
		columns, err := r.catalog.readColumns(ctx, r.db, name)
		if err != nil || reflect.DeepEqual(columns, t.columns) {
			return t, err
		}
	}
	r.reset(t, t.name.String()+" has other columns than it had")
	err := r.reloadCatalog(ctx)
	return r.catalog.tables[name], err
}

func (r *reader) applyRow(ctx context.Context, t *table, before, after image) error {
	for i := range t.direct {
		if err := r.emit(ctx, t.direct[i].of(before, after)); err != nil {
			return err
		}
	}
	for i := range t.cascades {
		if c := &t.cascades[i]; c.follows(before, after) {
			if err := r.emit(ctx, c.change(before, after)); err != nil {
				return err
			}
		}
	}
	return nil
}
