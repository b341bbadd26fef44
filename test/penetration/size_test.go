package penetration_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

func TestTheFilterIsSmallAndKeepsToItsRate(t *testing.T) {
	t.Run("integers", func(t *testing.T) { checkSizeAndRate(t, func(i int64) int64 { return i }) })
	t.Run("UUIDs", func(t *testing.T) {
		checkSizeAndRate(t, func(i int64) uuid.UUID { return uuid.NewMD5(uuid.NameSpaceOID, strconv.AppendInt(nil, i, 10)) })
	})
}

func checkSizeAndRate[K comparable](t *testing.T, key func(int64) K) {
	rows, probes := fleettest.Sized(20_000, 1_000_000), fleettest.Sized(40_000, 1_000_000)
	var loads atomic.Int64
	c := fleettest.Caches(sites.Standalone(t).Fleet(t), 1, levee.Options[K, bool]{
		Load:  func(context.Context, K) (bool, error) { loads.Add(1); return false, levee.ErrNotFound },
		Bloom: levee.BloomOptions[K]{Keys: fleettest.FirstKeys(rows, key), ChecksPerSecond: levee.Off},
	})[0]
	fleettest.AwaitFilter(t, c)
	for i := range probes {
		if _, err := c.Get(t.Context(), key(rows+i)); !errors.Is(err, levee.ErrNotFound) {
			t.Fatal(err)
		}
	}
	size, rate := float64(c.Stats().Bloom.Bytes)/float64(rows), float64(loads.Load())/float64(probes)
	t.Logf("%d keys: %.2f bytes a key, %.5f false positives", rows, size, rate)
	if size > 3 || rate > 0.0015 {
		t.Error("want at most 3 bytes a key and a rate of 0.0015")
	}
}
