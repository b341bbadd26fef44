// Package local is the local tier: entries in this process, within a budget of
// bytes. Callers find an entry by its typed key, which needs no encoding, and
// the fleet names it by its Redis key, so the tier is indexed by both.
package local

import (
	"hash/maphash"
	"sync"

	"github.com/maypok86/otter/v2"
)

// Overhead is the tier's own share of an entry's weight, in bytes.
const Overhead = 160

// An Entry is a pointer to something that the tier can hold.
type Entry[K comparable] interface {
	comparable
	// Identity returns the entry's typed key and its Redis key.
	Identity() (K, string)
	// Weight returns the bytes that the entry keeps alive, at least one.
	Weight() uint32
	// Retire says that Find no longer returns the entry. Get still may, for a
	// moment in which Remove cannot reach it, so it must not be served.
	Retire()
}

// A Tier holds entries. It never expires one: a clock read costs as much as a
// lookup, and the caller has to make one anyway. Calls that change the entry of
// one Redis key must not overlap.
type Tier[K comparable, E Entry[K]] struct {
	byKey *otter.Cache[K, E]
	seed  maphash.Seed
	byID  [32]index[E]
}

// An index's lock is never held across a call to otter, which calls back into
// it from under locks of its own.
type index[E comparable] struct {
	sync.Mutex
	entries map[string]E
}

// New returns an empty Tier.
func New[K comparable, E Entry[K]](maxBytes int64) *Tier[K, E] {
	t := &Tier[K, E]{seed: maphash.MakeSeed()}
	for i := range t.byID {
		t.byID[i].entries = map[string]E{}
	}
	t.byKey = otter.Must(&otter.Options[K, E]{
		MaximumWeight:    uint64(maxBytes),
		Weigher:          func(_ K, e E) uint32 { return e.Weight() },
		OnAtomicDeletion: func(event otter.DeletionEvent[K, E]) { t.unindex(event.Value) },
	})
	return t
}

func (t *Tier[K, E]) lock(id string) *index[E] {
	x := &t.byID[maphash.String(t.seed, id)%uint64(len(t.byID))]
	x.Lock()
	return x
}

func (t *Tier[K, E]) unindex(e E) {
	e.Retire()
	_, id := e.Identity()
	x := t.lock(id)
	defer x.Unlock()
	if x.entries[id] == e {
		delete(x.entries, id)
	}
}

// Get returns the entry of a typed key, or the zero E, and counts it as used.
func (t *Tier[K, E]) Get(key K) E {
	e, _ := t.byKey.GetIfPresent(key)
	return e
}

// Find returns the entry of a Redis key, or the zero E.
func (t *Tier[K, E]) Find(id string) E {
	x := t.lock(id)
	defer x.Unlock()
	return x.entries[id]
}

// Use is Find, and counts the entry as used.
func (t *Tier[K, E]) Use(id string) E {
	var none E
	e := t.Find(id)
	if e != none {
		key, _ := e.Identity()
		t.Get(key)
	}
	return e
}

// Put adds an entry in place of any other with its Redis key.
func (t *Tier[K, E]) Put(e E) {
	key, id := e.Identity()
	x := t.lock(id)
	old, replaced := x.entries[id]
	x.entries[id] = e
	x.Unlock()
	if replaced {
		// A Key function may give two typed keys the same Redis key.
		if oldKey, _ := old.Identity(); oldKey != key {
			t.byKey.Invalidate(oldKey)
		}
	}
	t.byKey.Set(key, e)
}

// Remove drops the entry of a Redis key.
func (t *Tier[K, E]) Remove(id string) {
	var none E
	if e := t.Find(id); e != none {
		key, _ := e.Identity()
		t.byKey.Invalidate(key)
	}
}

// Clear frees every entry.
func (t *Tier[K, E]) Clear() { t.byKey.InvalidateAll() }

// Size returns the number of entries and the sum of their weights.
func (t *Tier[K, E]) Size() (entries int, bytes int64) {
	return t.byKey.EstimatedSize(), int64(t.byKey.WeightedSize())
}
