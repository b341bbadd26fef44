package history

import (
	"fmt"
	"sync"
	"time"

	"github.com/leveecache/levee"
)

// An instant is a time since the start of a history, on the monotonic clock.
type instant = time.Duration

const never instant = levee.Forever / 2

// A read is what one call returned for one key.
type read struct {
	instance  int
	key       int64
	call, ret instant
	row       row // zero if it was not found
	absent    bool
	source    levee.Source // zero unless the call was Lookup
	// mayBeStale says that Lookup called the value stale, or that the call does
	// not tell and the options allow it.
	mayBeStale bool
}

func (r *read) String() string {
	return fmt.Sprintf("instance %d read key %d from %v to %v: %+v (absent %t, source %v, may be stale %t)",
		r.instance, r.key, r.call, r.ret, r.row, r.absent, r.source, r.mayBeStale)
}

// A kind is the call by which a writer tells levee of a commit.
type kind string

const (
	invalidate     kind = "Invalidate"
	set            kind = "Set"
	markStale      kind = "MarkStale"
	invalidateTags kind = "InvalidateTags"
	clearAll       kind = "Clear"
)

// A write lasts from a commit at the origin to the return of the call that
// reports it. It gives each of its keys the same new version.
type write struct {
	instance    int
	kind        kind
	version     int64
	deletes     bool
	commit, ret instant
	// confirmed is when Redis was known to have it: at ret, or after its replay.
	confirmed instant
}

func (w *write) String() string {
	return fmt.Sprintf("%s of version %d by instance %d from %v to %v, confirmed at %v",
		w.kind, w.version, w.instance, w.commit, w.ret, w.confirmed)
}

// A rollback is a loss of writes by Redis: of some that it confirmed after snapshot.
// It begins at lost, and Redis serves again at returned.
type rollback struct{ snapshot, lost, returned instant }

// A history is all that a fleet was asked and answered.
type history struct {
	start time.Time

	mu         sync.Mutex
	operations int
	reads      []*read
	writes     map[int64][]*write // by key, in the order of their commits
	version    int64
	rollbacks  []rollback
}

// newHistory starts with every key at version 0.
func newHistory() *history {
	h := &history{start: time.Now(), writes: map[int64][]*write{}}
	for key := range int64(keys) {
		h.writes[key] = []*write{{kind: invalidate}}
	}
	return h
}

func (h *history) now() instant { return time.Since(h.start) }

func (h *history) addReads(reads ...*read) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations++
	h.reads = append(h.reads, reads...)
}

// commit makes w the latest write of the keys, which is what the origin returns.
func (h *history) commit(w *write, keys ...int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations++
	h.version++
	w.version, w.commit, w.confirmed = h.version, h.now(), never
	for _, key := range keys {
		h.writes[key] = append(h.writes[key], w)
	}
}

// A row is the value that is cached.
type row struct {
	Key, Version int64
	// ReadAt is when a loader read it. It is zero in a row that was Set.
	ReadAt instant
}

// query is the origin's side of a load.
func (h *history) query(keys []int64) map[int64]row {
	h.mu.Lock()
	defer h.mu.Unlock()
	rows := map[int64]row{}
	for _, key := range keys {
		if w := h.writes[key][len(h.writes[key])-1]; !w.deletes {
			rows[key] = row{Key: key, Version: w.version, ReadAt: h.now()}
		}
	}
	return rows
}
