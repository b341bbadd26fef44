package leveemysql

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
)

// withItems follows two tables. "item 9" and "list c9" have no row, so they go only with their whole cache.
func (f *fixture) withItems() {
	f.Helper()
	f.exec("CREATE TABLE items (id INT PRIMARY KEY, category INT DEFAULT 5, note TEXT)", "INSERT INTO items VALUES (1, 1, ''), (2, 2, '')",
		"CREATE TABLE others (id INT PRIMARY KEY)", "CREATE TABLE items_log (id INT, note JSON)")
	f.follow(itemRules...)
}

var itemRules = []Rule{key("items", "item", "id"), tag("items", "list", "c{category}"), key("others", "other", "id")}

const allItems = "item 9, list c9"

func TestAChangeInvalidatesItsOldAndNewRow(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.withItems()
		f.expect("item 3, list c1", "item 1, list c2, other 3", "INSERT INTO items VALUES (3, 1, '')")
		f.expect("item 1, item 4, list c1, list c4", "item 2, list c2", "UPDATE items SET id = 4, category = 4 WHERE id = 1")
		f.expect("item 2, list c2", "item 3, list c1", "DELETE FROM items WHERE id = 2")
		f.expect("", "item 3, list c1", "BEGIN", "DELETE FROM items", "ROLLBACK", `INSERT INTO items_log VALUES (3, '{"a": 1}')`)
		f.expect("item 3, other 7", "item 4", "BEGIN", "DELETE FROM items WHERE id = 3", "SAVEPOINT s", "DELETE FROM items",
			"ROLLBACK TO s", "INSERT INTO others VALUES (7)", "COMMIT")
		f.expect("item 4", "item 9", "UPDATE items SET note = 'x'", "FLUSH BINARY LOGS")
		if f.flavor == onMySQL {
			f.expect("item 4", "item 9", "SET gtid_next = 'AUTOMATIC:tagged'", "UPDATE items SET note = 'y'")
		} else {
			f.expect("item 4", "item 9", "SET gtid_domain_id = 7", "UPDATE items SET note = 'y'")
		}
		f.stop()
		f.expectOf("item 4", "item 9", func() { f.exec("DELETE FROM items"); f.start(itemRules...) })
	})
}

func TestTablesWithoutTransactionsOrWithHiddenColumns(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.exec("CREATE TABLE plain (id INT) ENGINE MyISAM",
			"CREATE TABLE computed (secret INT INVISIBLE, n INT, twice INT AS (2 * n) VIRTUAL, thrice INT AS (3 * n) STORED, id INT PRIMARY KEY, doc JSON) PARTITION BY HASH (id) PARTITIONS 2",
			f.pick("ALTER TABLE computed ADD INDEX ((n + 1))", "SET system_versioning_alter_history = KEEP; ALTER TABLE computed ADD SYSTEM VERSIONING"),
			"ALTER TABLE computed ADD later INT DEFAULT 77")
		f.follow(key("plain", "plain", "id"), key("computed", "computed", "twice", "thrice", "id", "later"))
		f.expect("plain 1", "plain 9", "INSERT INTO plain VALUES (1)")
		f.expect("", "plain 9", "CREATE TABLE unfollowed (a VARCHAR(300) "+f.pick("", "COMPRESSED")+", b BLOB, c POINT, d DECIMAL(9, 2))",
			"INSERT INTO unfollowed VALUES ('a', 'b', POINT(1, 2), 3)")
		f.expect("computed 4:6:1:77", "computed 9", `INSERT INTO computed (n, id, doc) VALUES (2, 1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 99)))`)
		f.expect("computed 4:6:1:77", "computed 9", f.pick("SET binlog_row_value_options = PARTIAL_JSON", "DO 0"), "UPDATE computed SET doc = JSON_SET(doc, '$.a', 2)")
		f.expect("computed 4:6:1:77", "computed 9", "DELETE FROM computed")
	})
}

func TestAMinimalImageClearsOnlyWhatItHides(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.withItems()
		const minimal = "SET binlog_row_image = MINIMAL"
		f.expect("item 1, list c9", "item 9", minimal, "UPDATE items SET category = 3 WHERE id = 1")
		f.expect("item 1, item 6, list c9", "item 9", minimal, "UPDATE items SET id = 6 WHERE id = 1")
		f.expect("item 2, list c9", "item 9", minimal, "DELETE FROM items WHERE id = 2")
		f.expect("item 7, list c5", "item 9", minimal, "INSERT INTO items (id) VALUES (7)")
	})
}

func TestAWriteLoggedAsTextClearsItsDatabase(t *testing.T) {
	onEach(t, func(f *fixture) {
		elsewhere := f.schema + "_2"
		f.exec("CREATE DATABASE "+elsewhere, "CREATE TABLE "+elsewhere+".items (id INT)")
		f.withItems()
		f.exec("CREATE TRIGGER hidden AFTER INSERT ON items_log FOR EACH ROW DELETE FROM items WHERE id = NEW.id")
		const asText, all = "SET binlog_format = STATEMENT", allItems + ", other 9"
		f.expect(all, "", asText, "INSERT INTO items_log (id) VALUES (1)")
		f.expect(all, "", asText, "USE "+elsewhere, "UPDATE "+f.schema+".items SET note = 'x'")
		f.expect("", all, asText, "USE "+elsewhere, "INSERT INTO items VALUES (1)")

		file := filepath.Join(f.TempDir(), "rows.txt")
		f.check(os.WriteFile(file, []byte("8\t8\tloaded\n"), 0o600))
		driver.RegisterLocalFile(file)
		f.expect(all, "", "SET GLOBAL local_infile = ON", asText, "LOAD DATA LOCAL INFILE '"+file+"' INTO TABLE items")
		f.expect("item 8", "item 9", "DELETE FROM items WHERE id = 8")
	})
}

func TestSchemaChanges(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.withItems()
		f.expect("", allItems, "CREATE INDEX by_category ON items (category)", "ANALYZE TABLE items", "TRUNCATE items_log", "CREATE TABLE IF NOT EXISTS items (id INT)",
			"CREATE VIEW cheap AS SELECT * FROM items", "CREATE TABLE notes (item INT, FOREIGN KEY (item) REFERENCES items (id))", "DROP TABLE notes")
		f.expect(allItems, "other 9", "/* a migration */ ALTER TABLE `items` ADD first INT DEFAULT 9 FIRST")
		f.expect("item 1, list c1", allItems, "UPDATE items SET note = 'x' WHERE id = 1")
		f.expect(allItems, "other 9", "CREATE TABLE shadow AS SELECT category, id FROM items", "RENAME TABLE items TO former, shadow TO items")
		f.expect("item 2, list c2", allItems, "DELETE FROM items WHERE id = 2")
		f.expect(allItems, "other 9", "USE levee", "TRUNCATE "+f.schema+".items")

		f.exec("ALTER TABLE others PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN MAXVALUE)")
		f.catchUp()
		f.expect("other 9", allItems, "ALTER TABLE others DROP PARTITION low")

		f.expect(allItems, "other 9", "SET sql_log_bin = 0", "ALTER TABLE items ADD unlogged INT FIRST", "SET sql_log_bin = 1", "INSERT INTO items VALUES (9, 1, 1)")
		f.expect("item 1, list c1", allItems, "DELETE FROM items")
		f.expect(allItems, "other 9", "SET sql_log_bin = 0", "ALTER TABLE items DROP unlogged", "SET sql_log_bin = 1", "INSERT INTO items VALUES (1, 1)")

		f.expect(allItems, "other 9", "ALTER TABLE items DROP category")
		f.expect("item 3, list c9", "item 9", "INSERT INTO items (id) VALUES (3)")
		f.await("the fault to show", func() bool { return strings.Contains(fmt.Sprint(f.status.Load().Err), `no column "category"`) })

		f.expect(allItems, "other 9", "DROP TABLE items")
		f.expect("item 1, list c2", allItems, "CREATE TABLE items (category INT, id INT)", "INSERT INTO items VALUES (2, 1)")
		f.await("the fault to pass", func() bool { return f.status.Load().Err == nil })
	})
}

func TestRowsFromBeforeASchemaChangeAreNotMissed(t *testing.T) {
	onEach(t, func(f *fixture) {
		f.withItems()
		f.stop()
		f.expectOf("item 1, list c1", "other 9", func() {
			f.exec("UPDATE items SET category = 7 WHERE id = 1", "ALTER TABLE items MODIFY category INT FIRST")
			f.start(itemRules...)
		})
		f.expect("item 1, list c7", allItems, "DELETE FROM items WHERE id = 1")
	})
}

func TestCompressedTransactions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, onMySQL, onMySQL.shared.Get(t))
	f.withItems()
	const compress = "SET binlog_transaction_compression = ON, cte_max_recursion_depth = 5000"
	f.expect("item 10, item 2000, item 1, other 4", "item 9", compress, "BEGIN",
		"INSERT INTO items WITH RECURSIVE n AS (SELECT 10 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 2000) SELECT i, 1, REPEAT('x', 200) FROM n",
		"INSERT INTO others VALUES (4)", "DELETE FROM items WHERE id = 1", "COMMIT")
	f.expect("item 2", "item 9", compress, "UPDATE items SET note = REPEAT('y', 999) WHERE id = 2")
}
