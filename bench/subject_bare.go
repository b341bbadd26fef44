package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// openBareProtocol is levee's commands and codec with nothing above them: no flights,
// cancellation, load slots, breaker, tags, local tier or statistics. A miss takes its
// lease with its read and does not wait for its commit. No tuning of the rest of levee
// can be faster than this.
func openBareProtocol(s setup) (instance, error) {
	const maxBytes = 1 << 20
	products, err := codec.New[Product](nil, "product", codec.Fields{})
	if err != nil {
		return instance{}, err
	}
	c, err := conn.Open("redis://"+s.addr, conn.Options{})
	if err != nil {
		return instance{}, err
	}
	redis, err := store.Open(c, store.Config{Prefix: "bare", Timeout: ttl, Clock: mono.NewClock(), Logger: quiet.Logger, Listener: store.Deaf{}, LeaveMark: true})
	load := func(ctx context.Context, k key, read *store.Op) (Product, error) {
		lease := redis.LeaseOf(read)
		if !lease.Held() {
			var take store.Op
			lease, take = redis.Take(k.text, read.Entry())
			if op, err := redis.DoOne(take); op.Result() != store.Done {
				return Product{}, cmp.Or(err, errors.New("another caller has the lease"))
			}
		}
		p, err := s.origin.load(ctx, k.id)
		payload, encodeErr := products.Encode(p, maxBytes)
		now := redis.Clock.Now()
		redis.Send(lease.Commit(&store.Value{LoadedAt: now, FreshUntil: now.Add(ttl), Payload: payload.Data}, 0))
		return p, cmp.Or(err, encodeErr)
	}
	return instance{
		get: func(ctx context.Context, k key, scratch *Product) (*Product, error) {
			op := store.Read(k.text)
			if !s.noLocal { // as in the rows of misses
				op = redis.ReadOrLease(k.text, &store.Claim{})
			}
			read, err := redis.DoOne(op)
			if value, ok := read.Entry().Value(0, redis.Clock.Now()); ok {
				*scratch, err = products.Decode(codec.Payload{Data: value.Payload}, maxBytes)
			} else if err == nil {
				*scratch, err = load(ctx, k, read)
			}
			return scratch, err
		},
		close: func() { redis.Close() },
	}, err
}
