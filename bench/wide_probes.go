package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/leveecache/levee"
)

type getter[K comparable] func(context.Context, K) (blob, error)

// probes lists the calls in an order in which each leaves what the next needs.
func (r *rig[K]) probes(manyKeys int) []probe {
	// A burst of local hits is long enough to hide the clock.
	burst := min(max(500_000/len(r.body), 1), 1000)
	batch := min(batchKeys, len(r.keys))
	tagged := r.keys[:min(1000, len(r.keys))]
	many := slices.Concat(r.keys[:min(manyKeys, len(r.keys))], r.fresh(max(manyKeys-len(r.keys), 0)))
	cachedOfMany := many[:min(manyKeys, len(r.keys))]

	var written K
	set := func(ctx context.Context) error {
		written = r.next(r.keys)
		return r.near.Set(ctx, written, blob{r.idOf(written), r.body})
	}
	getFresh := func(ctx context.Context) error { return r.get(r.near.Get, r.fresh(1), 1)(ctx) }

	return []probe{
		{name: "Warm", keys: len(r.keys), kind: fill, each: r.near.Clear, call: r.warm},

		{name: "Get, local", keys: burst, first: r.fill(r.near, r.keys), call: r.get(r.near.Get, r.keys, burst)},
		{name: "Lookup, local", keys: burst, call: r.get(lookup(r.near), r.keys, burst)},
		{name: "GetCached, local", keys: burst, call: r.get(r.near.GetCached, r.keys, burst)},
		{name: "GetMany, local", keys: batch, call: r.getBatch(r.near, batch)},

		{name: "Get, Redis", keys: 1, call: r.get(r.far.Get, r.keys, 1)},
		{name: "Lookup, Redis", keys: 1, call: r.get(lookup(r.far), r.keys, 1)},
		{name: "GetCached, Redis", keys: 1, call: r.get(r.far.GetCached, r.keys, 1)},
		{name: "GetMany, Redis", keys: batch, call: r.getBatch(r.far, batch)},

		{name: "Get, miss", keys: 1, kind: fill, call: getFresh},
		{name: "GetMany, miss", keys: batch, kind: fill, call: func(ctx context.Context) error {
			return r.getMany(ctx, r.near, r.fresh(batch))
		}},

		{name: "Set", keys: 1, kind: fill, call: set},
		{name: "Invalidate 1", keys: 1, kind: order, each: set, call: func(ctx context.Context) error {
			return r.near.Invalidate(ctx, written)
		}},
		{name: "MarkStale 1", keys: 1, kind: order, each: set, call: func(ctx context.Context) error {
			return r.near.MarkStale(ctx, written)
		}},
		{name: "Invalidate 10,000", keys: len(many), kind: order, each: r.fill(r.near, cachedOfMany), call: func(ctx context.Context) error {
			return r.near.Invalidate(ctx, many...)
		}},
		{name: "Stats", keys: 1, kind: order, call: func(context.Context) error {
			r.near.Stats()
			return nil
		}},
		{name: "Clear", keys: 1, kind: order, call: r.near.Clear},

		{name: "Get with tags, local", keys: burst, first: r.fill(r.taggedNear, tagged), call: r.get(r.taggedNear.Get, tagged, burst)},
		{name: "Get with tags, Redis", keys: 1, call: r.get(r.taggedFar.Get, tagged, 1)},
		{name: "InvalidateTags", keys: 1, kind: order, call: func(ctx context.Context) error {
			return r.taggedNear.InvalidateTags(ctx, "brand")
		}},

		{name: "RebuildBloom", keys: r.bloomKeys(), kind: order, call: r.filtered.RebuildBloom},
		// The first pass uses up the burst of spot checks.
		{name: "Get, rejected by Bloom", keys: 1000, kind: order, first: r.getAbsent(1000), call: r.getAbsent(1000)},
	}
}

func (r *rig[K]) next(keys []K) K {
	if r.turn++; r.turn >= len(keys) {
		r.turn = 0
	}
	return keys[r.turn]
}

// fresh returns keys that nobody has asked for.
func (r *rig[K]) fresh(n int) []K {
	keys := make([]K, n)
	for i := range keys {
		keys[i] = r.keyOf(r.unused + i)
	}
	r.unused += n
	return keys
}

func lookup[K comparable](cache *levee.Cache[K, blob]) getter[K] {
	return func(ctx context.Context, k K) (blob, error) {
		entry, err := cache.Lookup(ctx, k)
		return entry.Value, err
	}
}

// get reads the next n of the keys.
func (r *rig[K]) get(get getter[K], keys []K, n int) call {
	return func(ctx context.Context) error {
		for range n {
			k := r.next(keys)
			v, err := get(ctx, k)
			if err == nil {
				err = v.verify(r.idOf(k), r.body)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *rig[K]) getBatch(cache *levee.Cache[K, blob], n int) call {
	keys := make([]K, n)
	return func(ctx context.Context) error {
		for i := range keys {
			keys[i] = r.next(r.keys)
		}
		return r.getMany(ctx, cache, keys)
	}
}

func (r *rig[K]) getMany(ctx context.Context, cache *levee.Cache[K, blob], keys []K) error {
	found, err := cache.GetMany(ctx, keys)
	for i := 0; err == nil && i < len(keys); i++ {
		err = found[keys[i]].verify(r.idOf(keys[i]), r.body)
	}
	return err
}

func (r *rig[K]) fill(cache *levee.Cache[K, blob], keys []K) call {
	return func(ctx context.Context) error {
		for batch := range slices.Chunk(keys, 1000) {
			if err := r.getMany(ctx, cache, batch); err != nil {
				return err
			}
		}
		return nil
	}
}

// warm lifts the limit on its pace, which would otherwise be all that is timed.
func (r *rig[K]) warm(ctx context.Context) error {
	result, err := r.near.Warm(ctx, keyStream(0, len(r.keys), r.keyOf), levee.WarmOptions{KeysPerSecond: 1e9})
	if err == nil && result.Loaded != len(r.keys) {
		err = fmt.Errorf("%w: warming %d keys gave %+v", errWrong, len(r.keys), result)
	}
	return err
}

// getAbsent reads n keys with negative numbers, which have no row.
func (r *rig[K]) getAbsent(n int) call {
	keys := make([]K, n)
	for i := range keys {
		keys[i] = r.keyOf(-1 - i)
	}
	return func(ctx context.Context) error {
		for _, k := range keys {
			if _, err := r.filtered.Get(ctx, k); !errors.Is(err, levee.ErrNotFound) {
				return fmt.Errorf("%w: the error for an absent key was %w", errWrong, err)
			}
		}
		return nil
	}
}
