package history

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/leveecache/levee"
)

// A rule is one promise that a read can break.
type rule string

const (
	realValue      rule = "a read returns what the origin has held"
	noStaleWrite   rule = "no stale write: without a local tier, a read sees every confirmed write of its key"
	readYourWrites rule = "read your writes"
	withinMaxAge   rule = "other instances follow within Local.MaxAge"
	withinTTL      rule = "no value is served as fresh past its TTL"
)

type violation struct {
	rule  rule
	read  *read
	write *write // that the read should have seen, if that is the fault
}

func (v violation) String() string { return fmt.Sprintf("%s\n\t%v\n\t%v", v.rule, v.read, v.write) }

// terms are the options that decide what a fleet has promised. The checker adds
// no slack to them: each bound runs from the return of a write to the start of
// a read, so a slow machine cannot break one. Only repairTime needs it to keep up.
type terms struct {
	ttl                  func(key int64) time.Duration
	maxAge, staleIfError time.Duration
	// strict marks the instances that have no local tier and no Bloom filter.
	strict [instances]bool
}

// check returns the reads that break guarantees 2 to 4.
func (t terms) check(h *history) (violations []violation) {
	stored := h.firstSeenInRedis()
	for _, r := range h.reads {
		writes := h.writes[r.key]
		seen := writeSeenBy(r, writes)
		if seen < 0 {
			violations = append(violations, violation{realValue, r, nil})
			continue
		}
		if t.expired(r, writes[seen], stored) {
			violations = append(violations, violation{withinTTL, r, writes[seen]})
		}
		for _, w := range writes[seen+1:] {
			if w.commit >= r.call {
				break
			}
			if broken := t.missing(r, w); broken != "" && !h.awaitsRepair(r, w) {
				violations = append(violations, violation{broken, r, w})
				break
			}
		}
	}
	return violations
}

// repairTime is how long after Redis's return a write that it has lost may stay undone.
const repairTime = 3 * time.Second

// awaitsRepair reports whether r may miss w, since a rollback may have undone it. A
// write that Redis confirmed before the snapshot is in the snapshot.
func (h *history) awaitsRepair(r *read, w *write) bool {
	return slices.ContainsFunc(h.rollbacks, func(b rollback) bool {
		return w.confirmed >= b.snapshot && r.ret >= b.lost && r.call <= b.returned+repairTime
	})
}

// writeSeenBy returns the index of the write whose result a read returned, or
// -1. Absence carries no version, so it counts as the latest that it could be.
func writeSeenBy(r *read, writes []*write) int {
	i := sort.Search(len(writes), func(i int) bool { return writes[i].commit > r.ret }) - 1
	for ; i >= 0; i-- {
		if w := writes[i]; w.deletes == r.absent && (r.absent || w.version == r.row.Version && r.row.Key == r.key) {
			break
		}
	}
	return i
}

// missing returns the rule, if any, that r breaks by being older than w.
func (t terms) missing(r *read, w *write) rule {
	maxAge := t.maxAge
	if r.mayBeStale {
		maxAge += t.staleIfError
	}
	switch {
	case w.kind == markStale && r.mayBeStale:
	case w.instance == r.instance && w.ret < r.call:
		return readYourWrites
	case t.strict[r.instance] && w.kind != invalidateTags && w.kind != clearAll && w.confirmed < r.call:
		return noStaleWrite
	case w.confirmed+maxAge < r.call:
		return withinMaxAge
	}
	return ""
}

// expired reports whether r was served from a tier after its value's TTL. Those
// who waited for a load may have its result however long that took, so a value
// from Redis counts only if it was there before the read began.
func (t terms) expired(r *read, w *write, stored map[row]instant) bool {
	loadedBy := r.row.ReadAt
	if loadedBy == 0 {
		loadedBy = w.ret
	}
	cached := r.source == levee.SourceLocal || r.source == levee.SourceRedis && stored[r.row] < r.call
	return cached && !r.absent && !r.mayBeStale && loadedBy+t.ttl(r.key) < r.call
}

func (h *history) firstSeenInRedis() map[row]instant {
	first := map[row]instant{}
	for _, r := range h.reads {
		if at, ok := first[r.row]; r.source == levee.SourceRedis && (!ok || r.ret < at) {
			first[r.row] = r.ret
		}
	}
	return first
}
