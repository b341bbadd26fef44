package main

import (
	"context"
	"fmt"
	"sync/atomic"
)

func (b *bench) missRows() (rows []row) {
	overLease := func(bound float64) target {
		return target{text: fmt.Sprintf("%g× rueidisaside", bound), metric: perSecond, bound: bound, against: oneOf(rueidisAside)}
	}
	overNoLease := target{text: "1.5× the best peer that takes no lease", metric: perSecond, bound: 1.5, against: leaselessPeers}
	for _, r := range []struct {
		workers   int
		near, far []target
	}{
		{1, []target{overLease(2)}, []target{overLease(2.5), overNoLease}},
		{16, nil, []target{overLease(2.5), overNoLease}},
		{64, []target{overLease(2)}, nil},
	} {
		rows = append(rows, row{
			name:     fmt.Sprint("cold-miss-", r.workers),
			title:    fmt.Sprintf("cold miss with an instant loader, %d at once; only levee and rueidisaside take a lease", r.workers),
			subjects: everyone(bareProtocol, leastMiss), metrics: []metric{perSecond, ownPerOp, redisPerOp, p50, p99, allocations},
			targets: r.near, farTargets: r.far, run: b.coldMisses(r.workers),
		})
	}
	return rows
}

func (b *bench) coldMisses(workers int) func(context.Context, subject) (sample, error) {
	return func(ctx context.Context, s subject) (sample, error) {
		o := instantOrigin()
		in, err := s.open(setup{addr: b.addr(), origin: o})
		if err != nil {
			return nil, err
		}
		defer in.close()
		var last atomic.Int64
		result, err := b.throughput(ctx, workers, 1, func(int) call {
			scratch := new(Product)
			return func(ctx context.Context) error { return in.read(ctx, keyOf(last.Add(1)), scratch) }
		})
		if err != nil {
			return nil, err
		}
		if o.queries.Load() < last.Load() {
			return nil, fmt.Errorf("%d misses made only %d loads", last.Load(), o.queries.Load())
		}
		result[strayLoads] = float64(o.queries.Load() - last.Load())
		return result, nil
	}
}
