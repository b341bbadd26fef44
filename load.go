package levee

import (
	"time"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// stampAge is how old the mirror of the tags may be when a load begins. With an
// older one the result could be invalid from the start, and the load wasted.
const stampAge = 20 * time.Millisecond

// load takes a batch of flights, which has a slot, to the origin and back. The
// slot comes before the lease, so that a saturated instance does not keep the
// rest of the fleet from loading.
func (c *Cache[K, V]) load(flights []*flight[K, V], slot *gate.Slot) {
	now := c.clock.Now()
	flights = c.lease(c.stillWanted(flights, now), now)
	if len(flights) == 0 {
		slot.Release()
		return
	}
	c.callLoader(flights, slot) // which goes on to commit
}

// stillWanted drops the flights that have lost their point in the queue.
func (c *Cache[K, V]) stillWanted(flights []*flight[K, V], now mono.Time) []*flight[K, V] {
	var next steps[K, V]
	wanted := flights[:0]
	for _, f := range flights {
		f.shard.Lock()
		f.load.stage = moving
		f.budget -= c.queuedForRedis(f, now)
		switch {
		case f.ended:
		case f.waiters.Len() == 0 && !f.refresh:
			f.end()
		case c.breaker.Open() && !f.load.probe:
			f.depart(&next) // to ask the breaker again
		default:
			wanted = append(wanted, f)
		}
		f.shard.Unlock()
	}
	c.take(&next)
	return wanted
}

// queuedForRedis returns how much of a flight's time in the queue was Redis's
// doing: a slot is also held while its lease is asked for. A flight whose time
// is up skips the lease, and so a slow Redis cannot use up the slots.
func (c *Cache[K, V]) queuedForRedis(f *flight[K, V], now mono.Time) time.Duration {
	if f.readTime < c.client.opts.RedisTimeout/10 || int(c.client.leasing.Load()) < c.opts.MaxLoads/2 {
		return 0
	}
	share := float64(f.readTime) / float64(f.readTime+time.Duration(c.loadTime.Load()))
	return time.Duration(share * float64(now.Sub(f.load.queuedAt)))
}

// lease returns the flights that may load: those that got their lease, and
// those that cannot ask Redis. The rest go back to see what has changed.
func (c *Cache[K, V]) lease(flights []*flight[K, V], start mono.Time) []*flight[K, V] {
	redis := c.client.store
	var (
		asking []*flight[K, V]
		ops    []store.Op
	)
	// A Redis too slow for a miss's three round trips gets half the slots at most.
	crowded := int(c.client.leasing.Add(1)) > c.opts.MaxLoads/2
	defer c.client.leasing.Add(-1)
	for _, f := range flights {
		l := f.load
		if crowded && f.readTime > c.client.opts.RedisTimeout/3 {
			continue
		}
		if l.online && l.holder == "" && f.budget > f.readTime && !c.space.distrusts(f.id) {
			var take store.Op
			l.lease, take = redis.Take(f.id, l.seen)
			asking, ops = append(asking, f), append(ops, take)
		}
	}
	now := start
	if len(ops) > 0 {
		synced, deadline := c.syncForLoad(start), deadlineOf(asking, start)
		_ = redis.Do(deadline, ops) // each has its own result
		_ = synced.Wait(deadline)
		now = c.clock.Now()
	}

	var next steps[K, V]
	going := flights[:0]
	for _, f := range flights {
		l, result := f.load, store.Done
		if len(asking) > 0 && asking[0] == f {
			result, asking, ops = ops[0].Result(), asking[1:], ops[1:]
			if l.leased = result == store.Done; result == store.Unknown {
				// It may yet be granted, even after a write that this load will
				// miss. So nothing is ever stored under it.
				redis.Send(l.lease.Release(store.Untried))
			}
		}
		f.shard.Lock()
		f.budget -= now.Sub(start)
		if result == store.Lost && !l.impatient {
			f.depart(&next)
		} else {
			f.begin(now)
			going = append(going, f)
		}
		f.shard.Unlock()
	}
	c.take(&next)
	return going
}

// syncForLoad returns nil if the mirror of the tags is recent enough.
func (c *Cache[K, V]) syncForLoad(now mono.Time) *journal.Round {
	if c.client.alone || now.Sub(c.space.tags.View().VerifiedAt) < stampAge {
		return nil
	}
	return c.space.tags.Sync()
}

// begin marks the moment after which a write makes the load's result old. It
// needs the shard's lock.
func (f *flight[K, V]) begin(now mono.Time) {
	l := f.load
	l.stage, l.began, l.tags = running, now, f.cache.space.tags.View()
	f.departed = f.shard.tick()
}
