package penetration_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestAKeyThatIsInvalidatedAllTheTimeKeepsToItsLoadRate(t *testing.T) {
	const rate = 20
	readers, lasts := fleettest.Sized(200, 1000), time.Duration(fleettest.Sized(1, 5))*time.Second
	byKey := func(ctx context.Context, c *cache) error { return c.Invalidate(ctx, 0) }
	test := func(t *testing.T, site fleettest.Site, instances int, opts options, write func(context.Context, *cache) error) {
		if !fleettest.Full() {
			t.Parallel()
		}
		origin := fleettest.NewOrigin(1)
		origin.SetHook(fleettest.Delay(2 * time.Millisecond))
		opts.Load = origin.Load
		caches := fleettest.Caches(site.Fleet(t), instances, opts)
		var (
			confirmed, reads, writes atomic.Int64
			reading, writing         sync.WaitGroup
			mu                       sync.Mutex
			longest                  time.Duration
		)
		start := time.Now()
		// The writer goes on until the last reader is done, so a starving one fails.
		ctx, stop := context.WithTimeout(t.Context(), lasts+fleettest.Patience)
		writing.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Until(start.Add(time.Duration(writes.Add(1)) * time.Millisecond))) {
				version := origin.Write(0).Version
				if err := write(ctx, caches[0]); err != nil {
					t.Error(err)
				}
				confirmed.Store(version)
			}
		})
		for i := range int(readers) {
			c := caches[i%instances]
			promised := c == caches[0] || opts.Local.MaxBytes == levee.Off // to read the writer's writes
			reading.Go(func() {
				for n := 0; n < 3 || time.Since(start) < lasts; n++ {
					oldest, asked := confirmed.Load(), time.Now()
					if row, err := c.Get(ctx, 0); err != nil || promised && row.Version < oldest {
						t.Errorf("got version %d after %d was invalidated: %v", row.Version, oldest, err)
						return
					}
					reads.Add(1)
					mu.Lock()
					longest = max(longest, time.Since(asked))
					mu.Unlock()
					time.Sleep(time.Millisecond)
				}
			})
		}
		reading.Wait()
		stop()
		writing.Wait()
		loads, took := origin.Calls(), time.Since(start)
		t.Logf("in %v: %d invalidations, %d reads, %d loads, longest wait %v", took, writes.Load(), reads.Load(), loads, longest)
		if most := instances * (int(rate*took.Seconds()) + rate + 1); loads > most {
			t.Errorf("%d loads, want at most %d", loads, most)
		}
	}
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) { test(t, site, 1, options{}, byKey) })
	t.Run("three instances with no local tier", func(t *testing.T) {
		test(t, sites.Standalone(t), 3, options{Local: levee.LocalOptions{MaxBytes: levee.Off}}, byKey)
	})
	t.Run("three instances by tag", func(t *testing.T) {
		opts := options{Tags: func(int64, fleettest.Row) []string { return []string{"hot"} }}
		test(t, sites.Standalone(t), 3, opts, func(ctx context.Context, c *cache) error { return c.InvalidateTags(ctx, "hot") })
	})
}

func TestOnlyLoadsPastTheBurstWaitAndOnlyForTheirOwnKey(t *testing.T) {
	for name, tc := range map[string]struct {
		rate float64
		want time.Duration
	}{
		"default": {0, 10 * time.Second / 20},
		"five":    {5, 25 * time.Second / 5},
		"off":     {levee.Off, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				origin := fleettest.NewOrigin(0)
				fleet := fleettest.New(t, "memory://", levee.ClientOptions{})
				c := fleettest.Caches(fleet, 1, options{Load: origin.Load, KeyLoadsPerSecond: tc.rate})[0]
				writeAndRead := func(id int64, times int) time.Duration {
					start := time.Now()
					for range times {
						want := origin.Write(id)
						testenv.Check(t, c.Invalidate(t.Context(), id))
						if row, err := c.Get(t.Context(), id); row.Version != want.Version {
							t.Fatalf("got %+v, %v; want %+v", row, err, want)
						}
					}
					return time.Since(start)
				}
				if took := writeAndRead(1, 30); took != tc.want {
					t.Errorf("30 loads of one key took %v, want %v", took, tc.want)
				}
				if took := writeAndRead(2, 5); took != 0 {
					t.Errorf("ordinary writes and reads were delayed by %v", took)
				}
			})
		})
	}
}
