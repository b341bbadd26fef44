// Package leveepg invalidates levee's caches from PostgreSQL's own log, so that no
// write can be forgotten or lost, whoever makes it.
//
// Call [Setup] once, as a migration would be run, and [Follow] in every instance.
package leveepg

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

	// Options has a Name for the slot and the publication, "levee" by default, and OnStatus,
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

// Follow invalidates what the rules name, after each commit, until ctx ends. Then it
// returns nil. Every instance of a service may call it: one works, and another takes over
// if that one stops. The DSN is one for pgx, of the primary and a role with REPLICATION.
//
// It first checks the database, and returns what waiting would not fix, such as a
// [SetupError] or a [RuleError]. From then on it outlasts every failure, which it logs and
// shows in the [Status], and returns early only when the client is closed.
func Follow(ctx context.Context, client *levee.Client, dsn string, rules []Rule, opts Options) error {
	db, err := withRules(dsn, rules, opts)
	if err != nil {
		return named(err)
	}
	caches := backend.Caches(client)
	db.temporary = caches != nil && !caches.Fleet.Shared()
	return named(follow.Run(ctx, caches, db.rules, db, opts))
}

// SetupSQL returns the statements that [Setup] would run, and changes nothing.
func SetupSQL(ctx context.Context, dsn string, rules []Rule, opts Options) ([]Step, error) {
	db, err := withRules(dsn, rules, opts)
	if err != nil {
		return nil, named(err)
	}
	return db.administer(ctx, (*admin).needed)
}

// Setup makes the publication, gives tables the replica identity that the rules need, and
// caps the log that a slot can hold back. It returns the statements that it has run, also
// with an error. It may be run again, and by several instances at once. The role has to
// own the tables.
func Setup(ctx context.Context, dsn string, rules []Rule, opts Options) ([]Step, error) {
	db, err := withRules(dsn, rules, opts)
	if err != nil {
		return nil, named(err)
	}
	return db.administer(ctx, (*admin).setUp)
}

// Remove drops the slot and the publication, and gives tables their former replica
// identity. It returns the statements that it has run. It fails while a follower works.
func Remove(ctx context.Context, dsn string, opts Options) ([]Step, error) {
	db, err := newDatabase(dsn, opts)
	if err != nil {
		return nil, named(err)
	}
	return db.administer(ctx, (*admin).remove)
}

func withRules(dsn string, rules []Rule, opts Options) (*database, error) {
	db, err := newDatabase(dsn, opts)
	if err == nil {
		db.rules, err = follow.Compile(rules)
	}
	return db, err
}

func named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("leveepg: %w", err)
}
