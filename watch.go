package levee

import (
	"context"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

const (
	// A flight that waits for a lease is woken when that ends. In case the
	// message is lost, it also polls, less often the longer it has waited.
	shortestPoll = 2 * time.Millisecond
	longestPoll  = 50 * time.Millisecond

	// maxLeaseWaits is how many leases a flight sees end with no value before it
	// loads without one. Else, under constant invalidation, it could starve.
	maxLeaseWaits = 3
)

// watch is what a flight knows of the leases that it has waited for.
type watch struct {
	holder string // of the lease that stood at the latest read
	leases int
	since  mono.Time
	// impatient says that it will load whether or not it gets the lease.
	impatient bool
	// The departure of the latest read that Redis answered, and the value then.
	lastRead     uint64
	lastChecksum uint32

	timer *time.Timer // ends a pause
	woken bool        // the next pause is not worth taking
}

// handedOver returns a tick before which every waiter may have the value that
// was found, even if it has expired, because it was stored while they waited.
// Otherwise a loader slower than the TTL would run in one instance after another.
func (l *load[K, V]) handedOver(found *finding[K, V]) uint64 {
	if l == nil || found.entry == nil || found.entry.provisional || found.checksum == l.lastChecksum {
		return 0
	}
	return l.lastRead
}

// proceed takes a flight that needs a load to its next stage: waiting for
// another's lease, waiting for the breaker, or the queue for a slot.
func (f *flight[K, V]) proceed(found *finding[K, V], now mono.Time, next *steps[K, V]) {
	c, l := f.cache, f.load
	if l.lastRead, l.lastChecksum = 0, found.checksum; found.online {
		l.lastRead = f.departed
	}
	waitedFor, holder := l.holder, found.seen.Holder(now)
	l.holder = holder
	if waitedFor != "" && holder != waitedFor {
		switch outcome := found.seen.Outcome(); {
		case outcome == store.TimedOut && (holder != "" || found.seen.LeasedUntil() == 0):
			f.failAll(c.loadError(fmt.Errorf("in another instance: %w", context.DeadlineExceeded)))
			return
		case outcome == store.Unshared || l.leases >= maxLeaseWaits:
			l.impatient = true
		}
	}
	if holder != "" && (!l.impatient || !l.needed) {
		f.awaitLease(holder != waitedFor, now)
		return
	}
	f.enqueue(now, next)
}

func (f *flight[K, V]) awaitLease(isNew bool, now mono.Time) {
	c, l := f.cache, f.load
	if w := l.owner; w != nil {
		l.owner = nil
		c.limitWait(w)
	}
	if isNew && f.waiters.Len() > 0 {
		if l.leases++; l.leases == 1 {
			l.since = now
		}
		c.meters.leaseWaits.Add(1)
		c.client.store.Send(store.Watch(f.id, l.holder))
	}
	f.pause(min(max(now.Sub(l.since)/10, shortestPoll), longestPoll))
}

// pause has the flight read again after d.
func (f *flight[K, V]) pause(d time.Duration) {
	l := f.load
	if l.woken {
		l.woken, d = false, 0
	}
	l.stage = paused
	if l.timer == nil {
		l.timer = time.AfterFunc(d, f.poll)
	} else {
		l.timer.Reset(d)
	}
	f.endIfUnwanted()
}

func (f *flight[K, V]) poll() {
	var next steps[K, V]
	f.shard.Lock()
	if !f.ended && f.load.stage == paused {
		f.load.stage = moving
		f.depart(&next)
	}
	f.shard.Unlock()
	f.cache.take(&next)
}

// resume cuts short the wait for a lease that has ended.
func (f *flight[K, V]) resume() {
	switch l := f.load; {
	case l.holder == "":
	case l.stage == paused:
		l.timer.Reset(0)
	default:
		l.woken = true // the read under way may still see the lease
	}
}

func (c *Cache[K, V]) wake(id string) {
	s := c.shardOf(id)
	s.Lock()
	f := s.loads[id]
	waiting := f != nil && f.load.stage == paused && f.load.holder != ""
	if waiting {
		f.load.timer.Stop()
	} else if f != nil {
		f.resume()
	}
	s.Unlock()
	if waiting {
		f.poll() // sooner than its timer could
	}
}
