package contract_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
)

func TestContractCloseFailsWaitersCancelsLoadersAndFreesLeases(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.QueueTimeout = time.Minute
		origin, a, b := w.pair(rowOptions{MaxLoads: 1, LoadTimeout: time.Minute})
		w.is(w.get(a, 2), 1)
		var reads []<-chan result
		if !w.alone() {
			remote := path{id: 3}
			w.holdLoad(origin, w.sibling(origin, 2, a), remote)
			reads = w.join(a, remote, 2)
		}
		loading, _ := w.holdLoad(origin, a, byGet)
		reads = append(append(reads, loading, notFound.begin(w.Context(), a)), w.join(a, byGetMany, 2)...)
		w.eventually("a key is queued", func() bool { return w.client(0).Stats().LoadsQueued == 1 })

		w.ok(w.client(0).Close())
		equal(w, "LoadsRunning", w.client(0).Stats().LoadsRunning, 0)
		for _, read := range reads {
			w.fails(w.await(read).err, levee.ErrClosed)
		}
		if !w.alone() {
			w.is(w.get(b, hot), 1)
			equal(w, "LeaseWaits", b.Stats().LeaseWaits, 0)
		}

		ctx := w.Context()
		_, newErr := levee.New(w.client(0), "late", rowOptions{TTL: time.Hour, Load: origin.Load})
		_, lookupErr := a.Lookup(ctx, 2)
		for _, err := range []error{
			newErr, lookupErr, w.get(a, 2).err, w.getCached(a, 2).err, byGetMany.read(ctx, a).err,
			a.Set(ctx, 2, row{}), a.Invalidate(ctx, 2), a.MarkStale(ctx, 2), a.InvalidateTags(ctx, "tag"), a.Clear(ctx),
		} {
			w.fails(err, levee.ErrClosed)
		}
		w.ok(w.client(0).Close())
	})
}

func TestContractCloseAmidTrafficStrandsNoCaller(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{TTL: 2 * time.Millisecond, OnExpiry: levee.RefreshInline, KeyLoadsPerSecond: levee.Off})
		const callers = 8
		ends := make(chan error, callers)
		for caller := range int64(callers) {
			go func() {
				var err error
				for i := int64(0); err == nil && i < 1e6; i++ {
					if id := (i + caller) % 5; caller == 0 {
						err = c.Set(context.Background(), id, origin.Write(id))
					} else {
						err = path{id: id, many: caller == 1}.read(context.Background(), c).err
					}
					time.Sleep(100 * time.Microsecond)
				}
				ends <- err
			}()
		}
		w.eventually("there is traffic", func() bool { return origin.Calls() > 10 })
		_ = w.client(0).Close() // it may cut a Set short
		for range callers {
			if err := receive(w, "a caller to return", ends); !errors.Is(err, levee.ErrClosed) && !errors.Is(err, levee.ErrUnconfirmed) {
				w.Errorf("a caller ended with %v", err)
			}
		}
	})
}

func TestContractCloseDoesNotWaitLongForALoaderThatHangs(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{})
		w.hangOn(origin, hot)
		read := byGet.begin(w.Context(), c)
		synctest.Wait()
		start := time.Now()
		w.ok(w.client(0).Close())
		equal(w, "the wait", time.Since(start), time.Second)
		w.fails(w.await(read).err, levee.ErrClosed)
	})
}

func TestContractCloseMakesALastAttemptAtUnconfirmedWrites(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		healed, broken := w.tapped(0), w.tapped(0)
		origin, caches := w.caches(3, rowOptions{})
		w.is(w.get(caches[2], hot), 1)
		changed := origin.Write(hot)
		for i, tap := range []*tap{healed, broken} {
			tap.reject(dropCommand, conn.ServerError("MISCONF errors writing to disk"))
			w.fails(invalidate(w.Context(), caches[i], changed), levee.ErrUnconfirmed)
		}
		w.fails(w.client(1).Close(), levee.ErrUnconfirmed)
		healed.heal()
		w.ok(w.client(0).Close())
		w.reaches(caches[2], hot, 2)
	})
}
