package leveemysql

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

// These change a whole server, so they take turns on one of their own.
func TestOnAServerOfItsOwn(t *testing.T) {
	onEachFlavor(t, func(t *testing.T, fl *flavor) {
		server := fl.own(t, map[*flavor][]string{
			onMySQL:   {"--binlog-ignore-db=unlogged", "--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=3600000"},
			onMariaDB: {"--binlog-ignore-db=unlogged", "--rpl-semi-sync-master-wait-point=AFTER_SYNC", "--rpl-semi-sync-master-timeout=3600000"},
		}[fl]...)
		for _, test := range []struct {
			name string
			run  func(*fixture, *testenv.MySQL)
		}{
			{"settings that hide changes are refused", refusesSettings},
			{"a commit that fills a file is waited for", waitsAcrossFiles},
			{"an XA transaction counts at its commit", holdsXA},
			{"an XA commit is waited for", waitsForXA},
			{"events are read in every form", readsEveryForm},
			{"a follower resumes without a search", resumesAtBookmark},
			{"a lost log clears once", clearsOnce},
			{"no session is killed after a restart", killsNobody},
		} {
			t.Run(test.name, func(t *testing.T) { test.run(newFixture(t, fl, server), server) })
		}
	})
}

// with changes a global variable until restore, or the end of the test.
func (f *fixture) with(variable, value string) (restore func()) {
	f.Helper()
	was := f.ask("SHOW GLOBAL VARIABLES LIKE '" + variable + "'")
	f.exec("SET GLOBAL " + variable + " = " + value)
	restore = sync.OnceFunc(func() { f.exec("SET GLOBAL " + variable + " = " + was) })
	f.Cleanup(restore)
	return restore
}

func refusesSettings(f *fixture, _ *testenv.MySQL) {
	f.exec("CREATE TABLE items (id INT PRIMARY KEY, category INT, note TEXT)", "CREATE DATABASE unlogged", "CREATE TABLE unlogged.items (id INT)")
	f.wantError(f.refusal(f.dsn, key("unlogged.items", "c", "id")), `leaves out the database "unlogged"`)

	restore := f.with("binlog_format", "MIXED")
	f.wantError(f.refusal(f.dsn, key("items", "c", "id")), "binlog_format is MIXED", "set binlog_format=ROW")
	restore()

	for image, columns := range map[string][2]string{"MINIMAL": {"id", "category"}, "NOBLOB": {"category", "note"}} {
		restore := f.with("binlog_row_image", image)
		_, err := SetupSQL(f.Context(), f.dsn, []Rule{key("items", "c", columns[0])}, Options{})
		f.check(err)
		f.wantError(f.refusal(f.dsn, key("items", "c", columns[1])), "set binlog_row_image=FULL")
		restore()
	}
}

// wantWait has statements reach the log and stay invisible, as they do without a
// semi-synchronous replica. Item 1 must be invalidated after they show, and not before.
func (f *fixture) wantWait(statements ...string) {
	f.Helper()
	f.fill("item 1")
	var rows uint64
	f.awaitReports(func(s *Status) { rows = s.Rows })
	var committing sync.WaitGroup
	defer committing.Wait()
	release := f.with(f.pick("rpl_semi_sync_source_enabled", "rpl_semi_sync_master_enabled"), "ON")
	defer release()
	committing.Go(func() {
		if _, err := f.db.Exec(strings.Join(statements, ";")); err != nil {
			f.Error(err)
		}
	})
	f.await("the follower to read the commit", func() bool { return f.status.Load().Rows > rows })
	f.awaitReports(func(*Status) {})
	if len(f.gone("item 1")) > 0 && f.ask("SELECT note FROM items WHERE id = 1") == "" {
		f.Error("it was invalidated while the old row could still be read")
	}
	release()
	f.await("the invalidation", func() bool { return len(f.gone("item 1")) > 0 })
}

// awaitReports gives use the next Status.
func (f *fixture) awaitReports(use func(*Status)) {
	f.Helper()
	last := f.status.Load()
	f.await("a report", func() bool { return f.status.Load() != last })
	use(f.status.Load())
}

func waitsAcrossFiles(f *fixture, _ *testenv.MySQL) {
	f.withItems()
	f.with("max_binlog_size", "4096")
	f.wantWait("UPDATE items SET note = REPEAT('x', 5000) WHERE id = 1")
}

// prepare returns once the session has quite ended, and so another can commit its transaction.
func (f *fixture) prepare(statements ...string) {
	f.Helper()
	f.exec(statements...)
	f.await("the session to end", func() bool {
		return f.ask("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()") == "0"
	})
	f.catchUp()
}

func holdsXA(f *fixture, _ *testenv.MySQL) {
	f.withItems()
	xa := func(verb, name string) string { return fmt.Sprintf("XA %s '%s', '%s', 3", verb, f.schema, name) }
	update := func(name string, id int) []string {
		return []string{xa("START", name), fmt.Sprintf("UPDATE items SET note = '%s' WHERE id = %d", name, id), xa("END", name), xa("PREPARE", name)}
	}
	f.expectOf("", "item 1", func() { f.prepare(update("a", 1)...) })
	f.expectOf("", "item 2", func() { f.prepare(update("b", 2)...) })
	f.expect("item 1, list c1", "item 2, item 9", xa("COMMIT", "a"))
	f.expect("", "item 2", xa("ROLLBACK", "b"))
	f.expect("item 2", "item 9", append(update("c", 2)[:3], xa("COMMIT", "c")+" ONE PHASE")...)

	f.expectOf("", "item 1", func() { f.prepare(update("d", 1)...) })
	f.stop()
	f.follow(itemRules...)
	f.expect("item 1", "", xa("COMMIT", "d"))
}

func waitsForXA(f *fixture, _ *testenv.MySQL) {
	f.withItems()
	f.prepare("XA START 'x'", "UPDATE items SET note = 'x' WHERE id = 1", "XA END 'x'", "XA PREPARE 'x'")
	f.wantWait("XA COMMIT 'x'")
}

func readsEveryForm(f *fixture, _ *testenv.MySQL) {
	f.withItems()
	f.exec("ALTER TABLE items MODIFY note LONGTEXT AFTER id", "INSERT INTO items VALUES (3, REPEAT('x', 9000000), 3)")
	f.catchUp()
	f.expect("item 3, list c3, list c4", allItems, "UPDATE items SET category = 4 WHERE id = 3") // in two packets

	f.with("binlog_checksum", "NONE")
	f.with("binlog_row_metadata", "FULL")
	f.with(f.pick("binlog_transaction_compression", "log_bin_compress"), "ON")
	f.expect("item 1", allItems, "UPDATE items SET note = REPEAT('x', 999) WHERE id = 1")
	f.expect(allItems, "other 9", "TRUNCATE /* "+strings.Repeat("long ", 99)+"*/ items")
}

func resumesAtBookmark(f *fixture, _ *testenv.MySQL) {
	f.withItems()
	f.fill("item 9")
	f.exec("TRUNCATE items")
	f.await("the truncation", func() bool { return len(f.gone("item 9")) > 0 })
	truncated := time.Now()
	f.await("its position", func() bool { return f.status.Load().CaughtUp.After(truncated) })
	f.stop()

	f.with("log_output", "'TABLE'")
	f.with("general_log", "ON")
	f.expectOf("item 1", allItems, func() { f.exec("INSERT INTO items (id) VALUES (1)"); f.start(itemRules...) })
	const searches = "SELECT COUNT(*) FROM mysql.general_log WHERE command_type = 'Binlog Dump GTID' OR argument LIKE 'SET @slave_connect_state%'"
	if n := f.ask(searches); n != "0" {
		f.Errorf("it asked for a GTID %s times", n)
	}
}

func clearsOnce(f *fixture, _ *testenv.MySQL) {
	f.withItems()
	const all = allItems + ", other 9"
	for _, lose := range []func(){
		func() {
			f.exec("DELETE FROM items", "FLUSH BINARY LOGS")
			status, err := readLogStatus(f.Context(), f.db)
			f.check(err)
			f.await("the purge", func() bool { // a file stays while it is being read
				f.exec("PURGE BINARY LOGS TO '"+status.end.file+"'", "DELETE FROM others", "INSERT INTO others VALUES (1)")
				first, err := queryRow(f.Context(), f.db, "SHOW BINARY LOGS")
				return err == nil && first[0] == status.end.file
			})
		},
		func() { f.exec(f.pick("RESET BINARY LOGS AND GTIDS", "RESET MASTER")) },
		func() { // another transaction comes to be at the bookmark, and those before it are gone
			was := f.ask(f.pick("SELECT @@gtid_executed", "SELECT @@gtid_binlog_state"))
			f.exec(f.pick("RESET BINARY LOGS AND GTIDS", "RESET MASTER"),
				f.pick("SET GLOBAL gtid_purged = '"+was+"99'", "SET GLOBAL gtid_binlog_state = '"+was+"99'"),
				"INSERT INTO others VALUES (2)", "INSERT INTO others VALUES (3)", "INSERT INTO others VALUES (4)")
		},
	} {
		f.stop()
		f.expectOf(all, "", func() { lose(); f.start(itemRules...) })
		f.stop()
		f.expectOf("", all, func() { f.start(itemRules...) })
	}
	if f.flavor == onMySQL { // MariaDB refuses while its log is being read
		f.expect(all, "", "RESET BINARY LOGS AND GTIDS")
		f.expect("item 1", all, "INSERT INTO items (id) VALUES (1)")
	}
}

func killsNobody(f *fixture, server *testenv.MySQL) {
	f.withItems()
	f.expectOf("item 1", allItems, func() {
		f.check(server.Restart())
		f.exec("DELETE FROM items WHERE id = 1")
	})
	if replicas, err := queryAll(f.Context(), f.db, f.pick("SHOW REPLICAS", "SHOW SLAVE HOSTS")); err != nil || len(replicas) > 0 {
		f.Errorf("the server has the replicas %q, %v", replicas, err)
	}
	f.stop()
	if kills := f.ask("SHOW GLOBAL STATUS LIKE 'Com_kill'"); kills != "0" {
		f.Errorf("%s sessions were killed", kills)
	}
	f.await("the server to end its side", func() bool {
		return f.ask("SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'") == "0"
	})
}

func TestFailover(t *testing.T) {
	onEachFlavor(t, func(t *testing.T, fl *flavor) {
		primary, replica := fl.own(t, "--server-id=1"), fl.own(t, "--server-id=2", "--log-slave-updates")
		f := newFixture(t, fl, primary)
		if fl == onMySQL {
			turnsGTIDsOn(f, replica)
		}
		host, port, err := net.SplitHostPort(primary.Addr())
		f.check(err)
		onPrimary, onReplica := f.db, f.open(replica.DSN())
		_, err = onReplica.Exec(fmt.Sprintf(f.pick(
			"FLUSH BINARY LOGS; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1; START REPLICA",
			"FLUSH BINARY LOGS; CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START SLAVE"), host, port))
		f.check(err)
		endpoint := testenv.NewProxy(t, primary.Addr())
		f.dsn = strings.Replace(f.dsn, primary.Addr(), endpoint.Addr(), 1)
		f.withItems()

		onReplica = f.open(strings.Replace(f.dsn, endpoint.Addr(), replica.Addr(), 1))
		f.await("the replica to catch up", func() bool {
			row, err := queryRow(f.Context(), onReplica, "SELECT MAX(id) FROM marks")
			return err == nil && row[0] == fmt.Sprint(f.marks)
		})
		f.expectOf("item 1", allItems, func() {
			f.db = onReplica
			f.exec("STOP REPLICA", "DELETE FROM items WHERE id = 1")
			endpoint.SetTarget(replica.Addr())
			endpoint.DropConnections()
		})

		// The former primary lacks what the other has done since. The connection for the log
		// stays with that other, and only a new one shows that the address has moved.
		f.expectOf(allItems, "", func() {
			endpoint.SetTarget(primary.Addr())
			sessions, err := queryAll(f.Context(), onReplica,
				"SELECT id FROM information_schema.processlist WHERE user = 'root' AND command NOT LIKE 'Binlog%' AND id <> CONNECTION_ID()")
			f.check(err)
			for _, session := range sessions {
				_, _ = onReplica.Exec("KILL " + session[0]) // it may have ended
			}
			f.db = onPrimary
		})
		f.expect("item 2", allItems, "DELETE FROM items WHERE id = 2")
	})
}

// turnsGTIDsOn uses a server that has nothing yet, and leaves it so.
func turnsGTIDsOn(f *fixture, server *testenv.MySQL) {
	run := func(statements string) {
		_, err := server.Exec("SET sql_log_bin = 0; " + statements)
		f.check(err)
	}
	run(`SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = OFF;
		SET GLOBAL enforce_gtid_consistency = OFF; CREATE TABLE old (id INT) ENGINE MyISAM`)
	rules := []Rule{key("old", "c", "id")}
	needed, ok := errors.AsType[*SetupError](f.refusal(server.URL(), rules...))
	if !ok || len(needed.Steps) != 4 {
		f.Fatalf("without GTIDs: %v", needed)
	}
	_, err := Setup(f.Context(), server.URL(), rules, Options{})
	f.wantError(err, "tables that are not InnoDB's", "SET PERSIST gtid_mode = ON;")

	run("ALTER TABLE old ENGINE InnoDB")
	var (
		all sync.WaitGroup
		ran [2][]Step
	)
	for i := range ran {
		all.Go(func() {
			var err error
			if ran[i], err = Setup(f.Context(), server.URL(), rules, Options{}); err != nil {
				f.Error(err)
			}
		})
	}
	all.Wait()
	if steps, err := SetupSQL(f.Context(), server.URL(), rules, Options{}); len(steps) > 0 || err != nil || len(ran[0])+len(ran[1]) != 4 {
		f.Fatalf("two setups ran %v, and left %v, %v", ran, steps, err)
	}
}
