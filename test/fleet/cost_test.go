package fleet_test

import (
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func withFilter(origin *fleettest.Origin) options {
	return options{LoadMany: origin.LoadMany, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys}}
}

func TestAWriteCostsAFewScriptsHoweverManyInstancesHearOfIt(t *testing.T) {
	aloneWhenFull(t)
	// Each measurement lasts for a quarter of Local.MaxAge, so that the periodic checks
	// weigh the same in both.
	const writes, every, limit = 50, defaultMaxAge / 4 / 50, 3
	instances := int(fleettest.Sized(10, 100))
	for name, kind := range map[string]struct {
		options func(*fleettest.Origin) options
		write   method
	}{"InvalidateTags": {tagged, invalidateTags}, "Invalidate with a Bloom filter": {withFilter, invalidate}} {
		t.Run(name, func(t *testing.T) {
			aloneWhenFull(t)
			redis, origin := newRedis(t), fleettest.NewOrigin(1+writes)
			opts := kind.options(origin)
			caches := fleettest.Caches(newFleet(t, redis.URL()), instances, opts)
			if opts.Bloom.Keys != nil {
				fleettest.AwaitFilter(t, caches...)
			}
			readEverywhere := func() {
				for _, c := range caches {
					read(t, c, 0)
				}
			}
			readEverywhere()
			measure := func(step func(id int64)) (scripts, seconds float64) {
				start := time.Now()
				used := usageDuring(t, redis, func() {
					for i := range int64(writes) {
						step(1 + i)
						time.Sleep(every)
						readEverywhere()
					}
				})
				return float64(used.scripts), time.Since(start).Seconds()
			}
			background, quietSeconds := measure(func(int64) {})
			scripts, seconds := measure(func(id int64) { testenv.Check(t, kind.write.call(t.Context(), caches[0], origin.Write(id))) })
			each := (scripts - background*seconds/quietSeconds) / writes
			t.Logf("%d instances: %.1f scripts a write (%.0f with %d writes, %.0f without)", instances, each, scripts, writes, background)
			if each > limit {
				t.Errorf("want at most %d", limit)
			}
		})
	}
}

func TestAnIdleInstanceWithFiftyCachesSendsFewCommands(t *testing.T) {
	t.Parallel()
	const caches, limit = 50, 25
	for name, optionsOf := range map[string]func(*fleettest.Origin) options{"plain": plain, "tags": tagged, "Bloom filters": withFilter} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, opts := newRedis(t), optionsOf(fleettest.NewOrigin(1))
			opts.Local = levee.LocalOptions{MaxAge: maxAge()}
			for _, c := range manyCaches(t, newFleet(t, redis.URL()).Client(), caches, opts) {
				if fill(t, c, 0); opts.Bloom.Keys != nil {
					fleettest.AwaitFilter(t, c)
				}
			}
			time.Sleep(2 * maxAge()) // until the caches count as idle
			start := time.Now()
			used := usageDuring(t, redis, func() { time.Sleep(fleettest.Timed(4*time.Second, 30*time.Second)) })
			perSecond := float64(used.commands) / time.Since(start).Seconds()
			t.Logf("%.1f commands a second", perSecond)
			if perSecond > limit {
				t.Errorf("want at most %d", limit)
			}
		})
	}
}
