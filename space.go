package levee

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

const (
	maxNameBytes = 200
	maxTagBytes  = 1024

	// window is the most keys that one call works on at a time. Each window has
	// a RedisTimeout of its own, so that a large call is not taken for an outage.
	window = 1000
)

// A space is one cache name in one instance: all of a cache that does not
// depend on its types. Writes go through it, whether a Cache or an Invalidator
// makes them. An id, here and in the rest of the package, is an entry's key in
// Redis.
type space struct {
	client *Client
	name   string
	names  store.Names
	tags   *journal.Ledger
	reader atomic.Pointer[reader] // nil if the instance only writes
	replay replay
	writes atomic.Uint64
	// journaled says that the latest write found a journal of written keys.
	journaled atomic.Bool
	// writing lets close wait for the writes under way, which may need a replay.
	writing sync.RWMutex
}

// A reader is a Cache of any types.
type reader interface {
	// heard applies an event, from this instance or another.
	heard(event store.Event, id string)
	// doubt says that events may have been missed.
	doubt()
	close()
	Stats() Stats
}

func newSpace(c *Client, name string, names store.Names) *space {
	return &space{client: c, name: name, names: names, tags: journal.NewLedger(c.store, names.Tags, c.tasks)}
}

func (s *space) tell(event store.Event, id string) {
	if r := s.reader.Load(); r != nil {
		(*r).heard(event, id)
	}
}

// keyText returns the part of an id that comes from the user's key.
func (s *space) keyText(id string) string { return id[len(s.names.Entries):] }

// write changes entries in Redis, and then in this instance. The order is what
// keeps the old value out of the local tier:
//
//  1. The write is sent.
//  2. A read overtakes it, finds the old value, and keeps it or is about to.
//  3. The write is confirmed, or fails; then Redis is not trusted for the key.
//  4. The local value goes, and reads under way may no longer keep theirs.
func (s *space) write(ids []string, op func(id string) store.Op, applyHere func(id string)) error {
	s.writing.RLock()
	defer s.writing.RUnlock()
	if s.client.closed() {
		return ErrClosed
	}
	s.writes.Add(uint64(len(ids)))
	var cause error
	for ids := range slices.Chunk(ids, window) {
		failed := ids
		if !errors.Is(cause, store.ErrTimeout) { // one wait for a silent Redis is enough
			var err error
			failed, err = s.send(ids, op, s.client.store.Deadline())
			cause = cmp.Or(err, cause)
		}
		s.queueReplay(writeSet{ids: failed})
		for _, id := range ids {
			applyHere(id)
		}
	}
	return unconfirmed(cause)
}

// send announces keys and applies op to their entries. It returns the ids for
// which either is in doubt. Every write announces, because it cannot know
// whether some instance keeps a Bloom filter or reads from a replica.
func (s *space) send(ids []string, op func(id string) store.Op, deadline mono.Time) (failed []string, err error) {
	if s.client.alone {
		if err = s.client.outage(); err != nil {
			return slices.Clone(ids), err
		}
		return nil, nil
	}
	texts, ops := make([]string, len(ids)), make([]store.Op, 1+len(ids))
	for i, id := range ids {
		texts[i], ops[1+i] = s.keyText(id), op(id)
	}
	ops[0] = store.Announce(s.names.Keys, texts)

	// Whoever finds an entry gone must find its key announced. With several shards
	// that takes two round trips, which are spent only if the journal exists.
	redis, journaled := s.client.store, s.journaled.Load()
	sharded := redis.Layout() != store.Single
	if sharded && journaled && redis.Up(s.names.Keys) {
		err = redis.Do(deadline, ops[:1])
		err = cmp.Or(redis.Do(deadline, ops[1:]), err)
		s.journaled.Store(ops[0].Err != nil || ops[0].Raw() != "")
	} else if err = redis.Do(deadline, ops); sharded && !journaled && ops[0].Raw() != "" {
		s.journaled.Store(true)
		return s.send(ids, op, deadline)
	}
	for i, id := range ids {
		if ops[0].Err != nil || ops[1+i].Err != nil {
			failed = append(failed, id)
		}
	}
	return failed, err
}

func (s *space) invalidateTags(tags []string) error {
	s.writing.RLock()
	defer s.writing.RUnlock()
	if s.client.closed() {
		return ErrClosed
	}
	s.writes.Add(uint64(len(tags)))
	names := make([]string, len(tags))
	for i, tag := range tags {
		names[i] = strings.Clone(tagName(tag)) // they are kept, and the caller may reuse its bytes
	}
	var cause error
	for names := range slices.Chunk(names, window) {
		if cause == nil {
			cause = s.sendTags(names)
		}
		if cause != nil {
			s.queueReplay(writeSet{tags: names})
		}
		if cause != nil || s.client.alone {
			s.tags.Note(names...)
		}
	}
	return unconfirmed(cause)
}

// tagName bounds what a tag costs. Two long tags that start alike are
// invalidated together, which costs a reload and no more.
func tagName(tag string) string { return tag[:min(len(tag), maxTagBytes)] }

func (s *space) sendTags(names []string) error {
	if s.client.alone {
		return s.client.outage()
	}
	return s.tags.Write(names).Wait(s.client.store.Deadline())
}

func (s *space) clear() error {
	s.writing.RLock()
	defer s.writing.RUnlock()
	if s.client.closed() {
		return ErrClosed
	}
	s.writes.Add(1)
	cause := s.sendClear()
	if cause != nil {
		s.queueReplay(writeSet{clear: true})
	}
	if cause != nil || s.client.alone {
		s.tags.NoteAll()
	}
	return unconfirmed(cause)
}

func (s *space) sendClear() error {
	if s.client.alone {
		return s.client.outage()
	}
	return s.tags.Reset().Wait(s.client.store.Deadline())
}

func unconfirmed(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w, and will be replayed: %w", ErrUnconfirmed, cause)
}

func (s *space) close() error {
	if r := s.reader.Load(); r != nil {
		(*r).close()
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.replayOnce(true)
	if err != nil && !errors.Is(err, store.ErrTimeout) {
		err = s.replayOnce(true) // the first may have met a connection that had just broken
	}
	if left := s.replay.count.Load(); left > 0 {
		return fmt.Errorf("%w: cache %q has lost %d: %w", ErrUnconfirmed, s.name, left, cmp.Or(err, ErrClosed))
	}
	return nil
}
