package leveemysql

import "testing"

func TestTheEffectOfAStatement(t *testing.T) {
	for want, statements := range map[effect][]string{
		noEffect: {
			"SAVEPOINT `a`", "ROLLBACK TO `a`", "GRANT SELECT ON t TO u", "ANALYZE TABLE t", "OPTIMIZE TABLE t", "FLUSH TABLES", "SET PASSWORD FOR u = 'x'",
			"CREATE UNIQUE INDEX i ON t (a)", "DROP INDEX i ON t", "CREATE DEFINER=`root`@`%` TRIGGER x AFTER INSERT ON t FOR EACH ROW DELETE FROM u",
			"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", "ALTER USER u", "CREATE DATABASE d", "CREATE OR REPLACE VIEW v AS TABLE t", "",
		},
		createsTable: {"CREATE TABLE IF NOT EXISTS t (a INT)", "CREATE TABLE _t_new LIKE t"},
		changesTables: {
			"CREATE TABLE t SELECT 1",
			"TRUNCATE t", "truncate\ttable`t`", "-- why\n# not\n/* a\nb */ALTER ONLINE IGNORE TABLE t FORCE", "/*!50100 ALTER TABLE t DROP PARTITION p */",
			"/*M!100100 DROP TABLES t */", "RENAME TABLE a TO b", "CREATE OR REPLACE TABLE t (a INT)", "REPAIR TABLE t",
			"SET STATEMENT max_statement_time=60 FOR\nALTER TABLE t FORCE", "/*!40000 DROP TABLE IF EXISTS `t`*/",
		},
		dropsSchema: {"DROP DATABASE d", "DROP SCHEMA IF EXISTS d", "CREATE OR REPLACE DATABASE d"},
		changesRows: {"UPDATE t SET a = 1", "/* x */ insert t values (1)", "SELECT `d`.`f`()", "WITH c AS (SELECT 1) DELETE FROM t", "(SELECT f())", "SOMETHING NEW"},
	} {
		for _, text := range statements {
			if got := newStatement(text, "").effect(); got != want {
				t.Errorf("%q has effect %d, want %d", text, got, want)
			}
		}
	}
}

func TestWhetherAStatementNamesATable(t *testing.T) {
	for _, c := range []struct {
		schema, text, table string
		want                bool
	}{
		{"shop", "TRUNCATE Items", "items", true},
		{"", "TRUNCATE `shop`.`items`", "items", true},
		{"shop", "DROP TABLE items_log,items", "items", true},
		{"shop", "TRUNCATE `order items`", "order items", true},
		{"shop", "TRUNCATE `a``b`", "a`b", true},
		{"shop", "TRUNCATE caf\xe9", "café", true},
		{"other", "TRUNCATE items", "items", false},
		{"shop", "DROP TABLE _items_gho, items2, éitems", "items", false},
		{"shop", "ALTER TABLE notes ADD FOREIGN KEY (item) REFERENCES `items` (id)", "items", false},
	} {
		if got := newStatement(c.text, c.schema).names(tableName{"shop", c.table}); got != c.want {
			t.Errorf("%q in %q names %q: %t", c.text, c.schema, c.table, got)
		}
	}
}
