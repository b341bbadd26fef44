// Package journal follows the journals that a cache keeps in Redis. A journal
// says when each of its most recently written names was last written.
//
// An instance starts at a journal's end, and learns of later writes from messages.
// It asks Redis only when it sees a gap in them, when it needs an older write, and
// now and then while the cache is read, in case a message was lost.
package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// An Update is what a journal has past a follower's position.
type Update struct {
	Stamp store.Stamp // the new position
	// Anew says that the old one was in another epoch.
	Anew bool
	// Skipped, unless it is zero, is a sequence up to which writes are not in Marks.
	Skipped uint64
	Marks   []store.Mark

	// AskedAt, unless it is zero, is a time up to which Redis has confirmed the epoch.
	AskedAt mono.Time
	// Page, unless it is nil, says that it has confirmed the rest too. It is the
	// reply to Lookups.
	Page    *store.Page
	Lookups []string
}

// A Follower is told of a journal's writes, in order.
type Follower struct {
	// Apply must not block.
	Apply func(Update)
	// Complete says that it needs every write. Otherwise it skips those that do not
	// fit in one page.
	Complete bool
	// NeededFor, unless it is zero, is the age from which a write no longer matters.
	NeededFor time.Duration
}

// A Feed is one instance's position in a journal.
type Feed struct {
	store *store.Store
	key   string
	tasks *tasks.Group

	mu       sync.Mutex
	follower Follower    // zero if the instance only writes
	head     store.Stamp // the follower has everything up to here
	// known is the highest sequence that the journal is known to have reached, and
	// knownAt is when that was learned. A journal that lacks it, or the witness, has
	// been rolled back.
	known   uint64
	knownAt mono.Time
	witness store.Mark
	rounds
	epochs
}

// NewFeed returns a Feed that can write to the journal at key. A tag journal has
// the keys of its epoch's copies.
func NewFeed(s *store.Store, key string, copies []string, tasks *tasks.Group) *Feed {
	return &Feed{store: s, key: key, tasks: tasks, epochs: epochs{copies: copies}}
}

// Follow starts to tell a follower of writes, from the journal's present end on.
func (f *Feed) Follow(follower Follower) {
	f.mu.Lock()
	f.follower, f.head = follower, store.Stamp{}
	f.mu.Unlock()
	f.Sync()
}

// Heard takes in a message that says what was written.
func (f *Feed) Heard(w store.JournalWrite) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.learn(w.Stamp.Sequence, w.Marks)
	switch head := f.head; {
	case f.follower.Apply == nil:
		f.head.Epoch = max(head.Epoch, w.Stamp.Epoch)
	case w.Stamp.Epoch == head.Epoch && w.Stamp.Sequence <= head.Sequence: // a reply was quicker
	case w.Stamp.Epoch == head.Epoch && w.Previous == head.Sequence, w.Stamp.Epoch > head.Epoch && w.Previous == w.Stamp.Epoch:
		f.apply(Update{Stamp: w.Stamp, Anew: w.Stamp.Epoch != head.Epoch, Marks: w.Marks})
	default:
		f.ask(request{})
	}
}

// Changed takes in a message that only says that the journal has changed.
func (f *Feed) Changed(by store.Sender) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if by == store.Foreigner {
		f.noteForeignWrite(f.store.Clock.Now())
	}
	if f.follower.Apply != nil || f.clearDue {
		f.ask(request{})
	}
}

// MayHaveLost reports whether a Rollback may have undone a write that the Feed knows
// of. A Sync then repairs the journal.
func (f *Feed) MayHaveLost(rb store.Rollback) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.known != 0 && f.knownAt >= rb.Since && f.store.Covers(rb, f.key)
}

func (f *Feed) learn(sequence uint64, marks []store.Mark) {
	if sequence > f.known {
		f.known, f.knownAt = sequence, f.store.Clock.Now()
	}
	if n := len(marks); n > 0 && marks[n-1].Sequence > f.witness.Sequence {
		f.witness = marks[n-1]
	}
}

func (f *Feed) apply(u Update) {
	if f.head = u.Stamp; f.follower.Apply != nil {
		f.follower.Apply(u)
	}
}

// exchange does what a request asks, and reads on to the journal's end. It keeps
// the progress of each page.
func (f *Feed) exchange(r request) error {
	for {
		x, askedAt := f.nextExchange(r), f.store.Clock.Now()
		page, err := f.visit(x)
		if err != nil {
			return err
		}
		atEnd := f.advance(x, &page, askedAt)
		holds := f.copyEpoch(x, page.Stamp.Epoch)
		if atEnd && holds {
			return nil
		}
		r.names, r.reset = nil, !holds
	}
}

func (f *Feed) nextExchange(r request) store.Exchange {
	f.mu.Lock()
	defer f.mu.Unlock()
	x := store.Exchange{Mode: store.Make, Names: r.names, Lookups: r.lookups, Known: f.known, Witness: f.witness, NeededFor: f.follower.NeededFor}
	if f.follower.Apply != nil && f.head.Epoch != 0 {
		x.After = new(f.head)
	}
	if f.copies != nil {
		x.Mode, x.Epoch = store.Look, max(f.head.Epoch, f.copied)
	}
	if r.reset || f.clearDue {
		x.Mode, x.Epoch = store.Reset, max(x.Epoch, x.Known, f.store.Sequence(f.key))
		x.Copies = f.copyOps(f.copies, x.Epoch+1)
	}
	return x
}

// advance applies a page, and reports whether the follower is then up to date.
func (f *Feed) advance(x store.Exchange, page *store.Page, askedAt mono.Time) (atEnd bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.learn(page.Stamp.Sequence, page.Marks)
	if x.Mode == store.Reset {
		f.clearDue = false
	}
	if page.Stamp.Epoch < f.head.Epoch { // a message was quicker
		return false
	}
	u := updateOf(f.head, page, x.After != nil, f.follower.Complete)
	if u.Page != nil {
		u.AskedAt, u.Lookups, f.seenAt = askedAt, x.Lookups, askedAt
	}
	f.apply(u)
	return u.Page != nil
}

// updateOf returns what a page means to a follower at head, which messages may have
// moved on since it was asked for. read says whether any marks were.
func updateOf(head store.Stamp, page *store.Page, read, complete bool) Update {
	u := Update{Stamp: page.Stamp, Anew: page.Stamp.Epoch != head.Epoch, Page: page}
	from := head.Sequence
	if u.Anew {
		from = page.Stamp.Epoch
	}
	skipped := page.Floor
	switch {
	case !read, page.More && !complete:
		skipped = page.Stamp.Sequence
	case page.More:
		u.Stamp.Sequence, u.Page = page.Marks[len(page.Marks)-1].Sequence, nil
	}
	if skipped > from {
		u.Skipped, from = skipped, skipped
	}
	if first := slices.IndexFunc(page.Marks, func(m store.Mark) bool { return m.Sequence > from }); first >= 0 {
		u.Marks = page.Marks[first:]
	}
	u.Stamp.Sequence = max(u.Stamp.Sequence, from)
	return u
}
