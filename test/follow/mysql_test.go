package follow

import (
	"database/sql"
	"testing"

	_ "github.com/go-sql-driver/mysql"

	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveemysql"
)

// With semi-synchronous replication on and no replica, a commit waits between the log and the engine.
func init() {
	databases = append(databases, database{
		name: "MySQL", driver: "mysql", setup: leveemysql.Setup, follow: leveemysql.Follow,
		start: func(tb testing.TB) server {
			return testenv.NewMySQL(tb, sizedFor(tb, "--innodb-redo-log-capacity", "--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=3600000")...)
		},
		stall: stallWith("rpl_semi_sync_source_enabled"),
	}, database{
		name: "MariaDB", driver: "mysql", setup: leveemysql.Setup, follow: leveemysql.Follow,
		start: func(tb testing.TB) server {
			return testenv.NewMariaDB(tb, sizedFor(tb, "--innodb-log-file-size", "--rpl-semi-sync-master-wait-point=AFTER_SYNC", "--rpl-semi-sync-master-timeout=3600000")...)
		},
		stall: stallWith("rpl_semi_sync_master_enabled"),
	})
}

// sizedFor gives InnoDB room for a benchmark's five million rows.
func sizedFor(tb testing.TB, redoLogSize string, settings ...string) []string {
	if _, ok := tb.(*testing.B); ok {
		return append(settings, redoLogSize+"=512M", "--innodb-buffer-pool-size=1G")
	}
	return settings
}

func stallWith(variable string) func(testing.TB, *sql.DB) func() {
	return func(tb testing.TB, db *sql.DB) func() {
		execute(tb, db, "SET GLOBAL "+variable+" = ON")
		return func() { execute(tb, db, "SET GLOBAL "+variable+" = OFF") }
	}
}
