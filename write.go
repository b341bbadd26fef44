package levee

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/store"
)

// Invalidate says that rows were inserted, updated or deleted. Call it after
// the transaction has committed. The old values are never served again, and no
// load that has already begun can bring them back.
//
// Like every write, it goes ahead even if ctx has ended, and returns
// ErrUnconfirmed if Redis could not be told yet.
func (c *Cache[K, V]) Invalidate(ctx context.Context, keys ...K) error {
	return c.writer.Invalidate(ctx, keys...)
}

// MarkStale is a soft Invalidate: it is as if the keys' TTLs had just run out.
// The refresh modes and StaleIfError can still serve the old values.
func (c *Cache[K, V]) MarkStale(ctx context.Context, keys ...K) error {
	return c.writer.MarkStale(ctx, keys...)
}

// InvalidateTags invalidates every value that has one of the tags, in a time
// that does not depend on their number.
func (c *Cache[K, V]) InvalidateTags(ctx context.Context, tags ...string) error {
	return c.writer.InvalidateTags(ctx, tags...)
}

// Clear invalidates the whole cache, in a time that does not depend on its size.
func (c *Cache[K, V]) Clear(ctx context.Context) error { return c.writer.Clear(ctx) }

// Set is Invalidate, and then stores the row's new value so that nobody has to
// load it. If the value cannot be stored, the old one is still invalidated.
//
// Two Sets of one key that race can land in either order. Where writers race,
// use Invalidate.
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) error {
	var scratch keyScratch
	text, err := c.identify(scratch[:0], key)
	if err != nil {
		return err
	}
	id := string(text)
	f := c.newFlight(c.shardOf(id), key, id)
	f.startLoad()
	l := f.load
	l.began, l.set = c.clock.Now(), true
	if l.accept(value, c.codec.IsNil(value)); !l.storable {
		if l.err == nil && l.oversize != nil {
			l.err = fmt.Errorf("levee: cache %q: %w", c.space.name, l.oversize)
		}
		return errors.Join(l.err, c.Invalidate(ctx, key))
	}

	// The value goes in under a lease, as a load's would. A plain SET that timed
	// out could still run after a later write, and undo it.
	synced := c.syncForLoad(l.began)
	deadline := c.client.store.Deadline()
	var seize store.Op
	l.lease, seize = c.client.store.Seize(f.id)
	err = c.space.write([]string{f.id}, func(string) store.Op { return seize }, func(id string) {
		_ = synced.Wait(deadline) // an old stamp only makes the value a miss
		c.fence(id, false, f)
	})
	if errors.Is(err, ErrClosed) {
		return err
	}
	l.leased, f.budget = err == nil && !c.client.alone, deadline.Sub(c.clock.Now())
	c.commit([]*flight[K, V]{f})
	if l.leased && l.commit == store.Unknown {
		c.space.queueReplay(writeSet{ids: []string{f.id}})
		return unconfirmed(store.ErrTimeout)
	}
	return err
}

// heard applies an event to this instance.
func (c *Cache[K, V]) heard(event store.Event, id string) {
	if id == c.space.names.Tags {
		c.space.tags.Sync()
		return
	}
	if !strings.HasPrefix(id, c.space.names.Entries) {
		return
	}
	switch event {
	case store.Released:
		c.wake(id)
	case announced:
		c.noteWritten(id)
	case store.Dropped, store.MarkedStale:
		c.fence(id, event == store.MarkedStale, nil)
	}
}

// noteWritten tells the mirrors of the journal of written keys, ahead of Redis.
func (c *Cache[K, V]) noteWritten(id string) {
	if c.bloom != nil {
		c.bloom.Add(bloom.HashString(c.space.keyText(id)))
	}
	if c.written != nil {
		c.written.Note(strings.Clone(c.space.keyText(id)))
	}
}

// fence takes the key's value out of the local tier, or if soft only ends its
// freshness, and keeps its flights from putting an older one there. For a Set,
// its flight takes the place of the key's load in the same moment.
func (c *Cache[K, V]) fence(id string, soft bool, set *flight[K, V]) {
	c.noteWritten(id)
	c.breaker.Written(id)
	s := c.shardOf(id)
	s.Lock()
	defer s.Unlock()
	if e := c.findLocal(id); e != nil && soft {
		c.local.Put(e.expired(c.clock.Now()))
	} else if e != nil {
		c.local.Remove(id)
	}
	for _, f := range [...]*flight[K, V]{s.reads[id], s.loads[id]} {
		if f != nil {
			f.fence(soft)
		}
	}
	if set != nil {
		s.loads[id] = set
		set.begin(set.load.began)
	}
}

// doubt makes the instance check all that it holds against Redis.
func (c *Cache[K, V]) doubt() {
	c.space.tags.Doubt()
	c.space.tags.Sync()
	if c.bloom != nil {
		c.bloom.Verify()
	}
}
