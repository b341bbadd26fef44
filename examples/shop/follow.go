package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveemysql"
	"github.com/leveecache/levee/leveepg"
)

// rules say what a row's change does to the caches. Both packages have the same types.
var rules = []leveepg.Rule{
	{Table: "products", Cache: "product", Key: []string{"id"}},
	{Table: "products", Cache: "product-by-slug", Key: []string{"lower(slug)"}}, // a new slug may be cached as absent
	{Table: "products", Cache: "listing", Tags: []string{"{category}"}},
	{Table: "orders", Cache: "order", Key: []string{"{id}"}}, // a template, since ids have one spelling whatever the collation
}

// follow invalidates what anyone writes to the database, until ctx ends. It calls
// caughtUp once that has begun. The shop's own writes still invalidate directly,
// so that a buyer's next page shows the sale.
func follow(ctx context.Context, c config, client *levee.Client, caughtUp func()) error {
	setup, run := leveepg.Setup, leveepg.Follow
	switch c.driver {
	case "mysql":
		setup, run = leveemysql.Setup, leveemysql.Follow
	case "sqlite":
		return errors.New("-follow needs -driver postgres or mysql")
	}
	opts := leveepg.Options{Name: "shop", OnStatus: func(s leveepg.Status) {
		if !s.CaughtUp.IsZero() {
			caughtUp()
		}
	}}
	if c.setup {
		steps, err := setup(ctx, c.dsn, rules, opts)
		for _, step := range steps {
			slog.Info("set up", "sql", step.SQL)
		}
		if err != nil {
			return err
		}
	}
	return run(ctx, client, c.dsn, rules, opts)
}
