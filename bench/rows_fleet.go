package main

import (
	"context"
	"errors"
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
		subjects: []subject{leveeCache, rueidisAside, roundTrip}, metrics: []metric{p99, p50},
		targets: []target{{text: "p99 within 5 median round trips", metric: p99, theirs: p50, bound: 5, against: oneOf(roundTrip)}},
		run:     b.invalidations,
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
	f, err := s.openFleet(slices.Repeat([]setup{{addr: b.redis.Addr(), origin: o}}, fleetSize)...)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if err := f.connect(ctx); err != nil {
		return nil, err
	}
	runtime.GC()
	o.queries.Store(0)
	delays := []time.Duration{40, 45, 50, 55, 60}[:b.size(5)]
	var wait time.Duration
	for i, ms := range delays {
		delay.Store(int64(ms * time.Millisecond))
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

// updatedPrice marks a row that a writer has changed.
const updatedPrice = 1

// An updatingOrigin has updated products 1 to upTo.
type updatingOrigin struct {
	origin
	upTo atomic.Int64
}

// newUpdatingOrigin calls afterRead between reading a row and returning it.
func newUpdatingOrigin(afterRead func(id int64)) *updatingOrigin {
	o := new(updatingOrigin)
	o.one = func(_ context.Context, id int64) (Product, error) {
		p := productOf(id)
		if id <= o.upTo.Load() {
			p.PriceCents = updatedPrice
		}
		afterRead(id)
		return p, nil
	}
	return o
}

// seesUpdate reads a product, which must be its old or its updated row.
func (in instance) seesUpdate(ctx context.Context, k key) (bool, error) {
	got, err := in.get(ctx, k, new(Product))
	if err != nil {
		return false, err
	}
	p, updated := *got, got.PriceCents == updatedPrice
	if updated {
		p.PriceCents = modelOf(k.id).PriceCents
	}
	return updated, p.verify(k.id)
}

func (b *bench) invalidations(ctx context.Context, s subject) (sample, error) {
	if s.name == roundTrip.name {
		return b.roundTrips(ctx)
	}
	o := newUpdatingOrigin(func(int64) {})
	f, err := s.openFleet(slices.Repeat([]setup{{addr: b.redis.Addr(), origin: &o.origin}}, 2)...)
	if err != nil {
		return nil, err
	}
	defer f.close()
	writer, reader, keys := f[0], f[1], firstKeys(b.size(500))
	if err := errors.Join(f.connect(ctx), reader.warm(ctx, &o.origin, keys), reader.readAll(ctx, keys)); err != nil {
		return nil, err
	}
	runtime.GC()
	delays := make([]time.Duration, len(keys))
	for i, k := range keys {
		var written, seen time.Time
		watching := make(chan struct{})
		err := together(ctx, 2, func(ctx context.Context, worker int) (err error) {
			if worker == 0 {
				close(watching)
				seen, err = reader.awaitUpdate(ctx, k)
				return err
			}
			<-watching
			o.upTo.Store(k.id)
			written = time.Now()
			return writer.invalidate(ctx, k)
		})
		if err != nil {
			return nil, err
		}
		delays[i] = max(seen.Sub(written), 0)
	}
	return sorted(delays).sample(), nil
}

// awaitUpdate returns when the first read that saw the update began, which
// leaves out the time of loading it.
func (in instance) awaitUpdate(ctx context.Context, k key) (time.Time, error) {
	for giveUp := time.Now().Add(time.Minute); ctx.Err() == nil; runtime.Gosched() {
		began := time.Now()
		if updated, err := in.seesUpdate(ctx, k); updated || err != nil {
			return began, err
		}
		if began.After(giveUp) {
			return began, errors.New("an invalidation never arrived")
		}
	}
	return time.Time{}, ctx.Err()
}

func (b *bench) roundTrips(ctx context.Context) (sample, error) {
	rdb, hangUp, err := pooled.dial(b.redis.Addr())
	if err != nil {
		return nil, err
	}
	defer hangUp()
	return b.throughput(ctx, 1, 1, func(int) call {
		return func(ctx context.Context) error { return rdb.Ping(ctx).Err() }
	})
}

// staleRaces lets a write overtake a load: one instance reads the old row,
// another commits and invalidates, and then the load ends. A third shows what
// Redis was left with.
func (b *bench) staleRaces(ctx context.Context, s subject) (sample, error) {
	var (
		f        fleet
		o        *updatingOrigin
		writeErr error
	)
	o = newUpdatingOrigin(func(id int64) {
		if o.upTo.CompareAndSwap(id-1, id) {
			writeErr = errors.Join(writeErr, f[1].invalidate(ctx, keyOf(id)))
		}
	})
	f, err := s.openFleet(slices.Repeat([]setup{{addr: b.redis.Addr(), origin: &o.origin}}, 3)...)
	if err != nil {
		return nil, err
	}
	defer f.close()
	keys := firstKeys(b.size(20))
	for _, k := range keys {
		if _, err := f[0].seesUpdate(ctx, k); err != nil {
			return nil, err
		}
	}
	time.Sleep(b.time) // for subjects that store in the background
	stale := 0
	for _, k := range keys {
		updated, err := f[2].seesUpdate(ctx, k)
		if err != nil {
			return nil, err
		}
		if !updated {
			stale++
		}
	}
	return sample{staleRuns: percent(stale, len(keys))}, writeErr
}
