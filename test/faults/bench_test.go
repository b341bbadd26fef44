package faults

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// Each benchmark is one experiment of a fixed length, so b.N is not used.

func reportTime(b *testing.B, d time.Duration, name string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(d)/float64(time.Millisecond), name+"-ms")
}

// BenchmarkRecovery reports the time from Redis's return until all four
// instances read from it again.
func BenchmarkRecovery(b *testing.B) {
	for _, incident := range incidents {
		b.Run(incident.name, func(b *testing.B) {
			tr, mend := incident.begin(b)
			tr.flow(300)
			mend()
			reportTime(b, timed(tr.awaitRedisInUse), "in-use")
		})
	}
}

// BenchmarkFrozenRedis reports how much longer than its loader a read takes once
// Redis has been frozen for a RedisTimeout. Every read is of a new key.
func BenchmarkFrozenRedis(b *testing.B) {
	const rate, seconds = 2000, 10
	redis := testenv.NewRedis(b, testenv.RedisOptions{})
	loads := make([]atomic.Int64, seconds*rate)
	fleet := fleettest.New(b, redis.URL(), levee.ClientOptions{RedisTimeout: redisTimeout})
	caches := fleettest.Caches(fleet, instances, options{Load: func(_ context.Context, id int64) (row, error) {
		loads[id].Store(int64(timed(func() { time.Sleep(loadTime) })))
		return fleettest.RowOf(id, 1), nil
	}})

	extra, settled := make([]time.Duration, len(loads)), 0
	var frozenAt time.Time
	offer(rate, func(i int) bool {
		if i == rate {
			testenv.Check(b, redis.Freeze())
			frozenAt = time.Now()
		}
		if i < rate || time.Since(frozenAt) < redisTimeout {
			settled = i + 1
		}
		return i < len(extra)
	}, func(i int) {
		extra[i] = timed(func() {
			if _, err := caches[i%instances].Get(context.Background(), int64(i)); err != nil {
				b.Error(err)
			}
		})
		extra[i] -= time.Duration(loads[i].Load())
	})
	reportTime(b, slices.Max(extra[rate:settled]), "longest-extra-at-first")
	later := slices.Sorted(slices.Values(extra[settled:]))
	within, _ := slices.BinarySearch(later, 10*time.Millisecond)
	b.ReportMetric(100*float64(within)/float64(len(later)), "%-within-10ms")
	reportTime(b, later[len(later)*99/100], "p99-extra")
}

// BenchmarkFailingOrigin reports the loader calls of the busiest second after
// the first, the longest wait for an error, and the time to the last error once
// the origin is back.
func BenchmarkFailingOrigin(b *testing.B) {
	url := testenv.NewRedis(b, testenv.RedisOptions{}).URL()
	eachFailure(func(name string, start func(testing.TB, string) *failure) {
		b.Run(name, func(b *testing.B) {
			f := start(b, url)
			longest, most := f.fail(b), 0
			b.ReportMetric(float64(f.origin.Calls()), "calls-in-first-s")
			for range 4 {
				before := f.origin.Calls()
				longest = max(longest, f.fail(b))
				most = max(most, f.origin.Calls()-before)
			}
			b.ReportMetric(float64(most), "most-calls/s")
			reportTime(b, longest, "longest-wait")
			reportTime(b, f.mend(), "resumed")
		})
	})
}

// BenchmarkOverload reports, for 30 s at ten times the origin's capacity, the
// share of that capacity that is loaded and that reaches a caller, and the
// process's size early and late.
func BenchmarkOverload(b *testing.B) {
	for name, deadline := range callerDeadlines {
		b.Run(name, func(b *testing.B) {
			o := &overload{slots: 4, loadTime: 50 * time.Millisecond, seconds: 30, deadline: deadline}
			start := time.Now()
			o.run(b, testenv.NewRedis(b, testenv.RedisOptions{}).URL(), func(second int) {
				when, ok := map[int]string{10: "-at-10s", o.seconds: "-at-30s"}[second]
				if !ok {
					return
				}
				can := time.Since(start).Seconds() * float64(o.capacity())
				b.ReportMetric(100*float64(o.loaded.Load())/can, "%-loaded")
				b.ReportMetric(100*float64(o.answered.Load())/can, "%-answered")
				b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines"+when)
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapAlloc+memory.StackInuse)/(1<<20), "MiB"+when)
			})
			b.ReportMetric(0, "ns/op")
		})
	}
}
