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
	Writes     atomic.Uint64
	Diversions Diversions

	indexes atomic.Pointer[[]*Namespace]
	rows    *Namespace // if this is an index; guarded by the Registry's lock

	reader atomic.Pointer[Reader]
	// keyFeeds follow the journal of written keys.
	keyFeeds atomic.Pointer[[]*journal.Feed]
	replay   replay
	// journaled says that the latest write found a journal of written keys.
	journaled atomic.Bool
	warnings  rate.Sometimes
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
	n.indexes.Store(new([]*Namespace))
	n.applyBypass()
	return n
}

// AddIndex has an index follow the cache's Clear and bypass. It is called while the
// index is being made.
func (n *Namespace) AddIndex(index *Namespace) {
	n.indexes.Store(new(append(slices.Clone(*n.indexes.Load()), index)))
	index.rows = n
	index.applyBypass()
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

// run makes a write, given a function that returns why it is not confirmed.
func (r *Registry) run(write func() error) error {
	r.writing.RLock()
	defer r.writing.RUnlock()
	if r.Closed() {
		return errs.ErrClosed
	}
	if cause := write(); cause != nil {
		return fmt.Errorf("%w, and will be replayed: %w", errs.ErrUnconfirmed, cause)
	}
	return nil
}

// Invalidate deletes entries.
func (n *Namespace) Invalidate(ids []string) error {
	return n.run(func() error { return n.writeKeys(n.keyWrite(ids, store.Drop, store.Dropped)) })
}

// Set replaces an entry with a lease, calls applyHere, and ends the lease with the
// operation that it returns. A plain SET that timed out could still run after a
// later write, and undo it. inRedis says whether the value can be stored there.
func (n *Namespace) Set(id string, applyHere func(lease store.Lease, inRedis bool) store.Op) (result store.Result, err error) {
	err = n.run(func() (cause error) {
		var (
			commit  store.Op
			inRedis bool
		)
		lease, seize := n.Store.Seize(id)
		cause = n.writeKeys(keyWrite{cache: n, ids: []string{id}, op: func(string) store.Op { return seize }, applyHere: func(string) {
			inRedis = n.Fleet.Shared() && !n.Distrusts(id)
			commit = applyHere(lease, inRedis)
		}})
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

// invalidateTags invalidates every entry that has one of the tags.
func (n *Namespace) invalidateTags(tags []string) error {
	names := make([]string, len(tags))
	for i, tag := range tags {
		names[i] = strings.Clone(TagName(tag)) // they are kept, and the caller may reuse its bytes
	}
	return n.run(func() (cause error) {
		n.Writes.Add(uint64(len(tags)))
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

// clear invalidates every entry. collapsed says that it stands for keys that were
// never announced.
func (n *Namespace) clear(collapsed bool) error {
	return n.run(func() error {
		n.Writes.Add(1)
		cause := n.Fleet.sendClear(n, collapsed)
		if cause != nil {
			n.queueReplay(writeSet{clear: true, collapsed: collapsed})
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
	n.writing.Unlock() //nolint:staticcheck // this waits for the writes under way, and no more can begin
	n.Store.BeginClose()
	err := n.replayOnce(true)
	if err != nil && !errors.Is(err, store.ErrTimeout) {
		err = n.replayOnce(true) // the first may have met a connection that had just broken
	}
	if left := n.PendingReplays(); left > 0 {
		return fmt.Errorf("%w: cache %q has lost %d: %w", errs.ErrUnconfirmed, n.Name, left, cmp.Or(err, errs.ErrClosed))
	}
	return nil
}
