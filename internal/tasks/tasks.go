// Package tasks runs a client's goroutines, and counts them so that Close can
// wait for them.
package tasks

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// linger is how long a goroutine waits for another task. Growing a new one's
// stack costs more than a tenth of a cache miss.
const linger = 10 * time.Millisecond

// A Group is like a sync.WaitGroup, but it may be added to while it is waited
// for, and its wait has a limit, because a user's loader may never return.
type Group struct {
	running atomic.Int64
	next    chan func()
	closed  chan struct{}
}

// NewGroup returns an empty Group.
func NewGroup() *Group { return &Group{next: make(chan func()), closed: make(chan struct{})} }

// Go runs f on another goroutine, at once.
func (g *Group) Go(f func()) {
	select {
	case g.next <- f:
	default:
		g.running.Add(1)
		go g.work(f)
	}
}

// Add counts work that has no goroutine, or with -1, ends it.
func (g *Group) Add(delta int64) { g.running.Add(delta) }

func (g *Group) work(f func()) {
	defer g.running.Add(-1)
	f()
	idle := time.NewTicker(linger)
	defer idle.Stop()
	for busy := true; ; {
		select {
		case f = <-g.next:
			f()
			busy = true
		case <-idle.C:
			if !busy {
				return
			}
			busy = false
		case <-g.closed:
			return
		}
	}
}

// Sleep reports whether d passed before Close was called.
func (g *Group) Sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-g.closed:
		return false
	}
}

// Close returns when no goroutine is left, or after the limit.
func (g *Group) Close(limit time.Duration) {
	close(g.closed)
	for start := time.Now(); g.running.Load() > 0 && time.Since(start) < limit; {
		time.Sleep(time.Millisecond)
	}
}

// RetryAfter returns the pause before the next attempt at what has been failing for
// some time. It grows with that time, and is random, so that a fleet does not retry in step.
func RetryAfter(failingFor, shortest, longest time.Duration) time.Duration {
	const share = 32 // by which the pause delays recovery, at most
	return Spread(min(max(failingFor/share, shortest), longest))
}

// Spread returns a random time from half of d to d.
func Spread(d time.Duration) time.Duration { return d - rand.N(d/2+1) }

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
