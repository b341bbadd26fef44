// Package follow tests leveepg and leveemysql on real databases.
package follow

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/follow"
)

var sites = fleettest.NewSites()

// closers stop the servers that tests share.
var closers []func()

func TestMain(m *testing.M) {
	if config := os.Getenv(followerVariable); config != "" {
		os.Exit(runFollower(config))
	}
	fleettest.RunManyAtOnce()
	sites.Main(m, closers...)
}

// A database is a kind of server that can be followed.
type database struct {
	name   string
	driver string // of database/sql
	// start returns a server that the test has for itself, or skips the test.
	start  func(testing.TB) server
	setup  func(context.Context, string, []follow.Rule, follow.Options) ([]follow.Step, error)
	follow func(context.Context, *levee.Client, string, []follow.Rule, follow.Options) error
	// stall has the next commit reach the log, and then wait until release, unseen.
	stall func(testing.TB, *sql.DB) (release func())
}

type server interface {
	DSN() string
	Restart() error
}

// databases is filled by the file of each.
var databases []database

func (d database) open(tb testing.TB, s server) *sql.DB {
	tb.Helper()
	const connections = 16
	db, err := sql.Open(d.driver, s.DSN())
	check(tb, err)
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	tb.Cleanup(func() { db.Close() })
	return db
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func execute(tb testing.TB, db *sql.DB, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(context.WithoutCancel(tb.Context()), statement); err != nil {
			tb.Fatalf("%.200s: %v", statement, err)
		}
	}
}
