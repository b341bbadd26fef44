package writes

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// When Redis may have undone confirmed writes, they are made again, as invalidations.
// Each instance repeats its own, and a few repeat all that they have heard of, since a
// writer may be gone. If none remembers far enough back, the node's values are discarded.

const (
	// maxRecentBytes holds some 50,000 writes. By default Redis saves a snapshot once a
	// minute if it has had 10,000.
	maxRecentBytes = 4 << 20
	recentOverhead = 48
	// The room of forgotten writes is used again once they are one in forgottenShare.
	forgottenShare = 4
	// After stampEvery bytes of writes the nodes are stamped ahead of time. So a rollback
	// that is too short to undo a stamp is never longer than the memory.
	stampEvery = maxRecentBytes / 4
	// maxJournals bounds the journals of other caches whose latest write is remembered.
	maxJournals = 4096

	// replayers is how many instances repeat what they have heard. One may have missed
	// a message, or may die.
	replayers = 2
	// awaitReplayer is how long an instance that remembers too little waits for one that
	// remembers all. The others notice a rollback within a probe of it.
	awaitReplayer = time.Second
	// replayedFor is how long those who come late can tell that there was one.
	replayedFor = 10 * time.Minute
)

// recent is the latest writes of keys that this instance has made or heard of.
type recent struct {
	mu               sync.Mutex
	writes           []recentWrite // the oldest first
	first            int           // of the writes that are not forgotten
	bytes, unstamped int
	journals         map[string]*journal.Feed // by their keys
	// forgotten is the time of the latest that has been dropped to make room.
	forgotten mono.Time
}

type recentWrite struct {
	id  string
	at  mono.Time
	own bool
}

func (r *recent) add(s *store.Store, own bool, ids ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, before := s.Clock.Now(), r.bytes
	for _, id := range ids {
		r.writes, r.bytes = append(r.writes, recentWrite{id, now, own}), r.bytes+len(id)+recentOverhead
	}
	if r.unstamped += r.bytes - before; r.unstamped >= stampEvery {
		r.unstamped = 0
		s.StampNow()
	}
	for ; r.bytes > maxRecentBytes; r.first++ {
		oldest := &r.writes[r.first]
		r.forgotten, r.bytes, oldest.id = oldest.at, r.bytes-len(oldest.id)-recentOverhead, ""
	}
	if r.first > len(r.writes)/forgottenShare {
		r.writes, r.first = slices.Delete(r.writes, 0, r.first), 0
	}
}

// within returns the keys that were written in the time of a Rollback, each once, and
// whether those are sure to be all.
func (r *recent) within(rb store.Rollback) (own, all []string, complete bool) {
	r.mu.Lock()
	for _, w := range r.writes[r.first:] {
		if w.at < rb.Since || w.at > rb.Until {
			continue
		}
		if all = append(all, w.id); w.own {
			own = append(own, w.id)
		}
	}
	complete = max(r.forgotten, rb.HeardSince) < rb.Since
	r.mu.Unlock()
	slices.Sort(own)
	slices.Sort(all)
	return slices.Compact(own), slices.Compact(all), complete
}

// journalOf returns the Feed that only remembers the latest write to a journal, for a
// journal that the instance does not follow. It returns nil past maxJournals.
func (r *Registry) journalOf(key string) *journal.Feed {
	r.recent.mu.Lock()
	defer r.recent.mu.Unlock()
	if feed := r.recent.journals[key]; feed != nil || len(r.recent.journals) >= maxJournals {
		return feed
	}
	key = strings.Clone(key) // it is part of a message
	var copies []string
	if names := store.NamesOf(r.Store.Base(key)); key == names.Tags {
		copies = names.Epochs[:]
	} else if key != names.Keys {
		return nil
	}
	r.recent.journals[key] = journal.NewFeed(r.Store, key, copies, r.Tasks)
	return r.recent.journals[key]
}

// RolledBack implements [store.Listener].
func (r *Registry) RolledBack(rb store.Rollback) {
	if !r.started.Load() {
		return
	}
	r.recent.mu.Lock()
	feeds := slices.Collect(maps.Values(r.recent.journals))
	r.recent.mu.Unlock()
	for _, n := range r.namespaces() {
		feeds = append(feeds, n.allFeeds()...)
	}
	for _, feed := range feeds {
		if feed.MayHaveLost(rb) {
			r.Tasks.Go(func() { r.retry(func() bool { return feed.Sync().Wait() == nil }) })
		}
	}
	r.Tasks.Go(func() { r.repair(rb) })
}

// retry calls attempt until that succeeds or the client closes.
func (r *Registry) retry(attempt func() (done bool)) {
	for began := r.Store.Clock.Now(); !attempt(); {
		if !tasks.Sleep(r.Ctx, tasks.RetryAfter(r.Store.Clock.Now().Sub(began), replayEvery, replayRetry)) {
			return
		}
	}
}

func (r *Registry) repair(rb store.Rollback) {
	own, all, complete := r.recent.within(rb)
	elsewhere := func(id string) bool { return !r.Store.Covers(rb, id) }
	own, all = slices.DeleteFunc(own, elsewhere), slices.DeleteFunc(all, elsewhere)
	replayed := rb.Name + ":replayed"
	if complete && rb.Certain {
		r.Store.Send(store.Put(replayed, "1", replayedFor))
	}
	if len(all) > len(own) && r.takeTurn(rb, complete) {
		own = all
	}
	if rb.Certain && !complete {
		r.Tasks.Go(func() { r.discardUnless(replayed, rb) })
	}
	if rb.Certain {
		r.Store.Logger.Warn("levee: Redis has gone back to an earlier state; repeating recent writes", "keys", len(own))
	}
	r.retry(func() bool {
		own = r.repeat(own)
		return len(own) == 0
	})
}

// takeTurn reports whether this is one of the instances that repeat what they have
// heard. Those that remember too little do not take the turns of the others.
func (r *Registry) takeTurn(rb store.Rollback, complete bool) bool {
	for turn := range replayers {
		_, take := r.Store.Take(rb.Name+":"+strconv.FormatBool(complete)+":"+strconv.Itoa(turn), store.Entry{})
		if op, _ := r.Store.DoOne(take); op.Result() != store.Lost {
			return true
		}
	}
	return false
}

func (r *Registry) discardUnless(replayed string, rb store.Rollback) {
	if !tasks.Sleep(r.Ctx, awaitReplayer) {
		return
	}
	if op, _ := r.Store.DoOne(store.Read(replayed)); op.Raw() == "" {
		r.Store.Logger.Warn("levee: no instance remembers all the writes that Redis has lost; its values are loaded again")
		r.Store.Discard(rb)
	}
}

// repeat deletes entries, and returns those for which that has failed.
func (r *Registry) repeat(ids []string) (failed []string) {
	for ids := range slices.Chunk(ids, Window) {
		ops := make([]store.Op, len(ids))
		for i, id := range ids {
			ops[i] = store.Replay(id)
		}
		_ = r.Store.Do(ops) // each has its own error
		for i, id := range ids {
			if ops[i].Err != nil {
				failed = append(failed, id)
			}
		}
	}
	return failed
}
