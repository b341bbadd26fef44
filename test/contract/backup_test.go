package contract_test

import (
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

// expired returns a pair whose hot row has expired in the cache, and changed in
// the origin.
func (w *world) expired(opts rowOptions) (origin *fleettest.Origin, a, b *rowCache) {
	w.Helper()
	origin, a, b = w.pair(opts)
	w.is(w.get(a, hot), 1)
	origin.Write(hot)
	w.ok(a.MarkStale(w.Context(), hot))
	return origin, a, b
}

func (w *world) servesStale(c *rowCache) {
	w.Helper()
	e := w.lookup(c)
	equal(w, "the row", e.Value, fleettest.RowOf(hot, 1))
	equal(w, "Stale", e.Stale, true)
	w.is(byGetMany.read(w.Context(), c), 1)
}

func TestContractStaleIfErrorStandsInForALoadThatFailsOrIsShed(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.QueueTimeout = 50 * time.Millisecond
		w.step("fails", func(w *world) {
			origin, a, b := w.expired(rowOptions{StaleIfError: time.Hour})
			origin.SetHook(failing)
			w.servesStale(a)
			w.servesStale(b)
			origin.SetHook(nil)
			w.reaches(a, hot, 2)
		})
		w.step("times out", func(w *world) {
			origin, a, _ := w.expired(rowOptions{StaleIfError: time.Hour, LoadTimeout: 500 * time.Millisecond})
			origin.SetHook(fleettest.Delay(time.Hour))
			equal(w, "Stale", w.lookup(a).Stale, true)
		})
		w.step("gets no slot", func(w *world) {
			origin, a, _ := w.expired(rowOptions{StaleIfError: time.Hour, MaxLoads: 1})
			w.holdLoad(origin, a, notFound)
			w.servesStale(a)
			w.fails(w.get(a, 2).err, levee.ErrOverloaded)
		})
		w.step("outlasts MaxWait", func(w *world) {
			origin, a, b := w.expired(rowOptions{StaleIfError: time.Hour, MaxWait: levee.NoWait})
			w.holdLoad(origin, a, byGet)
			w.servesStale(a)
			w.servesStale(b)
		})
		w.step("succeeds", func(w *world) {
			_, _, b := w.expired(rowOptions{StaleIfError: time.Hour})
			w.is(w.get(b, hot), 2)
		})
	})
}

func TestContractStaleIfErrorEnds(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(exactly(time.Minute, rowOptions{StaleIfError: time.Hour}))
		w.is(w.get(c, hot), 1)
		origin.SetHook(failing)
		time.Sleep(time.Minute + time.Hour - time.Millisecond)
		w.servesStale(c)
		equal(w, "Age", w.lookup(c).Age, time.Minute+time.Hour-time.Millisecond)
		time.Sleep(time.Millisecond)
		w.fails(w.get(c, hot).err, errOrigin)
	})
}

func TestContractAnInvalidatedValueIsNoBackupForACallerWhoAlreadyWaits(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for _, marks := range []int{0, 1, 2} {
			origin, a, _ := w.expired(rowOptions{StaleIfError: time.Hour})
			read, load := w.holdLoad(origin, a, byGet)
			for range marks {
				w.ok(a.MarkStale(w.Context(), hot))
			}
			w.ok(a.Invalidate(w.Context(), hot))
			load <- errOrigin
			w.fails(w.await(read).err, errOrigin)
		}
	})
}

func TestContractSoftTimeoutServesTheOldValueAndLetsTheLoadFinish(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.expired(rowOptions{StaleIfError: time.Hour, SoftTimeout: 10 * time.Millisecond})
		next := w.holdLoads(origin)
		w.servesStale(a)
		load := next()
		w.servesStale(b)
		load <- nil
		w.reaches(b, hot, 2)
		equal(w, "loads", origin.Calls(), 2)
	})
}

func TestContractSoftTimeoutAppliesOnlyToASlowLoadWithAnOldValue(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		for _, c := range []struct {
			id          int64
			load, waits time.Duration
			version     int64
		}{{hot, 999 * time.Millisecond, 999 * time.Millisecond, 2}, {hot, 5 * time.Second, time.Second, 1}, {2, 5 * time.Second, 5 * time.Second, 1}} {
			origin, cache, _ := w.expired(rowOptions{StaleIfError: time.Hour, SoftTimeout: time.Second})
			origin.SetHook(fleettest.Delay(c.load))
			start := time.Now()
			w.is(w.get(cache, c.id), c.version)
			equal(w, "the wait", time.Since(start), c.waits)
		}
	})
}

func TestContractASecondMarkStaleDoesNotProlongTheOldValue(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		const lasts = 200 * time.Millisecond
		origin, a, b := w.expired(rowOptions{StaleIfError: lasts})
		origin.SetHook(failing)
		time.Sleep(lasts)
		w.ok(a.MarkStale(w.Context(), hot))
		w.fails(w.get(a, hot).err, errOrigin)
		w.fails(w.get(b, hot).err, errOrigin)
	})
}

func TestContractGetCachedLoadsNothingOnAMiss(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.pair(rowOptions{})
		w.fails(w.getCached(a, hot).err, levee.ErrNotCached)
		first, load := w.holdLoad(origin, a, byGet)
		w.fails(w.getCached(a, hot).err, levee.ErrNotCached)
		w.fails(w.getCached(b, hot).err, levee.ErrNotCached)
		load <- nil
		w.is(w.await(first), 1)
		w.is(w.getCached(a, hot), 1)
		w.is(w.getCached(b, hot), 1)
		w.ok(a.Invalidate(w.Context(), hot))
		w.fails(w.getCached(a, hot).err, levee.ErrNotCached)
		equal(w, "loads", origin.Calls(), 1)
	})
}

func TestContractGetCachedRefreshesAnOldValueInTheBackground(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for _, mode := range []levee.ExpiryMode{levee.RefreshInline, levee.RefreshInBackground} {
			origin, _, b := w.expired(rowOptions{OnExpiry: mode, StaleFor: levee.Forever})
			next := w.holdLoads(origin)
			w.is(w.getCached(b, hot), 1)
			next() <- nil
			w.eventually("the value is refreshed", func() bool {
				r := w.getCached(b, hot)
				w.ok(r.err)
				return r.row.Version == 2
			})
		}
	})
}

func TestContractGetCachedDoesNotServeTheBackupCopy(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		_, a, _ := w.expired(rowOptions{StaleIfError: time.Hour})
		w.fails(w.getCached(a, hot).err, levee.ErrNotCached)
	})
}

func TestContractGetCachedNeverMissesDuringASet(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.pair(rowOptions{})
		w.ok(set(w.Context(), a, origin.Write(hot)))
		done := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 40 && err == nil; i++ {
				err = set(w.Context(), a, origin.Write(hot))
			}
			done <- err
		}()
		for i := 0; len(done) == 0; i++ {
			w.ok(w.getCached([]*rowCache{a, b}[i%2], hot).err)
			time.Sleep(10 * time.Microsecond)
		}
		w.ok(<-done)
		equal(w, "loads", origin.Calls(), 0)
	})
}

func TestContractLookupSaysWhereAValueCameFrom(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		_, a, b := w.pair(rowOptions{})
		want := []string{"origin", "local", "redis", "local"}
		if w.alone() {
			want[2] = "local"
		} else if w.noLocal {
			want[1], want[3] = "redis", "redis"
		}
		start := time.Now()
		for i, c := range []*rowCache{a, a, b, b} {
			e := w.lookup(c)
			equal(w, "Source", e.Source.String(), want[i])
			// Redis's clock is known to within a round trip, so an age can be overstated.
			if least := time.Duration(i) * 5 * time.Millisecond; e.Stale || e.Age < least || e.Age > time.Since(start)+fleettest.Patience {
				w.Errorf("got %+v, want a fresh value at least %v old", e, least)
			}
			time.Sleep(5 * time.Millisecond)
		}
		_, err := a.Lookup(w.Context(), missing)
		w.fails(err, levee.ErrNotFound)
	})
}
