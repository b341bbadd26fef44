package journal

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// A Ledger is what an instance knows of a journal's writes. It judges what is in
// Redis by the journal's sequences, and what is in this instance by a version of its
// own, which also counts writes that have not reached Redis.
type Ledger struct {
	*Feed
	version atomic.Uint64
	view    atomic.Pointer[View]

	namesMu sync.RWMutex
	names   names
	onEpoch func(epoch uint64)
}

// A View is a Ledger at one moment.
type View struct {
	Stamp   store.Stamp
	Version uint64

	// These are times up to which the Ledger knows every confirmed write, and every Clear.
	namesVerifiedAt, epochVerifiedAt mono.Time
	cleared                          write // the latest write to every name at once
	surplus                          surplus
}

// VerifiedAt returns a time up to which the Ledger knows every confirmed write that
// can concern a value with these names.
func (v *View) VerifiedAt(names []string) mono.Time {
	if len(names) == 0 {
		return v.epochVerifiedAt
	}
	return v.namesVerifiedAt
}

// NewLedger returns the Ledger of a Feed. Until Follow it has only what is noted in
// it, and so remembers as many names as a journal would.
func NewLedger(feed *Feed) *Ledger {
	l := &Ledger{Feed: feed, names: newNames(store.TagCapacity)}
	l.view.Store(&View{})
	return l
}

// Follow starts to mirror the journal. It calls onEpoch, which must not block, unless
// that is nil, when the journal has a new epoch. neededFor is that of a Follower.
func (l *Ledger) Follow(neededFor time.Duration, onEpoch func(epoch uint64)) {
	l.change(func(*View) { l.names.capacity, l.onEpoch = mirroredNames, onEpoch })
	l.Feed.Follow(Follower{Apply: l.apply, NeededFor: neededFor})
}

// View returns the Ledger as it is now.
func (l *Ledger) View() *View { return l.view.Load() }

// Version changes whenever something may have become invalid.
func (l *Ledger) Version() uint64 { return l.version.Load() }

// A Verdict is what a Ledger says of a value in Redis.
type Verdict uint8

// The verdicts.
const (
	Valid Verdict = iota
	Invalid
	// Ahead says that the value's writer had seen more of the journal. If that is
	// still so after a Sync, the journal has lost it, and the value is invalid.
	Ahead
	// Unknown says that the names have to be looked up.
	Unknown
)

// Judge says whether any of the names has been written since the stamp. It also
// returns the View by which that is so.
func (l *Ledger) Judge(stamp store.Stamp, names []string) (*View, Verdict) {
	view, last, exact := l.lastWrite(names)
	switch {
	case stamp.Epoch < view.Stamp.Epoch:
		return view, Invalid
	case stamp.Epoch > view.Stamp.Epoch, len(names) > 0 && stamp.Sequence > view.Stamp.Sequence:
		return view, Ahead
	case exact > stamp.Sequence:
		return view, Invalid
	case last.sequence > stamp.Sequence:
		return view, Unknown
	}
	return view, Valid
}

// Holds reports whether something that was valid at an earlier version still is, and
// the version for which that is true.
func (l *Ledger) Holds(since uint64, names []string) (version uint64, ok bool) {
	view, last, _ := l.lastWrite(names)
	return view.Version, last.version <= since
}

// LastWrite returns a time no earlier than the last write of any of the names.
func (l *Ledger) LastWrite(names ...string) mono.Time {
	_, last, _ := l.lastWrite(names)
	return last.at
}

// lastWrite returns a write that is not before any of the names' last, and the
// highest sequence that is known to be one's last.
func (l *Ledger) lastWrite(names []string) (view *View, last write, exact uint64) {
	if len(names) == 0 {
		view = l.View()
		return view, view.cleared, 0
	}
	l.namesMu.RLock()
	defer l.namesMu.RUnlock()
	view = l.View()
	last = view.cleared
	for _, name := range names {
		r := l.names.get(name)
		if last = latest(last, r.write); r.exact {
			exact = max(exact, r.sequence)
		}
	}
	return view, last, exact
}

// LookUp is Sync, and learns the last write of each of the names.
func (l *Ledger) LookUp(names []string) *Round {
	var unknown []string
	asked := map[string]bool{}
	l.namesMu.RLock()
	for _, name := range names {
		if r := l.names.get(name); !r.exact && r.sequence != 0 && !asked[name] {
			unknown, asked[name] = append(unknown, name), true
		}
	}
	l.namesMu.RUnlock()
	return l.Sync(unknown...)
}

// Note records a write of the names that Redis may not know of.
func (l *Ledger) Note(names ...string) {
	l.change(func(v *View) {
		v.Version++
		for _, name := range names {
			l.names.record(name, write{version: v.Version, at: l.store.Clock.Now()})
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

// DropLocalState makes all that this instance holds invalid, though nothing was
// written. The next read has the journal checked.
func (l *Ledger) DropLocalState() {
	l.change(func(v *View) {
		v.Version++
		v.cleared.version, v.namesVerifiedAt, v.epochVerifiedAt = v.Version, 0, 0
	})
}

func (l *Ledger) apply(u Update) {
	l.change(func(v *View) {
		if u.Anew || u.Skipped != 0 || len(u.Marks) > 0 {
			v.Version++
		}
		at := func(sequence uint64) write {
			return write{sequence, v.Version, l.store.SequenceTime(l.key, sequence)}
		}
		if u.Anew {
			if v.Stamp.Epoch != 0 && l.onEpoch != nil {
				l.onEpoch(u.Stamp.Epoch)
			}
			v.cleared, v.surplus, l.names = at(u.Stamp.Epoch), surplus{}, newNames(l.names.capacity)
		}
		if u.Skipped != 0 {
			l.names.forgetAll(at(u.Skipped))
		}
		for _, mark := range u.Marks {
			l.names.record(mark.Name, at(mark.Sequence))
		}
		if v.Stamp, v.epochVerifiedAt = u.Stamp, max(v.epochVerifiedAt, u.AskedAt); u.Page == nil {
			return
		}
		for i, name := range u.Lookups {
			l.names.refine(name, at(u.Page.Found[i]), u.Page.Stamp.Sequence)
		}
		s := u.Page.Surplus
		v.namesVerifiedAt, v.surplus = u.AskedAt, surplus{s, at(s.Since).at, at(u.Page.Stamp.Sequence).at}
	})
}

func (l *Ledger) change(edit func(*View)) {
	l.namesMu.Lock()
	defer l.namesMu.Unlock()
	view := *l.View()
	edit(&view)
	l.view.Store(&view)
	l.version.Store(view.Version)
}
