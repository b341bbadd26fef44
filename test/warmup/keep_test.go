package warmup_test

import (
	"context"
	"errors"
	"iter"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

// keepWarm runs KeepWarm until the test ends.
func keepWarm(t *testing.T, c *cache, keys func(context.Context) iter.Seq2[int64, error]) {
	var keeping sync.WaitGroup
	t.Cleanup(keeping.Wait)
	keeping.Go(func() {
		if err := c.KeepWarm(t.Context(), keys, levee.WarmOptions{}); !errors.Is(err, context.Canceled) {
			t.Errorf("KeepWarm returned %v", err)
		}
	})
}

func TestKeepWarmKeepsKeysFreshWithoutTraffic(t *testing.T) {
	for _, ttl := range []time.Duration{time.Second, time.Minute, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			origin := fleettest.NewOrigin(50)
			origin.SetHook(fleettest.Delay(10 * time.Millisecond))
			// Without RefreshAhead, the reads below cannot do KeepWarm's work for it.
			c := alone(t, levee.ClientOptions{}, options{LoadMany: origin.LoadMany, TTL: ttl, RefreshAhead: levee.Off})
			keepWarm(t, c, fleettest.FirstIDs(50))
			for range 100 {
				time.Sleep(ttl / 10)
				for id := range int64(50) {
					if _, err := c.GetCached(t.Context(), id); err != nil {
						t.Fatalf("with a TTL of %v, row %d: %v", ttl, id, err)
					}
				}
			}
			if n := origin.Loads(0); n > 21 {
				t.Errorf("%d loads in ten TTLs of %v", n, ttl)
			}
		})
	}
}

func TestKeepWarmOutlivesAFailedPassAndFollowsTheSetOfKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin, passes := fleettest.NewOrigin(10), int64(0)
		c := alone(t, levee.ClientOptions{}, options{Load: origin.Load, TTL: time.Minute})
		keepWarm(t, c, func(context.Context) iter.Seq2[int64, error] {
			if passes++; passes == 1 {
				return func(yield func(int64, error) bool) { yield(0, errOrigin) }
			}
			return fleettest.Stream(min(passes, 3))
		})
		time.Sleep(5 * time.Minute)
		_, dropped := c.GetCached(t.Context(), 2)
		if _, kept := c.GetCached(t.Context(), 3); kept != nil || !errors.Is(dropped, levee.ErrNotCached) || origin.Loads(2) != 1 {
			t.Errorf("the key in the set: %v; the key that has left it: %v", kept, dropped)
		}
	})
}

func TestAFleetThatKeepsKeysWarmReloadsThemAsOftenAsOneInstance(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		t.Parallel()
		const ttl = 800 * time.Millisecond
		origin, start := fleettest.NewOrigin(20), time.Now()
		for _, c := range fleettest.Caches(site.Fleet(t), 4, options{LoadMany: origin.LoadMany, TTL: ttl}) {
			keepWarm(t, c, fleettest.FirstIDs(20))
		}
		fleettest.Eventually(t, "a key has been reloaded three times", func() bool { return origin.Loads(0) > 3 })
		for id := range int64(20) {
			// A value is reloaded no sooner than 0.425 TTLs after its load.
			if n, most := origin.Loads(id), 2+int(time.Since(start)/(ttl*4/10)); n > most {
				t.Errorf("row %d was loaded %d times, want at most %d", id, n, most)
			}
		}
	})
}
