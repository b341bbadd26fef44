// Package leveepg invalidates levee's caches from PostgreSQL's own log, so that no
// write can be forgotten or lost, whoever makes it.
//
// Call [Setup] once, as a migration would be run, and [Follow] in every instance.
package leveepg

import "github.com/leveecache/levee/internal/follow"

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
