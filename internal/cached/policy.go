package cached

import (
	"math/rand/v2"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// A State is what may be done with a value. Each is less than the one before.
type State uint8

// The states.
const (
	Fresh  State = iota // serve it
	Due                 // serve it, and reload it
	Stale               // serve it as stale, and reload it
	Backup              // serve it only if the load fails
	Dead
)

// A Life is what a value's state depends on.
type Life struct {
	LoadedAt, FreshUntil mono.Time
	// The local tier trusts a value from TrustedFrom to TrustedUntil, and then
	// needs to hear of it from Redis again.
	TrustedFrom, TrustedUntil mono.Time
	Absent                    bool
	// Provisional says that it may have come from a lagging replica.
	Provisional bool
}

// A Policy is the options that a value's state depends on.
type Policy struct {
	RefreshAhead           float64
	StaleFor, StaleIfError time.Duration
}

// State is the one place that says what a value's times mean.
func (p Policy) State(l *Life, now mono.Time) State {
	validUntil := min(l.FreshUntil, l.TrustedUntil)
	switch {
	case now < p.DueAt(l):
		return Fresh
	case now < validUntil:
		return Due
	case l.Absent || l.Provisional:
		return Dead
	case now < min(l.FreshUntil.Add(p.StaleFor), l.TrustedUntil):
		return Stale
	case now < validUntil.Add(p.StaleIfError):
		return Backup
	}
	return Dead
}

// DueAt returns when a value stops being fresh.
func (p Policy) DueAt(l *Life) mono.Time {
	at := l.FreshUntil
	if !l.Provisional { // reloading early would only read the replica again
		at = p.ahead(l.LoadedAt, at)
	}
	return min(at, p.ahead(l.TrustedFrom, l.TrustedUntil))
}

func (p Policy) ahead(from, until mono.Time) mono.Time {
	if until == mono.Never || until <= from {
		return until
	}
	return until.Add(-time.Duration(float64(until.Sub(from)) * p.RefreshAhead))
}

// KeepFor is how long past its expiry a value can be of use.
func (p Policy) KeepFor() time.Duration { return max(p.StaleFor, p.StaleIfError) }

// Jitter shortens d by a random share up to the given one.
func Jitter(d time.Duration, share float64) time.Duration {
	if d == mono.Forever {
		return d
	}
	return d - time.Duration(float64(d)*share*rand.Float64())
}
