package fleet_test

import (
	"context"

	"github.com/leveecache/levee/internal/fleettest"
)

// A method is one way to tell a cache that a row has changed.
type method struct {
	name string
	call func(context.Context, *cache, fleettest.Row) error
}

var (
	invalidate = method{"Invalidate", func(ctx context.Context, c *cache, row fleettest.Row) error {
		return c.Invalidate(ctx, row.ID)
	}}
	set = method{"Set", func(ctx context.Context, c *cache, row fleettest.Row) error {
		return c.Set(ctx, row.ID, row)
	}}
	markStale = method{"MarkStale", func(ctx context.Context, c *cache, row fleettest.Row) error {
		return c.MarkStale(ctx, row.ID)
	}}
	invalidateTags = method{"InvalidateTags", func(ctx context.Context, c *cache, row fleettest.Row) error {
		return c.InvalidateTags(ctx, tagOf(row.ID))
	}}
	clearAll = method{"Clear", func(ctx context.Context, c *cache, _ fleettest.Row) error {
		return c.Clear(ctx)
	}}

	keyedMethods = []method{invalidate, set, markStale}
	methods      = []method{invalidate, set, markStale, invalidateTags, clearAll}
)
