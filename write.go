package levee

import (
	"context"
	"errors"
	"fmt"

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
// load it. If the value cannot be encoded or is over MaxValueBytes, Set returns
// an error, and the old one is still invalidated.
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
