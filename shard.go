package levee

import (
	"hash/maphash"
	"sync"
)

// A shard guards the flights and waiters of some keys, and changes to their
// entries in the local tier.
//
// A key can have two flights: one that reads Redis and one that loads. So a
// reader who finds a value that is still good never waits behind its refresh.
type shard[K comparable, V any] struct {
	sync.Mutex
	reads, loads map[string]*flight[K, V]
	// fallbacks are the waiters that hold an old value. A write has to reach them
	// all, also those whose flight an earlier write has taken out of the maps.
	fallbacks map[string]map[*waiter[K, V]]struct{}
	// ticks orders arrivals, writes and the departures of flights. A clock could
	// not, since it can read the same twice.
	ticks uint64
	_     [24]byte // fills the cache line
}

func (s *shard[K, V]) tick() uint64 {
	s.ticks++
	return s.ticks
}

func (c *Cache[K, V]) shardOf(id string) *shard[K, V] {
	return &c.shards[maphash.String(c.seed, id)%uint64(len(c.shards))]
}

// board puts a new waiter on a flight.
func (c *Cache[K, V]) board(w *waiter[K, V], next *steps[K, V]) {
	s := c.shardOf(w.id)
	cycle := c.client.nests.await(w.blockedLoader(), w.id)
	s.Lock()
	defer s.Unlock()
	w.ticket = s.tick()
	switch l := s.loads[w.id]; {
	case w.want&cachedOnly != 0:
		c.boardRead(s, w, next)
	case cycle == trueCycle:
		w.settle(answer[K, V]{err: errCycle})
	case cycle == mergedCycle:
		c.loadApart(w, next)
	case l != nil && l.load.bare && (l.load.stage == running || l.load.holder != ""):
		c.meters.joined.Add(1)
		l.joinLoad(w)
	default:
		c.boardRead(s, w, next)
	}
	if l := w.blockedLoader(); l != nil && len(l.ids) > 1 && cycle == noCycle && w.flight != nil {
		c.suspectCycle(w)
	}
}

// boardRead puts a waiter on the flight that reads its key.
func (c *Cache[K, V]) boardRead(s *shard[K, V], w *waiter[K, V], next *steps[K, V]) {
	f, budget := s.reads[w.id], c.client.opts.RedisTimeout-w.held
	if f != nil && budget < f.budget/2 {
		// That one could take longer than this waiter has left. It is replaced, so
		// it will hear of no more writes, and must assume one.
		f.fence(false)
		f = nil
	}
	if f == nil {
		f = c.newFlight(s, w.key, w.id)
		f.budget, s.reads[w.id] = budget, f
		f.depart(next)
	} else {
		c.meters.joined.Add(1)
	}
	f.add(w)
}

// refresh starts a flight that nobody waits for, unless one is under way.
func (c *Cache[K, V]) refresh(key K, id string) {
	var next steps[K, V]
	s := c.shardOf(id)
	s.Lock()
	c.startRefresh(s, key, id, &next)
	s.Unlock()
	c.take(&next)
}

func (c *Cache[K, V]) startRefresh(s *shard[K, V], key K, id string, next *steps[K, V]) {
	if s.reads[id] == nil && s.loads[id] == nil {
		f := c.newFlight(s, key, id)
		f.refresh, s.reads[id] = true, f
		f.depart(next)
	}
}
