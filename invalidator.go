package levee

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/store"
)

// An Invalidator makes the writes of a cache, for a service that never reads
// it. It reaches every instance's local tier, tags and Bloom filter. Its
// methods are those of [Cache].
type Invalidator[K comparable] struct {
	space *space
	keys  *keyenc.Encoder[K]
}

// NewInvalidator returns an Invalidator for the cache of that name. If the
// cache has a Key function, use string for K and pass that function's results.
func NewInvalidator[K comparable](c *Client, name string) (*Invalidator[K], error) {
	keys, err := keyenc.New[K](nil)
	w := &Invalidator[K]{keys: keys}
	if err == nil {
		err = c.inSpace(name, func(s *space) error {
			w.space = s
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("levee: cache %q: %w", name, err)
	}
	return w, nil
}

// Invalidate is [Cache.Invalidate].
func (w *Invalidator[K]) Invalidate(_ context.Context, keys ...K) error {
	return w.write(store.Dropped, keys, store.Drop)
}

// MarkStale is [Cache.MarkStale].
func (w *Invalidator[K]) MarkStale(_ context.Context, keys ...K) error {
	return w.write(store.MarkedStale, keys, w.space.client.store.MarkStale)
}

// InvalidateTags is [Cache.InvalidateTags].
func (w *Invalidator[K]) InvalidateTags(_ context.Context, tags ...string) error {
	return w.space.invalidateTags(tags)
}

// Clear is [Cache.Clear].
func (w *Invalidator[K]) Clear(context.Context) error { return w.space.clear() }

// write goes ahead for the valid keys, whatever is wrong with the others.
func (w *Invalidator[K]) write(event store.Event, keys []K, op func(id string) store.Op) error {
	var invalid error
	ids := make([]string, 0, len(keys))
	for _, key := range keys {
		var scratch keyScratch
		id, err := w.appendID(scratch[:0], key)
		if invalid = cmp.Or(invalid, err); err == nil {
			ids = append(ids, string(id))
		}
	}
	return errors.Join(invalid, w.space.write(ids, op, func(id string) { w.space.tell(event, id) }))
}

// keyScratch is stack space in which most ids can be built.
type keyScratch [128]byte

func (w *Invalidator[K]) appendID(dst []byte, key K) ([]byte, error) {
	id, err := w.keys.Append(append(dst, w.space.names.Entries...), key)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return id, nil
}
