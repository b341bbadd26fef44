package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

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
	switch s.name {
	case roundTrip.name:
		return b.roundTrips(ctx)
	case watchedRoundTrip.name:
		s.open = pingers()
	}
	o := newUpdatingOrigin(func(int64) {})
	f, err := s.openFleet(slices.Repeat([]setup{{addr: b.addr(), origin: &o.origin}}, 2)...)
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
// leaves out the time of loading it. It keeps one core busy, and does not yield,
// which would keep a second one busy too.
func (in instance) awaitUpdate(ctx context.Context, k key) (time.Time, error) {
	for giveUp := time.Now().Add(time.Minute); ctx.Err() == nil; {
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
	rdb, hangUp, err := pooled.dial(b.addr())
	if err != nil {
		return nil, err
	}
	defer hangUp()
	return b.throughput(ctx, 1, 1, func(int) call {
		return func(ctx context.Context) error { return rdb.Ping(ctx).Err() }
	})
}

// pingers opens instances that learn of an update once a PING has come back.
func pingers() func(setup) (instance, error) {
	told := newUpdatingOrigin(func(int64) {})
	return func(s setup) (instance, error) {
		rdb, hangUp, err := pooled.dial(s.addr)
		return instance{
			get: func(ctx context.Context, k key, scratch *Product) (_ *Product, err error) {
				*scratch, err = told.one(ctx, k.id)
				return scratch, err
			},
			invalidate: func(ctx context.Context, k key) error {
				defer told.upTo.Store(k.id)
				return rdb.Ping(ctx).Err()
			},
			close: hangUp,
		}, err
	}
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
	f, err := s.openFleet(slices.Repeat([]setup{{addr: b.addr(), origin: &o.origin}}, 3)...)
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
