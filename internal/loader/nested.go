package loader

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A read made under a loader's context is nested. It borrows the loader's slot.

// nesting is the part of a Run that its nested reads need.
type nesting struct {
	nests  atomic.Bool
	awaits map[string]int // ids that it waits for; guarded by nests.mu
}

// nests finds loaders that wait for each other in a cycle.
type nests struct {
	mu sync.Mutex
	// calls holds, by the ids that they load, those that have made a nested
	// read. No other can be part of a cycle.
	calls map[string][]*Run
}

// leave forgets a loader that has ended.
func (ns *nests) leave(l *Run) {
	if !l.nests.Load() {
		return
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	for _, id := range l.IDs {
		ns.calls[id] = slices.DeleteFunc(ns.calls[id], func(other *Run) bool { return other == l })
		if len(ns.calls[id]) == 0 {
			delete(ns.calls, id)
		}
	}
}

// A Cycle says why a nested read would wait for ever.
type Cycle uint8

// The kinds of Cycle.
const (
	NoCycle Cycle = iota
	// TrueCycle is a key whose load needs its own result.
	TrueCycle
	// MergedCycle runs through a call of many keys, and may be there only
	// because, say, a row and its parent were merged into one batch.
	MergedCycle
)

// Await records that a loader, unless it is nil, waits for an id.
func (ns *nests) Await(l *Run, id string) Cycle {
	if l == nil {
		return NoCycle
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if ns.calls == nil {
		ns.calls = map[string][]*Run{}
	}
	if !l.nests.Swap(true) {
		l.awaits = map[string]int{}
		if !l.ended.Load() {
			for _, own := range l.IDs {
				ns.calls[own] = append(ns.calls[own], l)
			}
		}
	}
	found := ns.path(id, l, map[*Run]bool{})
	l.awaits[id]++
	return found
}

// path looks for a chain of waits from the loader of an id to the goal.
func (ns *nests) path(id string, goal *Run, seen map[*Run]bool) Cycle {
	calls := ns.calls[id]
	if len(calls) == 0 || seen[calls[len(calls)-1]] {
		return NoCycle
	}
	l := calls[len(calls)-1]
	seen[l] = true
	found := NoCycle
	if l == goal {
		found = TrueCycle
	}
	for next := range l.awaits {
		if found != NoCycle {
			break
		}
		found = ns.path(next, goal, seen)
	}
	if found != NoCycle && len(l.IDs) > 1 {
		return MergedCycle
	}
	return found
}

// StopAwaiting undoes one Await.
func (ns *nests) StopAwaiting(l *Run, id string) {
	if l == nil {
		return
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if l.awaits[id]--; l.awaits[id] == 0 {
		delete(l.awaits, id)
	}
}

// Nests reports whether the loader of an id has made a nested read.
func (ns *nests) Nests(id string) bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return len(ns.calls[id]) > 0
}
