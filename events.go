package levee

import (
	"strings"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/store"
)

// announced is the event of a replayed write, which has long had its effect in
// this instance but has only now reached the journal.
const announced store.Event = "announced"

// listener routes the fleet's events to the caches that they concern.
type listener struct{ client *Client }

func (l listener) Heard(event store.Event, key string) {
	spaces := *l.client.spaces.Load()
	if len(spaces) == 0 {
		return // Open may not have returned
	}
	if s := spaces[l.client.store.Base(key)]; s != nil {
		s.tell(event, key)
	}
}

func (l listener) Resubscribed() {
	for _, s := range *l.client.spaces.Load() {
		if r := s.reader.Load(); r != nil {
			(*r).doubt()
		}
	}
}

// heard applies an event to this instance.
func (c *Cache[K, V]) heard(event store.Event, id string) {
	if id == c.space.names.Tags {
		c.space.tags.Sync()
		return
	}
	if !strings.HasPrefix(id, c.space.names.Entries) {
		return
	}
	switch event {
	case store.Released:
		c.wake(id)
	case announced:
		c.noteWritten(id)
	case store.Dropped, store.MarkedStale:
		c.fence(id, event == store.MarkedStale, nil)
	}
}

// noteWritten tells the mirrors of the journal of written keys, ahead of Redis.
func (c *Cache[K, V]) noteWritten(id string) {
	if c.bloom != nil {
		c.bloom.Add(bloom.HashString(c.space.keyText(id)))
	}
	if c.written != nil {
		c.written.Note(strings.Clone(c.space.keyText(id)))
	}
}

// fence takes the key's value out of the local tier, or if soft only ends its
// freshness, and keeps its flights from putting an older one there. For a Set,
// its flight takes the place of the key's load in the same moment.
func (c *Cache[K, V]) fence(id string, soft bool, set *flight[K, V]) {
	c.noteWritten(id)
	c.breaker.Written(id)
	s := c.shardOf(id)
	s.Lock()
	defer s.Unlock()
	if e := c.findLocal(id); e != nil && soft {
		c.local.Put(e.expired(c.clock.Now()))
	} else if e != nil {
		c.local.Remove(id)
	}
	if !soft {
		for w := range s.fallbacks[id] {
			w.fallback.entry = nil
		}
	}
	for _, f := range [...]*flight[K, V]{s.reads[id], s.loads[id]} {
		if f != nil {
			f.fence(soft)
		}
	}
	if set != nil {
		s.loads[id] = set
		set.begin(set.load.began)
	}
}

// doubt makes the instance check all that it holds against Redis.
func (c *Cache[K, V]) doubt() {
	c.space.tags.Doubt()
	c.space.tags.Sync()
	if c.bloom != nil {
		c.bloom.Verify()
	}
}
