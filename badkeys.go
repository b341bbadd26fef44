package levee

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// A loader's error does not say whether the key or the origin is at fault. To
// find out, a run checks the origin: it loads a key that is known to be good.

// blindChecks is how many keys of a failed batch are loaded singly as a check,
// if no key is known to be good. With 5% of keys bad, all four are bad in one
// batch of 160,000.
const blindChecks = 4

// load calls the loader for all the run's keys. If that fails and the origin is
// sound, each key of a batch is loaded again in one of half the size, until the
// bad ones are alone and get their own errors.
func (r *run[K, V]) load() {
	breaker := r.cache.breaker
	successes := breaker.Successes()
	checkDue, err := r.try(r.flights, r.ids, r.rows)
	switch {
	case err == nil:
	case len(r.flights) == 1:
		if checkDue {
			r.checkOrigin()
		}
	default:
		if breaker.Successes() > successes || r.checkOrigin() {
			err = errLoadAgain
		} else {
			r.cache.logTrouble("a merged load has failed", err)
			err = breaker.Cause(err)
		}
		for i := range r.rows {
			if !r.rows[i].answered {
				r.rows[i] = row[V]{err: err, answered: true}
			}
		}
	}
}

// try makes one call and tells the breaker how it went. If that is a call of one
// key, its error goes in the row.
func (r *run[K, V]) try(flights []*flight[K, V], ids []string, rows []row[V]) (checkDue bool, err error) {
	breaker := r.cache.breaker
	if err = r.call(flights, rows); err != nil && len(flights) == 1 {
		rows[0] = row[V]{err: err, answered: true}
	}
	switch {
	case r.expired(): // it is abandon that reports
	case err != nil:
		checkDue = breaker.Failed(ids, err)
	default:
		breaker.Succeeded(ids)
		for i := range rows {
			if rows[i].err != nil { // see match
				breaker.Isolate(ids[i])
			}
		}
	}
	return checkDue, err
}

// checkOrigin reports whether the origin answers a call of some other key.
func (r *run[K, V]) checkOrigin() bool {
	c := r.cache
	answers := func(f *flight[K, V], rows []row[V]) bool {
		if r.slot.Pace(r) != nil {
			return false
		}
		_, err := r.try([]*flight[K, V]{f}, []string{f.id}, rows)
		return err == nil
	}
	good := c.good.other(r.ids)
	if c.breaker.Open() {
		good = good[:min(len(good), 1)]
	}
	for _, k := range good {
		if answers(c.newFlight(c.shardOf(k.id), k.key, k.id), make([]row[V], 1)) {
			return true
		}
	}
	if n := len(r.flights); len(good) == 0 && n > 1 && !c.breaker.Open() {
		checks := min(n, blindChecks)
		for i := range checks {
			if at := i * n / checks; answers(r.flights[at], r.rows[at:at+1]) {
				return true
			}
		}
	}
	c.breaker.CheckFailed(len(good) == 0)
	return false
}

// failedUnchecked records a failure after which the run can make no other call.
func (r *run[K, V]) failedUnchecked(ids []string, err error) {
	if r.cache.breaker.Failed(ids, err) {
		r.cache.breaker.CheckFailed(false)
	}
}

// goodKeyEvery is how often the keys that are known to be good are renewed.
const goodKeyEvery = 100 * time.Millisecond

// goodKeys are keys that this instance or another has lately loaded. There are
// two, in case the row of one has since become unreadable.
type goodKeys[K comparable] struct {
	nextAt atomic.Int64
	mu     sync.Mutex
	keys   []goodKey[K] // the latest first
}

type goodKey[K comparable] struct {
	key    K
	id     string
	absent bool
}

// add prefers keys that have a row. A loader may answer "not found" without
// asking the origin.
func (g *goodKeys[K]) add(key K, id string, absent bool, now mono.Time) {
	if at := g.nextAt.Load(); int64(now) < at || !g.nextAt.CompareAndSwap(at, int64(now.Add(goodKeyEvery))) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	keys := []goodKey[K]{{key, id, absent}}
	for _, k := range g.keys {
		switch {
		case absent && !k.absent:
			return
		case k.id != id && k.absent == absent && len(keys) < 2:
			keys = append(keys, k)
		}
	}
	g.keys = keys
}

// other returns the good keys but for those with the given ids.
func (g *goodKeys[K]) other(ids []string) []goodKey[K] {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.keys), func(k goodKey[K]) bool { return slices.Contains(ids, k.id) })
}
