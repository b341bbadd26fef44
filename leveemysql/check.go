package leveemysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/leveecache/levee/internal/follow"
)

// indirectEngines show rows that are written somewhere else.
var indirectEngines = []string{"FEDERATED", "MRG_MYISAM", "CONNECT", "SPIDER"}

// checkCatalog returns the mistakes in the rules, or what keeps the log from showing their tables.
func (s *source) checkCatalog(ctx context.Context, q querier, c *catalog) error {
	var mistakes []error
	for _, rules := range s.compiled.Tables {
		t := c.tableOf(rules.Name)
		if t.kind != "" {
			mistakes = append(mistakes, checkTable(rules, t, c.server["binlog_row_image"]))
			continue
		}
		existing, err := s.listTables(ctx, q, t.name.schema)
		if err != nil {
			return err
		}
		mistake := rules.NotFound(existing)
		if len(existing) == 0 && t.name.schema != "" {
			mistake = rules.Mistake(fmt.Errorf("the user sees no table in %q; if that database exists, %s", t.name.schema, grantReferences(ctx, q, t)))
		}
		mistakes = append(mistakes, mistake)
	}
	if err := errors.Join(mistakes...); err != nil {
		return err
	}
	for _, t := range c.tables {
		if t.kind == "" || t.hiddenKeys {
			return follow.Refuse("the user may not see the foreign keys of %s, whose cascades the log does not show; %s", t.name, grantReferences(ctx, q, t))
		}
	}
	return nil
}

func grantReferences(ctx context.Context, q querier, t *table) string {
	return fmt.Sprintf("have an administrator run: GRANT REFERENCES ON %s.* TO %s", quote(t.name.schema), currentUser(ctx, q))
}

// listTables names the tables of a schema as a rule would, or with no schema those of all.
func (s *source) listTables(ctx context.Context, q querier, schema string) ([]string, error) {
	where, args := "table_schema = ?", []any{schema}
	if schema == "" {
		where, args = "table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')", nil
	}
	rows, err := queryAll(ctx, q, "SELECT table_schema, table_name FROM information_schema.tables WHERE "+where+" ORDER BY 1, 2", args...)
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = strings.TrimPrefix(row[0]+"."+row[1], s.schema+".")
	}
	return names, err
}

func checkTable(rules *follow.Table, t *table, rowImage string) error {
	if t.kind == "VIEW" || slices.Contains(indirectEngines, strings.ToUpper(t.engine)) {
		return rules.Mistake(fmt.Errorf("%q shows the rows of other tables, and the log has only those: write the rules for them", rules.Name))
	}
	columns := make([]follow.Column, len(t.columns))
	for i, c := range t.columns {
		// One column that cannot be decoded hides those after it.
		if c.labels == nil && strings.Contains(c.fullType, "COMPRESSED") {
			return rules.Mistake(fmt.Errorf("column %q of %q is COMPRESSED, which levee cannot read: use page compression", c.name, rules.Name))
		}
		if strings.HasSuffix(c.fullType, "/* mariadb-5.3 */") {
			return rules.Mistake(fmt.Errorf("column %q of %q has an old format, which levee cannot read: run ALTER TABLE %s FORCE", c.name, rules.Name, quote(t.name.table)))
		}
		columns[i] = follow.Column{Name: c.name, Type: c.fullType, Kind: c.kind, Problem: c.problem(rowImage)}
	}
	return rules.Check(columns)
}

// warn logs what works, and may not be what the rules' author expects.
func (s *source) warn(c *catalog) {
	for _, t := range c.tables {
		var cleared []string
		for _, cascade := range t.cascades {
			if !cascade.onUpdate && cascade.clears() && !slices.Contains(cleared, cascade.cache) {
				cleared = append(cleared, cascade.cache)
				s.log.Warn("levee: each delete from this table will clear the cache, since the log does not show the rows that it cascades to; "+
					"to avoid that, tag values with the parent's key and add a rule with that tag", "table", t.name.String(), "cache", cascade.cache, "foreign_key", cascade.key.name)
			}
		}
	}
	for _, rule := range s.rules {
		for _, column := range c.tableOf(rule.Table).columnsNamed(rule.Key) {
			if column != nil && column.labels == nil && strings.HasSuffix(column.collation, "_ci") {
				s.log.Warn("levee: this column ignores case, and only the key that is spelled as in the row is invalidated; "+
					"if callers can spell it otherwise, give the cache Key: strings.ToLower and the rule lower(column)", "table", rule.Table, "column", column.name, "cache", rule.Cache)
			}
		}
	}
}
