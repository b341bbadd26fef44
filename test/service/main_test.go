// Package service_test checks levee in the shapes that services have: transactions,
// secondary keys, loaders that need a context, an off switch, and many caches.
package service_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveetest"
)

var sites = fleettest.NewSites()

func TestMain(m *testing.M) { sites.Main(m) }

type (
	row     = fleettest.Row
	cache   = levee.Cache[int64, row]
	options = levee.Options[int64, row]
)

// inBubble runs a test without Redis, in fake time.
func inBubble(t *testing.T, opts levee.ClientOptions, test func(*testing.T, *leveetest.Client)) {
	synctest.Test(t, func(t *testing.T) { test(t, leveetest.New(t, opts)) })
}

// tagged gives each row the tag "even" or "odd".
func tagged(origin *fleettest.Origin) options {
	return options{LoadMany: origin.LoadMany, Tags: func(id int64, _ row) []string { return []string{[]string{"even", "odd"}[id&1]} }}
}

// stored waits until the rows are cached in every tier.
func stored(t *testing.T, c *cache, ids ...int64) {
	t.Helper()
	_, err := c.Warm(t.Context(), fleettest.Stream(ids...), levee.WarmOptions{})
	testenv.Check(t, err)
}

func serves(ctx context.Context, t *testing.T, c *cache, want row) {
	t.Helper()
	if got, err := c.Get(ctx, want.ID); err != nil || got.Version != want.Version {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eachReadIsCountedOnce(t *testing.T, s levee.Stats) {
	t.Helper()
	equal(t, fmt.Sprintf("the answers in %+v", s), s.LocalHits+s.RedisHits+s.Misses+s.BloomRejections+s.NotCached+s.Errors, s.Reads)
}

// blockLoads holds every load until release is called.
func blockLoads(origin *fleettest.Origin) (release func()) {
	released := make(chan struct{})
	origin.SetHook(func(ctx context.Context, _ []int64) error {
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return func() { close(released) }
}
