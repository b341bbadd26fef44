package levee

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/mono"
)

// want is how a read differs from a plain Get.
type want uint8

const (
	cachedOnly want = 1 << iota // never wait for a load
	freshOnly                   // never take a stale value, nor give up early
	warming                     // load only when no caller needs the slot
	spotCheck                   // the Bloom filter says that there is no such row
)

// A target is a key that the local tier could not answer.
type target[K comparable] struct {
	key       K
	id        string
	want      want
	loader    *loaderCall // that makes the read, if it is nested
	arrivedAt mono.Time
	// freshAt, for KeepWarm, is a time at which a value has to be still fresh.
	freshAt mono.Time
}

// blockedLoader returns the loader that may wait for the key's load, or nil.
func (t *target[K]) blockedLoader() *loaderCall {
	if t.want&cachedOnly != 0 {
		return nil
	}
	return t.loader
}

// An answer is an entry or an error.
type answer[K comparable, V any] struct {
	entry  *entry[K, V]
	err    error
	source Source
	stale  bool
	sole   bool // nobody else has the entry, so its value needs no copy
}

// A waiter is one caller's wait for one key. Its key's shard guards it.
type waiter[K comparable, V any] struct {
	target[K]
	answer[K, V]
	caller *caller[K, V]
	flight *flight[K, V] // nil once it is answered
	place  list.Node[*waiter[K, V]]
	// ticket orders its arrival among what happens in the shard.
	ticket uint64
	// held is how long Redis has held it up on earlier flights.
	held time.Duration
	// strict says that only what Redis confirms after its arrival will do.
	strict bool

	// fallback is an old value to serve if the load fails. With inline, this is
	// the caller who waits for the refresh while the others get that value.
	fallback answer[K, V]
	inline   bool
	timers   []*time.Timer

	// fenced is the result of a load that was not stored: see [flight.land].
	fenced  *entry[K, V]
	detours uint8
}

// A caller is one call, with a waiter for each key that it has to wait for.
type caller[K comparable, V any] struct {
	ctx     context.Context // for the Observer
	waiters []waiter[K, V]
	pending atomic.Int32
	done    chan struct{}
}

func (me *caller[K, V]) add(t target[K]) {
	me.waiters = slices.Grow(me.waiters, 1)[:len(me.waiters)+1]
	me.waiters[len(me.waiters)-1].target = t
}

// release keeps a caller for reuse, unless a timer may still look at it.
func (c *Cache[K, V]) release(me *caller[K, V]) {
	for i := range me.waiters {
		if me.waiters[i].timers != nil {
			return
		}
	}
	clear(me.waiters)
	me.ctx, me.waiters = nil, me.waiters[:0]
	c.callers.put(me)
}

// fetch puts a caller's waiters on flights, and returns when each has its answer.
func (c *Cache[K, V]) fetch(ctx context.Context, me *caller[K, V]) {
	waiters := me.waiters
	if ctx.Err() == nil && !c.client.closed() {
		c.wait(ctx, me)
	} else {
		for i := range waiters {
			waiters[i].err = cmp.Or(context.Cause(c.client.ctx), ctx.Err())
		}
	}
	if waiters[0].want&warming == 0 {
		c.observeRead(ctx, waiters)
	}
}

func (c *Cache[K, V]) wait(ctx context.Context, me *caller[K, V]) {
	waiters := me.waiters
	if me.ctx = ctx; me.done == nil {
		me.done = make(chan struct{}, 1)
	}
	var held time.Duration
	if loader := waiters[0].loader; loader != nil {
		loader.slot.Idle(1)
		defer loader.slot.Idle(-1)
		held = c.syncForNested(loader)
	}
	me.pending.Store(int32(len(waiters)))
	var next steps[K, V]
	for i := range waiters {
		w := &waiters[i]
		w.caller, w.place.Value, w.held = me, w, held
		w.strict = c.local == nil || w.loader != nil && !c.client.alone
		c.board(w, &next)
	}
	c.take(&next)

	select {
	case <-me.done:
	case <-ctx.Done():
		for i := range waiters {
			c.withdraw(&waiters[i], ctx.Err())
		}
		<-me.done
	}
	for i := range waiters {
		c.client.nests.stopAwaiting(waiters[i].blockedLoader(), waiters[i].id)
	}
}

// withdraw ends the wait of a caller who has been cancelled.
func (c *Cache[K, V]) withdraw(w *waiter[K, V], err error) {
	s := c.shardOf(w.id)
	s.Lock()
	defer s.Unlock()
	if f := w.flight; f != nil {
		w.settle(answer[K, V]{err: err})
		f.endIfUnwanted()
	}
}

// settle answers a waiter, which its caller may reuse at once.
func (w *waiter[K, V]) settle(a answer[K, V]) {
	if w.fallback.stale {
		held := w.flight.shard.fallbacks
		if delete(held[w.id], w); len(held[w.id]) == 0 {
			delete(held, w.id)
		}
	}
	w.leave()
	for _, t := range w.timers {
		t.Stop()
	}
	w.answer = a
	if me := w.caller; me.pending.Add(-1) == 0 {
		me.done <- struct{}{}
	}
}

func (w *waiter[K, V]) leave() {
	if f := w.flight; f != nil && f.load != nil && f.load.owner == w {
		f.load.owner = nil
	}
	w.place.Remove()
	w.flight = nil
}

// fail answers a waiter with its fallback, or else with the error.
func (c *Cache[K, V]) fail(w *waiter[K, V], err error) {
	if c.hasFallback(w) {
		w.settle(w.fallback)
	} else {
		w.settle(answer[K, V]{err: err})
	}
}

func (c *Cache[K, V]) hasFallback(w *waiter[K, V]) bool {
	e := w.fallback.entry
	return e != nil && c.holds(e) && c.policy.state(&e.life, c.clock.Now()) != dead
}

// limitWait applies MaxWait to a waiter whose load is another caller's.
func (c *Cache[K, V]) limitWait(w *waiter[K, V]) {
	switch {
	case c.opts.MaxWait == Forever || w.want&(freshOnly|cachedOnly) != 0:
	case c.opts.MaxWait == NoWait:
		c.fail(w, errMaxWait)
	default:
		c.after(w, c.opts.MaxWait, func() { c.fail(w, errMaxWait) })
	}
}

// setFallback gives a waiter an old value, and applies SoftTimeout.
func (c *Cache[K, V]) setFallback(w *waiter[K, V], e *entry[K, V], source Source) {
	f := w.flight
	if f.dropped > f.departed && source == SourceRedis {
		return // it was invalidated while it was being read
	}
	if f.shard.fallbacks[w.id] == nil {
		f.shard.fallbacks[w.id] = map[*waiter[K, V]]struct{}{}
	}
	f.shard.fallbacks[w.id][w] = struct{}{}
	if w.fallback.entry == nil && c.opts.SoftTimeout != Forever {
		c.after(w, c.opts.SoftTimeout, func() {
			if c.hasFallback(w) {
				w.flight.refresh = true // the load is still worth finishing
				w.settle(w.fallback)
			}
		})
	}
	w.fallback = answer[K, V]{entry: e, source: source, stale: true}
}

// after runs f under the shard's lock if the waiter is still waiting d from now.
func (c *Cache[K, V]) after(w *waiter[K, V], d time.Duration, f func()) {
	s := w.flight.shard
	w.timers = append(w.timers, time.AfterFunc(d, func() {
		s.Lock()
		defer s.Unlock()
		if flight := w.flight; flight != nil {
			f()
			flight.endIfUnwanted()
		}
	}))
}
