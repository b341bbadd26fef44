package contract_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

func TestContractACancelledCallerHarmsNoOther(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.eachPath(func(w *world, p path) {
			origin, a, b := w.pair(rowOptions{})
			next := w.holdLoads(origin)
			ctx, cancel := context.WithCancel(w.Context())
			first := p.begin(ctx, a)
			load := next()
			others := append(w.join(a, p, 3), w.join(b, p, 3)...)
			cancel()
			w.fails(w.await(first).err, context.Canceled)
			load <- nil
			for _, read := range others {
				w.is(w.await(read), p.version)
			}
			equal(w, "loads", origin.Calls(), 1)
		})
	})
}

func TestContractARefreshOutlivesTheRequestThatStartedIt(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		for _, outcome := range []error{nil, errOrigin} {
			origin, a, b := w.pair(rowOptions{OnExpiry: levee.RefreshInBackground})
			w.is(w.get(a, hot), 1)
			w.ok(a.MarkStale(w.Context(), hot))
			origin.Write(hot)
			next := w.holdLoads(origin)
			request, end := context.WithCancel(w.Context())
			w.is(byGet.read(request, a), 1)
			end()
			refresh := next()
			origin.SetHook(nil)
			refresh <- outcome
			w.reaches(b, hot, 2)
			if outcome == nil {
				equal(w, "loads", origin.Calls(), 2)
			}
		}
	})
}

func TestContractEveryEndOfALoadReleasesItsLease(t *testing.T) {
	ends := map[string]fleettest.Hook{
		"error":   failing,
		"panic":   func(context.Context, []int64) error { panic("boom") },
		"exit":    func(context.Context, []int64) error { runtime.Goexit(); return nil },
		"timeout": fleettest.Delay(time.Hour),
	}
	contract(t, onRedis, func(w *world) {
		for name, hook := range ends {
			w.step(name, func(w *world) {
				origin, a, b := w.pair(rowOptions{LoadTimeout: 100 * time.Millisecond, MaxWait: levee.NoWait})
				origin.SetHook(hook)
				if r := w.get(a, hot); r.err == nil {
					w.Fatalf("got %+v, want an error", r)
				}
				origin.SetHook(nil)
				w.get(b, hot) // with NoWait, a lease would keep it from the origin
				equal(w, "loads", origin.Calls(), 2)
			})
		}
	})
}

func TestContractALoaderThatFailsGivesEveryWaiterAnErrorAndLeavesTheKeyUsable(t *testing.T) {
	cases := map[string]struct {
		end     func() error
		mention string
	}{
		"error":                  {func() error { return errOrigin }, errOrigin.Error()},
		"panic":                  {func() error { panic("boom") }, "contract/callers_test.go"},
		"panic with ErrNotFound": {func() error { panic(levee.ErrNotFound) }, "panic"},
		"exit":                   {func() error { runtime.Goexit(); return nil }, "goroutine"},
	}
	contract(t, everywhere, func(w *world) {
		for name, c := range cases {
			w.step(name, func(w *world) {
				origin, a, b := w.pair(rowOptions{})
				began, proceed := make(chan struct{}), make(chan struct{})
				origin.SetHook(func(context.Context, []int64) error {
					close(began)
					<-proceed
					return c.end()
				})
				first := byGet.begin(w.Context(), a)
				receive(w, "the load", began)
				origin.SetHook(nil)
				reads := slices.Concat(w.join(a, byGet, 2), w.join(a, byGetMany, 2))
				close(proceed)
				for _, read := range append(reads, first) {
					err := w.await(read).err
					w.mentions(err, c.mention)
					equal(w, "taken for a missing row", errors.Is(err, levee.ErrNotFound), false)
				}
				w.is(w.get(a, hot), 1)
				w.is(w.get(b, hot), 1)
				equal(w, "loads", origin.Calls(), 2)
			})
		}
	})
}

func TestContractAPanicInARefreshLeavesTheOldValue(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{OnExpiry: levee.RefreshInBackground})
		w.is(w.get(c, hot), 1)
		w.ok(c.MarkStale(w.Context(), hot))
		origin.SetHook(func(context.Context, []int64) error { panic("boom") })
		w.is(w.get(c, hot), 1)
		w.eventually("the refresh has failed", func() bool { return c.Stats().LoadErrors > 0 })
		w.is(w.get(c, hot), 1)
		origin.Write(hot)
		origin.SetHook(nil)
		w.reaches(c, hot, 2)
	})
}

// hangOn makes each call with the key ignore its context until the test ends.
func (w *world) hangOn(origin *fleettest.Origin, id int64) {
	origin.SetHook(func(_ context.Context, ids []int64) error {
		if slices.Contains(ids, id) {
			<-w.Context().Done()
		}
		return nil
	})
}

func TestContractALoaderThatNeverReturnsCannotUseUpTheSlots(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		w.fleet.Options.MaxLoads = 3
		origin, c := w.one(rowOptions{LoadTimeout: time.Second})
		w.hangOn(origin, hot)
		start := time.Now()
		w.fails(w.get(c, hot).err, context.DeadlineExceeded)
		equal(w, "the wait", time.Since(start), time.Second)
		for range 20 {
			if r := byGetMany.read(w.Context(), c); r.err == nil {
				w.Fatalf("got %+v, want an error", r)
			}
			time.Sleep(5 * time.Second)
		}
		equal(w, "calls that hang", origin.Loads(hot), 2)
		equal(w, "LoadsRunning", w.client(0).Stats().LoadsRunning, 2)
		w.is(w.get(c, 2), 1)
	})
}

func TestContractWaitersInEveryInstanceFailAtLoadTimeout(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, a, b := w.pair(rowOptions{LoadTimeout: 500 * time.Millisecond})
		w.hangOn(origin, hot)
		for _, read := range []<-chan result{byGet.begin(w.Context(), a), byGetMany.begin(w.Context(), b)} {
			w.fails(w.await(read).err, context.DeadlineExceeded)
		}
		origin.SetHook(nil)
		w.reaches(a, hot, 1)
	})
}

func TestContractAContextDerivedFromTheLoadersSaysThatTheDeadlinePassed(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{LoadTimeout: time.Second})
		seen := make(chan []error, 1)
		origin.SetHook(func(ctx context.Context, _ []int64) error {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			grandchild, cancel := context.WithTimeout(child, time.Hour)
			defer cancel()
			<-grandchild.Done()
			seen <- []error{ctx.Err(), child.Err(), grandchild.Err(), context.Cause(grandchild)}
			return grandchild.Err()
		})
		w.fails(w.get(c, hot).err, context.DeadlineExceeded)
		equal(w, "the errors", <-seen, slices.Repeat([]error{context.DeadlineExceeded}, 4))
	})
}

// A stuckWriter is a log's destination that takes nothing until the test ends.
type stuckWriter struct {
	ctx    context.Context
	writes atomic.Int64
}

func (s *stuckWriter) Write(p []byte) (int, error) {
	s.writes.Add(1)
	<-s.ctx.Done()
	return len(p), nil
}

func TestContractALogHandlerThatBlocksHoldsUpNoRead(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		log := &stuckWriter{ctx: w.Context()}
		w.fleet.Options.Logger = slog.New(slog.NewTextHandler(log, nil))
		w.fleet.Options.QueueTimeout = fleettest.Patience // for 1,000 loads on a busy machine
		origin, c := w.one(rowOptions{OnExpiry: levee.RefreshInBackground})
		w.holdRefresh(origin, c) <- errOrigin
		w.eventually("the failed refresh is logged", func() bool { return log.writes.Load() > 0 })
		w.inBackground(func() error { _, err := c.GetMany(w.Context(), span(0, tableRows)); return err })()
	})
}

func TestContractAResultThatComesAfterLoadTimeoutIsNotCached(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{LoadTimeout: time.Second})
		origin.SetHook(func(context.Context, []int64) error { time.Sleep(time.Minute); return nil })
		w.fails(w.get(c, hot).err, context.DeadlineExceeded)
		origin.SetHook(nil)
		origin.Write(hot)
		w.is(w.get(c, hot), 2)
		time.Sleep(2 * time.Minute)
		w.is(w.get(c, hot), 2)
		equal(w, "LoadsRunning", w.client(0).Stats().LoadsRunning, 0)
	})
}

func TestContractCallersOfAFailingLoaderDoNotQueueForTheirOwnTurn(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{})
		origin.SetHook(func(context.Context, []int64) error { time.Sleep(time.Second); return errOrigin })
		start := time.Now()
		var reads []<-chan result
		for range 100 {
			reads = append(reads, byGet.begin(w.Context(), c))
		}
		for _, read := range reads {
			w.fails(w.await(read).err, errOrigin)
		}
		equal(w, "the wait", time.Since(start), time.Second)
		equal(w, "loads", origin.Calls(), 1)
	})
}

func TestContractALoaderSeesNothingOfItsCallersContext(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		type tenant struct{}
		origin, c := w.one(rowOptions{})
		origin.SetHook(func(ctx context.Context, _ []int64) error {
			if deadline, _ := ctx.Deadline(); ctx.Value(tenant{}) != nil || time.Until(deadline) != 10*time.Second {
				w.Errorf("the loader has the value %v and %v left, want none and 10s", ctx.Value(tenant{}), time.Until(deadline))
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(context.WithValue(w.Context(), tenant{}, "acme"), time.Second)
		defer cancel()
		w.is(byGet.read(ctx, c), 1)
	})
}

func TestContractMaxWaitLimitsTheWaitForAnotherCallersLoad(t *testing.T) {
	for name, maxWait := range map[string]time.Duration{"NoWait": levee.NoWait, "20ms": 20 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			contract(t, everywhere, func(w *world) {
				w.eachPath(func(w *world, p path) {
					origin, a, b := w.pair(rowOptions{MaxWait: maxWait})
					first, load := w.holdLoad(origin, a, p)
					for _, c := range []*rowCache{a, b} {
						start := time.Now()
						w.fails(p.read(w.Context(), c).err, levee.ErrOverloaded)
						if waited := time.Since(start); waited < maxWait {
							w.Errorf("gave up after %v", waited)
						}
					}
					load <- nil
					w.is(w.await(first), p.version)
					equal(w, "loads", origin.Calls(), 1)
				})
			})
		})
	}
}

func TestContractWorkThatAllItsCallersHaveLeftNeverReachesTheOrigin(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{MaxLoads: 1})
		_, load := w.holdLoad(origin, c, byGet)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err := c.GetMany(ctx, span(10, 50))
		w.fails(err, context.DeadlineExceeded)
		w.fails(path{id: 2}.read(ctx, c).err, context.DeadlineExceeded)
		equal(w, "LoadsQueued", w.client(0).Stats().LoadsQueued, 0)
		load <- nil
		synctest.Wait()
		equal(w, "loads", origin.Calls(), 1)
	})
}
