// Package local is the local tier: entries in this process, within a budget of
// bytes. Callers find an entry by its typed key, which needs no encoding, and
// the fleet names it by its Redis key, so the tier is indexed by both.
package local

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"github.com/leveecache/levee/internal/cached"
)

const (
	// Overhead is the tier's own share of an entry's weight, in bytes.
	Overhead = 160
	// tableBytes of that are in hash tables, which do not shrink when the entry goes.
	tableBytes = 80
	// leastSlack is the fewest bytes for which the tables are worth making anew.
	leastSlack = 16 << 10
)

// A Tier holds entries. It never expires one: a clock read costs as much as a
// lookup, and the caller has to make one anyway. Calls that change the entry of
// one Redis key must not overlap.
type Tier[K comparable] struct {
	byKey atomic.Pointer[otter.Cache[K, *cached.Entry]]
	seed  maphash.Seed
	onPut func(bytes int64) // may be nil
	_     [40]byte          // every local hit reads byKey, so it has its own cache line
	byID  [32]index

	// peak is the most entries that the present tables have held.
	peak       atomic.Int64
	compacting sync.Mutex
	resizing   sync.Mutex // orders changes of maxBytes and of byKey
	maxBytes   atomic.Int64
}

// An index's own lock is never held across a call to otter, which calls back into
// it from under locks of its own.
type index struct {
	// changing is held while one of its entries is put into byKey or removed from it.
	changing sync.Mutex
	sync.Mutex
	entries map[string]*cached.Entry
}

// New returns an empty Tier.
func New[K comparable](maxBytes int64) *Tier[K] {
	t := &Tier[K]{seed: maphash.MakeSeed()}
	for i := range t.byID {
		t.byID[i].entries = map[string]*cached.Entry{}
	}
	t.maxBytes.Store(maxBytes)
	t.renewByKey()
	return t
}

func (t *Tier[K]) renewByKey() {
	t.resizing.Lock()
	defer t.resizing.Unlock()
	t.byKey.Store(otter.Must(&otter.Options[K, *cached.Entry]{
		MaximumWeight:    uint64(t.limit()),
		Weigher:          func(_ K, e *cached.Entry) uint32 { return e.Weight },
		OnAtomicDeletion: func(event otter.DeletionEvent[K, *cached.Entry]) { t.unindex(event.Value) },
	}))
}

func (t *Tier[K]) indexOf(id string) *index {
	return &t.byID[maphash.String(t.seed, id)%uint64(len(t.byID))]
}

func (t *Tier[K]) lock(id string) *index {
	x := t.indexOf(id)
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
	e, _ := t.byKey.Load().GetIfPresent(key)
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
	key, x := cached.KeyOf[K](e.Key), t.indexOf(e.Key.ID)
	x.changing.Lock()
	x.Lock()
	old := x.entries[e.Key.ID]
	x.entries[e.Key.ID] = e
	x.Unlock()
	byKey := t.byKey.Load()
	if old != nil && cached.KeyOf[K](old.Key) != key { // two typed keys can have one text
		byKey.Invalidate(cached.KeyOf[K](old.Key))
	}
	byKey.Set(key, e)
	x.changing.Unlock()
	if t.onPut != nil {
		t.onPut(int64(e.Weight))
	}
}

// Remove drops the entry of a Redis key.
func (t *Tier[K]) Remove(id string) {
	if e := t.Find(id); e != nil {
		t.remove(e)
	}
}

// remove drops an entry, unless another has replaced it.
func (t *Tier[K]) remove(e *cached.Entry) {
	x := t.indexOf(e.Key.ID)
	x.changing.Lock()
	defer x.changing.Unlock()
	if t.Find(e.Key.ID) == e {
		t.byKey.Load().Invalidate(cached.KeyOf[K](e.Key))
		t.unindex(e) // during compact, byKey may not have it yet
	}
}

// Clear frees every entry.
func (t *Tier[K]) Clear() {
	t.compacting.Lock()
	defer t.compacting.Unlock()
	t.byKey.Load().InvalidateAll()
}

// Size returns the number of entries and the sum of their weights.
func (t *Tier[K]) Size() (entries int, bytes int64) {
	byKey := t.byKey.Load()
	byKey.CleanUp() // else the latest changes may be missing
	return byKey.EstimatedSize(), int64(byKey.WeightedSize())
}
