package loader

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A read made under a loader's context is nested. It borrows the loader's slot.

// nesting is the part of a Run that its nested reads need.
type nesting struct {
	nests  atomic.Bool
	awaits map[string]int // ids that it waits for; guarded by nests.mu
	// absences are the errors by which its reads have found no row, by their caches'
	// names; guarded by nests.mu.
	absences map[string]error
}

// NoteAbsence says that a nested read of a cache has returned err for a missing row.
func (r *Run) NoteAbsence(cache string, err error) {
	ns := &r.loader.nests
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if r.absences == nil {
		r.absences = map[string]error{}
	}
	r.absences[cache] = err
}

// IsNestedAbsence reports whether a loader's error passes on such an error. The Run
// may be nil.
func (r *Run) IsNestedAbsence(err error) bool {
	if r == nil {
		return false
	}
	ns := &r.loader.nests
	ns.mu.Lock()
	absences := slices.Collect(maps.Values(r.absences))
	ns.mu.Unlock()
	return slices.ContainsFunc(absences, func(absence error) bool { return errors.Is(err, absence) })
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
	l.awaits[id]++
	switch {
	case !ns.leadsTo(id, l, map[*Run]bool{}, true):
		return NoCycle
	case ns.leadsTo(id, l, map[*Run]bool{}, false):
		return TrueCycle
	}
	return MergedCycle
}

// leadsTo looks for a chain of waits from a loader of an id to the goal. An id
// can have several loaders at once, and a read may wait for any of them.
func (ns *nests) leadsTo(id string, goal *Run, seen map[*Run]bool, throughMerged bool) bool {
	for _, l := range ns.calls[id] {
		if seen[l] || len(l.IDs) > 1 && !throughMerged {
			continue
		}
		if seen[l] = true; l == goal {
			return true
		}
		for next := range l.awaits {
			if ns.leadsTo(next, goal, seen, throughMerged) {
				return true
			}
		}
	}
	return false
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
