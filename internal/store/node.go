package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
)

const (
	// A node has up to closeTrips round trips in flight, so that it works on one
	// while the instance works on another; more would leave little to combine. If
	// it is far away, it has one for each tripShare of a trip's time, up to farTrips,
	// or an operation would often wait for one to return. Further ones follow at
	// intervals of tripGap. They stop at maxTrips, since each takes a connection.
	closeTrips = 4
	tripShare  = 100 * time.Microsecond
	farTrips   = 12
	maxTrips   = conn.MaxPipelines
	tripGap    = 500 * time.Microsecond

	// shortYield is less than a round trip on loopback. After a longer wait for its turn,
	// the process is busy, and a trip does not wait for another.
	shortYield = 25 * time.Microsecond

	maxTripOps   = 1024
	maxTripBytes = 1 << 20
)

// A node is the queue of one Redis master. Operations that arrive while its
// round trips are in flight leave together in the next. No timer is involved,
// so a lone operation waits for nothing.
type node struct {
	store   *Store
	addr    string
	up      atomic.Bool // false while the node is off the read path
	partial atomic.Bool // one of the shards behind it fails
	crowded atomic.Bool // the latest trip to end had company, or served several
	offset  atomic.Pointer[offset]
	// plainReadsFrom is when reads may be MGETs: see reads.go.
	plainReadsFrom atomic.Int64
	// usedAt is when it was last sent more than a probe.
	usedAt atomic.Int64
	// interrupted says that the node may have been replaced since the latest probe.
	interrupted atomic.Bool
	// lostBefore is a redisTime. Values that were loaded before it are invalid.
	lostBefore atomic.Uint64

	mu           sync.Mutex
	queue        []*Op
	trips        []*trip
	gathering    bool            // a goroutine is about to take the queue
	tripTime     time.Duration   // of the latest
	scriptPeriod time.Duration   // see reads.go
	ctx          context.Context // of the trips; ends when they are given up
	giveUp       context.CancelFunc
	health
	silence
}

// enqueue takes the operations of a call that belong here, and returns how
// many of those it refused.
func (n *node) enqueue(call *Call) (refused int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	queued := len(n.queue)
	for i := range call.Ops {
		switch op := &call.Ops[i]; {
		case op.node != n:
		case n.retired, op.urgency < n.leastUrgency(), op.kind == kindJournal && n.offset.Load() == nil:
			op.Err = ErrUnavailable
			refused++
		default:
			n.queue = append(n.queue, op)
		}
	}
	if len(n.queue) > queued {
		n.dispatch()
	}
	return refused
}

// leastUrgency returns that of the operations that are sent to the node now.
func (n *node) leastUrgency() urgency {
	switch {
	case n.up.Load():
		return ifUp
	case errors.Is(n.fault, ErrTimeout) && !n.store.closing.Load():
		return always
	}
	return unlessSilent
}

func (n *node) dispatch() {
	if len(n.queue) == 0 || n.gathering {
		return
	}
	live, atOnce := n.liveTrips(), min(max(int(n.tripTime/tripShare), closeTrips), farTrips)
	if out := len(live); out < atOnce || out < maxTrips && n.store.Clock.Now().Sub(live[out-1].sentAt) > max(tripGap, n.tripTime/maxTrips) {
		n.gathering = true
		n.store.workers.Go(n.roundTrip)
	}
}

// liveTrips leaves out the trips that were given up, which come first. The client
// library can hold them for seconds, and its pool bounds their number.
func (n *node) liveTrips() []*trip {
	live := n.trips
	for len(live) > 0 && live[0].ctx != n.ctx {
		live = live[1:]
	}
	return live
}

// roundTrip makes a round trip for the front of the queue.
func (n *node) roundTrip() {
	if n.crowded.Load() {
		n.yield()
	}
	if t := n.startTrip(); t != nil {
		t.complete()
	}
}

// yield lets the callers whom the last reply has woken ask again. An idle core ends the
// first turn before most of them have run.
func (n *node) yield() {
	start := n.store.Clock.Now()
	if runtime.Gosched(); n.store.Clock.Now().Sub(start) < shortYield {
		runtime.Gosched()
	}
}

func (n *node) startTrip() *trip {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gathering = false
	count, bytes := 0, 0
	for i, op := range n.queue {
		// A write is not divided, since a later trip can overtake the one that announces it.
		if (i >= maxTripOps || bytes >= maxTripBytes) && (op.urgency != unlessSilent || op.call != n.queue[i-1].call) {
			break
		}
		bytes += op.call.ReadSize.expected()
		for _, arg := range op.args {
			bytes += len(arg)
		}
		count++
	}
	if count == 0 {
		return nil
	}
	t := n.addTrip(n.queue[:count])
	n.queue = slices.Delete(n.queue, 0, count)
	n.dispatch()
	return t
}

// addTrip needs the node's lock.
func (n *node) addTrip(ops []*Op) *trip {
	t := newTrip(n, ops)
	if slices.ContainsFunc(t.ops, func(op *Op) bool { return op.urgency != always }) {
		n.noteUse(t.sentAt)
	}
	n.trips = append(n.trips, t)
	n.alarm.Set(t.sentAt.Add(n.store.Timeout / silenceSteps))
	return t
}

// endTrip claims the operations of a trip that have not been given up, and
// lets the next trip leave while these are being delivered.
func (n *node) endTrip(t *trip) {
	unheard := t.unheard()
	if unheard != nil && t.ctx.Err() == nil {
		n.markDown(unheard)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if unheard == nil {
		n.tripTime = mono.Time(n.heardAt.Load()).Sub(t.sentAt)
	}
	n.crowded.Store(len(t.ops) > 1 || len(n.trips) > 1)
	n.trips = slices.DeleteFunc(n.trips, func(other *trip) bool { return other == t })
	for i, op := range t.ops {
		if op.finished {
			t.ops[i] = nil
		} else {
			op.finished = true
		}
	}
	n.dispatch()
}

// abandon claims the unfinished operations that match.
func (n *node) abandon(match func(*Op) bool) (claimed []*Op) {
	claim := func(ops []*Op) {
		for _, op := range ops {
			if !op.finished && match(op) {
				op.finished = true
				claimed = append(claimed, op)
			}
		}
	}
	for _, t := range n.trips {
		claim(t.ops)
	}
	claim(n.queue)
	n.queue = slices.DeleteFunc(n.queue, func(op *Op) bool { return op.finished })
	return claimed
}

func fail(ops []*Op, err error) {
	for _, op := range ops {
		op.Err = err
		op.call.finish(1)
	}
}
