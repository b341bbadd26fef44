// Package writes makes a cache's invalidations, replays those that Redis has not
// confirmed, and passes on those of other instances. An id, here and in the rest of
// the engine, is an entry's key in Redis.
package writes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/store"
)

const (
	maxTagBytes = 1024
	// Window is the most keys that one call works on at a time.
	Window = 1000
)

// Announced is the event of a replayed write, which has long had its effect in
// this instance but has only now reached the journal.
const Announced store.Event = "announced"

// A Namespace is one cache name in one instance. Writes go through it, whether a
// Cache or an Invalidator makes them.
type Namespace struct {
	*Registry
	Name  string
	Names store.Names
	Tags  *journal.Ledger
	// Writes counts keys, tags and Clears.
	Writes atomic.Uint64

	reader atomic.Pointer[Reader]
	// keyFeeds follow the journal of written keys.
	keyFeeds atomic.Pointer[[]*journal.Feed]
	replay   replay
	// journaled says that the latest write found a journal of written keys.
	journaled atomic.Bool
	// writing lets close wait for the writes under way, which may need a replay.
	writing  sync.RWMutex
	warnings rate.Sometimes
}

// A Reader is the side of a cache that keeps values.
type Reader interface {
	// ApplyEvent applies an event, from this instance or another.
	ApplyEvent(event store.Event, id string)
	// AwaitCommit waits for a value that is on its way to Redis.
	AwaitCommit(id string)
	Close()
}

func newNamespace(r *Registry, name string, names store.Names) *Namespace {
	n := &Namespace{Registry: r, Name: name, Names: names, warnings: rate.Sometimes{Interval: time.Minute}}
	n.Tags = journal.NewLedger(journal.NewFeed(r.Store, names.Tags, names.Epochs[:], r.Tasks))
	n.keyFeeds.Store(new([]*journal.Feed))
	return n
}

// NewKeyFeed returns a Feed of the journal of written keys. It is called while the
// cache is being made.
func (n *Namespace) NewKeyFeed() *journal.Feed {
	feed := journal.NewFeed(n.Store, n.Names.Keys, nil, n.Tasks)
	n.keyFeeds.Store(new(append(slices.Clone(*n.keyFeeds.Load()), feed)))
	n.journaled.Store(true)
	n.Tags.NoteKeyJournal()
	return feed
}

func (n *Namespace) allFeeds() []*journal.Feed {
	return append(n.feedsOf(n.Names.Tags), n.feedsOf(n.Names.Keys)...)
}

// feedsOf returns the Feeds of a Redis key, if that is a journal.
func (n *Namespace) feedsOf(key string) []*journal.Feed {
	switch key {
	case n.Names.Tags:
		return []*journal.Feed{n.Tags.Feed}
	case n.Names.Keys:
		return *n.keyFeeds.Load()
	}
	return nil
}

// Reader returns nil if the instance only writes.
func (n *Namespace) Reader() Reader {
	if r := n.reader.Load(); r != nil {
		return *r
	}
	return nil
}

// SetReader is called at most once.
func (n *Namespace) SetReader(r Reader) { n.reader.Store(&r) }

func (n *Namespace) tell(event store.Event, id string) {
	if r := n.Reader(); r != nil {
		r.ApplyEvent(event, id)
	}
}

// KeyText returns the part of an id that comes from the user's key.
func (n *Namespace) KeyText(id string) string { return id[len(n.Names.Entries):] }

// Warn logs at most once a minute what would otherwise be a line a request.
func (n *Namespace) Warn(what string, err error) {
	if !n.Closed() {
		n.warnings.Do(func() { n.Store.Logger.Warn("levee: "+what, "cache", n.Name, "error", err) })
	}
}

// run makes a write of count keys or tags, given a function that returns why it
// is not confirmed.
func (n *Namespace) run(count int, write func() error) error {
	n.writing.RLock()
	defer n.writing.RUnlock()
	if n.Closed() {
		return errs.ErrClosed
	}
	n.Writes.Add(uint64(count))
	if cause := write(); cause != nil {
		return fmt.Errorf("%w, and will be replayed: %w", errs.ErrUnconfirmed, cause)
	}
	return nil
}

// Invalidate deletes entries.
func (n *Namespace) Invalidate(ids []string) error {
	return n.run(len(ids), func() error {
		return n.writeKeys(ids, store.Drop, func(id string) { n.tell(store.Dropped, id) })
	})
}

// MarkStale ends the freshness of entries. A value that a caller has just been
// given is to stay as the old one, so it must be stored first.
func (n *Namespace) MarkStale(ids []string) error {
	if r := n.Reader(); r != nil {
		for _, id := range ids {
			r.AwaitCommit(id)
		}
	}
	return n.run(len(ids), func() error {
		return n.writeKeys(ids, n.Store.MarkStale, func(id string) { n.tell(store.MarkedStale, id) })
	})
}

// Set replaces an entry with a lease, calls applyHere, and ends the lease with the
// operation that it returns. A plain SET that timed out could still run after a
// later write, and undo it. inRedis says whether the value can be stored there.
func (n *Namespace) Set(id string, applyHere func(lease store.Lease, inRedis bool) store.Op) (result store.Result, err error) {
	err = n.run(1, func() (cause error) {
		var (
			commit  store.Op
			inRedis bool
		)
		lease, seize := n.Store.Seize(id)
		cause = n.writeKeys([]string{id}, func(string) store.Op { return seize }, func(string) {
			inRedis = n.Fleet.Shared() && !n.Distrusts(id)
			commit = applyHere(lease, inRedis)
		})
		if !inRedis {
			n.Store.Send(lease.Release(store.Untried))
			return cause
		}
		op, cause := n.Store.DoOne(commit)
		if result = op.Result(); result == store.Unknown {
			n.queueReplay(writeSet{ids: []string{id}})
		}
		return cause
	})
	return result, err
}

// writeKeys changes entries in Redis, and then in this instance. The order is what
// keeps the old value out of the local tier:
//
//  1. The write is sent.
//  2. A read overtakes it, finds the old value, and keeps it or is about to.
//  3. The write is confirmed, or fails; then Redis is not trusted for the key.
//  4. The local value goes, and reads under way may no longer keep theirs.
func (n *Namespace) writeKeys(ids []string, op func(id string) store.Op, applyHere func(id string)) (cause error) {
	for ids := range slices.Chunk(ids, Window) {
		failed, err := n.Fleet.sendKeys(n, ids, op)
		cause = cmp.Or(cause, err)
		n.queueReplay(writeSet{ids: failed})
		for _, id := range ids {
			applyHere(id)
		}
	}
	return cause
}

// InvalidateTags invalidates every entry that has one of the tags.
func (n *Namespace) InvalidateTags(tags []string) error {
	names := make([]string, len(tags))
	for i, tag := range tags {
		names[i] = strings.Clone(TagName(tag)) // they are kept, and the caller may reuse its bytes
	}
	return n.run(len(tags), func() (cause error) {
		for names := range slices.Chunk(names, Window) {
			if cause == nil {
				cause = n.Fleet.sendTags(n, names)
			}
			if cause != nil {
				n.queueReplay(writeSet{tags: names})
				n.Tags.Note(names...)
			}
		}
		return cause
	})
}

// TagName bounds what a tag costs. Two long tags that start alike are
// invalidated together, which costs a reload and no more.
func TagName(tag string) string { return tag[:min(len(tag), maxTagBytes)] }

// Clear invalidates every entry.
func (n *Namespace) Clear() error {
	return n.run(1, func() error {
		cause := n.Fleet.sendClear(n, false)
		if cause != nil {
			n.queueReplay(writeSet{clear: true})
			n.Tags.NoteAll()
		}
		return cause
	})
}

func (n *Namespace) close() error {
	if r := n.Reader(); r != nil {
		r.Close()
	}
	n.writing.Lock()
	defer n.writing.Unlock()
	err := n.replayOnce(true)
	if err != nil && !errors.Is(err, store.ErrTimeout) {
		err = n.replayOnce(true) // the first may have met a connection that had just broken
	}
	if left := n.PendingReplays(); left > 0 {
		return fmt.Errorf("%w: cache %q has lost %d: %w", errs.ErrUnconfirmed, n.Name, left, cmp.Or(err, errs.ErrClosed))
	}
	return nil
}
