package levee

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// A Source is where a read's answer came from.
type Source uint8

// The sources.
const (
	SourceLocal Source = iota + 1
	SourceRedis
	SourceOrigin
)

// String returns "local", "redis" or "origin", and "none" for the zero Source.
func (s Source) String() string {
	return [...]string{"none", "local", "redis", "origin"}[s&3]
}

// An Entry is a value with its history.
type Entry[V any] struct {
	Value  V
	Source Source
	// Age is the time since the value's load began.
	Age time.Duration
	// Stale says that the value is served under StaleFor or StaleIfError.
	Stale bool
}

// Get returns the value of a key, which is the caller's own copy, or ErrNotFound
// if the origin has no such row. A loader's error comes back wrapped. If ctx
// ends, Get returns at once, and a load that has begun goes on for the others.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	e, hit := c.localHit(ctx, key)
	switch {
	case !hit || e.absent:
		return c.valueOf(c.read(ctx, key, e, hit, 0))
	case c.shared:
		return e.value, nil
	}
	return c.codec.Clone(e.value), nil
}

// GetCached is Get for preloaded data. It never waits for the origin: where Get
// would, it returns ErrNotCached and loads nothing. A value that is due or stale
// is refreshed in the background.
func (c *Cache[K, V]) GetCached(ctx context.Context, key K) (V, error) {
	e, hit := c.localHit(ctx, key)
	return c.valueOf(c.read(ctx, key, e, hit, cachedOnly))
}

// Lookup is Get, and also says where the value came from and how old it is.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (Entry[V], error) {
	e, hit := c.localHit(ctx, key)
	a := c.read(ctx, key, e, hit, 0)
	if a.entry == nil {
		return Entry[V]{}, a.err
	}
	age := max(0, c.clock.Now().Sub(a.entry.loadedAt))
	value, err := c.valueOf(a)
	return Entry[V]{Value: value, Source: a.source, Age: age, Stale: a.stale}, err
}

// GetMany returns the values of the keys that have a row. If some keys fail, it
// returns the others and a *BatchError[K].
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	values := make(map[K]V, len(keys))
	var failed map[K]error
	collect := func(key K, a answer[K, V]) {
		if value, err := c.valueOf(a); err == nil {
			values[key] = value
		} else if !errors.Is(err, ErrNotFound) {
			if failed == nil {
				failed = map[K]error{}
			}
			failed[key] = err
		}
	}
	for keys := range slices.Chunk(keys, window) {
		var me *caller[K, V]
		for _, key := range keys {
			e, hit := c.localHit(ctx, key)
			if a, ok := c.answerAtOnce(ctx, key, e, hit, 0, &me); ok {
				collect(key, a)
			}
		}
		if me == nil {
			continue
		}
		c.fetch(ctx, me)
		for i := range me.waiters {
			collect(me.waiters[i].key, me.waiters[i].answer)
		}
		c.release(me)
	}
	maps.DeleteFunc(failed, func(key K, _ error) bool { // asked for twice, and answered once
		_, ok := values[key]
		return ok
	})
	if len(failed) > 0 {
		return values, &BatchError[K]{Errors: failed}
	}
	return values, nil
}

// localHit is the only fast path. It returns the local tier's entry, if there
// is one, and whether that is all that the read needs.
func (c *Cache[K, V]) localHit(ctx context.Context, key K) (e *entry[K, V], hit bool) {
	if c.byKey == nil {
		return nil, false
	}
	if e = c.byKey.Get(key); e == nil {
		return nil, false
	}
	now := c.clock.Now()
	if int64(now) >= e.hitUntil.Load() || e.checked.Load() != c.space.tags.Version() || c.client.loaderOf(ctx) != nil {
		return e, false
	}
	c.count(&c.meters.localHits, key, now)
	return e, true
}

// read answers one key.
func (c *Cache[K, V]) read(ctx context.Context, key K, e *entry[K, V], hit bool, want want) answer[K, V] {
	var me *caller[K, V]
	a, ok := c.answerAtOnce(ctx, key, e, hit, want, &me)
	if ok {
		return a
	}
	c.fetch(ctx, me)
	a = me.waiters[0].answer
	c.release(me)
	return a
}

// answerAtOnce takes the steps that need no I/O: the local tier, validation and
// the Bloom filter. If they give no answer, it adds a waiter to the caller,
// which it makes if need be.
func (c *Cache[K, V]) answerAtOnce(ctx context.Context, key K, e *entry[K, V], hit bool, want want, me **caller[K, V]) (a answer[K, V], ok bool) {
	if hit {
		return answer[K, V]{entry: e, source: SourceLocal}, true
	}
	now := c.clock.Now()
	loader := c.client.loaderOf(ctx)
	var scratch keyScratch
	var id []byte
	var err error
	if e == nil && c.local != nil && !c.writer.keys.Unique() { // it may be there under another spelling
		if id, err = c.identify(scratch[:0], key); err == nil {
			e = c.local.Use(string(id))
		}
	}
	if e != nil && loader == nil && !e.retired() && c.holds(e) {
		if served, isStale := c.serveLocal(e, now, want); served {
			c.count(&c.meters.localHits, key, now)
			if isStale {
				c.meters.staleAnswers.Add(1)
			}
			return answer[K, V]{entry: e, source: SourceLocal, stale: isStale}, true
		}
	}
	if id == nil && err == nil {
		id, err = c.identify(scratch[:0], key)
	}
	if err == nil && (loader == nil || c.client.alone) && c.bloomRejects(id, now) {
		if want&cachedOnly != 0 || !c.checks.allow(now) {
			c.count(&c.meters.bloomRejections, key, now)
			return answer[K, V]{err: ErrNotFound}, true
		}
		want |= spotCheck
	}
	c.count(&c.meters.localMisses, key, now)
	if err != nil {
		c.meters.countAnswer(0, false, err)
		return answer[K, V]{err: err}, true
	}
	if loader != nil {
		want |= freshOnly
	}
	if *me == nil {
		*me = c.callers.get()
	}
	(*me).add(target[K]{key: key, id: string(id), want: want, loader: loader, arrivedAt: now})
	return a, false
}

// serveLocal reports whether a local entry that has left the fast path can
// still be served, and sees to its refresh.
func (c *Cache[K, V]) serveLocal(e *entry[K, V], now mono.Time, want want) (served, isStale bool) {
	state := c.policy.state(&e.life, now)
	if state > stale {
		return false, false
	}
	if state != fresh && e.claimRefresh(now) {
		if state == stale && c.opts.OnExpiry == RefreshInline && want&cachedOnly == 0 {
			return false, false
		}
		c.refresh(e.key, e.id)
	}
	return true, state == stale
}

// identify validates a key and appends its id.
func (c *Cache[K, V]) identify(dst []byte, key K) ([]byte, error) {
	id, err := c.writer.appendID(dst, key)
	if err == nil && c.opts.ValidateKey != nil {
		if err = c.opts.ValidateKey(key); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
		}
	}
	return id, err
}

// valueOf gives a caller its own copy of an answer's value.
func (c *Cache[K, V]) valueOf(a answer[K, V]) (value V, err error) {
	switch {
	case a.entry == nil:
		return value, a.err
	case a.entry.absent:
		return value, ErrNotFound
	case a.sole:
		value = a.entry.value
		c.entries.recycle(a.entry)
		return value, nil
	case c.shared:
		return a.entry.value, nil
	}
	return c.codec.Clone(a.entry.value), nil
}
