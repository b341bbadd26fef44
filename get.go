package levee

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/flight"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/typed"
	"github.com/leveecache/levee/internal/writes"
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

// Get returns the value of a key, which is the caller's own copy, or NotFoundError
// if the origin has no such row. A loader's error comes back wrapped. If ctx
// ends, Get returns at once, and a load that has begun goes on for the others.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (value V, err error) {
	e, hit := c.localHit(ctx, key)
	switch {
	case !hit || e.Absent:
		err = c.copyValue(&value, c.read(ctx, key, e, hit, 0, new(flight.Answer)))
	case c.shared:
		return *cached.ValueOf[V](e), nil
	default:
		c.values.Codec.Copy(&value, cached.ValueOf[V](e))
	}
	return value, err
}

// GetCached is Get for preloaded data. It never waits for the origin: where Get
// would, it returns ErrNotCached and loads nothing. A value that is due or stale
// is refreshed in the background.
func (c *Cache[K, V]) GetCached(ctx context.Context, key K) (value V, err error) {
	e, hit := c.localHit(ctx, key)
	err = c.copyValue(&value, c.read(ctx, key, e, hit, flight.CachedOnly, new(flight.Answer)))
	return value, err
}

// Lookup is Get, and also says where the value came from and how old it is.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (entry Entry[V], err error) {
	e, hit := c.localHit(ctx, key)
	a := c.read(ctx, key, e, hit, 0, new(flight.Answer))
	if a.Entry != nil {
		entry.Source, entry.Age, entry.Stale = Source(a.Source), max(0, c.check.Clock.Now().Sub(a.Entry.LoadedAt)), a.Stale
	}
	err = c.copyValue(&entry.Value, a)
	return entry, err
}

// GetMany returns the values of the keys that have a row. If some keys fail, it
// returns the others and a *BatchError[K].
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	values := make(map[K]V, len(keys))
	var failed map[K]error
	collect := func(key K, a *flight.Answer) {
		if a.Absent() {
			return
		}
		var value V
		if err := c.copyValue(&value, a); err == nil {
			values[key] = value
		} else {
			if failed == nil {
				failed = map[K]error{}
			}
			failed[key] = err
		}
	}
	for keys := range slices.Chunk(keys, writes.Window) {
		var caller *flight.Caller
		for i, key := range keys {
			e, hit := c.localHit(ctx, key)
			a, request := flight.Answer{}, flight.Request{Index: int32(i)}
			if c.answerAtOnce(ctx, key, e, hit, &request, &a) {
				collect(key, &a)
			} else {
				caller = c.table.Add(caller, request)
			}
		}
		if caller == nil {
			continue
		}
		c.client.fetch(ctx, c.table, caller)
		for i := range caller.Len() {
			request, a := caller.At(i)
			collect(keys[request.Index], a)
		}
		c.table.Release(caller)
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
func (c *Cache[K, V]) localHit(ctx context.Context, key K) (e *cached.Entry, hit bool) {
	if c.byKey == nil {
		return nil, false
	}
	if e = c.byKey.Get(key); e == nil {
		return nil, false
	}
	hit, sample := c.check.Hit(ctx, e)
	if sample {
		c.sampleKey(key, c.check.Clock.Now())
	}
	return e, hit
}

// read answers one key in a, which is zero, and returns a. Copying an Answer from call
// to call would take a third of the time of a Bloom filter's rejection.
func (c *Cache[K, V]) read(ctx context.Context, key K, e *cached.Entry, hit bool, want flight.Want, a *flight.Answer) *flight.Answer {
	if request := (flight.Request{Want: want}); !c.answerAtOnce(ctx, key, e, hit, &request, a) {
		caller := c.table.Add(nil, request)
		c.client.fetch(ctx, c.table, caller)
		_, answer := caller.At(0)
		*a = *answer
		c.table.Release(caller)
	}
	return a
}

// answerAtOnce takes the steps that need no I/O: the local tier, validation and
// the Bloom filter. If they give no answer, it completes the request and reports false.
func (c *Cache[K, V]) answerAtOnce(ctx context.Context, key K, e *cached.Entry, hit bool, r *flight.Request, a *flight.Answer) bool {
	if hit {
		a.Entry, a.Source = e, flight.FromLocal
		return true
	}
	r.Loader, r.ArrivedAt = c.client.runner.RunOf(ctx), c.check.Clock.Now()
	var scratch typed.Scratch
	id, err := c.writer.keys.Identify(scratch[:0], key)
	if e == nil && err == nil && c.byID != nil {
		e = c.byID.Use(string(id))
	}
	switch c.table.Screen(ctx, r, e, id, a); {
	case a.Entry != nil:
		c.count(&c.meters.LocalHits, key, r.ArrivedAt)
	case a.Err != nil:
		c.count(&c.meters.BloomRejections, key, r.ArrivedAt)
	case err != nil:
		a.Err = err
		c.count(&c.meters.LocalMisses, key, r.ArrivedAt)
		c.table.Count(a)
	default:
		c.count(&c.meters.LocalMisses, key, r.ArrivedAt)
		r.Key = c.writer.keys.Copy(key, id)
	}
	return r.Key == nil
}

// count counts a read, and now and then samples its key.
func (c *Cache[K, V]) count(counter *meter.Counter, key K, now mono.Time) {
	if counter.Add(1) {
		c.sampleKey(key, now)
	}
}

func (c *Cache[K, V]) sampleKey(key K, now mono.Time) {
	var scratch typed.Scratch
	if text, err := c.writer.keys.Append(scratch[:0], key); err == nil {
		c.meters.Sample(text, now)
	}
}

// copyValue gives a caller its own copy of an answer's value, or else returns the error.
func (c *Cache[K, V]) copyValue(value *V, a *flight.Answer) error {
	switch {
	case a.Absent():
		return c.opts.NotFoundError
	case a.Entry == nil:
		return a.Err
	case a.Sole:
		*value = *cached.ValueOf[V](a.Entry)
		c.values.Recycle(a.Entry)
	case c.shared:
		*value = *cached.ValueOf[V](a.Entry)
	default:
		c.values.Codec.Copy(value, cached.ValueOf[V](a.Entry))
	}
	return nil
}
