package main

import (
	"context"
	"errors"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

func openOtter(s setup) (instance, error) {
	c, err := otter.New(&otter.Options[int64, *Product]{
		MaximumSize:      peerCapacity,
		ExpiryCalculator: otter.ExpiryWriting[int64, *Product](ttl),
	})
	fill := func(ctx context.Context, id int64) (*Product, error) {
		p, err := s.origin.load(ctx, id)
		c.Set(id, &p)
		return &p, err
	}
	return instance{
		get: func(ctx context.Context, k key, _ *Product) (*Product, error) {
			if p, ok := c.GetIfPresent(k.id); ok {
				return p, nil
			}
			return fill(ctx, k.id)
		},
		close: func() { c.StopAllGoroutines() },
	}, err
}

// openNothing answers from an array, to show what the loop itself costs.
func openNothing(setup) (instance, error) {
	products := make([]Product, localKeys+1)
	for id := range products {
		products[id] = productOf(int64(id))
	}
	return instance{
		get:   func(_ context.Context, k key, _ *Product) (*Product, error) { return &products[k.id], nil },
		close: func() {},
	}, nil
}

// raw is a GET and the decoding of its reply, with no protection at all.
func (mode goRedisMode) raw(s setup) (instance, error) {
	rdb, hangUp, err := mode.dial(s.addr)
	return instance{
		get: func(ctx context.Context, k key, scratch *Product) (_ *Product, err error) {
			data, err := rdb.Get(ctx, k.text).Result()
			if err == nil {
				return scratch, unmarshalString(data, scratch)
			}
			if !errors.Is(err, redis.Nil) {
				return nil, err
			}
			if *scratch, err = s.origin.load(ctx, k.id); err != nil {
				return nil, err
			}
			encoded, err := marshal(scratch)
			if err != nil {
				return nil, err
			}
			return scratch, rdb.Set(ctx, k.text, encoded, ttl).Err()
		},
		close: hangUp,
	}, err
}

// openRawMGet adds an MGET on rueidis, which pipelines by itself. It decodes
// each product and builds no map.
func openRawMGet(s setup) (instance, error) {
	client, err := rueidis.NewClient(rueidisOption(s))
	if err != nil {
		return instance{}, err
	}
	in, err := pooled.raw(s)
	hangUp := in.close
	in.close = func() {
		client.Close()
		hangUp()
	}
	in.batch = func(keys []key) call {
		texts := textsOf(keys)
		var p Product
		return func(ctx context.Context) error {
			replies, err := client.Do(ctx, client.B().Mget().Key(texts...).Build()).AsStrSlice()
			for i := 0; err == nil && i < len(keys); i++ {
				if err = unmarshalString(replies[i], &p); err == nil {
					err = p.verify(keys[i].id)
				}
			}
			return err
		}
	}
	return in, err
}
