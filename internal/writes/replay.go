package writes

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// maxReplays is how many keys and tags a cache remembers for replay. More
	// collapse into one Clear.
	maxReplays  = 100_000
	replayEvery = 50 * time.Millisecond
	// replayRetry is the pause after Redis has refused a replay.
	replayRetry = 500 * time.Millisecond
	// restPerWork keeps going over a long queue to a small share of the time.
	restPerWork = 20
)

// replay holds the writes of one cache that Redis has not confirmed. Each is
// replayed as an invalidation: by then, a value that was Set may be old. Until
// it is confirmed, the instance does not trust Redis for what it covers.
type replay struct {
	count atomic.Int64

	mu sync.Mutex
	// Each write is held with the turn in which it last failed. A replay that
	// was sent before that does not stand for it.
	turn      uint64
	ids, tags map[string]uint64
	clear     uint64 // zero if none is pending
	collapsed bool   // the Clear stands for keys that were never announced
	running   bool
}

type writeSet struct {
	ids, tags        []string
	stale            []string // ids to mark stale, which only a flush has
	clear, collapsed bool
}

// PendingReplays counts the writes that Redis has yet to confirm.
func (n *Namespace) PendingReplays() int { return int(n.replay.count.Load()) }

// Distrusts reports whether Redis may hold what this instance has invalidated.
func (n *Namespace) Distrusts(id string) bool {
	r := &n.replay
	if r.count.Load() == 0 {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clear != 0 || len(r.tags) > 0 || r.ids[id] != 0
}

func (n *Namespace) queueReplay(w writeSet) {
	if len(w.ids)+len(w.tags) == 0 && !w.clear {
		return
	}
	r := &n.replay
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn++
	if r.ids == nil {
		r.ids, r.tags = map[string]uint64{}, map[string]uint64{}
	}
	for _, id := range w.ids {
		r.ids[id] = r.turn
	}
	for _, tag := range w.tags {
		r.tags[tag] = r.turn
	}
	if len(r.ids)+len(r.tags) > maxReplays {
		n.Store.Logger.Warn("levee: too many unconfirmed writes; the cache will be cleared instead", "cache", n.Name)
		r.ids, r.tags, r.collapsed, w.clear = nil, nil, true, true
	}
	if w.clear {
		r.clear, r.collapsed = r.turn, r.collapsed || w.collapsed
	}
	r.recount()
	if !r.running {
		r.running = true
		n.Tasks.Go(n.replayUntilDone)
	}
}

func (r *replay) recount() { r.count.Store(int64(len(r.ids)+len(r.tags)) + int64(min(r.clear, 1))) }

func (n *Namespace) replayUntilDone() {
	for pause := replayEvery; ; {
		if !tasks.Sleep(n.Ctx, tasks.Spread(pause)) {
			return // Close has the last attempt
		}
		start := n.Store.Clock.Now()
		err := n.replayOnce(false)
		if pause = min(max(replayEvery, restPerWork*n.Store.Clock.Now().Sub(start)), replayRetry); err != nil {
			pause = replayRetry
		}
		n.replay.mu.Lock()
		done := n.replay.count.Load() == 0
		n.replay.running = !done
		n.replay.mu.Unlock()
		if done {
			return
		}
	}
}

// replayOnce sends what is pending: all of it, or what has a node that is up.
func (n *Namespace) replayOnce(all bool) error {
	w, turn := n.pendingWrites(func(key string) bool { return all || n.Fleet.up(key) })
	var cause error
	if w.clear {
		if err := n.Fleet.sendClear(n, w.collapsed); err != nil {
			return err
		}
		n.replay.confirm(writeSet{clear: true, collapsed: w.collapsed}, turn)
	}
	for names := range slices.Chunk(w.tags, Window) {
		if err := n.Fleet.sendTags(n, names); err != nil {
			return err
		}
		n.replay.confirm(writeSet{tags: names}, turn)
	}
	for ids := range slices.Chunk(w.ids, Window) {
		sent := []keyWrite{{cache: n, ids: ids, op: store.Drop}}
		n.Fleet.sendKeys(sent)
		failed, err := sent[0].failed, sent[0].err
		ids = slices.DeleteFunc(ids, func(id string) bool {
			left := len(failed) > 0 && failed[0] == id // they are in the same order
			if left {
				failed = failed[1:]
			}
			return left
		})
		for _, id := range ids {
			n.tell(Announced, id)
		}
		n.replay.confirm(writeSet{ids: ids}, turn)
		if cause = cmp.Or(err, cause); errors.Is(cause, store.ErrTimeout) {
			break
		}
	}
	return cause
}

func (n *Namespace) pendingWrites(up func(key string) bool) (w writeSet, turn uint64) {
	r := &n.replay
	r.mu.Lock()
	if turn = r.turn; up(n.Names.Tags) {
		w.clear, w.collapsed, w.tags = r.clear != 0, r.collapsed, slices.Collect(maps.Keys(r.tags))
	}
	if !n.journaled.Load() || up(n.Names.Keys) {
		w.ids = slices.Collect(maps.Keys(r.ids))
	}
	r.mu.Unlock()
	w.ids = slices.DeleteFunc(w.ids, func(id string) bool { return !up(id) })
	return w, turn
}

// confirm forgets writes that were replayed, unless they have failed again
// since the given turn.
func (r *replay) confirm(w writeSet, turn uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	forget := func(pending map[string]uint64, names []string) {
		for _, name := range names {
			if pending[name] <= turn {
				delete(pending, name)
			}
		}
	}
	forget(r.ids, w.ids)
	forget(r.tags, w.tags)
	if w.clear && r.clear <= turn {
		r.clear, r.collapsed = 0, false
	}
	r.recount()
}
