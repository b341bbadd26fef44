package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

var errOrigin = errors.New("the origin has failed")

func failAlways(context.Context, []int64) error { return errOrigin }

// offer starts perSecond calls a second, whether or not earlier ones have ended,
// for as long as more says. It returns when all have ended.
func offer(perSecond int, more func(started int) bool, call func(i int)) {
	var calls sync.WaitGroup
	for i, start := 0, time.Now(); more(i); i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		calls.Go(func() { call(i) })
	}
	calls.Wait()
}

func upTo(calls int) func(int) bool { return func(started int) bool { return started < calls } }

// A failure is a fleet whose origin fails under 2,000 requests a second.
type failure struct {
	origin *fleettest.Origin
	caches []*cache
	keys   int64
}

const failureRate = 2000

// eachFailure runs a test with keys from one that is hot to more than repeat.
// With four, too few fail for the breaker to open.
func eachFailure(run func(name string, start func(tb testing.TB, url string) *failure)) {
	for _, keys := range []int64{1, 4, 50, 10_000} {
		for _, loader := range []string{"Load", "LoadMany"} {
			run(fmt.Sprintf("%s,keys=%d", loader, keys), func(tb testing.TB, url string) *failure {
				f := &failure{origin: fleettest.NewOrigin(int(keys)), keys: keys}
				f.origin.SetHook(failAlways)
				opts := options{Load: f.origin.Load}
				if loader == "LoadMany" {
					opts = options{LoadMany: f.origin.LoadMany}
				}
				f.caches = fleettest.Caches(fleettest.New(tb, url, levee.ClientOptions{}), instances, opts)
				return f
			})
		}
	}
}

func (f *failure) get(i int) error {
	return errOf(f.caches[i%instances].Get(context.Background(), rand.Int64N(f.keys)))
}

// fail offers requests for a second, each of which must get the origin's
// error. It returns the longest that one took.
func (f *failure) fail(tb testing.TB) time.Duration {
	took := make([]time.Duration, failureRate)
	offer(failureRate, upTo(len(took)), func(i int) {
		took[i] = timed(func() {
			if err := f.get(i); !errors.Is(err, errOrigin) {
				tb.Errorf("got %v, want the origin's error", err)
			}
		})
	})
	return slices.Max(took)
}

// mend brings the origin back, and returns the time to the last failed request.
// It takes half a second's requests without one for the end of them.
func (f *failure) mend() time.Duration {
	f.origin.SetHook(nil)
	var failed [10 * failureRate]atomic.Bool
	last := func(before int) int {
		for before > 0 && !failed[before-1].Load() {
			before--
		}
		return before
	}
	offer(failureRate, func(i int) bool { return i < len(failed) && (i%100 != 0 || i-last(i) < failureRate/2) }, func(i int) {
		failed[i].Store(f.get(i) != nil)
	})
	return time.Duration(last(len(failed))) * time.Second / failureRate
}

// Instances back off on their own, so four with no Redis make the most calls.
func TestAFailingOriginIsLeftAloneAndFoundAgain(t *testing.T) {
	t.Parallel()
	eachFailure(func(name string, start func(testing.TB, string) *failure) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := start(t, "memory://")
				f.fail(t)
				for second := range 3 {
					before := f.origin.Calls()
					if longest := f.fail(t); longest > 20*time.Millisecond {
						t.Errorf("a caller waited %v for its error", longest)
					}
					if calls := f.origin.Calls() - before; calls > 20 {
						t.Errorf("%d loader calls in second %d, want at most 20", calls, second+2)
					}
				}
				if took := f.mend(); took > 5*time.Second {
					t.Errorf("requests failed for %v after the origin's return", took)
				}
			})
		})
	})
}

func TestAFleetOnRedisLeavesAFailingOriginAlone(t *testing.T) {
	t.Parallel()
	eachFailure(func(name string, start func(testing.TB, string) *failure) {
		if name != "Load,keys=1" && name != "LoadMany,keys=10000" {
			return
		}
		t.Run(name, func(t *testing.T) {
			f := start(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL())
			f.fail(t)
			before := f.origin.Calls()
			took := timed(func() { f.fail(t) })
			if calls := f.origin.Calls() - before; float64(calls) > 20*took.Seconds() {
				t.Errorf("%d loader calls in %v, want at most 20 a second", calls, took)
			}
			f.origin.SetHook(nil)
			for i := range instances {
				fleettest.Eventually(t, "service has resumed", func() bool { return f.get(i) == nil })
			}
		})
	})
}

func TestOneFailureDoesNotHoldBackTheNextGet(t *testing.T) {
	t.Parallel()
	origin := fleettest.NewOrigin(instances)
	fleet := fleettest.New(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL(), levee.ClientOptions{})
	caches := fleettest.Caches(fleet, instances, options{Load: origin.Load})
	for i, next := range caches {
		id := int64(i)
		origin.SetHook(failAlways)
		if err := errOf(caches[0].Get(t.Context(), id)); !errors.Is(err, errOrigin) {
			t.Fatalf("got %v, want the origin's error", err)
		}
		origin.SetHook(nil)
		if err := errOf(next.Get(t.Context(), id)); err != nil || origin.Loads(id) != 2 {
			t.Errorf("instance %d: got %v after %d loads, want the row from the second", i, err, origin.Loads(id))
		}
	}
}

func TestAHotKeyThatAlwaysFailsCutsOffNoOther(t *testing.T) {
	t.Parallel()
	loaders := map[string]func(*fleettest.Origin) options{
		"Load":     func(o *fleettest.Origin) options { return options{Load: o.Load} },
		"LoadMany": func(o *fleettest.Origin) options { return options{LoadMany: o.LoadMany} },
	}
	for name, opts := range loaders {
		t.Run(name, func(t *testing.T) {
			const bad, requests = 0, failureRate
			origin := fleettest.NewOrigin(requests)
			origin.SetHook(func(ctx context.Context, ids []int64) error {
				if slices.Contains(ids, bad) {
					return errOrigin
				}
				return fleettest.Delay(loadTime)(ctx, ids)
			})
			redis := testenv.NewRedis(t, testenv.RedisOptions{})
			fleet := fleettest.New(t, redis.URL(), levee.ClientOptions{QueueTimeout: fleettest.Patience})
			caches := fleettest.Caches(fleet, instances, opts(origin))
			offer(failureRate, upTo(requests), func(i int) {
				id, want := int64(bad), errOrigin
				if i%5 == 1 {
					id, want = int64(i), nil
				}
				if err := errOf(caches[i%instances].Get(t.Context(), id)); !errors.Is(err, want) {
					t.Errorf("key %d: got %v, want %v", id, err, want)
				}
			})
		})
	}
}
