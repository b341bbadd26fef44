package history

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leveecache/levee"
)

// A caller is one goroutine's part in a history.
type caller struct {
	*fleet
	instance
	id          int // of its instance
	rng         *rand.Rand
	unconfirmed []*write
}

func (c *caller) work() {
	for call := 0; call < c.calls || c.awaitsRollback.Load(); call++ {
		n, keys := c.rng.IntN(1000), c.pickKeys()
		// Writes come in bursts. An old value that one leaves behind then has time
		// to outlast Local.MaxAge before the next would remove it.
		switch writing := c.plain || c.now()%(4*maxAge) < 2*maxAge; {
		case n < 150 && writing:
			c.write(n, keys)
			c.lookup(keys[0])
		case n < 300:
			c.getMany(keys)
		case n < 450:
			c.get(keys[0])
		default:
			c.lookup(keys[0])
		}
		if len(c.unconfirmed) > 0 && c.client.Stats().PendingReplays == 0 {
			for _, w := range c.unconfirmed {
				w.confirmed = c.now()
			}
			c.unconfirmed = nil
		}
		if c.loses != nil {
			time.Sleep(rollbackPace)
		} else if n%4 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// pickKeys returns one to three keys in order, the low ones most often.
func (c *caller) pickKeys() []int64 {
	picked := make([]int64, 1+c.rng.IntN(3))
	for i := range picked {
		picked[i] = c.rng.Int64N(1 + c.rng.Int64N(keys))
	}
	slices.Sort(picked)
	return slices.Compact(picked)
}

func (c *caller) get(key int64) {
	call := c.now()
	value, err := c.cache.Get(c.t.Context(), key)
	c.addReads(c.answer(key, call, levee.Entry[row]{Value: value, Stale: c.servesStale}, err)...)
}

func (c *caller) lookup(key int64) {
	call := c.now()
	entry, err := c.cache.Lookup(c.t.Context(), key)
	c.addReads(c.answer(key, call, entry, err)...)
}

func (c *caller) getMany(keys []int64) {
	call := c.now()
	values, err := c.cache.GetMany(c.t.Context(), keys)
	var reads []*read
	for _, key := range keys {
		var keyErr error
		value, found := values[key]
		if batch, ok := errors.AsType[*levee.BatchError[int64]](err); ok && batch.Errors[key] != nil {
			keyErr = batch.Errors[key]
		} else if !found {
			keyErr = levee.ErrNotFound
		}
		reads = append(reads, c.answer(key, call, levee.Entry[row]{Value: value, Stale: c.servesStale}, keyErr)...)
	}
	c.addReads(reads...)
}

// answer returns the read that a result stands for, or none if it is an error.
func (c *caller) answer(key int64, call instant, e levee.Entry[row], err error) []*read {
	absent := errors.Is(err, levee.ErrNotFound)
	if err != nil && !absent {
		if !errors.Is(err, errOrigin) {
			c.t.Errorf("instance %d, key %d: %v", c.id, key, err)
		}
		return nil
	}
	return []*read{{
		instance: c.id, key: key, call: call, ret: c.now(),
		row: e.Value, absent: absent, source: e.Source, mayBeStale: e.Stale && !absent && c.servesStale,
	}}
}

// write commits a change and tells levee of it. The lot, below 150, says how.
func (c *caller) write(lot int, ids []int64) {
	w, allowed := &write{instance: c.id, kind: invalidate, deletes: lot%5 == 1}, c.allowed.Load()
	if ids = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return id >= allowed.keys }); len(ids) == 0 {
		return
	}
	switch {
	case lot >= 120:
		w.kind, w.deletes, ids = set, false, ids[:1]
	case c.plain, c.bloom && lot < 45: // an insert has to be announced by its key
	case lot < 6 && !allowed.clear, lot < 45 && !allowed.tags:
	case lot < 6:
		w.kind = clearAll
	case lot < 45:
		w.kind, ids = invalidateTags, ids[:1]
	case lot < 70:
		w.kind = markStale
	}
	for _, id := range ids {
		if lock := &c.rowLocks[id]; w.kind == set {
			lock.Lock()
			defer lock.Unlock()
		} else {
			lock.RLock()
			defer lock.RUnlock()
		}
	}

	c.commit(w, ids...)
	if lot%3 == 0 {
		dawdle()
	}
	err := c.report(w, ids)
	w.ret = c.now()
	switch {
	case err == nil:
		w.confirmed = w.ret
	case c.faults && errors.Is(err, levee.ErrUnconfirmed):
		c.unconfirmed = append(c.unconfirmed, w)
	default:
		c.t.Errorf("%v: %v", w, err)
	}
}

func (c *caller) report(w *write, ids []int64) error {
	switch ctx := c.t.Context(); w.kind {
	case set:
		return c.cache.Set(ctx, ids[0], row{Key: ids[0], Version: w.version})
	case markStale:
		return c.cache.MarkStale(ctx, ids...)
	case invalidateTags:
		return c.cache.InvalidateTags(ctx, tagOf(ids[0]))
	case clearAll:
		return c.cache.Clear(ctx)
	default:
		return c.cache.Invalidate(ctx, ids...)
	}
}
