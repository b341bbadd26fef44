package store

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// Silence is counted in silenceSteps steps of Timeout. A step that ends late
	// counts as two at most, since this process could not run for the rest of it.
	silenceSteps = 16
	// After askAfterSteps, a small read finds out whether the node is silent or
	// only busy with a large reply.
	askAfterSteps = 4
)

// silence is how long a node has left its round trips unanswered. It is kept here
// because the client library can overrun a context's deadline by seconds.
type silence struct {
	heardAt atomic.Int64 // the time of the latest reply
	alarm   *mono.Alarm

	since, countedAt mono.Time
	counted          time.Duration
	asked            bool
}

// checkSilence takes a node down that has been silent for Timeout, and fails all
// that waits for it.
func (n *node) checkSilence() {
	runtime.Gosched() // on a busy processor, a reply that has come is read first
	n.mu.Lock()
	silent, ask := n.countSilence(n.alarm.Rang())
	var waiting []*Op
	if silent {
		n.giveUp()
		n.ctx, n.giveUp = context.WithCancel(n.store.ctx)
		waiting = n.abandon(func(*Op) bool { return true })
	} else if ask && n.up.Load() {
		// It has a trip of its own, since the queue may be full of large reads.
		read := Read(n.scratch[0])
		read.call = &Call{}
		n.store.workers.Go(n.addTrip([]*Op{&read}).complete)
	}
	n.mu.Unlock()

	if silent {
		n.markDown(ErrTimeout)
		fail(waiting, ErrTimeout)
	}
}

func (n *node) countSilence(now mono.Time) (silent, ask bool) {
	live, timeout := n.liveTrips(), n.store.Timeout
	if len(live) == 0 {
		return false, false
	}
	since, step := live[0].sentAt, timeout/silenceSteps
	if n.up.Load() { // else a probe could wait on a dead connection while others answer
		since = max(since, mono.Time(n.heardAt.Load()))
	}
	if since != n.since {
		n.since, n.countedAt, n.counted, n.asked = since, since, 0, false
	}
	n.counted, n.countedAt = n.counted+min(now.Sub(n.countedAt), 2*step), now
	if n.counted >= timeout {
		return true, false
	}
	n.alarm.Set(now.Add(min(step, timeout-n.counted)))
	ask = !n.asked && n.counted >= askAfterSteps*step
	n.asked = n.asked || ask
	return false, ask
}
