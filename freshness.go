package levee

import (
	"math/rand/v2"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// A state is what may be done with a value. Each is less than the one before.
type state uint8

const (
	fresh  state = iota // serve it
	due                 // serve it, and reload it
	stale               // serve it as stale, and reload it
	backup              // serve it only if the load fails
	dead
)

// A life is what a value's state depends on.
type life struct {
	loadedAt, freshUntil mono.Time
	// The local tier trusts a value from trustedFrom to trustedUntil, and then
	// needs to hear of it from Redis again.
	trustedFrom, trustedUntil mono.Time
	absent                    bool
	// provisional says that it may have come from a lagging replica.
	provisional bool
}

// A policy is the options that a value's state depends on.
type policy struct {
	refreshAhead           float64
	staleFor, staleIfError time.Duration
}

// state is the one place that says what a value's times mean.
func (p policy) state(l *life, now mono.Time) state {
	validUntil := min(l.freshUntil, l.trustedUntil)
	switch {
	case now < p.dueAt(l):
		return fresh
	case now < validUntil:
		return due
	case l.absent || l.provisional:
		return dead
	case now < min(l.freshUntil.Add(p.staleFor), l.trustedUntil):
		return stale
	case now < validUntil.Add(p.staleIfError):
		return backup
	}
	return dead
}

// dueAt returns when a value stops being fresh.
func (p policy) dueAt(l *life) mono.Time {
	at := l.freshUntil
	if !l.provisional { // reloading early would only read the replica again
		at = p.ahead(l.loadedAt, at)
	}
	return min(at, p.ahead(l.trustedFrom, l.trustedUntil))
}

func (p policy) ahead(from, until mono.Time) mono.Time {
	if until == mono.Never || until <= from {
		return until
	}
	return until.Add(-time.Duration(float64(until.Sub(from)) * p.refreshAhead))
}

// keepFor is how long past its expiry a value can be of use.
func (p policy) keepFor() time.Duration { return max(p.staleFor, p.staleIfError) }

// jitter shortens d by a random share up to the given one.
func jitter(d time.Duration, share float64) time.Duration {
	if d == Forever {
		return d
	}
	return d - time.Duration(float64(d)*share*rand.Float64())
}
