// Package penetration_test checks that absent and malformed keys stay away from
// the origin, and that no row is hidden for it.
package penetration_test

import (
	"errors"
	"flag"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

var (
	full  = flag.Bool("full", false, "run at the sizes that docs/penetration.md reports")
	sites = fleettest.NewSites()
)

func TestMain(m *testing.M) {
	defer sites.Close()
	m.Run()
}

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

func sized(usual, whenFull int64) int64 {
	if *full {
		return whenFull
	}
	return usual
}

// filtered turns spot checks off, so that they cannot find what the filter hides.
// Its false positives are too rare to do so either.
func filtered(origin *fleettest.Origin) options {
	return options{
		LoadMany: origin.LoadMany,
		Bloom:    levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off, FalsePositiveRate: 1e-8},
	}
}

func awaitFilter[K comparable, V any](tb testing.TB, caches ...*levee.Cache[K, V]) {
	tb.Helper()
	for _, c := range caches {
		fleettest.Eventually(tb, "the filter is in use", func() bool { return c.Stats().Bloom.Ready })
	}
}

// join opens an instance and waits for its filter.
func join(tb testing.TB, fleet *fleettest.Fleet, opts options) *cache {
	tb.Helper()
	c := fleettest.Caches(fleet, 1, opts)[0]
	awaitFilter(tb, c)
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

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
