package faults

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func wantBackup(t *testing.T, c *cache, after time.Duration) {
	t.Helper()
	start := time.Now()
	entry, err := c.Lookup(t.Context(), 0)
	if took := time.Since(start); err != nil || !entry.Stale || entry.Value.Version != 1 || took != after {
		t.Fatalf("got %+v, %v after %v; want the old row, marked stale, after %v", entry, err, took, after)
	}
}

func wantOriginError(t *testing.T, c *cache) {
	t.Helper()
	if entry, err := c.Lookup(t.Context(), 0); !errors.Is(err, errOrigin) {
		t.Fatalf("got %+v, %v; want the origin's error", entry, err)
	}
}

func TestTheBackupCopyStandsInWhileRedisAndTheOriginAreBothAway(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bridge) {
		origin := fleettest.NewOrigin(1)
		c := b.cache(t, options{Load: origin.Load, StaleIfError: time.Minute})
		testenv.Check(t, errOf(c.Get(t.Context(), 0)))
		b.setDelay(time.Hour)
		origin.SetHook(failAlways)
		time.Sleep(time.Minute)
		wantBackup(t, c, 0)
		time.Sleep(10 * time.Second) // Local.MaxAge
		wantOriginError(t, c)
	})
}

func TestTheBackupCopy(t *testing.T) {
	t.Parallel()
	const soft = 100 * time.Millisecond
	for name, test := range map[string]func(*testing.T, *cache, *fleettest.Origin){
		"stands in for a failed load, for StaleIfError": func(t *testing.T, c *cache, origin *fleettest.Origin) {
			origin.SetHook(failAlways)
			wantBackup(t, c, 0)
			time.Sleep(time.Minute)
			wantOriginError(t, c)
		},
		"stands in for a slow load, which goes on": func(t *testing.T, c *cache, origin *fleettest.Origin) {
			origin.SetHook(fleettest.Delay(time.Second))
			want := origin.Write(0)
			wantBackup(t, c, soft)
			time.Sleep(time.Second)
			if got, err := c.GetCached(t.Context(), 0); err != nil || got.Version != want.Version {
				t.Errorf("got %+v, %v; want the result of the slow load", got, err)
			}
		},
		"stands in for a load that is shed": func(t *testing.T, c *cache, origin *fleettest.Origin) {
			origin.SetHook(fleettest.Delay(time.Second))
			go func() { _, _ = c.Get(t.Context(), 1) }()
			synctest.Wait()
			wantBackup(t, c, soft/2)
		},
		"outlives MarkStale and not Invalidate": func(t *testing.T, c *cache, origin *fleettest.Origin) {
			origin.SetHook(failAlways)
			testenv.Check(t, c.MarkStale(t.Context(), 0))
			wantBackup(t, c, 0)
			testenv.Check(t, c.Invalidate(t.Context(), 0))
			wantOriginError(t, c)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				origin := fleettest.NewOrigin(1)
				_, c := alone(t, levee.ClientOptions{MaxLoads: 1, QueueTimeout: soft / 2},
					options{Load: origin.Load, TTL: time.Minute, StaleIfError: time.Minute, SoftTimeout: soft})
				testenv.Check(t, errOf(c.Get(t.Context(), 0)))
				time.Sleep(time.Minute)
				test(t, c, origin)
			})
		})
	}
}
