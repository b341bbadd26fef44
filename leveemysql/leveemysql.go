// Package leveemysql invalidates levee's caches from the binary log of MySQL or MariaDB,
// so that no write can be forgotten or lost, whoever makes it.
//
// Call [Follow] in every instance. It writes nothing to the database.
package leveemysql

import (
	"context"
	"fmt"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/internal/follow"
)

type (
	// A Rule says what a change to a row does to one cache:
	//
	//	{Table: "products", Cache: "product", Key: []string{"id"}}
	//	{Table: "products", Cache: "listing", Tags: []string{"category:{category_id}"}}
	//	{Table: "settings", Cache: "settings"} // with neither, the cache is cleared
	//
	// Keys and tags are those of the old row and of the new. Several columns make a struct key.
	Rule = follow.Rule

	// Options has a Name for the follower's place in Redis, "levee" by default, and OnStatus,
	// a func(Status) that is called twice a second. The zero value is ready to use.
	Options = follow.Options

	// A Status says whether this instance is the Active one, up to when the fleet has
	// CaughtUp and so its Lag, how many Rows and Resets the instance has handled, and the
	// Err of its latest attempt.
	Status = follow.Status

	// A Step is the SQL of a statement that the database needs, and Why.
	Step = follow.Step

	// A SetupError has the Steps that [Setup] would run.
	SetupError = follow.SetupError

	// A RuleError has the Index of a rule, from 0, and the Err in it. Several are joined.
	RuleError = follow.RuleError
)

// Follow invalidates the client's caches as the rules say, until ctx ends, and then
// returns nil. Of the instances that call it one works, and the others stand by.
//
// The dsn is that of go-sql-driver/mysql, or a mysql:// URL with the same parameters.
//
// It returns an error if the rules do not fit the database, if the database cannot be
// followed as it is, or if the client is closed. Anything else is logged and tried again.
func Follow(ctx context.Context, client *levee.Client, dsn string, rules []Rule, opts Options) error {
	s, err := newSource(dsn, rules)
	if err != nil {
		return named(err)
	}
	caches := backend.Caches(client)
	if caches != nil {
		s.log = caches.Store.Logger
	}
	return named(follow.Run(ctx, caches, s.compiled, s, opts))
}

// SetupSQL checks what [Follow] checks, and returns the statements that [Setup] would run.
func SetupSQL(ctx context.Context, dsn string, rules []Rule, _ Options) ([]Step, error) {
	s, err := newSource(dsn, rules)
	if err != nil {
		return nil, named(err)
	}
	steps, err := s.inspect(ctx)
	return steps, named(err)
}

// Setup turns MySQL's GTIDs on if they are off, and returns the statements that it ran.
// It refuses where that could stop replication or fail a statement of the application.
// MariaDB needs no setup.
func Setup(ctx context.Context, dsn string, rules []Rule, _ Options) ([]Step, error) {
	s, err := newSource(dsn, rules)
	if err != nil {
		return nil, named(err)
	}
	steps, err := s.setUp(ctx)
	return steps, named(err)
}

func named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("leveemysql: %w", err)
}
