package writes

import (
	"slices"
	"strconv"
	"sync"
	"time"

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
	mu     sync.Mutex
	writes []recentWrite // the oldest first
	bytes  int
	// forgotten is the time of the latest that has been dropped to make room.
	forgotten mono.Time
}

type recentWrite struct {
	id  string
	at  mono.Time
	own bool
}

func (r *recent) add(clock mono.Clock, own bool, ids ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := clock.Now()
	for _, id := range ids {
		r.writes, r.bytes = append(r.writes, recentWrite{id, now, own}), r.bytes+len(id)+recentOverhead
	}
	for ; r.bytes > maxRecentBytes; r.writes = r.writes[1:] {
		r.forgotten, r.bytes = r.writes[0].at, r.bytes-len(r.writes[0].id)-recentOverhead
		r.writes[0].id = ""
	}
}

// within returns the keys that were written in the time of a Rollback, each once, and
// whether those are sure to be all.
func (r *recent) within(rb store.Rollback) (own, all []string, complete bool) {
	r.mu.Lock()
	for _, w := range r.writes {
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

// RolledBack implements [store.Listener].
func (r *Registry) RolledBack(rb store.Rollback) {
	all := r.namespaces()
	if all == nil { // nothing has been written or read, and Tasks may not be set yet
		return
	}
	for _, n := range all {
		for _, feed := range n.allFeeds() {
			feed.RolledBack(rb)
		}
	}
	r.Tasks.Go(func() { r.repair(rb) })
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
	r.repeat(own)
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

// repeat deletes entries, and goes on with those that fail until the client closes.
func (r *Registry) repeat(ids []string) {
	for began := r.Store.Clock.Now(); len(ids) > 0; {
		ops := make([]store.Op, min(len(ids), Window))
		for i := range ops {
			ops[i] = store.Replay(ids[i])
		}
		err := r.Store.Do(ops)
		for i := range ops {
			if ops[i].Err != nil {
				ids = append(ids, ids[i])
			}
		}
		ids = ids[len(ops):]
		if err != nil && !tasks.Sleep(r.Ctx, tasks.RetryAfter(r.Store.Clock.Now().Sub(began), replayEvery, replayRetry)) {
			return
		}
	}
}
