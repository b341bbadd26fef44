package levee

import (
	"time"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// A flight is the work done for all who wait for one key. It belongs to no
// caller and has no goroutine: each step hands it to the next. It starts with a
// read of Redis, and becomes a load if that is not enough.
type flight[K comparable, V any] struct {
	cache   *Cache[K, V]
	shard   *shard[K, V]
	key     K
	id      string
	waiters list.List[*waiter[K, V]]
	// refresh says that it goes on even if nobody waits.
	refresh bool
	ended   bool

	// departed is the tick at which its latest read or load began. What that
	// finds is new enough for those who arrived before, whatever happens next.
	departed uint64
	// written is the tick of the latest write to the key, and dropped that of the
	// latest one that was not a MarkStale.
	written, dropped uint64
	// budget is what is left of RedisTimeout.
	budget time.Duration
	// readTime is how long its latest read took.
	readTime time.Duration

	load *load[K, V] // nil while it only reads
}

// A stage is where a flight that loads has got to.
type stage uint8

const (
	moving  stage = iota // between two of the others, or waiting for Redis
	paused               // waiting for another's lease, or for the key's rate
	queued               // waiting for a slot
	running              // in the loader, or storing its result
)

// load is the part of a flight that only a load needs.
type load[K comparable, V any] struct {
	flight   *flight[K, V]
	stage    stage
	ticket   gate.Ticket[*flight[K, V]]
	owner    *waiter[K, V] // the caller whose load this is; MaxWait is for the rest
	queuedAt mono.Time
	needed   bool // by some waiter other than a GetCached
	urgent   bool
	probe    bool // it may go ahead while the breaker is open
	set      bool // it is a Set, and its result is known from the start
	check    bool // it is for a key that the Bloom filter rejects

	// The latest read: the entry, whether Redis answered, and whether there was
	// nothing that a newcomer could use.
	seen         store.Entry
	online, bare bool
	watch
	outcome[K, V]
}

// newFlight takes its own copy of the key. A flight, and the entry that it makes,
// outlive the call that the key came with.
func (c *Cache[K, V]) newFlight(s *shard[K, V], key K, id string) *flight[K, V] {
	f := c.flights.get()
	f.cache, f.shard, f.id, f.budget = c, s, id, c.client.opts.RedisTimeout
	f.key = c.writer.keys.Own(key, c.space.keyText(id))
	return f
}

func (f *flight[K, V]) startLoad() {
	f.load = &load[K, V]{flight: f}
	f.load.ticket.Job = f
}

// steps collects the flights that have to move on, so that they can do so
// together and after the shard's lock is released.
type steps[K comparable, V any] struct {
	reads *reading[K, V]
	loads []*gate.Ticket[*flight[K, V]]
}

func (c *Cache[K, V]) take(next *steps[K, V]) {
	if len(next.loads) > 0 {
		c.queue.Push(next.loads...)
	}
	if next.reads != nil {
		c.readRedis(next.reads)
	}
}

// The methods below need the shard's lock.

// depart sends the flight to read Redis.
func (f *flight[K, V]) depart(next *steps[K, V]) {
	f.departed = f.shard.tick()
	if next.reads == nil {
		next.reads = f.cache.readings.get()
	}
	next.reads.flights = append(next.reads.flights, f)
}

func (f *flight[K, V]) add(w *waiter[K, V]) {
	w.leave()
	w.flight = f
	f.waiters.PushBack(&w.place)
}

// reboard sends a waiter to read again, with what is left of its RedisTimeout.
func (f *flight[K, V]) reboard(w *waiter[K, V], now mono.Time, next *steps[K, V]) {
	timeout := f.cache.client.opts.RedisTimeout
	w.held = min(now.Sub(w.arrivedAt), w.held+min(timeout-f.budget, timeout-w.held))
	f.cache.boardRead(f.shard, w, next)
}

// joinLoad adds a waiter to a flight that loads.
func (f *flight[K, V]) joinLoad(w *waiter[K, V]) {
	f.add(w)
	f.heed(w)
	f.cache.limitWait(w)
}

// heed makes a load as pressing as a waiter needs it to be.
func (f *flight[K, V]) heed(w *waiter[K, V]) {
	l := f.load
	l.needed = l.needed || w.want&cachedOnly == 0
	l.check = l.check || w.want&spotCheck != 0
	switch {
	case l.stage == running:
	case w.loader != nil:
		f.cache.queue.Promote(&l.ticket, w.loader.slot)
	case !l.urgent && w.want&warming == 0:
		l.urgent = true
		f.cache.queue.Promote(&l.ticket, nil)
	}
}

// sound reports whether this instance knows of no write since the departure.
func (f *flight[K, V]) sound() bool { return f.written < f.departed }

// fence records a write. A load that has begun is left to those who already
// wait for it, and later callers get a new one.
func (f *flight[K, V]) fence(soft bool) {
	f.written = f.shard.tick()
	if !soft {
		f.dropped = f.written
	}
	if l := f.load; l != nil {
		l.bare = false
		if l.stage == running {
			f.unlist()
		}
		f.resume()
	}
}

func (f *flight[K, V]) table() map[string]*flight[K, V] {
	if f.load != nil {
		return f.shard.loads
	}
	return f.shard.reads
}

// listed reports whether the flight is the one that callers find. Only that one
// hears of writes, so no other may fill the local tier.
func (f *flight[K, V]) listed() bool { return f.table()[f.id] == f }

func (f *flight[K, V]) unlist() {
	if f.listed() {
		delete(f.table(), f.id)
	}
}

// end takes a flight that has no waiters out of the shard. A step that still
// has it will find it ended.
func (f *flight[K, V]) end() {
	f.ended = true
	f.unlist()
	if l := f.load; l != nil {
		if l.stage == queued {
			f.cache.queue.Cancel(&l.ticket)
		}
		if l.timer != nil {
			l.timer.Stop()
		}
	}
}

// endIfUnwanted keeps the origin from work that all its callers have left.
func (f *flight[K, V]) endIfUnwanted() {
	if l := f.load; l != nil && f.waiters.Len() == 0 && (l.stage == paused || l.stage == queued && !f.refresh) {
		f.end()
	}
}

// failAll ends a flight that cannot load.
func (f *flight[K, V]) failAll(err error) {
	for w := range f.waiters.All() {
		f.cache.fail(w, err)
	}
	f.end()
}

// abort ends a flight because the client is closing.
func (f *flight[K, V]) abort() {
	for w := range f.waiters.All() {
		w.settle(answer[K, V]{err: ErrClosed})
	}
	f.end()
}

// deadlineOf returns when the first of some flights has waited long enough for
// Redis.
func deadlineOf[K comparable, V any](flights []*flight[K, V], now mono.Time) mono.Time {
	budget, some := Forever, false
	for _, f := range flights {
		if f.budget > 0 { // the others are not waited for
			budget, some = min(budget, f.budget), true
		}
	}
	if !some {
		return now
	}
	return now.Add(budget)
}
