package levee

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
	clear, collapsed bool
}

// distrusts reports whether Redis may hold what this instance has invalidated.
func (s *space) distrusts(id string) bool {
	r := &s.replay
	if r.count.Load() == 0 {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clear != 0 || len(r.tags) > 0 || r.ids[id] != 0
}

func (s *space) queueReplay(w writeSet) {
	if len(w.ids)+len(w.tags) == 0 && !w.clear {
		return
	}
	r := &s.replay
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
		s.client.opts.Logger.Warn("levee: too many unconfirmed writes; the cache will be cleared instead", "cache", s.name)
		r.ids, r.tags, r.collapsed, w.clear = nil, nil, true, true
	}
	if w.clear {
		r.clear = r.turn
	}
	r.recount()
	if !r.running {
		r.running = true
		s.client.tasks.Go(s.replayUntilDone)
	}
}

func (r *replay) recount() { r.count.Store(int64(len(r.ids)+len(r.tags)) + int64(min(r.clear, 1))) }

func (s *space) replayUntilDone() {
	for pause := replayEvery; ; {
		if !tasks.Sleep(s.client.ctx, pause) {
			return // Close has the last attempt
		}
		start := s.client.clock.Now()
		err := s.replayOnce(false)
		// However long the queue, going over it takes a small share of the time.
		if pause = min(max(replayEvery, 20*s.client.clock.Now().Sub(start)), replayRetry); err != nil && !s.client.alone {
			pause = replayRetry
		}
		s.replay.mu.Lock()
		done := s.replay.count.Load() == 0
		s.replay.running = !done
		s.replay.mu.Unlock()
		if done {
			return
		}
	}
}

// replayOnce sends what is pending: all of it, or what has a node that is up.
func (s *space) replayOnce(all bool) error {
	w, turn := s.pendingWrites(func(key string) bool { return all || s.client.alone || s.client.store.Up(key) })
	var cause error
	if w.clear {
		if w.collapsed && !s.client.alone {
			_, cause = s.client.store.DoOne(store.Drop(s.names.Keys))
		}
		if cause == nil {
			cause = s.sendClear()
		}
		if cause != nil {
			return cause
		}
		s.replay.confirm(writeSet{clear: true, collapsed: w.collapsed}, turn)
	}
	for names := range slices.Chunk(w.tags, window) {
		if err := s.sendTags(names); err != nil {
			return err
		}
		s.replay.confirm(writeSet{tags: names}, turn)
	}
	for ids := range slices.Chunk(w.ids, window) {
		failed, err := s.send(ids, store.Drop, s.client.store.Deadline())
		ids = slices.DeleteFunc(ids, func(id string) bool {
			left := len(failed) > 0 && failed[0] == id // they are in the same order
			if left {
				failed = failed[1:]
			}
			return left
		})
		for _, id := range ids {
			s.tell(announced, id)
		}
		s.replay.confirm(writeSet{ids: ids}, turn)
		if cause = cmp.Or(err, cause); errors.Is(cause, store.ErrTimeout) {
			break
		}
	}
	return cause
}

func (s *space) pendingWrites(up func(key string) bool) (w writeSet, turn uint64) {
	r := &s.replay
	r.mu.Lock()
	if turn = r.turn; up(s.names.Tags) {
		w.clear, w.collapsed, w.tags = r.clear != 0, r.collapsed, slices.Collect(maps.Keys(r.tags))
	}
	if up(s.names.Keys) {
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
