package levee

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A read made under a loader's context is nested. It borrows the loader's slot,
// and trusts nothing that could be a little old (the local tier, the Bloom
// filter, a stale value), because the loader's result is kept for a whole TTL.

// syncForNested brings the mirror of the tags up to the start of a loader, and
// returns how long that took.
func (c *Cache[K, V]) syncForNested(l *loaderCall) time.Duration {
	if c.client.alone || c.space.tags.View().VerifiedAt >= l.began {
		return 0
	}
	start := c.clock.Now()
	_ = c.space.tags.Sync().Wait(start.Add(c.client.opts.RedisTimeout)) // failing that, MaxAge is the bound
	return c.clock.Now().Sub(start)
}

// nesting is the part of a loaderCall that its nested reads need.
type nesting struct {
	nests  atomic.Bool
	awaits map[string]int // ids that it waits for; guarded by nests.mu
}

// nests finds loaders that wait for each other in a cycle.
type nests struct {
	mu sync.Mutex
	// calls holds, by the ids that they load, those that have made a nested
	// read. No other can be part of a cycle.
	calls map[string][]*loaderCall
}

// leave forgets a loader that has ended.
func (ns *nests) leave(l *loaderCall) {
	if !l.nests.Load() {
		return
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	for _, id := range l.ids {
		ns.calls[id] = slices.DeleteFunc(ns.calls[id], func(other *loaderCall) bool { return other == l })
		if len(ns.calls[id]) == 0 {
			delete(ns.calls, id)
		}
	}
}

// A cycle says why a nested read would wait for ever.
type cycle uint8

const (
	noCycle cycle = iota
	// trueCycle is a key whose load needs its own result.
	trueCycle
	// mergedCycle runs through a call of many keys, and may be there only
	// because, say, a row and its parent were merged into one batch.
	mergedCycle
)

// await records that a loader, unless it is nil, waits for an id.
func (ns *nests) await(l *loaderCall, id string) cycle {
	if l == nil {
		return noCycle
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if ns.calls == nil {
		ns.calls = map[string][]*loaderCall{}
	}
	if !l.nests.Swap(true) {
		l.awaits = map[string]int{}
		if !l.ended.Load() {
			for _, own := range l.ids {
				ns.calls[own] = append(ns.calls[own], l)
			}
		}
	}
	found := ns.path(id, l, map[*loaderCall]bool{})
	l.awaits[id]++
	return found
}

// path looks for a chain of waits from the loader of an id to the goal.
func (ns *nests) path(id string, goal *loaderCall, seen map[*loaderCall]bool) cycle {
	calls := ns.calls[id]
	if len(calls) == 0 || seen[calls[len(calls)-1]] {
		return noCycle
	}
	l := calls[len(calls)-1]
	seen[l] = true
	found := noCycle
	if l == goal {
		found = trueCycle
	}
	for next := range l.awaits {
		if found != noCycle {
			break
		}
		found = ns.path(next, goal, seen)
	}
	if found != noCycle && len(l.ids) > 1 {
		return mergedCycle
	}
	return found
}

func (ns *nests) stopAwaiting(l *loaderCall, id string) {
	if l == nil {
		return
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if l.awaits[id]--; l.awaits[id] == 0 {
		delete(l.awaits, id)
	}
}

// cycleAfter is how long a merged loader waits for what may be waiting for it.
const cycleAfter = 500 * time.Millisecond

// suspectCycle breaks a merged cycle that runs through another instance, where
// it cannot be seen. It needs the shard's lock.
func (c *Cache[K, V]) suspectCycle(w *waiter[K, V]) {
	c.after(w, cycleAfter, func() {
		if l := w.flight.load; (l == nil || l.holder == "") && !c.client.nests.has(w.id) {
			c.suspectCycle(w)
			return
		}
		next := &steps[K, V]{}
		c.loadApart(w, next)
		c.client.tasks.Go(func() { c.take(next) })
	})
}

// has reports whether the loader of an id has made a nested read.
func (ns *nests) has(id string) bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return len(ns.calls[id]) > 0
}

// loadApart gives a waiter a load of its key alone, which nobody else can join
// and nothing keeps. It needs the shard's lock.
func (c *Cache[K, V]) loadApart(w *waiter[K, V], next *steps[K, V]) {
	f := c.newFlight(c.shardOf(w.id), w.key, w.id)
	f.startLoad()
	f.joinLoad(w)
	f.load.stage, f.load.probe, f.load.ticket.MaxBatch = queued, true, 1
	next.loads = append(next.loads, &f.load.ticket)
}
