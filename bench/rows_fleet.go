package main

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const fleetSize = 4

var (
	waitBeyond = metric{"p99 wait beyond the loader, ms", false}
	staleRuns  = metric{"races that left a stale value, %", false}

	roundTrip = subject{name: "a Redis round trip", role: roleReference}
	// watchedRoundTrip shows what the watching of the invalidation row adds.
	watchedRoundTrip = subject{name: "a round trip, watched alike", role: roleReference}
)

func (b *bench) fleetRows() []row {
	return []row{{
		name: "stampede", title: "4 instances × 250 callers ask for one missing key, whose loader takes 40 to 60 ms",
		subjects: everyone(), metrics: []metric{waitBeyond, loads},
		targets: []target{
			{text: "1 load", metric: loads, bound: 1},
			{text: "half of rueidisaside's wait", metric: waitBeyond, bound: 0.5, against: oneOf(rueidisAside)},
		},
		run: b.stampedes,
	}, {
		name: "invalidation", title: "from an invalidation until another instance stops serving its local copy; other peers never tell it",
		subjects: []subject{leveeCache, rueidisAside, roundTrip, watchedRoundTrip}, metrics: []metric{p99, p50},
		targets: []target{
			{text: "p99 within 5 median round trips", metric: p99, theirs: p50, bound: 5, against: oneOf(roundTrip)},
			{text: "p99 within 5× the p99 of a round trip", metric: p99, bound: 5, against: oneOf(watchedRoundTrip)},
		},
		run: b.invalidations,
	}}
}

// stampedes varies the loader's time, so that a subject that polls is neither
// always lucky nor always unlucky. It gives the mean over those stampedes.
func (b *bench) stampedes(ctx context.Context, s subject) (sample, error) {
	var delay, took atomic.Int64
	o := &origin{one: func(_ context.Context, id int64) (Product, error) {
		start := time.Now()
		time.Sleep(time.Duration(delay.Load()))
		took.CompareAndSwap(0, int64(time.Since(start)))
		return productOf(id), nil
	}}
	f, err := s.openFleet(slices.Repeat([]setup{{addr: b.addr(), origin: o}}, fleetSize)...)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if err := f.connect(ctx); err != nil {
		return nil, err
	}
	runtime.GC()
	o.queries.Store(0)
	delays := []int64{40, 45, 50, 55, 60}[:b.size(5)]
	var wait time.Duration
	for i, ms := range delays {
		delay.Store(ms * int64(time.Millisecond))
		took.Store(0)
		waits, err := f.stampede(ctx, keyOf(int64(i+1)), 250)
		if err != nil {
			return nil, err
		}
		wait += waits.quantile(0.99) - time.Duration(took.Load())
	}
	n := float64(len(delays))
	return sample{waitBeyond: millis(wait) / n, loads: float64(o.queries.Load()) / n}, nil
}

// stampede releases all callers at once, and times each from that moment.
func (f fleet) stampede(ctx context.Context, k key, callersEach int) (latencies, error) {
	waits := make([]time.Duration, len(f)*callersEach)
	var ready sync.WaitGroup
	ready.Add(len(waits))
	release := sync.OnceValue(func() time.Time {
		ready.Wait()
		return time.Now()
	})
	err := together(ctx, len(waits), func(ctx context.Context, caller int) error {
		scratch := new(Product)
		ready.Done()
		start := release()
		err := f[caller%len(f)].read(ctx, k, scratch)
		waits[caller] = time.Since(start)
		return err
	})
	return sorted(waits), err
}
