package fleettest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/leveecache/levee"
)

// Eventually fails the test unless the condition comes true within Patience.
func Eventually(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > Patience {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Attempt repeats an experiment that needs the scheduler's cooperation until it
// reports that it was conclusive, and fails the test if five in a row are not.
func Attempt(tb testing.TB, what string, experiment func() (conclusive bool)) {
	tb.Helper()
	const attempts = 5
	for range attempts {
		if experiment() {
			return
		}
	}
	tb.Fatalf("failed %d times to %s", attempts, what)
}

// ComesToServe waits until a cache serves that version of a row.
func ComesToServe(tb testing.TB, c *levee.Cache[int64, Row], want Row) {
	tb.Helper()
	Eventually(tb, fmt.Sprintf("%+v is served", want), func() bool {
		row, err := c.Get(tb.Context(), want.ID)
		if err != nil && !errors.Is(err, levee.ErrNotFound) {
			tb.Fatal(err)
		}
		return row.Version == want.Version
	})
}

// AwaitFilter waits until each cache uses its Bloom filter.
func AwaitFilter[K comparable, V any](tb testing.TB, caches ...*levee.Cache[K, V]) {
	tb.Helper()
	for _, c := range caches {
		Eventually(tb, "the filter is in use", func() bool { return c.Stats().Bloom.Ready })
	}
}

// AwaitStored waits until rows that a cache has just returned are in Redis. Their
// callers can be answered sooner.
func AwaitStored[K comparable, V any](tb testing.TB, c *levee.Cache[K, V], keys ...K) {
	tb.Helper()
	for _, key := range keys {
		if _, err := c.GetCached(tb.Context(), key); err != nil && !errors.Is(err, levee.ErrNotFound) {
			tb.Fatal(err)
		}
	}
}
