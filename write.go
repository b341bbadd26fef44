package levee

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/writes"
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
	k, err := c.keyOf(key)
	if err != nil {
		return err
	}
	e := c.values.NewEntry(k)
	c.values.give(e, value)
	return c.table.Set(e)
}

// An Invalidator makes the writes of a cache, for a service that never reads
// it. It reaches every instance's local tier, tags and Bloom filter. Its
// methods are those of [Cache].
type Invalidator[K comparable] struct {
	cache *writes.Namespace
	keys  *keyenc.Encoder[K]
}

// NewInvalidator returns an Invalidator for the cache of that name. If the
// cache has a Key function, use string for K and pass that function's results.
func NewInvalidator[K comparable](c *Client, name string) (*Invalidator[K], error) {
	w := &Invalidator[K]{}
	err := c.setUp(name, func(n *writes.Namespace) (err error) {
		w.cache = n
		w.keys, err = keyenc.New[K](nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Invalidate is [Cache.Invalidate].
func (w *Invalidator[K]) Invalidate(_ context.Context, keys ...K) error {
	ids, invalid := w.idsOf(keys)
	return errors.Join(invalid, w.cache.Invalidate(ids))
}

// MarkStale is [Cache.MarkStale].
func (w *Invalidator[K]) MarkStale(_ context.Context, keys ...K) error {
	ids, invalid := w.idsOf(keys)
	return errors.Join(invalid, w.cache.MarkStale(ids))
}

// InvalidateTags is [Cache.InvalidateTags].
func (w *Invalidator[K]) InvalidateTags(_ context.Context, tags ...string) error {
	return w.cache.InvalidateTags(tags)
}

// Clear is [Cache.Clear].
func (w *Invalidator[K]) Clear(context.Context) error { return w.cache.Clear() }

// idsOf returns the Redis keys of the valid keys, and what is wrong with the first
// that is not.
func (w *Invalidator[K]) idsOf(keys []K) (ids []string, invalid error) {
	ids = make([]string, 0, len(keys))
	for _, key := range keys {
		var scratch keyScratch
		id, err := w.appendID(scratch[:0], key)
		if invalid = cmp.Or(invalid, err); err == nil {
			ids = append(ids, string(id))
		}
	}
	return ids, invalid
}

// keyScratch is stack space in which most Redis keys can be built.
type keyScratch [128]byte

func (w *Invalidator[K]) appendID(dst []byte, key K) ([]byte, error) {
	id, err := w.keys.Append(append(dst, w.cache.Names.Entries...), key)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return id, nil
}
