package loader

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/mono"
)

// A loader's error does not say whether the key or the origin is at fault. To
// find out, a Run checks the origin: it loads a key that is known to be good.

// blindChecks is how many keys of a failed batch are loaded singly as a check,
// if no key is known to be good. With 5% of keys bad, all four are bad in one
// batch of 160,000.
const blindChecks = 4

// load calls the loader for all the Run's keys. If that fails and the origin is
// working, each key of a batch is loaded again in one of half the size, until the
// bad ones are alone and get their own errors.
func (r *Run) load() {
	breaker := r.loader.Breaker
	successes := breaker.Successes()
	checkDue, err := r.try(r.Keys, r.IDs, r.rows)
	switch {
	case err == nil:
		r.Slot.Succeeded()
	case len(r.Keys) == 1:
		if checkDue {
			r.checkOrigin()
		}
	case breaker.Successes() > successes || r.checkOrigin():
		r.failRest(ErrLoadAgain)
	default:
		r.loader.Warn("a merged load has failed", err)
		r.failRest(breaker.Cause(err))
	}
}

// failRest gives an error to the keys that have no answer yet.
func (r *Run) failRest(err error) {
	for i := range r.rows {
		if r.rows[i] == (Row{}) {
			r.rows[i].Err = err
		}
	}
}

// try makes one call and tells the breaker how it went. If that is a call of one
// key, its error goes in the row.
func (r *Run) try(keys []*cached.Key, ids []string, rows []Row) (checkDue bool, err error) {
	breaker := r.loader.Breaker
	if err = r.call(keys, rows); err != nil && len(keys) == 1 {
		rows[0].Err = err
	}
	switch {
	case r.expired(): // it is abandon that reports
	case err != nil:
		checkDue = breaker.Failed(ids, err)
	default:
		breaker.Succeeded(ids)
		for i := range rows {
			if rows[i].Err != nil { // see Match
				breaker.Isolate(ids[i])
			}
		}
	}
	return checkDue, err
}

// checkOrigin reports whether the origin answers a call of some other key.
func (r *Run) checkOrigin() bool {
	answers := func(key *cached.Key, rows []Row) bool {
		if r.Slot.Pace(r) != nil {
			return false
		}
		r.Callers, r.Refreshes = nil, 0
		_, err := r.try([]*cached.Key{key}, []string{key.ID}, rows)
		return err == nil
	}
	breaker, good := r.loader.Breaker, r.loader.good.other(r.IDs)
	if breaker.Open() {
		good = good[:min(len(good), 1)]
	}
	for _, k := range good {
		if answers(k.Key, make([]Row, 1)) {
			return true
		}
	}
	if n := len(r.Keys); len(good) == 0 && n > 1 && !breaker.Open() {
		checks := min(n, blindChecks)
		for i := range checks {
			if at := i * n / checks; answers(r.Keys[at], r.rows[at:at+1]) {
				return true
			}
		}
	}
	breaker.CheckFailed(len(good) == 0)
	return false
}

// failedUnchecked records a failure after which the Run can make no other call.
func (r *Run) failedUnchecked(err error) {
	if r.loader.Breaker.Failed(r.IDs, err) {
		r.loader.Breaker.CheckFailed(false)
	}
}

// goodKeyEvery is how often the keys that are known to be good are renewed.
const goodKeyEvery = 100 * time.Millisecond

// goodKeys are keys that this instance or another has lately loaded. There are
// two, in case the row of one has since become unreadable.
type goodKeys struct {
	nextAt atomic.Int64
	mu     sync.Mutex
	keys   []goodKey // the latest first
}

type goodKey struct {
	*cached.Key
	absent bool
}

// NoteLoaded says that the origin has answered for an entry's key. Keys that have
// a row are preferred: a loader may say "not found" without asking the origin.
func (l *Loader) NoteLoaded(e *cached.Entry, now mono.Time) {
	g := &l.good
	if at := g.nextAt.Load(); int64(now) < at || !g.nextAt.CompareAndSwap(at, int64(now.Add(goodKeyEvery))) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	keys := []goodKey{{e.Key, e.Absent}}
	for _, k := range g.keys {
		switch {
		case e.Absent && !k.absent:
			return
		case k.ID != e.Key.ID && k.absent == e.Absent && len(keys) == 1:
			keys = append(keys, k)
		}
	}
	g.keys = keys
}

// other returns the good keys but for those with the given ids.
func (g *goodKeys) other(ids []string) []goodKey {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.keys), func(k goodKey) bool { return slices.Contains(ids, k.ID) })
}
