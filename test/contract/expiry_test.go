package contract_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/embedredis"
	"github.com/leveecache/levee/internal/fleettest"
)

// exactly returns options under which a value is fresh for all of its TTL.
func exactly(ttl time.Duration, opts rowOptions) rowOptions {
	opts.TTL, opts.Jitter, opts.RefreshAhead = ttl, levee.Off, levee.Off
	return opts
}

func TestContractATTLRunsFromTheStartOfTheLoad(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		for _, p := range []path{byGet, byGetMany, notFound} {
			origin, c := w.one(exactly(300*time.Millisecond, rowOptions{}))
			origin.SetHook(fleettest.Delay(100 * time.Millisecond))
			w.is(p.read(w.Context(), c), p.version)
			origin.Write(p.id)
			time.Sleep(199 * time.Millisecond)
			w.is(p.read(w.Context(), c), p.version)
			time.Sleep(time.Millisecond)
			w.is(p.read(w.Context(), c), 2)
		}
	})
}

func TestContractNoTierServesAValuePastItsTTL(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		const ttl = 300 * time.Millisecond
		// StaleIfError keeps the value in Redis, so it is levee that must refuse it.
		origin, caches := w.caches(3, exactly(ttl, rowOptions{StaleIfError: time.Hour}))
		ids := []int64{0, 1, 2, missing}
		_, err := caches[0].GetMany(w.Context(), ids)
		w.ok(err)
		loadedAt := time.Now()
		time.Sleep(ttl / 2) // a later read from Redis must not start a new TTL
		_, err = caches[1].GetMany(w.Context(), ids)
		w.ok(err)
		if origin.Loads(0)+origin.Loads(1)+origin.Loads(2)+origin.Loads(missing) > len(ids) {
			loadedAt = time.Now() // the reads came late, and they had expired
		}
		for _, id := range ids {
			origin.Write(id)
		}
		time.Sleep(ttl - time.Since(loadedAt))
		for i, id := range ids {
			w.is(w.get(caches[i%3], id), int64(2+i))
		}
	})
}

func TestContractRedisExpiresAllButWhatIsKeptForever(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		inBackground, grain := levee.RefreshInBackground, 2*time.Millisecond
		if w.onMiniredis() {
			grain += embedredis.MaxTick // its TTLs move in steps
		}
		for name, c := range map[string]struct {
			opts rowOptions
			id   int64
			want time.Duration
		}{
			"TTL":              {rowOptions{}, hot, time.Hour},
			"TTLFor":           {rowOptions{TTLFor: func(int64, row) time.Duration { return time.Minute }}, hot, time.Minute},
			"default StaleFor": {rowOptions{OnExpiry: inBackground}, hot, 2 * time.Hour},
			"StaleIfError":     {rowOptions{StaleIfError: 3 * time.Hour}, hot, 4 * time.Hour},
			"absence":          {rowOptions{OnExpiry: inBackground, StaleFor: levee.Forever}, missing, 30 * time.Second},
			"Forever":          {rowOptions{OnExpiry: inBackground, StaleFor: levee.Forever}, hot, -time.Millisecond},
		} {
			_, cache := w.one(exactly(time.Hour, c.opts))
			start := time.Now()
			w.get(cache, c.id)
			fleettest.AwaitStored(w, cache, c.id)
			left, _ := w.redis("PTTL", w.entryKey(cache, c.id)).Int64()
			if short := c.want - time.Duration(left)*time.Millisecond; short < -time.Millisecond || short > time.Since(start)+grain || left == -2 {
				w.Errorf("%s: Redis keeps the entry for %d ms, want %v", name, left, c.want)
			}
		}
	})
}

func TestContractEachModeAnswersItsOwnWayWhileAKeyIsReloaded(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for name, mode := range modes {
			w.step(name, func(w *world) {
				origin, a, b := w.pair(rowOptions{OnExpiry: mode})
				w.is(w.get(a, hot), 1)
				origin.Write(hot)
				w.ok(a.MarkStale(w.Context(), hot))
				first, load := w.holdLoad(origin, a, byGet)
				var waiting []<-chan result
				if mode == levee.RefreshInBackground {
					w.is(w.await(first), 1)
				} else {
					waiting = append(waiting, first)
				}
				for _, c := range []*rowCache{a, b} {
					if mode == levee.Wait {
						waiting = append(waiting, w.join(c, byGetMany, 2)...)
						continue
					}
					w.is(byGetMany.read(w.Context(), c), 1)
					equal(w, "Stale", w.lookup(c).Stale, true)
				}
				load <- nil
				for _, read := range waiting {
					w.is(w.await(read), 2)
				}
				w.reaches(b, hot, 2)
				equal(w, "Stale after the load", w.lookup(b).Stale, false)
				equal(w, "loads", origin.Calls(), 2)
			})
		}
	})
}

func TestContractStaleForBoundsTheRefreshModes(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		for _, mode := range []levee.ExpiryMode{levee.RefreshInline, levee.RefreshInBackground} {
			for staleFor, lasts := range map[time.Duration]time.Duration{0: time.Minute, time.Hour: time.Hour, levee.Forever: 1e5 * time.Hour} {
				origin, c := w.one(exactly(time.Minute, rowOptions{OnExpiry: mode, StaleFor: staleFor}))
				w.is(w.get(c, hot), 1)
				origin.SetHook(failing)
				time.Sleep(time.Minute + lasts - time.Millisecond)
				w.is(w.get(c, hot), 1)
				time.Sleep(time.Millisecond)
				if r := w.get(c, hot); staleFor == levee.Forever {
					w.is(r, 1)
				} else {
					w.fails(r.err, errOrigin)
				}
			}
		}
	})
}

func TestContractAbsenceIsCachedAndNeverServedStale(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.pair(rowOptions{OnExpiry: levee.RefreshInBackground, StaleFor: levee.Forever, StaleIfError: time.Hour})
		for _, c := range []*rowCache{a, a, b} {
			w.is(w.get(c, missing), absent)
			w.is(w.getCached(c, missing), absent)
		}
		equal(w, "loads", origin.Calls(), 1)
		w.ok(a.MarkStale(w.Context(), missing))
		origin.SetHook(failing)
		w.fails(w.get(a, missing).err, errOrigin)
	})
}

func TestContractAbsenceLastsForNotFoundTTL(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		for lasts, opts := range map[time.Duration]rowOptions{
			time.Second:      exactly(time.Second, rowOptions{OnExpiry: levee.RefreshInBackground}),
			30 * time.Second: exactly(time.Hour, rowOptions{}),
			time.Minute:      exactly(time.Second, rowOptions{NotFoundTTL: time.Minute}),
		} {
			origin, c := w.one(opts)
			w.is(w.get(c, missing), absent)
			origin.Write(missing)
			time.Sleep(lasts - time.Millisecond)
			w.is(w.get(c, missing), absent)
			time.Sleep(time.Millisecond)
			w.is(w.get(c, missing), 2)
		}
	})
}

func TestContractARefreshThatFindsTheRowGoneEndsTheOldValue(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for _, notFoundTTL := range []time.Duration{0, levee.Off} {
			origin, c := w.one(rowOptions{OnExpiry: levee.RefreshInBackground, StaleFor: levee.Forever, NotFoundTTL: notFoundTTL})
			w.is(w.get(c, hot), 1)
			origin.Delete(hot)
			w.ok(c.MarkStale(w.Context(), hot))
			w.reaches(c, hot, 0)
			w.is(w.get(c, hot), absent)
		}
	})
}

func TestContractTTLForGivesEachValueItsOwnLife(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(exactly(time.Hour, rowOptions{TTLFor: func(id int64, r row) time.Duration {
			return time.Duration((id-1)*r.Version) * 2 * time.Second
		}}))
		for range 4 {
			for id := range int64(4) {
				w.is(w.get(c, id), 1)
			}
			time.Sleep(time.Second)
		}
		equal(w, "loads with TTLs of -2, 0, 2 and 4 s",
			[]int{origin.Loads(0), origin.Loads(1), origin.Loads(2), origin.Loads(3)}, []int{4, 4, 2, 1})
	})
}

func TestContractJitterSpreadsExpiryOverItsShareOfTheTTL(t *testing.T) {
	inBubble(t, withLoadMany, func(w *world) {
		for jitter, share := range map[float64]time.Duration{0: 20 * time.Second, 0.5: 50 * time.Second} {
			_, c := w.one(rowOptions{TTL: 100 * time.Second, Jitter: jitter, RefreshAhead: levee.Off})
			_, err := c.GetMany(w.Context(), span(0, tableRows))
			w.ok(err)
			time.Sleep(100*time.Second - share)
			for _, want := range []struct{ least, most int }{{1000, 1000}, {400, 600}, {0, 0}} {
				left := 0
				for id := range int64(tableRows) {
					if w.getCached(c, id).err == nil {
						left++
					}
				}
				if left < want.least || left > want.most {
					w.Errorf("Jitter %v: %d values are left, want %+v", jitter, left, want)
				}
				time.Sleep(share / 2)
			}
		}
	})
}

func TestContractRefreshAheadBeginsInTheLastShareOfALife(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		for ahead, from := range map[float64]time.Duration{0: 90 * time.Second, 0.5: 50 * time.Second} {
			origin, c := w.one(rowOptions{TTL: 100 * time.Second, Jitter: levee.Off, RefreshAhead: ahead})
			w.is(w.get(c, hot), 1)
			origin.Write(hot)
			for i, pause := range []time.Duration{from - time.Millisecond, time.Millisecond} {
				time.Sleep(pause)
				w.is(w.get(c, hot), 1)
				synctest.Wait()
				equal(w, "loads", origin.Calls(), 1+i)
			}
			w.is(w.get(c, hot), 2)
		}
	})
}

func TestContractARefreshAheadIsOneLoadThatNobodyWaitsFor(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		// The first version is due after 36 ms, and fresh for an hour.
		origin, a, b := w.pair(rowOptions{Jitter: levee.Off, RefreshAhead: 0.99999, TTLFor: func(_ int64, r row) time.Duration {
			return []time.Duration{time.Hour, levee.Forever}[r.Version-1]
		}})
		w.is(w.get(a, hot), 1)
		origin.Write(hot)
		next := w.holdLoads(origin)
		w.eventually("the refresh begins", func() bool { w.is(w.get(b, hot), 1); return origin.Calls() == 2 })
		for i := range 10 {
			e := w.lookup([]*rowCache{a, b}[i%2])
			equal(w, "Version and Stale", []any{e.Value.Version, e.Stale}, []any{int64(1), false})
			time.Sleep(5 * time.Millisecond)
		}
		next() <- nil
		w.reaches(a, hot, 2)
		w.reaches(b, hot, 2)
		equal(w, "loads", origin.Calls(), 2)
	})
}

// steadyTraffic reads a key with a TTL of 1 s and a loader of 20 ms from four
// instances. It returns the number of reads that waited for a load, and the
// longest that the machine kept a reader or the loader from its turn.
func steadyTraffic(w *world, lasts time.Duration) (waits uint64, longestStall time.Duration) {
	// A refresh can outlast this function, so it must not write to a result.
	var mu sync.Mutex
	var stall time.Duration
	sleep := func(d time.Duration) {
		start := time.Now()
		time.Sleep(d)
		mu.Lock()
		defer mu.Unlock()
		stall = max(stall, time.Since(start)-d)
	}
	epoch := time.Now()
	caches := cachesOf(w, 4, levee.Options[int64, time.Duration]{TTL: time.Second, Load: func(context.Context, int64) (time.Duration, error) {
		defer sleep(20 * time.Millisecond)
		return time.Since(epoch), nil
	}})
	_, err := caches[0].Get(w.Context(), hot)
	w.ok(err)
	fleettest.AwaitStored(w, caches[0], hot)
	var readers sync.WaitGroup
	for _, c := range caches {
		readers.Go(func() {
			for now := time.Since(epoch); now < lasts; now = time.Since(epoch) {
				if loadedAt, err := c.Get(w.Context(), hot); err != nil || now-loadedAt >= time.Second {
					w.Errorf("at %v a read got the value of %v, and the error %v", now, loadedAt, err)
				}
				sleep(2 * time.Millisecond)
			}
		})
	}
	readers.Wait()
	for i, c := range caches {
		if s := c.Stats(); i == 0 || !w.alone() {
			waits += s.Misses + s.LeaseWaits
		}
	}
	mu.Lock()
	defer mu.Unlock()
	return waits - 1, stall // the first load
}

func TestContractAKeyUnderSteadyTrafficNeverExpires(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		waits, _ := steadyTraffic(w, 10*time.Second)
		equal(w, "reads that waited", waits, 0)
	})
	contractAlone(t, func(s setup) bool { return onRedis(s) && withLoad(s) }, func(w *world) {
		// A refresh has 60 ms to spare, which a stall of the process can use up.
		fleettest.Attempt(w, "keep the traffic up without a stall", func() bool {
			waits, stall := steadyTraffic(w, 2200*time.Millisecond)
			if waits > 0 && stall > 10*time.Millisecond {
				return false
			}
			equal(w, "reads that waited", waits, 0)
			return true
		})
	})
}
