package leveemysql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/leveecache/levee/internal/follow"
)

type tableName struct{ schema, table string }

func (n tableName) String() string { return n.schema + "." + n.table }

// A table is one that has rules, or whose changes cascade to one that has.
type table struct {
	name tableName
	// kind is as in "BASE TABLE", or empty if the table does not exist or is hidden from the user.
	kind, engine string
	columns      []*column
	// parents are the foreign keys through which InnoDB changes the table's rows.
	parents []*foreignKey
	// hiddenKeys says that the user may not see what the foreign keys do.
	hiddenKeys bool

	direct   []projection
	cascades []cascade
	// layout is that of its latest rows in the log.
	layout layout
}

func (t *table) column(name string) *column {
	if i := slices.IndexFunc(t.columns, func(c *column) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
		return t.columns[i]
	}
	return nil
}

// deletes reports whether a change deletes its row. In a table that keeps its history, MariaDB
// logs that as an update of the time at which the row ends.
func (t *table) deletes(before, after image) bool {
	if t.kind != "SYSTEM VERSIONED" || !before.exists() || !after.exists() {
		return !after.exists()
	}
	rowEnd := slices.IndexFunc(t.columns, func(c *column) bool { return c.rowEnd })
	if rowEnd < 0 { // the hidden row_start and row_end follow the other columns
		rowEnd = len(t.columns) + 1
	}
	return differs(before, after, rowEnd)
}

func (t *table) columnsNamed(names []string) []*column {
	columns := make([]*column, len(names))
	for i, name := range names {
		columns[i] = t.column(name)
	}
	return columns
}

// A catalog is what information_schema says of the tables that the rules depend on. The log
// has names only under binlog_row_metadata=FULL, and never foreign keys or MariaDB's own types.
type catalog struct {
	address
	server settings
	tables map[tableName]*table // by key
}

func (c *catalog) key(name tableName) tableName {
	if c.server["lower_case_table_names"] == "0" {
		return name
	}
	return tableName{strings.ToLower(name.schema), strings.ToLower(name.table)}
}

// nameOf resolves a name as a rule has it.
func (a address) nameOf(text string) tableName {
	if schema, table, ok := strings.Cut(text, "."); ok && table != "" {
		return tableName{strings.Trim(schema, "`"), strings.Trim(table, "`")}
	}
	return tableName{a.schema, strings.Trim(text, "`")}
}

// tableOf returns the table of a rule.
func (c *catalog) tableOf(name string) *table { return c.tables[c.key(c.nameOf(name))] }

// readCatalog does not mind rules that no longer fit: what they lack is Unknown.
func (s *source) readCatalog(ctx context.Context, q querier, server settings) (*catalog, error) {
	c := &catalog{address: s.address, server: server, tables: map[tableName]*table{}}
	for _, rules := range s.compiled.Tables {
		t, err := c.read(ctx, q, s.nameOf(rules.Name))
		if err != nil {
			return nil, err
		}
		t.direct = append(t.direct, newProjection(rules, t.columnsNamed(rules.Columns)))
	}
	// A cascade can reach one rule of a table and not another, so each is taken alone.
	alone := make([]tableRule, len(s.rules))
	for i, rule := range s.rules {
		compiled, err := follow.Compile([]Rule{rule})
		if err != nil {
			return nil, err
		}
		alone[i] = tableRule{rule, c.tableOf(rule.Table), compiled.Tables[0]}
	}
	for _, rule := range alone {
		addCascades(rule, alone)
	}
	return c, nil
}

// read adds a table, and those whose changes cascade to it.
func (c *catalog) read(ctx context.Context, q querier, name tableName) (*table, error) {
	name = c.key(name)
	if t := c.tables[name]; t != nil {
		return t, nil
	}
	t := &table{name: name}
	c.tables[name] = t
	rows, err := queryAll(ctx, q, "SELECT table_type, engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", name.schema, name.table)
	if len(rows) == 0 {
		return t, err
	}
	t.kind, t.engine = rows[0][0], rows[0][1]
	// With rights on only some columns, information_schema would leave out the others and their keys.
	_, err = queryAll(ctx, q, "SHOW CREATE TABLE "+quote(name.schema)+"."+quote(name.table))
	t.hiddenKeys = errorCode(err) == mysql.ER_TABLEACCESS_DENIED_ERROR
	if t.columns, err = c.readColumns(ctx, q, name); err != nil {
		return nil, err
	}
	return t, c.readForeignKeys(ctx, q, t)
}

func (c *catalog) readColumns(ctx context.Context, q querier, name tableName) (columns []*column, _ error) {
	rows, err := queryAll(ctx, q, `SELECT column_name, ordinal_position, data_type, column_type, character_set_name, collation_name,
		COALESCE(character_octet_length, 0), column_key, generation_expression
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`, name.schema, name.table)
	for _, row := range rows {
		position, _ := strconv.Atoi(row[1]) // both are numbers in the catalog
		octets, _ := strconv.Atoi(row[6])
		col := &column{name: row[0], index: position - 1, dataType: row[2], fullType: row[3], charset: row[4], collation: row[5], octets: octets, primary: row[7] == "PRI"}
		col.rowEnd = row[8] == "ROW END"
		col.derive(c.zone)
		columns = append(columns, col)
	}
	return columns, err
}

// readForeignKeys asks twice, since for a join MariaDB would open every table.
func (c *catalog) readForeignKeys(ctx context.Context, q querier, t *table) error {
	parts, err := queryAll(ctx, q, `SELECT constraint_name, referenced_table_schema, referenced_table_name, column_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE table_schema = ? AND table_name = ? AND referenced_table_name IS NOT NULL
		ORDER BY ordinal_position`, t.name.schema, t.name.table)
	if len(parts) == 0 {
		return err
	}
	actions, err := queryAll(ctx, q, `SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints
		WHERE constraint_schema = ? AND table_name = ?`, t.name.schema, t.name.table)
	if err != nil {
		return err
	}
	t.hiddenKeys = t.hiddenKeys || len(actions) == 0
	for _, row := range actions {
		key := &foreignKey{name: row[0], onDelete: actionNamed[row[1]], onUpdate: actionNamed[row[2]]}
		var parent tableName
		for _, part := range parts {
			if part[0] == key.name {
				parent = tableName{part[1], part[2]}
				key.from, key.to = append(key.from, part[3]), append(key.to, part[4])
			}
		}
		if key.from == nil || key.onDelete == restrict && key.onUpdate == restrict {
			continue
		}
		key.sole = !slices.ContainsFunc(parts, func(part []string) bool { return part[0] != key.name && parent == tableName{part[1], part[2]} })
		if key.parent, err = c.read(ctx, q, parent); err != nil {
			return err
		}
		t.parents = append(t.parents, key)
	}
	return nil
}
