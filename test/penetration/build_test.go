package penetration_test

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func scans(caches ...*cache) (n uint64) {
	for _, c := range caches {
		n += c.Stats().Bloom.Scans
	}
	return n
}

func TestOneInstanceScansAndTheOthersGetItsFilter(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		t.Parallel()
		origin, fleet := fleettest.NewOrigin(1000), site.Fleet(t)
		caches := fleettest.Caches(fleet, 3, filtered(origin))
		fleettest.AwaitFilter(t, caches...)
		origin.Write(-1)
		testenv.Check(t, caches[0].Invalidate(t.Context(), -1))

		newcomer := join(t, fleet, filtered(origin))
		if n := scans(append(caches, newcomer)...); n != 1 {
			t.Errorf("%d scans, want 1", n)
		}
		if !finds(t, newcomer, -1) || !finds(t, newcomer, 999) || finds(t, newcomer, -2) || origin.Loads(-2) > 0 {
			t.Error("the new instance's filter differs from the origin")
		}
	})
}

func TestANewInstanceNeedsNoScanAfterMoreWritesThanTheJournalHolds(t *testing.T) {
	const rows = 70_000 // which also make a filter of several chunks
	origin, fleet, site := fleettest.NewOrigin(rows), sites.Standalone(t).Fleet(t), sites.Standalone(t)
	first := fleettest.Caches(fleet, 1, filtered(origin))[0]
	testenv.Check(t, first.RebuildBloom(t.Context()))
	built := scans(first)
	snapshot := func() string { return site.Do(t, "GETRANGE", fleet.Options.Prefix+":row#bloom", "23", "-1") }
	origin.Write(-1)
	for _, ids := range [][]int64{fleettest.SequenceIDs(-1, rows/2), fleettest.SequenceIDs(rows/2, rows)} {
		fleettest.Eventually(t, "there is a snapshot", func() bool { return snapshot() != "" })
		old := snapshot()
		testenv.Check(t, first.Invalidate(t.Context(), ids...))
		fleettest.Eventually(t, "the journal is folded into a new snapshot", func() bool { return snapshot() != old })
	}
	newcomer := join(t, fleet, filtered(origin))
	if n := scans(first, newcomer) - built; n != 0 || !finds(t, newcomer, rows-1) || !finds(t, newcomer, -1) {
		t.Errorf("%d more scans, want none; the first announced row is found: %v", n, finds(t, newcomer, -1))
	}
}

func TestAScanThatFailsPartWayInstallsNothing(t *testing.T) {
	errCursor := errors.New("the cursor broke")
	for name, fail := range map[string]func() error{
		"error": func() error { return errCursor },
		"panic": func() error { panic(errCursor) },
	} {
		t.Run(name, func(t *testing.T) {
			sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
				origin := fleettest.NewOrigin(100)
				var healthy atomic.Bool
				opts := filtered(origin)
				opts.Bloom.Keys = func(ctx context.Context) iter.Seq2[int64, error] {
					if healthy.Load() {
						return origin.Keys(ctx)
					}
					return func(yield func(int64, error) bool) { _ = yield(0, nil) && yield(0, fail()) }
				}
				c := fleettest.Caches(site.Fleet(t), 1, opts)[0]
				if err := c.RebuildBloom(t.Context()); err == nil || name == "error" && !errors.Is(err, errCursor) {
					t.Fatalf("RebuildBloom gave %v", err)
				}
				if c.Stats().Bloom.Ready || !finds(t, c, 99) {
					t.Fatal("half a filter is in use")
				}

				healthy.Store(true)
				testenv.Check(t, c.RebuildBloom(t.Context()))
				healthy.Store(false)
				if c.RebuildBloom(t.Context()) == nil || !finds(t, c, 98) || finds(t, c, 100) || origin.Loads(100) > 0 {
					t.Error("a failed rebuild did not leave the old filter in use")
				}
			})
		})
	}
}

func TestRowsInsertedDuringAScanThatResizesTheFilterAreNotHidden(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(100)
		var holding atomic.Bool
		scanning, resume := make(chan struct{}), make(chan struct{})
		opts := filtered(origin)
		opts.Bloom.Keys = func(ctx context.Context) iter.Seq2[int64, error] {
			keys := origin.Keys(ctx)
			if holding.Swap(false) {
				close(scanning)
				<-resume
			}
			return keys
		}
		fleet := site.Fleet(t)
		builder := join(t, fleet, opts)
		writer, small := builder, builder.Stats().Bloom.Bytes
		if len(site.Masters) > 0 {
			writer = join(t, fleet, opts)
		}
		for id := range int64(10_000) {
			origin.Write(id)
		}
		holding.Store(true)
		rebuilt := make(chan error, 1)
		go func() { rebuilt <- builder.RebuildBloom(t.Context()) }()
		<-scanning
		origin.Write(-1)
		testenv.Check(t, writer.Invalidate(t.Context(), -1))
		if !finds(t, builder, 5) || finds(t, builder, -2) || origin.Loads(-2) > 0 {
			t.Error("the old filter is not in use during the scan")
		}
		close(resume)
		testenv.Check(t, <-rebuilt)

		if builder.Stats().Bloom.Bytes < 5*small || !finds(t, builder, 9_999) {
			t.Error("RebuildBloom returned before the new filter was in use")
		}
		fleettest.Eventually(t, "the writer has the new filter", func() bool { return finds(t, writer, 9_998) })
		if !finds(t, writer, -1) {
			t.Error("the new filter hides a row from its writer")
		}
		fleettest.Eventually(t, "the builder finds the row", func() bool { return finds(t, builder, -1) })
	})
}

func TestAnotherInstanceBuildsWhenTheBuilderCloses(t *testing.T) {
	origin, fleet := fleettest.NewOrigin(100), sites.Standalone(t).Fleet(t)
	scanning := make(chan struct{})
	stuck, client := filtered(origin), fleet.Client()
	stuck.Bloom.Keys = func(ctx context.Context) iter.Seq2[int64, error] {
		close(scanning)
		<-ctx.Done()
		return fleettest.Stream() // as a careless scan ends: with no error
	}
	fleettest.Cache(t, client, "row", stuck)
	<-scanning
	heir := fleettest.Caches(fleet, 1, filtered(origin))[0]
	if !finds(t, heir, 1) || heir.Stats().Bloom.Ready {
		t.Error("a filter that is being built must let every key through")
	}
	testenv.Check(t, client.Close())
	fleettest.AwaitFilter(t, heir)
	if !finds(t, heir, 2) {
		t.Error("the filter of a cancelled scan is in use")
	}
}

// alone makes a cache on memory:// in a synctest bubble, once it has its filter.
func alone(t *testing.T, opts options) *cache {
	return join(t, fleettest.New(t, "memory://", levee.ClientOptions{}), opts)
}

func TestTheFilterIsRebuiltOnSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := fleettest.NewOrigin(10)
		opts := filtered(origin)
		opts.Bloom.RebuildEvery = time.Minute
		c := alone(t, opts)
		origin.Write(10)
		time.Sleep(55 * time.Second)
		if finds(t, c, 10) {
			t.Fatal("found a row that nobody announced before any scan saw it")
		}
		time.Sleep(10 * time.Second)
		if !finds(t, c, 10) || scans(c) != 2 {
			t.Errorf("%d scans, want 2, and the row found", scans(c))
		}
	})
}

func TestAFleetScansOnceInEachPeriod(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		t.Parallel()
		const every = 200 * time.Millisecond
		opts, start := filtered(fleettest.NewOrigin(10)), time.Now()
		opts.Bloom.RebuildEvery = every
		caches := fleettest.Caches(site.Fleet(t), 4, opts)
		fleettest.Eventually(t, "there have been six scans", func() bool { return scans(caches...) >= 6 })
		if n, most := scans(caches...), uint64(time.Since(start)/every)+2; n > most {
			t.Errorf("%d scans, want at most %d", n, most)
		}
	})
}

func TestAFilterThatAnnouncementsOverfillIsReplacedByALargerOne(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		t.Parallel()
		origin := fleettest.NewOrigin(1000)
		c := join(t, site.Fleet(t), filtered(origin))
		small, ids := c.Stats().Bloom.Bytes, fleettest.SequenceIDs(1000, 4000)
		for _, id := range ids {
			origin.Write(id)
		}
		testenv.Check(t, c.Invalidate(t.Context(), ids...))
		fleettest.Eventually(t, "the filter has grown", func() bool { return c.Stats().Bloom.Bytes > 2*small })
	})
}

func TestAnUnannouncedRowIsFoundInQuietTimesAndStartsAScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := fleettest.NewOrigin(10)
		opts := filtered(origin)
		opts.Bloom.ChecksPerSecond = 0
		c := alone(t, opts)
		origin.Write(10)
		origin.Write(11)
		if !finds(t, c, 10) || c.Stats().Bloom.Unannounced != 1 {
			t.Fatalf("the row was not found and counted: %+v", c.Stats().Bloom)
		}
		flood := func() {
			_, err := c.GetMany(t.Context(), fleettest.SequenceIDs(time.Now().Unix()*1000, time.Now().Unix()*1000+1000))
			testenv.Check(t, err)
		}
		flood()
		if loaded := c.Stats().KeysLoaded; loaded > 10 || finds(t, c, 11) {
			t.Fatalf("%d keys were checked, want at most 10 and then no more", loaded)
		}
		time.Sleep(62 * time.Second)
		if flood(); !finds(t, c, 11) || scans(c) != 2 {
			t.Errorf("%d scans, want 2, and the second row found in a flood", scans(c))
		}
	})
}

func TestARowThatASpotCheckFindsIsAnnouncedToTheFleet(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		t.Parallel()
		origin, fleet := fleettest.NewOrigin(10), site.Fleet(t)
		checking := filtered(origin)
		checking.Bloom.ChecksPerSecond = 0
		finder, other := join(t, fleet, checking), join(t, fleet, filtered(origin))
		origin.Write(10)
		if finds(t, other, 10) || !finds(t, finder, 10) {
			t.Fatal("only the instance that makes spot checks should find the row")
		}
		fleettest.Eventually(t, "the other instance finds the row", func() bool { return finds(t, other, 10) })
	})
}

func TestRebuildBloomWaitsForTheReplicaToHaveTheImport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica := fleettest.NewOrigin(10)
		opts := filtered(replica)
		opts.ReplicaLag = time.Second
		c := fleettest.Caches(fleettest.New(t, "memory://", levee.ClientOptions{}), 1, opts)[0]
		time.Sleep(900 * time.Millisecond) // the first scan is about to begin

		var replication sync.WaitGroup
		replication.Go(func() {
			time.Sleep(500 * time.Millisecond)
			replica.Write(10)
		})
		testenv.Check(t, c.RebuildBloom(t.Context()))
		replication.Wait()
		if !finds(t, c, 10) {
			t.Error("the filter hides a row that was committed before RebuildBloom")
		}
	})
}

func TestRebuildBloomSaysWhyItCannot(t *testing.T) {
	origin := fleettest.NewOrigin(1)
	client := fleettest.New(t, "memory://", levee.ClientOptions{}).Client()
	if fleettest.Cache(t, client, "plain", options{Load: origin.Load}).RebuildBloom(t.Context()) == nil {
		t.Error("no error from a cache without a filter")
	}
	c := fleettest.Cache(t, client, "row", filtered(origin))
	testenv.Check(t, client.Close())
	if err := c.RebuildBloom(t.Context()); !errors.Is(err, levee.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
