package levee

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/leveecache/levee/internal/gate"
)

// A loaderCall is the context of a running loader. A read made under it is
// nested: it borrows the loader's slot, and takes nothing from the local tier
// and nothing stale, because the loader's result will be kept for a whole TTL.
type loaderCall struct {
	context.Context
	loaders *loaders
	slot    *gate.Slot
	ids     []string // that it loads
	ended   atomic.Bool
	nests   atomic.Bool
	awaits  map[string]int // ids that it waits for; guarded by loaders.mu
}

// Value finds the call by its client's loaders.
func (l *loaderCall) Value(key any) any {
	if key == l.loaders {
		return l
	}
	return l.Context.Value(key)
}

// loaders tracks a client's running loaders, to find those that wait for each
// other in a cycle.
type loaders struct {
	running atomic.Int64
	_       [56]byte // every local hit reads running

	mu sync.Mutex
	// nesting holds, by the ids that they load, the calls that have made a
	// nested read. No other can be part of a cycle.
	nesting map[string][]*loaderCall
}

func (ls *loaders) begin() { ls.running.Add(1) }

func (ls *loaders) end(l *loaderCall) {
	ls.running.Add(-1)
	if l.ended.Store(true); !l.nests.Load() {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, id := range l.ids {
		ls.nesting[id] = slices.DeleteFunc(ls.nesting[id], func(other *loaderCall) bool { return other == l })
		if len(ls.nesting[id]) == 0 {
			delete(ls.nesting, id)
		}
	}
}

// of returns the running loader that ctx comes from, or nil.
func (ls *loaders) of(ctx context.Context) *loaderCall {
	if ls.running.Load() == 0 {
		return nil
	}
	return ls.find(ctx)
}

func (ls *loaders) find(ctx context.Context) *loaderCall {
	if l, ok := ctx.Value(ls).(*loaderCall); ok && !l.ended.Load() {
		return l
	}
	return nil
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
func (ls *loaders) await(l *loaderCall, id string) cycle {
	if l == nil {
		return noCycle
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.nesting == nil {
		ls.nesting = map[string][]*loaderCall{}
	}
	if !l.nests.Swap(true) {
		l.awaits = map[string]int{}
		if !l.ended.Load() {
			for _, own := range l.ids {
				ls.nesting[own] = append(ls.nesting[own], l)
			}
		}
	}
	found := ls.path(id, l, map[*loaderCall]bool{})
	l.awaits[id]++
	return found
}

// path looks for a chain of waits from the loader of an id to the goal.
func (ls *loaders) path(id string, goal *loaderCall, seen map[*loaderCall]bool) cycle {
	calls := ls.nesting[id]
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
		found = ls.path(next, goal, seen)
	}
	if found != noCycle && len(l.ids) > 1 {
		return mergedCycle
	}
	return found
}

func (ls *loaders) stopAwaiting(l *loaderCall, id string) {
	if l == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.awaits[id]--; l.awaits[id] == 0 {
		delete(l.awaits, id)
	}
}

// loadApart gives a waiter a load of its key alone, which nobody else can join
// and nothing keeps. It needs the shard's lock.
func (c *Cache[K, V]) loadApart(w *waiter[K, V], next *steps[K, V]) {
	f := c.newFlight(w.key, w.id)
	f.startLoad()
	f.joinLoad(w)
	f.load.stage, f.load.probe, f.load.ticket.MaxBatch = queued, true, 1
	next.loads = append(next.loads, &f.load.ticket)
}
