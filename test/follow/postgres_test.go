package follow

import (
	"database/sql"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveepg"
)

// logical are the settings of a server that can be followed.
var logical = []string{"--wal_level=logical", "--max_replication_slots=100", "--max_wal_senders=100"}

var postgres = database{
	name: "PostgreSQL", driver: "pgx", setup: leveepg.Setup, follow: leveepg.Follow,
	start: func(tb testing.TB) server { return testenv.NewPostgres(tb, logical...) },
	stall: func(tb testing.TB, db *sql.DB) func() {
		configure(tb, db, "synchronous_standby_names", "absent")
		// Commits wait only once the checkpointer has seen the setting, which it has after this.
		execute(tb, db, "CHECKPOINT")
		return func() { configure(tb, db, "synchronous_standby_names", "") }
	},
}

func init() { databases = append(databases, postgres) }

// configure changes a setting of a PostgreSQL server.
func configure(tb testing.TB, db *sql.DB, name, value string) {
	tb.Helper()
	execute(tb, db, "ALTER SYSTEM SET "+name+" = '"+value+"'", "SELECT pg_reload_conf()")
	await(tb, name+" has changed", func() bool { return ask[string](tb, db, "SHOW "+name) == value })
}

func ask[T any](tb testing.TB, db *sql.DB, query string) (answer T) {
	tb.Helper()
	if err := db.QueryRowContext(tb.Context(), query).Scan(&answer); err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	return answer
}
