package main

import (
	"context"
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveecache/levee/internal/testenv"
)

// A call is one timed step. It verifies its own answers.
type call func(context.Context) error

// together runs work on n goroutines, each with a cancellable context of its
// own, and returns the first error.
func together(ctx context.Context, n int, work func(ctx context.Context, worker int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for worker := range n {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return work(ctx, worker)
		})
	}
	return group.Wait()
}

// latencies are the times of calls, in ascending order.
type latencies []time.Duration

func sorted(parts ...[]time.Duration) latencies {
	all := slices.Concat(parts...)
	slices.Sort(all)
	return all
}

func (l latencies) quantile(q float64) time.Duration {
	return l[max(int(math.Ceil(q*float64(len(l))))-1, 0)]
}

func (l latencies) sample() sample {
	return sample{p50: micros(l.quantile(0.5)), p99: micros(l.quantile(0.99)), p999: micros(l.quantile(0.999))}
}

func micros(d time.Duration) float64 { return d.Seconds() * 1e6 }
func millis(d time.Duration) float64 { return d.Seconds() * 1e3 }

// repeat has each worker make its call over and over, at least once, for d. It
// reads the clock once a call, so work of under a microsecond belongs in a call
// that does much of it.
func repeat(ctx context.Context, workers int, d time.Duration, callOf func(worker int) call) (times [][]time.Duration, err error) {
	times = make([][]time.Duration, workers)
	start := time.Now()
	err = together(ctx, workers, func(ctx context.Context, worker int) error {
		step := callOf(worker)
		var own []time.Duration
		for last := time.Since(start); last < d || own == nil; {
			if err := step(ctx); err != nil {
				return err
			}
			now := time.Since(start)
			own, last = append(own, now-last), now
		}
		times[worker] = own
		return ctx.Err()
	})
	return times, err
}

// usage is what some work cost.
type usage struct {
	elapsed, own, redis time.Duration
	cpuKnown            bool
	allocations         uint64
}

// meter runs work, and takes the processor time of this process and of Redis.
func meter(server *testenv.Redis, work func() error) (u usage, err error) {
	runtime.GC()
	redisBefore, err := redisCPU(server)
	if err != nil {
		return u, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	ownBefore, _ := ownCPU()
	start := time.Now()
	if err := work(); err != nil {
		return u, err
	}
	elapsed := time.Since(start)
	ownAfter, known := ownCPU()
	runtime.ReadMemStats(&after)
	redisAfter, err := redisCPU(server)
	return usage{elapsed, ownAfter - ownBefore, redisAfter - redisBefore, known, after.Mallocs - before.Mallocs}, err
}

// per spreads the cost over n operations.
func (u usage) per(n int) sample {
	ops := float64(n)
	s := sample{
		perSecond:   ops / u.elapsed.Seconds(),
		nanosPerOp:  float64(u.elapsed) / ops,
		redisPerOp:  float64(u.redis) / ops,
		allocations: math.Round(float64(u.allocations)/ops*100) / 100,
	}
	if u.cpuKnown {
		s[ownPerOp] = float64(u.own) / ops
	}
	return s
}

func redisCPU(server *testenv.Redis) (total time.Duration, err error) {
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		seconds, err := server.Info("cpu", field)
		if err != nil {
			return 0, err
		}
		d, err := time.ParseDuration(seconds + "s")
		if err != nil {
			return 0, err
		}
		total += d
	}
	return total, nil
}

// throughput measures calls that do opsPerCall operations each, after a short
// run that opens connections and grows buffers.
func (b *bench) throughput(ctx context.Context, workers, opsPerCall int, callOf func(worker int) call) (sample, error) {
	if _, err := repeat(ctx, workers, b.time/10, callOf); err != nil {
		return nil, err
	}
	var times [][]time.Duration
	u, err := meter(b.redis, func() (err error) {
		times, err = repeat(ctx, workers, b.time, callOf)
		return err
	})
	if err != nil {
		return nil, err
	}
	all := sorted(times...)
	s := u.per(len(all) * opsPerCall)
	maps.Copy(s, all.sample())
	return s, nil
}
