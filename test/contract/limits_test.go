package contract_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/gate"
)

func TestContractMaxLoadsBoundsAllCachesOfAnInstance(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.MaxLoads, w.fleet.Options.QueueTimeout = 3, fleettest.Patience
		origin := fleettest.NewOrigin(tableRows)
		next := w.holdLoads(origin)
		var reads []<-chan result
		for range 2 {
			c := cachesOf(w, 1, rowOptions{Load: origin.Load})[0]
			for id := range int64(10) {
				reads = append(reads, path{id: id, many: w.loadMany}.begin(w.Context(), c))
			}
		}
		running := []heldLoad{next(), next(), next()}
		w.eventually("the rest are queued", func() bool { return w.client(0).Stats().LoadsQueued == 17 })
		origin.SetHook(fleettest.Delay(time.Millisecond))
		for _, load := range running {
			load <- nil
		}
		for _, read := range reads {
			w.is(w.await(read), 1)
		}
		equal(w, "the most loads at once", origin.Peak(), 3)
	})
}

func TestContractFleetMaxLoadsBoundsAllInstances(t *testing.T) {
	contract(t, func(s setup) bool { return onRedis(s) && withLoad(s) }, func(w *world) {
		w.fleet.Options.FleetMaxLoads, w.fleet.Options.QueueTimeout = 3, fleettest.Patience
		origin, a, b := w.pair(rowOptions{})
		origin.SetHook(fleettest.Delay(5 * time.Millisecond))
		var reads []<-chan result
		for id := range int64(10) {
			reads = append(reads, path{id: id}.begin(w.Context(), a), path{id: 10 + id}.begin(w.Context(), b))
		}
		for _, read := range reads {
			w.is(w.await(read), 1)
		}
		if origin.Peak() > 3 {
			w.Errorf("%d loads ran at once", origin.Peak())
		}
	})
}

func TestContractMaxLoadsIs32ByDefault(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		origin, c := w.one(rowOptions{})
		origin.SetHook(fleettest.Delay(time.Millisecond))
		w.getsAll(c, span(0, 100))
		equal(w, "the most loads at once", origin.Peak(), 32)
	})
}

func TestContractASlowCacheWithACapDoesNotStarveTheOthers(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		w.fleet.Options.MaxLoads = 3
		slow, capped := w.one(rowOptions{MaxLoads: 2})
		_, other := w.one(rowOptions{})
		slow.SetHook(fleettest.Delay(time.Second))
		for id := range int64(10) {
			path{id: id}.begin(w.Context(), capped)
		}
		synctest.Wait()
		start := time.Now()
		w.getsAll(other, span(0, 10))
		equal(w, "the wait", time.Since(start), 0)
		equal(w, "the most loads at once", slow.Peak(), 2)
	})
}

func TestContractARefreshLeavesSlotsForCallers(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		w.fleet.Options.MaxLoads = 4
		origin, c := w.one(rowOptions{OnExpiry: levee.RefreshInBackground})
		w.getsAll(c, span(0, 50))
		w.ok(c.MarkStale(w.Context(), span(0, 50)...))
		origin.SetHook(fleettest.Delay(time.Second))
		w.getsAll(c, span(0, 50))
		synctest.Wait()
		start := time.Now()
		w.is(w.get(c, 100), 1)
		equal(w, "the wait", time.Since(start), time.Second)
		if origin.Peak() > 4 {
			w.Errorf("%d loads ran at once", origin.Peak())
		}
	})
}

func TestContractWorkThatGetsNoSlotIsShedAtQueueTimeout(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{0: 2 * time.Second, time.Second: time.Second} {
		inBubble(t, everywhere, func(w *world) {
			w.fleet.Options.MaxLoads, w.fleet.Options.QueueTimeout = 1, timeout
			origin, c := w.one(rowOptions{})
			_, load := w.holdLoad(origin, c, notFound)
			for _, p := range []path{byGet, byGetMany} {
				start := time.Now()
				w.fails(p.read(w.Context(), c).err, levee.ErrOverloaded)
				equal(w, "the wait", time.Since(start), want)
			}
			load <- nil
			w.is(w.get(c, hot), 1)
			equal(w, "loads", origin.Calls(), 2)
		})
	}
}

func TestContractTheQueueIsBounded(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		origin, c := w.one(rowOptions{MaxLoads: 1})
		w.holdLoad(origin, c, notFound)
		for first := int64(0); first <= gate.QueueCapacity; first += 1000 {
			go c.GetMany(w.Context(), span(first, first+1000)) //nolint:errcheck // they only fill the queue
		}
		synctest.Wait()
		equal(w, "LoadsQueued", w.client(0).Stats().LoadsQueued, gate.QueueCapacity)
		start := time.Now()
		w.fails(w.get(c, -2).err, levee.ErrOverloaded)
		equal(w, "the wait", time.Since(start), 0)
	})
}

func TestContractASaturatedInstanceHoldsNoLeaseThatAnIdleOneNeeds(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		w.fleet.Options.QueueTimeout = time.Minute
		origin, a, b := w.pair(rowOptions{MaxLoads: 1})
		_, load := w.holdLoad(origin, a, notFound)
		queued := byGet.begin(w.Context(), a)
		w.eventually("the key is queued", func() bool { return w.client(0).Stats().LoadsQueued == 1 })
		w.is(w.get(b, hot), 1)
		equal(w, "LeaseWaits", b.Stats().LeaseWaits, 0)
		load <- nil
		w.is(w.await(queued), 1)
		equal(w, "loads", origin.Loads(hot), 1)
	})
}

func TestContractLoadsPerSecondPacesLoads(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		w.fleet.Options.LoadsPerSecond = 20
		origin, c := w.one(rowOptions{})
		origin.SetHook(failOn(0)) // the calls that halve a batch are paced too
		start := time.Now()
		found, _ := w.getMany(c, span(0, 32))
		equal(w, "the keys found", found, span(1, 32))
		equal(w, "the time", time.Since(start).Round(time.Millisecond), time.Duration(origin.Calls()-1)*50*time.Millisecond)
	})
}

func TestContractKeyLoadsPerSecondPacesOneKeyAfterItsBurst(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		for rate, want := range map[float64]time.Duration{0: 2 * time.Second, 10: 5 * time.Second, levee.Off: 0} {
			origin, c := w.one(rowOptions{KeyLoadsPerSecond: rate})
			start := time.Now()
			for range 60 {
				changed := origin.Write(hot)
				w.ok(invalidate(w.Context(), c, changed))
				w.is(w.get(c, hot), changed.Version)
			}
			equal(w, "the time", time.Since(start), want)
		}
	})
}

func TestContractEvictionsUnderPendingRefreshesPileNothingUp(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		const maxBytes = 64 << 10
		w.fleet.Options.MaxLoads = 4
		origin, c := w.one(exactly(time.Second, rowOptions{
			OnExpiry: levee.RefreshInBackground, StaleFor: levee.Forever, LoadTimeout: time.Hour, Local: levee.LocalOptions{MaxBytes: maxBytes},
		}))
		next := w.holdLoads(origin)
		goroutines := runtime.NumGoroutine()
		for first := int64(0); first < tableRows; first += 100 {
			for _, id := range span(first, first+100) {
				w.ok(c.Set(w.Context(), id, fleettest.RowOf(id, 1)))
			}
			time.Sleep(time.Second)
			for _, id := range span(first, first+100) {
				w.getCached(c, id)
			}
			synctest.Wait()
			if grown, queued := runtime.NumGoroutine()-goroutines, w.client(0).Stats().LoadsQueued; grown > 100 || queued > 300 {
				w.Fatalf("there are %d more goroutines, and %d keys are queued", grown, queued)
			}
		}
		next() // refreshes were pending
		time.Sleep(3 * time.Second)
		equal(w, "LoadsQueued", w.client(0).Stats().LoadsQueued, 0)
		if s := c.Stats(); s.LocalBytes > maxBytes || s.LocalEntries == 0 || s.LocalEntries == tableRows {
			w.Errorf("the local tier has %d entries in %d bytes, want some in at most %d", s.LocalEntries, s.LocalBytes, maxBytes)
		}
	})
}
