package fleet_test

import (
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// The table is a queue: it keeps its size, and each second has twice as many inserts as rows.
func TestASteadyStreamOfInsertsDoesNotRescanTheTableEverySecond(t *testing.T) {
	t.Parallel()
	const rows, batch, every = 1000, 200, 100 * time.Millisecond
	// The limits allow for pauses that double, from one second.
	lasts, limit := fleettest.Timed(6*time.Second, 30*time.Second), uint64(fleettest.Sized(3, 5))
	origin := fleettest.NewOrigin(rows)
	opts := withFilter(origin)
	opts.Bloom.ChecksPerSecond = levee.Off // a spot check would find a hidden row
	caches := fleettest.Caches(newFleet(t, newRedis(t).URL()), 2, opts)
	fleettest.AwaitFilter(t, caches...)
	scans := func() uint64 { return caches[0].Stats().Bloom.Scans + caches[1].Stats().Bloom.Scans }

	before, next := scans(), int64(rows)
	for end := time.Now().Add(lasts); time.Now().Before(end); time.Sleep(every) {
		inserted := fleettest.SequenceIDs(next, next+batch)
		for _, id := range inserted {
			origin.Write(id)
			origin.Delete(id - rows)
		}
		testenv.Check(t, caches[0].Invalidate(t.Context(), inserted...))
		read(t, caches[0], next)
		fleettest.ComesToServe(t, caches[1], read(t, caches[0], next+batch-1)[next+batch-1])
		next += batch
	}
	rescans := scans() - before
	t.Logf("%d scans during %d inserts in %v", rescans, next-rows, lasts)
	if rescans > limit {
		t.Errorf("want at most %d", limit)
	}
	for _, c := range caches {
		read(t, c, fleettest.SequenceIDs(next-rows, next)...)
	}
}
