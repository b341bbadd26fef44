// Package invalidation_test checks what a real service meets: tags, Clear, other
// writers, deploys, replicas, and the types of its values and keys.
package invalidation_test

import (
	"fmt"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

var sites = fleettest.NewSites()

func TestMain(m *testing.M) { sites.Main(m) }

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

var noLocalTier = levee.LocalOptions{MaxBytes: levee.Off}

// tagged gives each row the tag "even" or "odd", and one of its own.
func tagged(origin *fleettest.Origin) options {
	return options{LoadMany: origin.LoadMany, Tags: func(id int64, _ fleettest.Row) []string {
		return []string{[]string{"even", "odd"}[id&1], fmt.Sprint("row:", id)}
	}}
}

// pair returns two instances, or on memory:// the same one twice.
func pair(fleet *fleettest.Fleet, opts options) (writer, other *cache) {
	if fleet.URL == "memory://" {
		c := fleettest.Caches(fleet, 1, opts)[0]
		return c, c
	}
	caches := fleettest.Caches(fleet, 2, opts)
	return caches[0], caches[1]
}

func get[K comparable, V any](tb testing.TB, c *levee.Cache[K, V], key K) V {
	tb.Helper()
	value, err := c.Get(tb.Context(), key)
	testenv.Check(tb, err)
	return value
}

func serves(t *testing.T, c *cache, want fleettest.Row) {
	t.Helper()
	if got := get(t, c, want.ID); got.Version != want.Version {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func holdLoad(t *testing.T, origin *fleettest.Origin, c *cache, id int64) (finish func()) {
	return origin.HoldLoad(t, func() { _, _ = c.Get(t.Context(), id) })
}
