// Package cached has a cache's keys and entries as the engine sees them, without
// their types, and the rule that says what an entry's times mean.
//
// A Key or an Entry is the first field of a record that also has the typed key or
// value. Only the functions in this file know that.
package cached

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Key stands for a typed key. It never changes.
type Key struct {
	// ID is the Redis key of its entry.
	ID string
	// Hash is of the ID, and differs from one process to another.
	Hash uint64
}

var seed = maphash.MakeSeed()

// KeyFor returns a Key that has no typed key, by which to look things up.
func KeyFor(id string) Key { return Key{ID: id, Hash: maphash.String(seed, id)} }

type typedKey[K comparable] struct {
	Key
	value K
	short [32]byte // holds an ID that fits, which saves an allocation
}

// NewKey returns a Key with a copy of id, and the place for its typed key.
func NewKey[K comparable](id []byte) (*Key, *K) {
	k := new(typedKey[K])
	k.Key = KeyFor(unsafe.String(unsafe.SliceData(append(k.short[:0], id...)), len(id)))
	return &k.Key, &k.value
}

// KeyOf returns the typed key of a Key that NewKey made for K.
func KeyOf[K comparable](k *Key) K { return (*typedKey[K])(unsafe.Pointer(k)).value }

// An Entry is a decoded value, or the absence of a row. Only its atomic fields
// change once a second goroutine can see it.
type Entry struct {
	Key  *Key
	Tags []string
	// Row is the row that an index's loader has found. It is for those who waited for
	// that load, and never enters the local tier.
	Row *Entry
	// Weight is the bytes that the entry keeps alive.
	Weight uint32
	// Bucket is a hash of the key, by which a hit tells that no write of it is held.
	Bucket uint8
	// RefreshAt is when a hit may next start a flight.
	RefreshAt atomic.Int64
	Life
	// Before HitUntil, and while Checked is the version of the cache's tags, a read
	// needs nothing but this entry. They come last to share the value's cache line.
	HitUntil atomic.Int64
	Checked  atomic.Uint64
}

// Retire says that the entry has left the local tier. A reader may still find it
// there for a moment, and must not serve it.
func (e *Entry) Retire() { e.HitUntil.Store(-1) }

// Retired reports whether Retire was called.
func (e *Entry) Retired() bool { return e.HitUntil.Load() < 0 }

// Size returns the bytes of the Entry and its Key, without the typed parts.
func (e *Entry) Size() int {
	bytes := int(unsafe.Sizeof(*e)+unsafe.Sizeof(typedKey[struct{}]{})) + len(e.Key.ID)
	for _, tag := range e.Tags {
		bytes += int(unsafe.Sizeof(tag)) + len(tag)
	}
	return bytes
}

type typedEntry[V any] struct {
	Entry
	value V
}

// ValueOf returns the place of the value in an Entry that an Entries[V] made.
func ValueOf[V any](e *Entry) *V { return &(*typedEntry[V])(unsafe.Pointer(e)).value }

// Entries makes entries whose values are of type V.
type Entries[V any] struct{ pool Pool[typedEntry[V]] }

// NewEntry returns an Entry with the zero value.
func (es *Entries[V]) NewEntry(key *Key) *Entry {
	e := es.pool.Get()
	e.Key = key
	return &e.Entry
}

// CopyEntry returns a new Entry that shares e's value. It has no Row, and its atomic
// fields are zero.
func (es *Entries[V]) CopyEntry(e *Entry) *Entry {
	c := es.NewEntry(e.Key)
	c.Tags, c.Weight, c.Life, *ValueOf[V](c) = e.Tags, e.Weight, e.Life, *ValueOf[V](e)
	return c
}

// Recycle takes back an Entry that nothing else refers to.
func (es *Entries[V]) Recycle(e *Entry) { es.pool.Recycle((*typedEntry[V])(unsafe.Pointer(e))) }

// A Pool keeps records for reuse. A Redis hit needs several for a few
// microseconds, and would spend a fifth of its time on allocating them.
type Pool[T any] struct{ pool sync.Pool }

// Get returns a record that is zero, or is as Put left it.
func (p *Pool[T]) Get() *T {
	if t, ok := p.pool.Get().(*T); ok {
		return t
	}
	return new(T)
}

// Put takes a record that nothing else refers to.
func (p *Pool[T]) Put(t *T) { p.pool.Put(t) }

// Recycle is Put, after zeroing the record.
func (p *Pool[T]) Recycle(t *T) {
	var zero T
	*t = zero
	p.Put(t)
}
