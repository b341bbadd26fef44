// Package local is the local tier: entries in this process, within a budget of
// bytes. Callers find an entry by its typed key, which needs no encoding, and
// the fleet names it by its Redis key, so the tier is indexed by both.
package local

import (
	"hash/maphash"
	"sync"

	"github.com/maypok86/otter/v2"

	"github.com/leveecache/levee/internal/cached"
)

// Overhead is the tier's own share of an entry's weight, in bytes.
const Overhead = 160

// A Tier holds entries. It never expires one: a clock read costs as much as a
// lookup, and the caller has to make one anyway. Calls that change the entry of
// one Redis key must not overlap.
type Tier[K comparable] struct {
	byKey *otter.Cache[K, *cached.Entry]
	seed  maphash.Seed
	byID  [32]index
}

// An index's lock is never held across a call to otter, which calls back into
// it from under locks of its own.
type index struct {
	sync.Mutex
	entries map[string]*cached.Entry
}

// New returns an empty Tier.
func New[K comparable](maxBytes int64) *Tier[K] {
	t := &Tier[K]{seed: maphash.MakeSeed()}
	for i := range t.byID {
		t.byID[i].entries = map[string]*cached.Entry{}
	}
	t.byKey = otter.Must(&otter.Options[K, *cached.Entry]{
		MaximumWeight:    uint64(maxBytes),
		Weigher:          func(_ K, e *cached.Entry) uint32 { return e.Weight },
		OnAtomicDeletion: func(event otter.DeletionEvent[K, *cached.Entry]) { t.unindex(event.Value) },
	})
	return t
}

func (t *Tier[K]) lock(id string) *index {
	x := &t.byID[maphash.String(t.seed, id)%uint64(len(t.byID))]
	x.Lock()
	return x
}

func (t *Tier[K]) unindex(e *cached.Entry) {
	e.Retire()
	x := t.lock(e.Key.ID)
	defer x.Unlock()
	if x.entries[e.Key.ID] == e {
		delete(x.entries, e.Key.ID)
	}
}

// Get returns the entry of a typed key, or nil, and counts it as used.
func (t *Tier[K]) Get(key K) *cached.Entry {
	e, _ := t.byKey.GetIfPresent(key)
	return e
}

// Find returns the entry of a Redis key, or nil.
func (t *Tier[K]) Find(id string) *cached.Entry {
	x := t.lock(id)
	defer x.Unlock()
	return x.entries[id]
}

// Use is Find, and counts the entry as used.
func (t *Tier[K]) Use(id string) *cached.Entry {
	e := t.Find(id)
	if e != nil {
		t.Get(cached.KeyOf[K](e.Key))
	}
	return e
}

// Put adds an entry in place of any other with its Redis key.
func (t *Tier[K]) Put(e *cached.Entry) {
	key := cached.KeyOf[K](e.Key)
	x := t.lock(e.Key.ID)
	old := x.entries[e.Key.ID]
	x.entries[e.Key.ID] = e
	x.Unlock()
	if old != nil && cached.KeyOf[K](old.Key) != key { // two typed keys can have one text
		t.byKey.Invalidate(cached.KeyOf[K](old.Key))
	}
	t.byKey.Set(key, e)
}

// Remove drops the entry of a Redis key.
func (t *Tier[K]) Remove(id string) {
	if e := t.Find(id); e != nil {
		t.byKey.Invalidate(cached.KeyOf[K](e.Key))
	}
}

// Clear frees every entry.
func (t *Tier[K]) Clear() { t.byKey.InvalidateAll() }

// Size returns the number of entries and the sum of their weights.
func (t *Tier[K]) Size() (entries int, bytes int64) {
	return t.byKey.EstimatedSize(), int64(t.byKey.WeightedSize())
}
