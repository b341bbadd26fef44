package contract_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

// A write tells a cache that the origin has a new row.
type write func(ctx context.Context, c *rowCache, r row) error

func invalidate(ctx context.Context, c *rowCache, r row) error { return c.Invalidate(ctx, r.ID) }
func set(ctx context.Context, c *rowCache, r row) error        { return c.Set(ctx, r.ID, r) }

func (w *world) eachWrite(body func(*world, write)) {
	w.step("Invalidate", func(w *world) { body(w, invalidate) })
	w.step("Set", func(w *world) { body(w, set) })
}

func (w *world) eachWriteAndPath(body func(*world, write, path)) {
	w.eachWrite(func(w *world, write write) {
		w.eachPath(func(w *world, p path) { body(w, write, p) })
	})
}

func TestContractAWriteIsReadAtOnceHereAndSoonElsewhere(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.eachWriteAndPath(func(w *world, write write, p path) {
			origin, a, b := w.pair(rowOptions{Local: levee.LocalOptions{MaxAge: time.Hour}})
			w.is(p.read(w.Context(), a), p.version)
			w.is(p.read(w.Context(), b), p.version)
			ended, cancel := context.WithCancel(w.Context())
			cancel() // a write goes ahead all the same
			w.ok(write(ended, a, origin.Write(p.id)))
			w.is(p.read(w.Context(), a), 2)
			if !w.noLocal {
				w.reaches(b, p.id, 2)
			}
			w.is(p.read(w.Context(), b), 2)
		})
	})
}

func TestContractSetNeedsNoLoad(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.pair(rowOptions{})
		value := fleettest.RowOf(hot, 7)
		w.ok(a.Set(w.Context(), hot, value))
		value.Labels[0] = "changed afterwards"
		w.is(w.get(a, hot), 7)
		w.is(w.get(b, hot), 7)
		equal(w, "loads", origin.Calls(), 0)
	})
}

func TestContractASetThatCannotBeStoredStillInvalidates(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{MaxValueBytes: 64})
		w.is(w.get(c, hot), 1)
		large := origin.Write(hot)
		large.Labels = make([]string, 1000)
		w.mentions(c.Set(w.Context(), hot, large), "too large")
		w.is(w.get(c, hot), 2)
	})
}

func TestContractALoadThatAWriteOvertakesIsNotCached(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.eachWriteAndPath(func(w *world, write write, p path) {
			for writer := range 2 {
				origin, caches := w.caches(2, rowOptions{})
				early, load := w.holdLoad(origin, caches[0], p)
				w.ok(write(w.Context(), caches[writer], origin.Write(p.id)))
				load <- nil
				w.isEither(w.await(early), p.version)
				w.is(p.read(w.Context(), caches[0]), 2)
				w.is(p.read(w.Context(), caches[1]), 2)
				w.eventually("the load is counted as fenced", func() bool { return caches[0].Stats().FencedLoads > 0 })
				equal(w, "FencedLoads", caches[0].Stats().FencedLoads, 1)
			}
		})
	})
}

func TestContractTheOlderOfTwoLoadsCannotWin(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.eachPath(func(w *world, p path) {
			for _, olderEndsFirst := range []bool{true, false} {
				origin, a, b := w.pair(rowOptions{})
				early, older := w.holdLoad(origin, a, p)
				w.ok(invalidate(w.Context(), a, origin.Write(p.id)))
				late, newer := w.holdLoad(origin, a, p)
				endOlder := func() {
					older <- nil
					w.eventually("the older load is fenced", func() bool { return a.Stats().FencedLoads == 1 })
				}
				if olderEndsFirst {
					endOlder()
					w.fails(w.getCached(a, p.id).err, levee.ErrNotCached)
					w.fails(w.getCached(b, p.id).err, levee.ErrNotCached)
				}
				newer <- nil
				w.is(w.await(late), 2)
				if !olderEndsFirst {
					endOlder()
				}
				w.isEither(w.await(early), p.version)
				w.is(p.read(w.Context(), a), 2)
				w.is(p.read(w.Context(), b), 2)
				equal(w, "loads", origin.Calls(), 2)
			}
		})
	})
}

func TestContractARefreshThatAWriteOvertakesIsNotCached(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.eachWrite(func(w *world, write write) {
			for writer := range 2 {
				origin, caches := w.caches(2, rowOptions{OnExpiry: levee.RefreshInBackground})
				refresh := w.holdRefresh(origin, caches[0])
				w.ok(write(w.Context(), caches[writer], origin.Write(hot)))
				refresh <- nil
				w.eventually("the refresh is fenced", func() bool { return caches[0].Stats().FencedLoads == 1 })
				w.is(w.get(caches[writer], hot), 2)
				w.reaches(caches[1-writer], hot, 2)
			}
		})
	})
}

func TestContractMarkStaleFencesALoadToo(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.eachPath(func(w *world, p path) {
			origin, a, b := w.pair(rowOptions{})
			early, load := w.holdLoad(origin, a, p)
			origin.Write(p.id)
			w.ok(b.MarkStale(w.Context(), p.id))
			load <- nil
			w.isEither(w.await(early), p.version)
			w.is(p.read(w.Context(), a), 2)
		})
	})
}

func TestContractAnInvalidatedValueIsNotServedAsStale(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for name, mode := range modes {
			w.step(name, func(w *world) {
				origin, c := w.one(rowOptions{OnExpiry: mode, StaleIfError: time.Hour})
				w.is(w.get(c, hot), 1)
				w.ok(c.Invalidate(w.Context(), hot))
				origin.SetHook(failing)
				w.fails(w.get(c, hot).err, errOrigin)
			})
		}
		w.step("to one who already waits", func(w *world) {
			origin, c := w.one(rowOptions{StaleIfError: time.Hour})
			w.is(w.get(c, hot), 1)
			w.ok(c.MarkStale(w.Context(), hot))
			read, load := w.holdLoad(origin, c, byGet)
			w.ok(c.Invalidate(w.Context(), hot))
			load <- errOrigin
			w.fails(w.await(read).err, errOrigin)
		})
	})
}

func TestContractAnInvalidatorReachesEveryTier(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{Local: levee.LocalOptions{MaxAge: time.Hour}})
		writer, err := levee.NewInvalidator[int64](w.client(1), c.Stats().Name)
		w.ok(err)
		for _, write := range []func(context.Context, ...int64) error{writer.Invalidate, writer.MarkStale} {
			w.ok(w.get(c, hot).err)
			version := origin.Write(hot).Version
			w.ok(write(w.Context(), hot))
			w.reaches(c, hot, version)
		}
	})
}

func TestContractNobodyStarvesOrGoesBackUnderConstantWrites(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for name, mode := range modes {
			w.step(name, func(w *world) {
				origin, caches := w.caches(2, rowOptions{OnExpiry: mode, KeyLoadsPerSecond: levee.Off, StaleIfError: time.Hour})
				origin.SetHook(fleettest.Delay(time.Millisecond))
				var (
					written         atomic.Int64
					done            atomic.Bool
					readers, writer sync.WaitGroup
				)
				writer.Go(func() {
					for i := 0; !done.Load() && i < 100_000; i++ {
						r := origin.Write(hot)
						if err := []write{invalidate, invalidate, set}[i%3](w.Context(), caches[0], r); err != nil {
							w.Error(err)
						}
						written.Store(r.Version)
						time.Sleep(time.Duration(i%4) * 300 * time.Microsecond)
					}
				})
				ctx, cancel := context.WithTimeout(w.Context(), 3*fleettest.Patience)
				defer cancel()
				for i := range 6 {
					readers.Go(func() {
						for range 15 {
							floor := written.Load()
							r := path{id: hot, many: i < 2}.read(ctx, caches[i%2])
							if promised := i%2 == 0 || w.noLocal; r.err != nil || promised && r.row.Version < floor {
								w.Errorf("after the write of version %d, a read got %+v", floor, r)
							}
							time.Sleep(time.Duration(i) * 100 * time.Microsecond)
						}
					})
				}
				readers.Wait()
				done.Store(true)
				writer.Wait()
				w.is(w.get(caches[0], hot), written.Load())
				w.reaches(caches[1], hot, written.Load())
			})
		}
	})
}
