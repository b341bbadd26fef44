// Package penetration_test checks that absent and malformed keys stay away from
// the origin, and that no row is hidden for it.
package penetration_test

import (
	"errors"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

var sites = fleettest.NewSites()

func TestMain(m *testing.M) { sites.Main(m) }

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

// filtered turns spot checks off, so that they cannot find what the filter hides.
// Its false positives are too rare to do so either.
func filtered(origin *fleettest.Origin) options {
	return options{
		LoadMany: origin.LoadMany,
		Bloom:    levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off, FalsePositiveRate: 1e-8},
	}
}

// join opens an instance and waits for its filter.
func join(tb testing.TB, fleet *fleettest.Fleet, opts options) *cache {
	tb.Helper()
	c := fleettest.Caches(fleet, 1, opts)[0]
	fleettest.AwaitFilter(tb, c)
	return c
}

func finds(tb testing.TB, c *cache, id int64) bool {
	tb.Helper()
	_, err := c.Get(tb.Context(), id)
	if err != nil && !errors.Is(err, levee.ErrNotFound) {
		tb.Fatal(err)
	}
	return err == nil
}
