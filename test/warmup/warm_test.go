// Package warmup_test checks Warm and KeepWarm.
package warmup_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

var (
	sites     = fleettest.NewSites()
	unlimited = levee.WarmOptions{KeysPerSecond: levee.Off}
	errOrigin = errors.New("the origin is down")
)

func TestMain(m *testing.M) { sites.Main(m) }

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

func alone(t *testing.T, client levee.ClientOptions, opts options) *cache {
	return fleettest.Caches(fleettest.New(t, "memory://", client), 1, opts)[0]
}

func TestWarmLoadsInBatchesWhatIsNotFreshForTheWholeFleet(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(1000), site.Fleet(t)
		opts := options{LoadMany: origin.LoadMany}
		c := fleettest.Caches(fleet, 1, opts)[0]
		if _, err := c.GetMany(t.Context(), fleettest.SequenceIDs(0, 100)); err != nil {
			t.Fatal(err)
		}
		calls := origin.Calls()
		got, err := c.Warm(t.Context(), fleettest.Sequence(0, 1050), unlimited)
		if want := (levee.WarmResult{Keys: 1050, Loaded: 900, Fresh: 100, Absent: 50}); got != want || err != nil {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
		if calls = origin.Calls() - calls; calls > 950/10 {
			t.Errorf("%d loader calls for 950 keys", calls)
		}
		if len(site.Masters) > 0 {
			c = fleettest.Caches(fleet, 1, opts)[0]
		}
		for id := range int64(1000) {
			if row, err := c.GetCached(t.Context(), id); err != nil || row.ID != id || origin.Loads(id) != 1 {
				t.Fatalf("row %d: %+v, %v, after %d loads", id, row, err, origin.Loads(id))
			}
		}
	})
}

func TestInstancesThatWarmAtOnceLoadEachKeyOnce(t *testing.T) {
	const rows = 2000
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(rows)
		origin.SetHook(fleettest.Delay(5 * time.Millisecond))
		caches := fleettest.Caches(site.Fleet(t), 3, options{LoadMany: origin.LoadMany})
		results := make([]levee.WarmResult, len(caches))
		var warming sync.WaitGroup
		for i, c := range caches {
			warming.Go(func() {
				var err error
				if results[i], err = c.Warm(t.Context(), fleettest.Sequence(0, rows), unlimited); err != nil {
					t.Error(err)
				}
			})
		}
		warming.Wait()
		loaded := 0
		for _, r := range results {
			if loaded += r.Loaded; r.Loaded+r.Fresh != rows {
				t.Errorf("an instance reports %+v", r)
			}
		}
		for id := range int64(rows) {
			if n := origin.Loads(id); n != 1 || loaded != rows {
				t.Fatalf("row %d was loaded %d times, and %d were reported", id, n, loaded)
			}
		}
	})
}

func TestWarmKeepsToItsRateAndVolumeAndReportsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := fleettest.NewOrigin(5000)
		c, start := alone(t, levee.ClientOptions{}, options{LoadMany: origin.LoadMany}), time.Now()
		taken := 0
		keys := func(yield func(int64, error) bool) {
			for taken++; yield(int64(taken), nil); taken++ {
			}
		}
		var reports []int
		got, err := c.Warm(t.Context(), keys, levee.WarmOptions{KeysPerSecond: 1000, MaxKeys: 2025, Progress: func(r levee.WarmResult) {
			if reports = append(reports, r.Keys); r.Keys > 50+int(time.Since(start).Milliseconds()) {
				t.Errorf("%d keys after %v", r.Keys, time.Since(start))
			}
		}})
		if got != (levee.WarmResult{Keys: 2025, Loaded: 2025}) || err != nil || taken != 2025 || time.Since(start) > 2025*time.Millisecond {
			t.Errorf("got %+v, %v, from %d keys in %v", got, err, taken, time.Since(start))
		}
		if len(reports) != 41 || !slices.IsSorted(reports) || reports[40] != 2025 {
			t.Errorf("progress was %v", reports)
		}
	})
}

func TestWarmLeavesHalfTheSlotsAndTakesNoneThatACallerWaitsFor(t *testing.T) {
	// With one slot, a caller also waits for the load that is running.
	for slots, wait := range map[int]time.Duration{8: time.Second, 1: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			origin := fleettest.NewOrigin(1000)
			origin.SetHook(fleettest.Delay(time.Second))
			c := alone(t, levee.ClientOptions{MaxLoads: slots}, options{Load: origin.Load})
			var warming sync.WaitGroup
			defer warming.Wait()
			warming.Go(func() { // which takes many times QueueTimeout
				if got, err := c.Warm(t.Context(), fleettest.Sequence(0, 100), unlimited); got.Loaded < 99 || err != nil {
					t.Errorf("got %+v, %v", got, err)
				}
			})
			time.Sleep(500 * time.Millisecond)
			if peak := origin.Peak(); peak != max(1, slots/2) {
				t.Errorf("the warm-up took %d of %d slots", peak, slots)
			}
			for _, id := range []int64{999, 99} { // the second is in the warm-up's queue
				start := time.Now()
				if _, err := c.Get(t.Context(), id); err != nil || time.Since(start) > wait {
					t.Errorf("with %d slots, key %d took %v: %v", slots, id, time.Since(start), err)
				}
				time.Sleep(500 * time.Millisecond)
			}
		})
	}
}

func TestWarmStopsWhenItIsCancelledOrClosed(t *testing.T) {
	for _, want := range []error{context.Canceled, levee.ErrClosed} {
		synctest.Test(t, func(t *testing.T) {
			origin := fleettest.NewOrigin(1000)
			origin.SetHook(fleettest.Delay(time.Second))
			client := fleettest.New(t, "memory://", levee.ClientOptions{MaxLoads: 8}).Client()
			c := fleettest.Cache(t, client, "row", options{Load: origin.Load})
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			if errors.Is(want, levee.ErrClosed) {
				stop = func() { _ = client.Close() }
			}
			start := time.Now()
			time.AfterFunc(1500*time.Millisecond, stop)
			got, err := c.Warm(ctx, fleettest.Sequence(0, 1<<62), unlimited)
			if !errors.Is(err, want) || got != (levee.WarmResult{Keys: 4, Loaded: 4}) || time.Since(start) != 1500*time.Millisecond {
				t.Errorf("got %+v, %v after %v; want %v", got, err, time.Since(start), want)
			}
			if time.Sleep(time.Minute); origin.Calls() != 8 {
				t.Errorf("%d loads, of which 8 began before it was stopped", origin.Calls())
			}
		})
	}
}

func TestWarmCarriesOnPastABadKeyButNotPastABadOrigin(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(3000)
		origin.SetHook(func(_ context.Context, ids []int64) error {
			if slices.Contains(ids, 7) || slices.Max(ids) >= 1500 {
				return errOrigin
			}
			return nil
		})
		c := fleettest.Caches(site.Fleet(t), 1, options{LoadMany: origin.LoadMany})[0]
		got, err := c.Warm(t.Context(), fleettest.Sequence(0, 1500), unlimited)
		if got != (levee.WarmResult{Keys: 1500, Loaded: 1499, Failed: 1}) || !errors.Is(err, errOrigin) {
			t.Errorf("with one bad key: %+v, %v", got, err)
		}
		got, err = c.Warm(t.Context(), fleettest.Sequence(1500, 1<<62), unlimited)
		if got != (levee.WarmResult{Keys: 1000, Failed: 1000}) || !errors.Is(err, errOrigin) {
			t.Errorf("with a bad origin: %+v, %v", got, err)
		}
	})
}

func TestWarmLoadsWhatABrokenStreamGaveAndReportsIt(t *testing.T) {
	c := alone(t, levee.ClientOptions{}, options{Load: fleettest.NewOrigin(10).Load})
	keys := func(yield func(int64, error) bool) { _ = yield(1, nil) && yield(0, errOrigin) && yield(2, nil) }
	if got, err := c.Warm(t.Context(), keys, unlimited); got != (levee.WarmResult{Keys: 1, Loaded: 1}) || !errors.Is(err, errOrigin) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestWarmReloadsAStaleValueAndFindsARowThatTheFilterRejects(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(1)
		c := fleettest.Caches(site.Fleet(t), 1, options{
			Load: origin.Load, OnExpiry: levee.RefreshInBackground,
			Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off},
		})[0]
		if err := errors.Join(c.RebuildBloom(t.Context()), c.Set(t.Context(), 0, origin.Write(0)), c.MarkStale(t.Context(), 0)); err != nil {
			t.Fatal(err)
		}
		want := []fleettest.Row{origin.Write(0), origin.Write(1)}
		if got, err := c.Warm(t.Context(), fleettest.Stream(0, 1), unlimited); got.Loaded != 2 || err != nil {
			t.Fatalf("got %+v, %v", got, err)
		}
		for _, want := range want {
			if row, err := c.GetCached(t.Context(), want.ID); row.Version != want.Version {
				t.Errorf("got %+v, %v; want %+v", row, err, want)
			}
		}
		if n := c.Stats().Bloom.Unannounced; n != 1 {
			t.Errorf("%d unannounced rows were counted, want 1", n)
		}
	})
}

func TestWarmRightAfterClearOutlastsReplicaLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := alone(t, levee.ClientOptions{}, options{LoadMany: fleettest.NewOrigin(100).LoadMany, ReplicaLag: time.Second})
		if err := c.Clear(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got, err := c.Warm(t.Context(), fleettest.Sequence(0, 100), unlimited); got.Loaded != 100 || err != nil {
			t.Fatalf("got %+v, %v", got, err)
		}
		time.Sleep(2 * time.Second)
		if _, err := c.GetCached(t.Context(), 0); err != nil {
			t.Errorf("two seconds after the warm-up: %v", err)
		}
	})
}

func TestNonsenseIsRefusedAtOnce(t *testing.T) {
	c := alone(t, levee.ClientOptions{}, options{Load: fleettest.NewOrigin(1).Load})
	for _, opts := range []levee.WarmOptions{{KeysPerSecond: -2}, {MaxKeys: -2}} {
		_, err := c.Warm(t.Context(), fleettest.Stream(0), opts)
		if err == nil || c.KeepWarm(t.Context(), fleettest.FirstIDs(1), opts) == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
	if _, err := c.Warm(t.Context(), nil, unlimited); err == nil || c.KeepWarm(t.Context(), nil, unlimited) == nil {
		t.Error("a nil stream was accepted")
	}
}
