// Package tasks keeps count of a client's goroutines, so that Close can wait
// for them.
package tasks

import (
	"sync/atomic"
	"time"
)

// A Group is a sync.WaitGroup that may be added to while it is waited for, and
// whose wait has a limit, because a user's loader may never return.
type Group struct {
	running atomic.Int64
}

// Go runs f on a new goroutine.
func (g *Group) Go(f func()) {
	g.running.Add(1)
	go func() {
		defer g.running.Add(-1)
		f()
	}()
}

// Wait returns when no goroutine is left, or after the limit.
func (g *Group) Wait(limit time.Duration) {
	for start := time.Now(); g.running.Load() > 0 && time.Since(start) < limit; {
		time.Sleep(time.Millisecond)
	}
}
