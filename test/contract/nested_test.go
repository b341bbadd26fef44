package contract_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

// reading is a hook that reads, for each key, the same key of another cache.
func reading(inner *rowCache) fleettest.Hook {
	return func(ctx context.Context, ids []int64) error {
		_, err := inner.GetMany(ctx, ids)
		return err
	}
}

func TestContractANestedLoadBorrowsItsLoadersSlot(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.MaxLoads, w.fleet.Options.QueueTimeout = 1, fleettest.Patience
		bottom, inner := w.one(rowOptions{})
		origin, middle := w.one(rowOptions{})
		origin.SetHook(reading(inner))
		origin, outer := w.one(rowOptions{})
		origin.SetHook(reading(middle))
		var reads []<-chan result
		for id := range int64(12) { // some inner keys are queued already when a loader asks for them
			reads = append(reads, path{id: id / 2}.begin(w.Context(), []*rowCache{outer, inner}[id%2]))
		}
		for _, read := range reads {
			w.is(w.await(read), 1)
		}
		equal(w, "the most loads at once", bottom.Peak(), 1)
		w.eventually("the slot is free", func() bool { return w.client(0).Stats().LoadsRunning == 0 })
	})
}

func TestContractALoaderThatFansOutStaysWithinMaxLoads(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.MaxLoads, w.fleet.Options.QueueTimeout = 2, fleettest.Patience
		bottom, inner := w.one(rowOptions{})
		bottom.SetHook(fleettest.Delay(time.Millisecond))
		origin, outer := w.one(rowOptions{})
		origin.SetHook(func(ctx context.Context, ids []int64) error {
			errs := make([]error, 10)
			var parts sync.WaitGroup
			for i := range errs {
				parts.Go(func() { _, errs[i] = inner.Get(ctx, 5*ids[0]+int64(i)) })
			}
			parts.Wait()
			return errors.Join(errs...)
		})
		w.getsAll(outer, span(0, 3))
		if bottom.Peak() > 2 {
			w.Errorf("%d loads ran at once", bottom.Peak())
		}
	})
}

func TestContractCappedCachesCanReadEachOther(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		first, a := w.one(rowOptions{MaxLoads: 1})
		second, b := w.one(rowOptions{MaxLoads: 1})
		for origin, other := range map[*fleettest.Origin]*rowCache{first: b, second: a} {
			origin.SetHook(func(ctx context.Context, ids []int64) (err error) {
				if time.Sleep(time.Millisecond); ids[0] == hot {
					_, err = other.Get(ctx, 2)
				}
				return err
			})
		}
		for _, read := range []<-chan result{byGet.begin(w.Context(), a), byGet.begin(w.Context(), b)} {
			w.is(w.await(read), 1)
		}
	})
}

// withParents returns a cache whose loader reads each row's parent from it.
func (w *world) withParents(parents map[int64]int64) *rowCache {
	origin, c := w.one(rowOptions{LoadTimeout: time.Minute})
	origin.SetHook(func(ctx context.Context, ids []int64) error {
		var wanted []int64
		for _, id := range ids {
			if parent, ok := parents[id]; ok {
				wanted = append(wanted, parent)
			}
		}
		_, err := c.GetMany(ctx, wanted)
		return err
	})
	return c
}

func TestContractACycleOfLoadersIsAnError(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for name, parents := range map[string]map[int64]int64{"of one": {0: 0}, "of two": {0: 1, 1: 0}, "of three": {0: 1, 1: 2, 2: 0}} {
			w.step(name, func(w *world) {
				c := w.withParents(parents)
				w.mentions(w.await(path{id: 0}.begin(w.Context(), c)).err, "cycle")

				c = w.withParents(parents) // entered at every key at once
				found, failed := w.getMany(c, span(0, int64(len(parents))))
				equal(w, "the keys found", found, nil)
				equal(w, "the keys that failed", failed, span(0, int64(len(parents))))
			})
		}
		w.step("through two caches", func(w *world) {
			first, a := w.one(rowOptions{})
			second, b := w.one(rowOptions{})
			first.SetHook(reading(b))
			second.SetHook(reading(a))
			w.mentions(w.get(a, hot).err, "cycle")
			second.SetHook(nil)
			w.is(w.get(a, hot), 1)
		})
	})
}

func TestContractARowAndItsParentInOneBatchAreNoCycle(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.MaxLoads, w.fleet.Options.QueueTimeout = 1, fleettest.Patience
		c := w.withParents(map[int64]int64{1: 0, 2: 1, 3: 2, 4: 1, 5: 4})
		w.getsAll(c, span(0, 6))
	})
}

func TestContractRowsAndParentsInBatchesOfTwoInstancesAreNoCycle(t *testing.T) {
	contract(t, func(s setup) bool { return onRedis(s) && withLoadMany(s) }, func(w *world) {
		// One instance loads row 1 and the parent of 3; the other, row 3 and the parent of 1.
		origin := fleettest.NewOrigin(4)
		var (
			both   sync.WaitGroup
			caches [2]*rowCache
		)
		both.Add(2)
		for i := range caches {
			caches[i] = fleettest.Cache(w, w.client(i), "tree", rowOptions{
				LoadMany: func(ctx context.Context, ids []int64) (map[int64]row, error) {
					if len(ids) == 2 {
						both.Done()
						both.Wait()
					}
					for _, id := range ids {
						if id%2 == 1 {
							if _, err := caches[i].Get(ctx, id-1); err != nil {
								return nil, err
							}
						}
					}
					return origin.LoadMany(ctx, ids)
				},
			})
		}
		other := w.inBackground(func() error { _, err := caches[1].GetMany(w.Context(), []int64{0, 3}); return err })
		w.getsAll(caches[0], []int64{1, 2})
		other()
	})
}

func TestContractANestedReadTakesNothingStale(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for name, mode := range modes {
			w.step(name, func(w *world) {
				bottom, inner, _ := w.expired(rowOptions{OnExpiry: mode, StaleIfError: time.Hour})
				outer := cachesOf(w, 1, rowOptions{Load: inner.Get})[0]
				bottom.SetHook(failing)
				w.fails(w.get(outer, hot).err, errOrigin)
				bottom.SetHook(nil)
				w.is(w.get(outer, hot), 2)
				w.is(w.get(outer, missing), absent)
			})
		}
	})
}

func TestContractANestedReadSkipsTheLocalTier(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		w.tapped(0).wire.Deaf.Store(true)
		origin, inner, writer := w.pair(rowOptions{Local: trustForAnHour})
		w.is(w.get(inner, hot), 1)
		fleettest.AwaitStored(w, inner, hot)
		w.ok(invalidate(w.Context(), writer, origin.Write(hot)))
		w.is(w.get(inner, hot), 1)
		w.is(w.get(cachesOf(w, 1, rowOptions{Load: inner.Get})[0], hot), 2)
	})
}

func TestContractGetCachedInALoaderLoadsNothing(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		bottom, inner := w.one(rowOptions{})
		origin, outer := w.one(rowOptions{})
		origin.SetHook(func(ctx context.Context, _ []int64) error {
			for _, c := range []*rowCache{inner, outer} {
				if _, err := c.GetCached(ctx, hot); !errors.Is(err, levee.ErrNotCached) {
					w.Errorf("got the error %v, want ErrNotCached", err)
				}
			}
			return nil
		})
		w.is(w.get(outer, hot), 1)
		equal(w, "loads", bottom.Calls(), 0)
	})
}
