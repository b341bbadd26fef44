package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee"
)

// A probe is one public call, as -wide times it.
type probe struct {
	name string
	// keys is how many keys one call handles.
	keys int
	kind probeKind
	// first runs once, and each before every call. Neither is timed.
	first, each call
	call        call
}

type probeKind int

const (
	// A hit moves values and must not load them.
	hit probeKind = iota
	// A fill moves values that it loads or is given.
	fill
	// An order moves no values.
	order
)

// A rig is the caches of one case, in two instances. The first has local tiers
// and makes the writes; the second has none.
type rig[K comparable] struct {
	keyOf func(int) K
	idOf  func(K) int64
	body  []byte
	// keys are the cached ones, shuffled. turn is the next of them to use.
	keys []K
	turn int
	// unused is the first number that no key has had.
	unused int

	near, far, taggedNear, taggedFar, filtered *levee.Cache[K, blob]

	loads, degraded atomic.Int64
}

func withKeys[K comparable](keyOf func(int) K, idOf func(K) int64) func(context.Context, *bench, wideCase, deployment) ([]cell, error) {
	return func(ctx context.Context, b *bench, c wideCase, d deployment) (cells []cell, err error) {
		r := &rig[K]{keyOf: keyOf, idOf: idOf, body: bodyOf(c.valueBytes), unused: c.keys}
		for _, i := range rand.New(rand.NewPCG(5, 6)).Perm(c.keys) {
			r.keys = append(r.keys, keyOf(i))
		}
		var clients [2]*levee.Client
		for i := range clients {
			if clients[i], err = d.open(); err != nil {
				return nil, err
			}
			defer clients[i].Close()
		}
		if err := r.makeCaches(clients[0], clients[1]); err != nil {
			return nil, err
		}
		for _, p := range r.probes(b.size(10_000)) {
			measured, err := r.measure(ctx, b, p)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.name, err)
			}
			cells = append(cells, measured)
		}
		return cells, nil
	}
}

func (r *rig[K]) makeCaches(first, second *levee.Client) (err error) {
	// A local hit needs room for every key, and to outlast the time that filling
	// a million of them takes.
	local := levee.LocalOptions{MaxBytes: max(32<<20, int64(len(r.keys))*int64(len(r.body)+1024)), MaxAge: ttl}
	none := levee.LocalOptions{MaxBytes: levee.Off}
	tags := func(K, blob) []string { return []string{"catalog", "brand"} }
	bloom := levee.BloomOptions[K]{Keys: func(context.Context) iter.Seq2[K, error] { return keyStream(0, r.bloomKeys(), r.keyOf) }}
	build := func(client *levee.Client, name string, opts levee.Options[K, blob]) *levee.Cache[K, blob] {
		opts.TTL, opts.LoadMany = ttl, r.loadMany
		cache, buildErr := levee.New(client, name, opts)
		err = errors.Join(err, buildErr)
		return cache
	}
	r.near = build(first, "blob", levee.Options[K, blob]{Local: local})
	r.far = build(second, "blob", levee.Options[K, blob]{Local: none})
	r.taggedNear = build(first, "tagged", levee.Options[K, blob]{Local: local, Tags: tags})
	r.taggedFar = build(second, "tagged", levee.Options[K, blob]{Local: none, Tags: tags})
	r.filtered = build(first, "filtered", levee.Options[K, blob]{Bloom: bloom})
	return err
}

//nolint:unparam // The signature is that of Options.LoadMany.
func (r *rig[K]) loadMany(_ context.Context, keys []K) (map[K]blob, error) {
	r.loads.Add(int64(len(keys)))
	found := make(map[K]blob, len(keys))
	for _, k := range keys {
		if id := r.idOf(k); id >= 0 {
			found[k] = blob{id, r.body}
		}
	}
	return found, nil
}

// bloomKeys does not shrink for large values, which a filter never sees.
func (r *rig[K]) bloomKeys() int { return max(len(r.keys), 1000) }

// measure spends a quarter of -time on each round, and gives a call that is
// slower than that fewer rounds.
func (r *rig[K]) measure(ctx context.Context, b *bench, p probe) (cell, error) {
	if p.first != nil {
		if err := p.first(ctx); err != nil {
			return cell{}, err
		}
	}
	runtime.GC()
	r.loads.Store(0)
	r.degraded.Store(0)
	var rounds []float64
	for start := time.Now(); rounds == nil || len(rounds) < b.rounds && time.Since(start) < time.Duration(b.rounds)*b.time; {
		nanos, err := r.round(ctx, p, b.time/4)
		if err != nil {
			return cell{}, err
		}
		rounds = append(rounds, nanos)
	}
	degraded := r.degraded.Load()
	if p.kind == hit {
		degraded += r.loads.Load()
	}
	return cell{p.name, figureOf(rounds), p.kind != order, degraded}, nil
}

func (r *rig[K]) round(ctx context.Context, p probe, d time.Duration) (nanosPerKey float64, err error) {
	var spent time.Duration
	calls := 0
	for start := time.Now(); calls == 0 || time.Since(start) < d; calls++ {
		if p.each != nil {
			if err := r.tolerate(p.each(ctx)); err != nil {
				return 0, err
			}
		}
		began := time.Now()
		err := p.call(ctx)
		spent += time.Since(began)
		if err := r.tolerate(err); err != nil {
			return 0, err
		}
	}
	return float64(spent) / float64(calls*p.keys), ctx.Err()
}

// tolerate counts the errors that only say that Redis was too slow.
func (r *rig[K]) tolerate(err error) error {
	if errors.Is(err, levee.ErrUnconfirmed) || errors.Is(err, levee.ErrNotCached) {
		r.degraded.Add(1)
		return nil
	}
	return err
}
