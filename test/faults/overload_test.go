package faults

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

const queueTimeout = 2 * time.Second // the default

var callerDeadlines = map[string]time.Duration{"patient callers": time.Hour, "callers who give up": queueTimeout / 2}

// An overload asks a fleet for ten times the keys that its slots can load.
type overload struct {
	slots    int // in each instance
	loadTime time.Duration
	seconds  int
	// deadline is that of each caller.
	deadline time.Duration

	waiting, loaded, answered atomic.Int64
}

// capacity is in loads a second.
func (o *overload) capacity() int { return instances * o.slots * int(time.Second/o.loadTime) }

// run calls sample after each second's requests have been made.
func (o *overload) run(tb testing.TB, url string, sample func(second int)) {
	fleet := fleettest.New(tb, url, levee.ClientOptions{MaxLoads: o.slots, RedisTimeout: redisTimeout})
	var running atomic.Int64
	caches := fleettest.Caches(fleet, instances, options{
		// The local tier would grow to its limit, and hide whether anything else grows.
		Local: levee.LocalOptions{MaxBytes: 64 << 10},
		Load: func(_ context.Context, id int64) (row, error) {
			if n := running.Add(1); n > int64(instances*o.slots) {
				tb.Errorf("%d loads run at once", n)
			}
			defer running.Add(-1)
			time.Sleep(o.loadTime)
			o.loaded.Add(1)
			return fleettest.RowOf(id, 1), nil
		},
	})
	rate := 10 * o.capacity()
	offer(rate, func(i int) bool {
		if i > 0 && i%rate == 0 {
			sample(i / rate)
		}
		return i < o.seconds*rate
	}, func(i int) {
		o.waiting.Add(1)
		defer o.waiting.Add(-1)
		ctx, cancel := context.WithTimeout(context.Background(), o.deadline)
		defer cancel()
		if _, err := caches[i%instances].Get(ctx, int64(i)); err == nil {
			o.answered.Add(1)
		} else if !errors.Is(err, levee.ErrOverloaded) && ctx.Err() == nil {
			tb.Errorf("got %v, want ErrOverloaded", err)
		}
	})
}

func TestAtTenTimesItsCapacityTheOriginKeepsAnswering(t *testing.T) {
	t.Parallel()
	for name, deadline := range callerDeadlines {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := &overload{slots: 2, loadTime: 200 * time.Millisecond, seconds: 30, deadline: deadline}
				limit := int64(10 * float64(o.capacity()) * (queueTimeout + o.loadTime).Seconds())
				o.run(t, "memory://", func(second int) {
					if waiting := o.waiting.Load(); waiting > limit {
						t.Errorf("%d callers wait in second %d, more than the %d that arrive in a QueueTimeout and a load", waiting, second, limit)
					}
					if answered, can := o.answered.Load(), int64(second*o.capacity()); second == o.seconds && answered < can*9/10 {
						t.Errorf("%d callers were answered from %d loads, want 90%% of %d", answered, o.loaded.Load(), can)
					}
				})
			})
		})
	}
}

func TestTheQueueIsBoundedInLength(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const capacity, calls = 32_768, 34
		origin := fleettest.NewOrigin(0)
		origin.SetHook(fleettest.Delay(time.Hour))
		client, c := alone(t, levee.ClientOptions{MaxLoads: 1, QueueTimeout: levee.Forever}, options{Load: origin.Load})
		for i := range calls {
			go func() { _, _ = c.GetMany(t.Context(), ids(i*1000, 1000)) }()
		}
		synctest.Wait()
		if queued := client.Stats().LoadsQueued; queued != capacity {
			t.Errorf("%d keys are queued, want %d", queued, capacity)
		}
		var err error
		if took := timed(func() { _, err = c.Get(t.Context(), -1) }); took > 0 || !errors.Is(err, levee.ErrOverloaded) {
			t.Errorf("got %v after %v, want ErrOverloaded at once", err, took)
		}
	})
}

func TestBackgroundWorkYieldsToCallers(t *testing.T) {
	t.Parallel()
	const backlog, slowLoad = 100, 100 * time.Millisecond
	work := map[string]func(*testing.T, *cache){
		"Warm": func(t *testing.T, c *cache) {
			go func() { _, _ = c.Warm(t.Context(), fleettest.Stream(ids(backlog, backlog)...), levee.WarmOptions{}) }()
		},
		"refreshes": func(t *testing.T, c *cache) {
			testenv.Check(t, c.MarkStale(t.Context(), ids(0, backlog)...))
			testenv.Check(t, errOf(c.GetMany(t.Context(), ids(0, backlog))))
		},
	}
	// With four slots, two are kept free. With one, the caller is next in line.
	waits := map[int]time.Duration{4: 0, 1: slowLoad / 2}
	for name, start := range work {
		t.Run(name, func(t *testing.T) {
			for slots, want := range waits {
				synctest.Test(t, func(t *testing.T) {
					origin := fleettest.NewOrigin(rows)
					client, c := alone(t, levee.ClientOptions{MaxLoads: slots}, options{Load: origin.Load, OnExpiry: levee.RefreshInBackground})
					testenv.Check(t, errOf(c.GetMany(t.Context(), ids(0, backlog))))
					time.Sleep(time.Second)
					origin.SetHook(fleettest.Delay(slowLoad))
					start(t, c)
					time.Sleep(slowLoad / 2)
					if client.Stats().LoadsQueued == 0 {
						t.Fatal("no background work is waiting")
					}
					if waited := timed(func() { testenv.Check(t, errOf(c.Get(t.Context(), rows-1))) }) - slowLoad; waited != want {
						t.Errorf("with %d slots a caller waited %v for one, want %v", slots, waited, want)
					}
				})
			}
		})
	}
}

func TestASlowCacheWithItsOwnMaxLoadsStarvesNoOther(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		slowOrigin := fleettest.NewOrigin(rows)
		slowOrigin.SetHook(fleettest.Delay(time.Second))
		client, fast := alone(t, levee.ClientOptions{MaxLoads: 4}, options{Load: fleettest.NewOrigin(1).Load})
		slow := fleettest.Cache(t, client, "slow", options{Load: slowOrigin.Load, MaxLoads: 3})
		go func() { _, _ = slow.GetMany(t.Context(), ids(0, rows)) }()
		synctest.Wait()
		if took := timed(func() { testenv.Check(t, errOf(fast.Get(t.Context(), 0))) }); took > 0 || slowOrigin.Peak() != 3 {
			t.Errorf("the fast cache waited %v behind %d slow loads, want no wait and 3", took, slowOrigin.Peak())
		}
	})
}

func TestLoadsPerSecondPacesAFastOrigin(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const perSecond = 50
		origin := fleettest.NewOrigin(rows)
		_, c := alone(t, levee.ClientOptions{LoadsPerSecond: perSecond}, options{Load: origin.Load})
		var callers sync.WaitGroup
		for id := range int64(rows) {
			callers.Go(func() { _, _ = c.Get(t.Context(), id) })
		}
		callers.Wait()
		if calls, want := origin.Calls(), perSecond*int(queueTimeout/time.Second); calls < want-1 || calls > want+1 {
			t.Errorf("%d loader calls before the rest were shed, want %d", calls, want)
		}
	})
}
