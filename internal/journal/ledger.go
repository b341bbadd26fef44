package journal

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// A Ledger is an instance's mirror of a journal. It judges what is in Redis by
// the journal's sequences, and what is in this instance by a version of its
// own, which also counts writes that have not reached Redis.
type Ledger struct {
	store *store.Store
	key   string
	tasks *tasks.Group
	rounds

	version atomic.Uint64
	view    atomic.Pointer[View]

	mu    sync.RWMutex
	names map[string]write
	floor write // the latest of the writes that are no longer in names
}

// A View is a Ledger at one moment.
type View struct {
	Stamp   store.Stamp
	Version uint64
	// VerifiedAt is a time up to which the Ledger knows every confirmed write.
	VerifiedAt mono.Time

	cleared write // the latest write to every name at once
}

type write struct {
	sequence, version uint64
	at                mono.Time
}

func latest(a, b write) write {
	return write{max(a.sequence, b.sequence), max(a.version, b.version), max(a.at, b.at)}
}

// NewLedger returns a Ledger that can write to the journal at key. It mirrors
// the journal only once Follow has been called.
func NewLedger(s *store.Store, key string, tasks *tasks.Group) *Ledger {
	l := &Ledger{store: s, key: key, tasks: tasks, names: map[string]write{}}
	l.view.Store(&View{})
	return l
}

// View returns the Ledger as it is now.
func (l *Ledger) View() *View { return l.view.Load() }

// Version changes whenever something may have become invalid.
func (l *Ledger) Version() uint64 { return l.version.Load() }

// Behind reports whether the Ledger must be synced before it can judge a stamp.
func (v *View) Behind(stamp store.Stamp) bool {
	return stamp.Epoch > v.Stamp.Epoch || stamp.Epoch == v.Stamp.Epoch && stamp.Sequence > v.Stamp.Sequence
}

// Admits reports whether none of the names has been written since the stamp,
// and the version for which that is true.
func (l *Ledger) Admits(stamp store.Stamp, names []string) (version uint64, ok bool) {
	view, last := l.lastWrite(names)
	return view.Version, stamp.Epoch == view.Stamp.Epoch && !view.Behind(stamp) && last.sequence <= stamp.Sequence
}

// Holds is Admits for something that was valid at an earlier version.
func (l *Ledger) Holds(since uint64, names []string) (version uint64, ok bool) {
	view, last := l.lastWrite(names)
	return view.Version, last.version <= since
}

// LastWrite returns a time no earlier than the last write of any of the names.
func (l *Ledger) LastWrite(names ...string) mono.Time {
	_, last := l.lastWrite(names)
	return last.at
}

func (l *Ledger) lastWrite(names []string) (*View, write) {
	if len(names) == 0 {
		view := l.View()
		return view, view.cleared
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	view := l.View()
	last := latest(view.cleared, l.floor)
	for _, name := range names {
		last = latest(last, l.names[name])
	}
	return view, last
}

// Note records a write of the names that Redis may not know of.
func (l *Ledger) Note(names ...string) {
	l.change(func(v *View) {
		v.Version++
		for _, name := range names {
			l.record(name, write{version: v.Version, at: l.store.Clock.Now()})
		}
	})
}

// NoteAll records a write of every name that Redis may not know of.
func (l *Ledger) NoteAll() {
	l.change(func(v *View) {
		v.Version++
		v.cleared.version, v.cleared.at = v.Version, l.store.Clock.Now()
	})
}

// DropLocalState makes all that this instance holds invalid, though nothing was written.
func (l *Ledger) DropLocalState() {
	l.change(func(v *View) {
		v.Version++
		v.cleared.version = v.Version
	})
}

func (l *Ledger) apply(u Update) {
	l.change(func(v *View) {
		v.Stamp, v.VerifiedAt = u.Stamp, u.AskedAt
		if u.Anew || u.Gap || len(u.Marks) > 0 {
			v.Version++
		}
		at := func(sequence uint64) write {
			return write{sequence, v.Version, l.store.SequenceTime(l.key, sequence)}
		}
		if u.Anew {
			v.cleared, l.floor, l.names = at(u.Stamp.Epoch), write{}, map[string]write{}
		}
		if u.Gap {
			l.floor = latest(l.floor, at(u.Floor))
		}
		for _, mark := range u.Marks {
			l.record(mark.Name, at(mark.Sequence))
		}
	})
}

func (l *Ledger) change(edit func(*View)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	view := *l.View()
	edit(&view)
	l.view.Store(&view)
	l.version.Store(view.Version)
}

// record remembers a write. Now and then it folds the oldest into the floor,
// which costs reloads but never serves what is invalid.
func (l *Ledger) record(name string, w write) {
	l.names[name] = latest(l.names[name], w)
	if len(l.names) < store.JournalCapacity*3/2 {
		return
	}
	order := func(a, b write) int {
		return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(a.sequence, b.sequence))
	}
	cut := slices.SortedFunc(maps.Values(l.names), order)[len(l.names)-store.JournalCapacity-1]
	maps.DeleteFunc(l.names, func(_ string, w write) bool {
		old := order(w, cut) <= 0
		if old {
			l.floor = latest(l.floor, w)
		}
		return old
	})
}
