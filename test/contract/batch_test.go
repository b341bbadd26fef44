package contract_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
)

// failOn is a hook that fails each call that has one of the keys.
func failOn(bad ...int64) fleettest.Hook {
	return func(_ context.Context, ids []int64) error {
		if slices.ContainsFunc(ids, func(id int64) bool { return slices.Contains(bad, id) }) {
			return errOrigin
		}
		return nil
	}
}

// getMany returns the keys that were answered, at any version, and those that failed.
func (w *world) getMany(c *rowCache, ids []int64) (found, failed []int64) {
	w.Helper()
	rows, err := c.GetMany(w.Context(), ids)
	for id, r := range rows {
		equal(w, "the row", r, fleettest.RowOf(id, r.Version))
	}
	if batch, ok := errors.AsType[*levee.BatchError[int64]](err); ok {
		failed = slices.Sorted(maps.Keys(batch.Errors))
	} else {
		w.ok(err)
	}
	return slices.Sorted(maps.Keys(rows)), failed
}

func (w *world) getsAll(c *rowCache, ids []int64) {
	w.Helper()
	found, _ := w.getMany(c, ids)
	equal(w, "the keys found", found, ids)
}

func TestContractGetManyMixesTiersAndLeavesAbsentRowsOut(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.pair(rowOptions{})
		w.getsAll(a, nil)
		w.getsAll(a, span(0, 10))
		w.getsAll(b, span(5, 20))
		found, failed := w.getMany(a, slices.Concat(span(-3, 30), span(-3, 30)))
		equal(w, "the keys found", found, span(0, 30))
		equal(w, "the keys that failed", failed, nil)
		for _, id := range span(-3, 30) {
			equal(w, "loads of a key", origin.Loads(id), 1)
		}

		// On a Cluster these keys are in many slots, on every node.
		w.ok(a.Invalidate(w.Context(), span(0, 30)...))
		w.getsAll(a, span(0, 30))
		w.ok(a.MarkStale(w.Context(), span(0, 30)...))
		w.getsAll(a, span(0, 30))
		for _, id := range span(0, 30) {
			equal(w, "loads of a key after two writes", origin.Loads(id), 3)
		}
	})
}

func TestContractACallOfThousandsOfKeysCoversThemAll(t *testing.T) {
	contract(t, func(s setup) bool { return s.loadMany && s.name == standalone.name }, func(w *world) {
		w.fleet.Options.QueueTimeout = fleettest.Patience
		origin, c := w.one(rowOptions{})
		ids := span(-1100, tableRows)
		for round := 1; round <= 2; round++ {
			found, _ := w.getMany(c, ids)
			equal(w, "the keys found", found, span(0, tableRows))
			for _, id := range ids {
				equal(w, "loads of a key", origin.Loads(id), round)
			}
			w.ok(c.Invalidate(w.Context(), ids...))
		}
	})
}

func TestContractMaxBatchBoundsACall(t *testing.T) {
	contract(t, withLoadMany, func(w *world) {
		for maxBatch, most := range map[int]int{0: 100, 7: 7} {
			origin, c := w.one(rowOptions{MaxBatch: maxBatch})
			origin.SetHook(func(_ context.Context, ids []int64) error {
				if len(ids) > most {
					w.Errorf("a call has %d keys, want at most %d", len(ids), most)
				}
				return nil
			})
			w.getsAll(c, span(0, int64(2*most+1)))
			equal(w, "calls", origin.Calls(), 3)
		}
	})
}

func TestContractConcurrentMissesShareACall(t *testing.T) {
	contract(t, withLoadMany, func(w *world) {
		w.fleet.Options.QueueTimeout = fleettest.Patience
		origin, c := w.one(rowOptions{MaxLoads: 1})
		_, load := w.holdLoad(origin, c, notFound)
		var reads []<-chan result
		for id := range int64(20) {
			reads = append(reads, path{id: id}.begin(w.Context(), c))
		}
		w.eventually("all are queued", func() bool { return w.client(0).Stats().LoadsQueued == 20 })
		load <- nil
		for _, read := range reads {
			w.is(w.await(read), 1)
		}
		equal(w, "calls", origin.Calls(), 2)
		equal(w, "MergedLoads", c.Stats().MergedLoads, 20)
	})
}

func TestContractWithBothLoadersLoadServesALoneKey(t *testing.T) {
	inBubble(t, withLoadMany, func(w *world) {
		lone := fleettest.NewOrigin(10)
		merged, c := w.one(rowOptions{Load: lone.Load})
		w.is(w.get(c, 0), 1)
		w.getsAll(c, span(0, 5))
		equal(w, "calls of Load and LoadMany", []int{lone.Calls(), merged.Calls()}, []int{1, 1})
	})
}

func TestContractOneBadKeyFailsAloneAndIsNotCachedAsAbsent(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.MaxLoads = 1 // so that the order of the calls is known
		origin, a, b := w.pair(rowOptions{})
		w.is(w.get(a, 100), 1)
		// A check of the origin is a call for a key that it has already answered.
		var checks atomic.Int64
		answered, bad := map[int64]bool{100: true}, failOn(15)
		origin.SetHook(func(ctx context.Context, ids []int64) error {
			if answered[ids[0]] {
				checks.Add(1)
			}
			err := bad(ctx, ids)
			for _, id := range ids {
				answered[id] = err == nil
			}
			return err
		})
		found, failed := w.getMany(a, span(0, 16))
		equal(w, "the keys found", found, span(0, 15))
		equal(w, "the keys that failed", failed, []int64{15})
		// The whole, two halves of 8, 4, 2 and 1, and at most a check for each split.
		// On Redis a half can be ready in parts, but no key has to go singly.
		if calls := origin.Calls() - 1 - int(checks.Load()); w.loadMany && (w.alone() && calls != 9 || calls > 16 || checks.Load() > 4) {
			w.Errorf("%d calls and %d checks", calls, checks.Load())
		}
		origin.SetHook(nil)
		calls := origin.Calls()
		w.getsAll(b, span(0, 16))
		equal(w, "further calls", origin.Calls()-calls, 1)
	})
}

func TestContractABatchIsNotSplitWhenTheOriginFailsAGoodKeyToo(t *testing.T) {
	contract(t, withLoadMany, func(w *world) {
		// With no key that is known to be good, four of the batch stand in.
		for _, c := range []struct {
			good  []int64
			calls int
		}{{[]int64{100}, 1 + 1}, {nil, 1 + 4}} {
			origin, cache := w.one(rowOptions{})
			w.getsAll(cache, c.good)
			origin.SetHook(failing)
			_, err := cache.GetMany(w.Context(), span(0, 64))
			w.fails(err, errOrigin)
			w.mentions(err, "64 of the keys")
			w.mentions(err, errOrigin.Error())
			equal(w, "calls", origin.Calls()-len(c.good), c.calls)
			origin.SetHook(nil)
			w.getsAll(cache, span(0, 64))
		}
	})
}

func TestContractErrNotFoundFromLoadManyIsAFailure(t *testing.T) {
	contract(t, withLoadMany, func(w *world) {
		origin, c := w.one(rowOptions{})
		origin.SetHook(func(context.Context, []int64) error { return levee.ErrNotFound })
		err := w.get(c, hot).err
		w.mentions(err, "LoadMany")
		equal(w, "taken for a missing row", errors.Is(err, levee.ErrNotFound), false)
		origin.SetHook(nil)
		w.is(w.get(c, hot), 1)
	})
}

func TestContractAKeyThatHangsDoesNotCutOffItsBatch(t *testing.T) {
	inBubble(t, withLoadMany, func(w *world) {
		origin, c := w.one(rowOptions{})
		w.hangOn(origin, 0)
		for range 3 {
			w.getMany(c, span(0, 8))
			time.Sleep(time.Minute) // long enough for any failure to be forgotten
		}
		w.getsAll(c, span(1, 8))
	})
}

func TestContractOneLostLeaseLeavesTheRestOfABatchStored(t *testing.T) {
	contract(t, withLoadMany, func(w *world) {
		origin, a, b := w.pair(rowOptions{})
		next := w.holdLoads(origin)
		loaded := w.inBackground(func() error { _, err := a.GetMany(w.Context(), span(0, 10)); return err })
		load := next()
		origin.SetHook(nil)
		w.ok(invalidate(w.Context(), b, origin.Write(4)))
		load <- nil
		loaded()
		for _, id := range span(0, 10) {
			if id != 4 {
				w.is(w.getCached(a, id), 1)
				w.is(w.getCached(b, id), 1)
			}
		}
		w.is(w.get(a, 4), 2)
	})
}

func TestContractOverlappingBatchesInTwoInstancesLoadEachKeyOnce(t *testing.T) {
	contract(t, withLoadMany, func(w *world) {
		origin, a, b := w.pair(rowOptions{})
		next := w.holdLoads(origin)
		first := w.inBackground(func() error { _, err := a.GetMany(w.Context(), span(0, 10)); return err })
		one := next()
		second := w.inBackground(func() error { _, err := b.GetMany(w.Context(), span(5, 15)); return err })
		other := next() // it does not wait for the keys that the first has
		origin.SetHook(nil)
		one <- nil
		other <- nil
		first()
		second()
		for _, id := range span(0, 15) {
			equal(w, "loads of a key", origin.Loads(id), 1)
		}
	})
}

// A new cache learns its epoch at about the time of its first read.
func TestContractTheMissesOfAFirstGetManyShareACall(t *testing.T) {
	contract(t, func(s setup) bool { return s.loadMany && s.name == standalone.name }, func(w *world) {
		tap := w.tapped(0)
		for range 20 {
			epoch := tap.holdReply(journalCommand)
			origin, c := w.one(rowOptions{MaxBatch: tableRows})
			receive(w, "the request for the epoch", epoch.reached)
			tap.afterRunning(readCommand, func(context.Context, []conn.Reply) { close(epoch.release) })
			w.getsAll(c, span(0, 200))
			equal(w, "calls", origin.Calls(), 1)
		}
	})
}
