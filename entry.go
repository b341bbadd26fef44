package levee

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// refreshRetry is how often hits on a value that is due start a flight.
const refreshRetry = 20 * time.Millisecond

// An entry is a decoded value, or the absence of a row. Only its atomic fields
// change once a second goroutine can see it.
type entry[K comparable, V any] struct {
	// Before hitUntil, and while checked is the version of the cache's tags, a
	// read needs nothing but this entry.
	hitUntil atomic.Int64
	checked  atomic.Uint64
	life
	value V

	refreshAt atomic.Int64 // when a hit may next start a flight
	key       K
	id        string
	tags      []string
	weight    uint32
}

// Identity implements [local.Entry].
func (e *entry[K, V]) Identity() (K, string) { return e.key, e.id }

// Weight implements [local.Entry].
func (e *entry[K, V]) Weight() uint32 { return e.weight }

// Retire implements [local.Entry].
func (e *entry[K, V]) Retire() { e.hitUntil.Store(-1) }

func (e *entry[K, V]) retired() bool { return e.hitUntil.Load() < 0 }

// expired returns a copy of e whose TTL has run out by now.
func (e *entry[K, V]) expired(now mono.Time) *entry[K, V] {
	old := &entry[K, V]{life: e.life, value: e.value, key: e.key, id: e.id, tags: e.tags, weight: e.weight}
	old.freshUntil = min(e.freshUntil, now)
	old.checked.Store(e.checked.Load())
	return old
}

// claimRefresh reports true to one caller in every refreshRetry.
func (e *entry[K, V]) claimRefresh(now mono.Time) bool {
	at := e.refreshAt.Load()
	return at <= int64(now) && e.refreshAt.CompareAndSwap(at, int64(now.Add(refreshRetry)))
}

// decode makes an entry of a stored value, with its own copy of the content.
func (f *flight[K, V]) decode(v *store.Value, now mono.Time) (e *entry[K, V], err error) {
	c := f.cache
	e = c.entries.get()
	e.key, e.id, e.life = f.key, f.id, lifeOf(v)
	if v.FreshUntil == mono.Never && !c.endless.Load() { // by TTLFor
		c.endless.Store(true)
	}
	payload := codec.Payload{Data: v.Payload, Compressed: v.Flags&store.Compressed != 0}
	if !e.absent {
		if e.value, err = c.codec.Decode(payload, c.opts.MaxValueBytes); err != nil {
			return nil, err
		}
		c.meters.big.Observe(c.space.keyText(f.id), len(v.Payload), now)
	}
	c.good.add(f.key, f.id, e.absent, now)
	if c.opts.Tags != nil {
		if err = c.tag(e); err != nil {
			return nil, err
		}
	}
	if c.local != nil {
		bytes := local.Overhead + int(unsafe.Sizeof(*e)) + 2*len(e.id)
		if !e.absent {
			bytes += c.codec.Size(e.value, payload)
		}
		for _, tag := range e.tags {
			bytes += int(unsafe.Sizeof(tag)) + len(tag)
		}
		e.weight = uint32(min(bytes, math.MaxInt32))
	}
	return e, nil
}

func lifeOf(v *store.Value) life {
	return life{
		loadedAt: v.LoadedAt, freshUntil: v.FreshUntil, trustedUntil: mono.Never,
		absent: v.Flags&store.Absent != 0, provisional: v.Flags&store.Provisional != 0,
	}
}

// tag works out an entry's tags. They follow from its value, so they are never
// stored.
func (c *Cache[K, V]) tag(e *entry[K, V]) (err error) {
	defer catch(&err)
	value := e.value
	if e.absent {
		value = c.codec.Blank()
	}
	tags := c.opts.Tags(e.key, value)
	e.tags = make([]string, len(tags))
	for i, tag := range tags {
		e.tags[i] = tagName(tag)
	}
	return nil
}

// keep puts a new entry in the local tier. It was known to be current at since,
// and whatever would have invalidated it is known up to verified.
func (c *Cache[K, V]) keep(e *entry[K, V], since, verified, now mono.Time) {
	if c.local == nil {
		return
	}
	// With jitter, an outage does not end the trust in every entry at once.
	e.trustedFrom = min(since, verified)
	e.trustedUntil = e.trustedFrom.Add(jitter(c.opts.Local.MaxAge, c.opts.Jitter))
	e.hitUntil.Store(max(0, int64(c.policy.dueAt(&e.life))))
	e.refreshAt.Store(int64(now.Add(refreshRetry)))
	if c.policy.state(&e.life, now) == dead {
		c.local.Remove(e.id)
	} else {
		c.local.Put(e)
	}
}

// findLocal returns the local tier's entry, unless a tag or Clear has ended it.
func (c *Cache[K, V]) findLocal(id string) *entry[K, V] {
	if c.local == nil {
		return nil
	}
	if e := c.local.Find(id); e != nil && c.holds(e) {
		return e
	}
	return nil
}

// holds reports whether no InvalidateTags or Clear has reached an entry.
func (c *Cache[K, V]) holds(e *entry[K, V]) bool {
	checked := e.checked.Load()
	if checked == c.space.tags.Version() {
		return true
	}
	version, ok := c.space.tags.Holds(checked, e.tags)
	if ok {
		e.checked.Store(version)
	}
	return ok
}
