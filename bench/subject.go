package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// ttl outlasts every row, so that nothing expires while it is measured.
const ttl = 10 * time.Minute

// peerCapacity is the entries in a peer's local tier: about three times what
// levee's default holds.
const peerCapacity = 100_000

// A subject is a library in one configuration.
type subject struct {
	name string
	role role
	// pipelines says that it sends concurrent callers' commands together.
	pipelines bool
	open      func(setup) (instance, error)
}

type role string

const (
	roleLevee role = "levee"
	rolePeer  role = "peer"
	// roleReference is no rival: a limit, or levee in another configuration.
	roleReference role = "reference"
)

// A setup is what a row asks of an instance.
type setup struct {
	addr   string
	origin *origin
	// noLocal sends every read to Redis.
	noLocal bool
	// shared lets callers share one value, where a library offers the choice.
	shared bool
	// bloomKeys, if set, gives levee a filter of products 1 to bloomKeys.
	bloomKeys int
}

// An instance is one process's worth of a subject. Calls that the subject does
// not have are nil.
type instance struct {
	// get returns a shared product, or fills scratch and returns that, so that
	// the harness adds no allocation.
	get func(ctx context.Context, k key, scratch *Product) (*Product, error)
	// batch prepares a read of many keys, which verifies each answer.
	batch      func(keys []key) call
	invalidate func(context.Context, key) error
	close      func()
}

// read gets one product and verifies it.
func (in instance) read(ctx context.Context, k key, scratch *Product) error {
	p, err := in.get(ctx, k, scratch)
	if err != nil {
		return err
	}
	return p.verify(k.id)
}

// readAll reads each key once.
func (in instance) readAll(ctx context.Context, keys []key) error {
	workers := min(32, len(keys))
	return together(ctx, workers, func(ctx context.Context, worker int) error {
		var scratch Product
		for i := worker; i < len(keys); i += workers {
			if err := in.read(ctx, keys[i], &scratch); err != nil {
				return err
			}
		}
		return nil
	})
}

// warm reads the keys until none reaches the origin, as some subjects store in
// the background.
func (in instance) warm(ctx context.Context, o *origin, keys []key) error {
	const passes = 20
	for range passes {
		before := o.queries.Load()
		if err := in.readAll(ctx, keys); err != nil || o.queries.Load() == before {
			return err
		}
	}
	return fmt.Errorf("still loading after %d passes over the keys", passes)
}

// A fleet is several instances of one subject.
type fleet []instance

func (s subject) openFleet(setups ...setup) (f fleet, err error) {
	for _, set := range setups {
		in, err := s.open(set)
		if err != nil {
			f.close()
			return nil, err
		}
		f = append(f, in)
	}
	return f, nil
}

func (f fleet) close() {
	for _, in := range f {
		in.close()
	}
}

var (
	leveeCache     = subject{"levee", roleLevee, true, openLevee}
	rueidisAside   = subject{"rueidisaside", rolePeer, true, openRueidisAside}
	goZero         = subject{"go-zero", rolePeer, false, openGoZero}
	goRedisCache   = subject{"go-redis/cache", rolePeer, false, pooled.goRedisCache}
	goRedisCacheAP = subject{"go-redis/cache +ap", rolePeer, true, autoPipelined.goRedisCache}
	sturdy         = subject{"sturdyc", rolePeer, false, pooled.sturdyc}
	sturdyAP       = subject{"sturdyc +ap", rolePeer, true, autoPipelined.sturdyc}

	leveeByHand  = subject{"levee NoCopy, copied by hand", roleReference, true, openLeveeByHand}
	bareProtocol = subject{"levee's protocol alone", roleReference, true, openBareProtocol}
	leastMiss    = subject{"the same, cancellable, with a local tier", roleReference, true, openLeastMiss}
	bareOtter    = subject{"otter with expiry", roleReference, false, openOtter}
	harnessAlone = subject{"the harness alone", roleReference, false, openNothing}
	rawGet       = subject{"raw GET", roleReference, false, pooled.raw}
	rawGetAP     = subject{"raw GET +ap", roleReference, true, autoPipelined.raw}
	rawMGet      = subject{"raw MGET", roleReference, false, openRawMGet}
)

// everyone returns levee, all its peers, and more.
func everyone(more ...subject) []subject {
	return slices.Concat([]subject{leveeCache, rueidisAside, goZero, goRedisCache, goRedisCacheAP, sturdy, sturdyAP}, more)
}

const (
	// spareIDs is where the products begin that no workload asks for.
	spareIDs  = 1 << 40
	spareEach = 32
)

// connect has each instance load a few spare products, so that no row times the
// opening of connections.
func (f fleet) connect(ctx context.Context) error {
	return together(ctx, len(f)*spareEach, func(ctx context.Context, worker int) error {
		return f[worker%len(f)].read(ctx, keyOf(spareIDs+int64(worker)), new(Product))
	})
}
