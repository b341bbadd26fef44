package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	maxValueBytes = 1 << 20
	maxLocalBytes = 256 << 20
)

// A protocol is levee's commands and codec with nothing above them: no flights,
// cancellation, load slots, breaker, tags, local tier or statistics. A miss takes its
// lease with its read and does not wait for its commit. No tuning of the rest of levee
// can be faster than this.
type protocol struct {
	setup
	redis    *store.Store
	products *codec.Codec[Product]
}

func openProtocol(s setup) (*protocol, error) {
	products, err := codec.New[Product](nil, "product", codec.Fields{})
	if err != nil {
		return nil, err
	}
	c, err := conn.Open("redis://"+s.addr, conn.Options{})
	if err != nil {
		return nil, err
	}
	redis, err := store.Open(c, store.Config{Prefix: "bare", Timeout: ttl, Clock: mono.NewClock(), Logger: quiet.Logger, Listener: store.Deaf{}, LeaveMark: true})
	return &protocol{s, redis, products}, err
}

// A loadFunc answers a read that has missed.
type loadFunc func(ctx context.Context, k key, read *store.Op) (Product, error)

func (p *protocol) get(load loadFunc) func(context.Context, key, *Product) (*Product, error) {
	return func(ctx context.Context, k key, scratch *Product) (*Product, error) {
		for ctx.Err() == nil {
			op := store.Read(k.text)
			if !p.noLocal { // as in the rows of misses
				op = p.redis.ReadOrLease(k.text, &store.Claim{})
			}
			read, err := p.redis.DoOne(op)
			now := p.redis.Clock.Now()
			switch value, ok := read.Entry().Value(0, now); {
			case ok:
				*scratch, err = p.products.Decode(codec.Payload{Data: value.Payload}, maxValueBytes)
			case read.Entry().Holder(now) != "": // a read can overtake the commit before it
				continue
			case err == nil:
				*scratch, err = load(ctx, k, read)
			}
			return scratch, err
		}
		return nil, ctx.Err()
	}
}

func (p *protocol) loadAndStore(ctx context.Context, k key, read *store.Op) (Product, codec.Payload, error) {
	lease := p.redis.LeaseOf(read)
	if !lease.Held() {
		var take store.Op
		lease, take = p.redis.Take(k.text, read.Entry())
		if op, err := p.redis.DoOne(take); op.Result() != store.Done {
			return Product{}, codec.Payload{}, cmp.Or(err, errors.New("another caller has the lease"))
		}
	}
	product, err := p.origin.load(ctx, k.id)
	payload, encodeErr := p.products.Encode(product, maxValueBytes)
	now := p.redis.Clock.Now()
	p.redis.Send(lease.Commit(&store.Value{LoadedAt: now, FreshUntil: now.Add(ttl), Payload: payload.Data}, 0))
	return product, payload, cmp.Or(err, encodeErr)
}

func openBareProtocol(s setup) (instance, error) {
	p, err := openProtocol(s)
	if err != nil {
		return instance{}, err
	}
	return instance{close: p.redis.Close, get: p.get(func(ctx context.Context, k key, read *store.Op) (Product, error) {
		product, _, err := p.loadAndStore(ctx, k, read)
		return product, err
	})}, nil
}

// openLeastMiss adds to the protocol the two things that every miss owes its caller. The
// loader has its own goroutine, so that a cancelled caller can leave. And the decoded value
// enters the local tier, while the caller gets a copy. It still protects nothing.
func openLeastMiss(s setup) (instance, error) {
	p, err := openProtocol(s)
	if err != nil {
		return instance{}, err
	}
	var entries cached.Entries[Product]
	tier, loaders := local.New[int64](maxLocalBytes), tasks.NewGroup()
	load := func(ctx context.Context, k key, read *store.Op) (product Product, _ error) {
		id, typed := cached.NewKey[int64]([]byte(k.text))
		*typed = k.id
		e, loaded := entries.NewEntry(id), make(chan error, 1)
		loaders.Go(func() {
			_, payload, err := p.loadAndStore(ctx, k, read)
			if value := cached.ValueOf[Product](e); err == nil {
				*value, err = p.products.Decode(payload, maxValueBytes)
				e.Weight = uint32(p.products.Size(*value, payload))
			}
			loaded <- err
			tier.Put(e)
		})
		select {
		case err := <-loaded:
			p.products.Copy(&product, cached.ValueOf[Product](e))
			return product, err
		case <-ctx.Done():
			return Product{}, ctx.Err()
		}
	}
	return instance{get: p.get(load), close: func() {
		loaders.Close(time.Second)
		p.redis.Close()
	}}, nil
}
