package levee

import (
	"context"
	"errors"

	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/typed"
	"github.com/leveecache/levee/internal/writes"
)

// Defer returns a context that holds the writes made with it, to any of the
// client's caches, until flush sends them together. Call flush when the
// transaction has ended. It is harmless after a rollback, so defer it.
//
// A held Set becomes an Invalidate. A read with the context of anything that a held
// write covers goes to the loader, and is not cached. A Defer inside another joins
// it, and a write after the flush goes out at once. Both results are safe for
// concurrent use, and a second flush only returns the error of the first.
func (c *Client) Defer(ctx context.Context) (_ context.Context, flush func() error) {
	return c.caches.Defer(ctx)
}

// Invalidate says that rows were inserted, updated or deleted. Call it with the
// context of [Client.Defer], or after the transaction has committed. The old values
// are never served again, and no load that has already begun can bring them back.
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

// Clear invalidates the whole cache and its indexes, in a time that does not
// depend on their size.
func (c *Cache[K, V]) Clear(ctx context.Context) error { return c.writer.Clear(ctx) }

// Set is Invalidate, and then stores the row's new value so that nobody has to
// load it. If the value cannot be encoded or is over MaxValueBytes, Set returns
// an error, and the old one is still invalidated.
//
// Two Sets of one key that race can land in either order. Where writers race,
// use Invalidate.
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) error {
	k, err := c.writer.keys.KeyOf(key)
	if err != nil || c.table.Hold(ctx, writes.Invalidate, k.ID) {
		return err
	}
	e := c.values.NewEntry(k)
	c.values.Give(e, value)
	return c.table.Set(e)
}

// An Invalidator makes the writes of a cache, for a service that never reads
// it. It reaches every instance's local tier, tags and Bloom filter. Its
// methods are those of [Cache].
type Invalidator[K comparable] struct {
	cache *writes.Namespace
	keys  typed.Keys[K]
}

// NewInvalidator returns an Invalidator for the cache of that name. If the
// cache has a Key function, use string for K and pass that function's results.
func NewInvalidator[K comparable](c *Client, name string) (*Invalidator[K], error) {
	w := &Invalidator[K]{}
	err := c.setUp(name, func(n *writes.Namespace) (err error) {
		w.cache, w.keys.Prefix = n, n.Names.Entries
		w.keys.Encoder, err = keyenc.New[K](nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Invalidate is [Cache.Invalidate].
func (w *Invalidator[K]) Invalidate(ctx context.Context, keys ...K) error {
	ids, invalid := w.keys.IDs(keys...)
	return errors.Join(invalid, w.cache.Write(ctx, writes.Invalidate, ids...))
}

// MarkStale is [Cache.MarkStale].
func (w *Invalidator[K]) MarkStale(ctx context.Context, keys ...K) error {
	ids, invalid := w.keys.IDs(keys...)
	return errors.Join(invalid, w.cache.Write(ctx, writes.MarkStale, ids...))
}

// InvalidateTags is [Cache.InvalidateTags].
func (w *Invalidator[K]) InvalidateTags(ctx context.Context, tags ...string) error {
	return w.cache.Write(ctx, writes.InvalidateTags, tags...)
}

// Clear is [Cache.Clear].
func (w *Invalidator[K]) Clear(ctx context.Context) error { return w.cache.Write(ctx, writes.Clear) }
