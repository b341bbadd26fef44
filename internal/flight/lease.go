package flight

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

const (
	// A flight that waits for a lease is woken when that ends. In case the
	// message is lost, it also polls, at pollShare of the time that it has waited.
	shortestPoll = 2 * time.Millisecond
	longestPoll  = 50 * time.Millisecond
	pollShare    = 10

	// maxLeaseWaits is how many leases a flight sees end with no value before it
	// loads without one. Else, under constant invalidation, it could starve.
	maxLeaseWaits = 3

	// A read asks for the lease too while more than about one in missWeight misses.
	// A script costs Redis more than a plain read does, and saves a miss a round trip.
	missWeight   = 16
	maxMissScore = 16 * missWeight

	// maxIdleLease is how long a lease that came with a read may wait for a slot.
	// A saturated instance must not keep the rest of the fleet from loading.
	maxIdleLease = 10 * time.Millisecond

	// A Redis whose reads take more than a slowShare of RedisTimeout gets at most
	// half of a cache's slots to answer requests for leases in.
	slowShare = 3
)

// leaseStats is what a Table knows about all its requests for leases.
type leaseStats struct {
	// missScore rises with each miss in Redis, and falls with each hit.
	missScore atomic.Int64
	// withReads counts the reads under way that ask for a lease, and inSlots the
	// slots that wait for Redis.
	withReads, inSlots atomic.Int64
}

// reserveLeases returns how many of n reads ask for their leases: as many as are
// likely to miss and could then start to load. noteReads gives them back.
func (t *Table) reserveLeases(n int) int {
	if n == 0 || t.missScore.Load() <= 0 || !t.Fleet.Shared() || t.Loader.Breaker.Open() {
		return 0
	}
	n = max(0, min(n, t.queue.Room(maxIdleLease)-int(t.withReads.Load())))
	t.withReads.Add(int64(n))
	return n
}

// noteReads counts what some reads have found. A lost update does no harm.
func (t *Table) noteReads(reserved, misses, hits int) {
	if reserved > 0 {
		t.withReads.Add(int64(-reserved))
	}
	old := t.missScore.Load()
	if score := min(max(old+int64(misses*missWeight-hits), 0), maxMissScore); score != old {
		t.missScore.Store(score)
	}
}

// waitsForRedis reports whether a load that has its slot waits for Redis to grant
// the lease. One that does not loads all the same, and without a lease stores nothing.
func (t *Table) waitsForRedis(f *flight, crowded bool) bool {
	l := f.load
	return l.answered != 0 && l.holder == "" && !t.Distrusts(f.key.ID) && (!crowded || l.took <= t.Store.Timeout/slowShare)
}

// leaseWaits is what a flight knows of the leases that it has waited for.
type leaseWaits struct {
	holder string // of the lease that stood at the latest read
	count  int
	since  mono.Time
	ended  tick // when the instance last heard that the lease had ended
	// overtaken says that a write or a stored value has come since the first read. Without
	// one, the leases were given back unused, as a saturated instance's are.
	overtaken bool
	// impatient says that it will load whether or not it gets the lease.
	impatient bool
}

// starves reports whether writes keep undoing the loads that the flight waits for. The
// time stands in for writes that it has not heard of.
func (w *leaseWaits) starves(now mono.Time, loadTimeout time.Duration) bool {
	return w.count >= maxLeaseWaits && (w.overtaken || now.Sub(w.since) > loadTimeout)
}

// proceed takes a flight that needs a load to its next state: waiting for
// another's lease, waiting for the breaker, or the queue for a slot.
func (f *flight) proceed(holder string, now mono.Time, fx *effects) {
	l := f.load
	waitedFor := l.holder
	if l.holder = holder; waitedFor != "" && holder != waitedFor {
		switch outcome := l.seen.Outcome(); {
		case outcome == store.TimedOut && (holder != "" || l.seen.LeasedUntil() == 0):
			f.fail(&errs.Failure{Cache: f.table.Name, Cause: fmt.Errorf("in another instance: %w", context.DeadlineExceeded)}, fx)
			return
		case outcome == store.Unshared || l.starves(now, f.table.Loader.Timeout):
			l.impatient = true
		}
	}
	if holder != "" && (!l.impatient || l.wants&forLoad == 0) {
		f.awaitLease(holder != waitedFor, now, fx)
	} else {
		f.enqueue(now, fx)
	}
}

func (f *flight) awaitLease(isNew bool, now mono.Time, fx *effects) {
	t, l := f.table, f.load
	if w := l.owner; w != nil {
		l.owner = nil
		t.limitWait(w)
	}
	if isNew && f.waiters.Len() > 0 {
		if l.count++; l.count == 1 {
			l.since = now
		}
		t.meters.LeaseWaits.Add(1)
		fx.sends = append(fx.sends, store.Watch(f.key.ID, l.holder))
	}
	if l.ended > f.started && f.waiters.Len() > 0 { // the read may have been too early to see that
		f.enter(reading, fx)
	} else {
		f.pause(awaitingLease, min(max(now.Sub(l.since)/pollShare, shortestPoll), longestPoll), fx)
	}
}

// pause has the flight wait in a state, and read again after d.
func (f *flight) pause(in state, d time.Duration, fx *effects) {
	if l := f.load; l.timer != nil {
		l.timer.Reset(d)
	} else {
		l.timer = time.AfterFunc(d, func() {
			f.table.locked(f.shard, func(fx *effects) {
				if f.state == awaitingLease || f.state == backingOff {
					f.enter(reading, fx)
				}
			})
		})
	}
	f.enter(in, fx)
	f.endIfUnwanted(fx)
}

// leaseEnded cuts short the wait for a lease.
func (f *flight) leaseEnded(fx *effects) {
	if f.load.ended = f.shard.tick(); f.state == awaitingLease {
		f.enter(reading, fx)
	}
}
