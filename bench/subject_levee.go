package main

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"slices"

	"github.com/leveecache/levee"
)

// quiet is levee's defaults, less the log lines of the outages that rows cause.
var quiet = levee.ClientOptions{Logger: slog.New(slog.DiscardHandler)}

func openLevee(s setup) (instance, error) {
	client, err := levee.Open("redis://"+s.addr, quiet)
	if err != nil {
		return instance{}, err
	}
	build := leveeOfValues
	if s.shared {
		build = leveeOfPointers
	}
	in, err := build(client, s)
	if err != nil {
		return instance{}, errors.Join(err, client.Close())
	}
	in.close = func() { client.Close() }
	return in, nil
}

func leveeOfValues(client *levee.Client, s setup) (instance, error) {
	opts := levee.Options[int64, Product]{TTL: ttl, Load: s.origin.load}
	if s.origin.many != nil {
		opts.Load, opts.LoadMany = nil, s.origin.loadMany
	}
	if s.noLocal {
		opts.Local.MaxBytes = levee.Off
	}
	if s.bloomKeys > 0 {
		opts.Bloom.Keys = func(context.Context) iter.Seq2[int64, error] {
			return keyStream(1, s.bloomKeys+1, func(i int) int64 { return int64(i) })
		}
	}
	cache, err := levee.New(client, "product", opts)
	if err == nil && s.bloomKeys > 0 {
		err = cache.RebuildBloom(context.Background())
	}
	return instanceOf(cache), err
}

func instanceOf(cache *levee.Cache[int64, Product]) instance {
	return instance{
		get: func(ctx context.Context, k key, scratch *Product) (_ *Product, err error) {
			*scratch, err = cache.Get(ctx, k.id)
			return scratch, err
		},
		batch: func(keys []key) call {
			ids := make([]int64, len(keys))
			for i, k := range keys {
				ids[i] = k.id
			}
			return func(ctx context.Context) error {
				found, err := cache.GetMany(ctx, ids)
				for i := 0; err == nil && i < len(ids); i++ {
					p := found[ids[i]]
					err = p.verify(ids[i])
				}
				return err
			}
		},
		invalidate: func(ctx context.Context, k key) error { return unlessUnconfirmed(cache.Invalidate(ctx, k.id)) },
	}
}

// unlessUnconfirmed passes over a write that was too slow, since levee replays it.
func unlessUnconfirmed(err error) error {
	if errors.Is(err, levee.ErrUnconfirmed) {
		return nil
	}
	return err
}

// leveeOfPointers shares a pointer, as sturdyc and otter do in the same rows.
func leveeOfPointers(client *levee.Client, s setup) (instance, error) {
	cache, err := levee.New(client, "product", levee.Options[int64, *Product]{
		TTL:   ttl,
		Local: levee.LocalOptions{NoCopy: true},
		Load: func(ctx context.Context, id int64) (*Product, error) {
			p, err := s.origin.load(ctx, id)
			return &p, err
		},
	})
	return instance{
		get: func(ctx context.Context, k key, _ *Product) (*Product, error) { return cache.Get(ctx, k.id) },
	}, err
}

// openLeveeByHand is the least that a private copy can cost.
func openLeveeByHand(s setup) (instance, error) {
	s.shared = true
	in, err := openLevee(s)
	get := in.get
	in.get = func(ctx context.Context, k key, scratch *Product) (*Product, error) {
		p, err := get(ctx, k, nil)
		if err != nil {
			return nil, err
		}
		*scratch = *p
		scratch.Tags, scratch.Related, scratch.Attributes = slices.Clone(p.Tags), slices.Clone(p.Related), maps.Clone(p.Attributes)
		return scratch, nil
	}
	return in, err
}

// keyStream yields the keys numbered from up to, but not including, to.
func keyStream[K any](from, to int, keyOf func(int) K) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		for i := from; i < to && yield(keyOf(i), nil); i++ {
		}
	}
}
