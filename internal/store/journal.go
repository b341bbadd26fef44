package store

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// TagCapacity is how many names a tag journal keeps.
	TagCapacity = 1 << 20
	// TagGrace is how long it keeps each older one, while the values that depend on
	// that are loaded again.
	TagGrace = time.Minute
	// KeyCapacity is how many names a journal of written keys keeps.
	KeyCapacity = 1 << 16

	// These mirror lua/journal.lua.
	journalPageSize = 4096
	pageFields      = 6
)

// A Mode says what an Exchange does about a journal that is missing.
type Mode string

// The modes. Each but announce makes anew a journal that has been rolled back.
const (
	// Look leaves it missing.
	Look Mode = "look"
	// Make makes it.
	Make Mode = "sync"
	// Reset makes it in any case. Its epoch is the first after Epoch and its old
	// sequences, so Epoch must be at least the node's time.
	Reset Mode = "reset"

	announce Mode = "announce"
)

// An Exchange is one visit to a journal.
type Exchange struct {
	Mode Mode
	// Names are written, and then Lookups are looked up.
	Names, Lookups []string
	// Known is the highest sequence that the caller has seen, and Witness, unless
	// it is zero, the latest write. A journal that has lost either was rolled back.
	Known   uint64
	Witness Mark
	// Epoch, unless it is zero, is kept by a journal that has to be made anew. All
	// that it had before then counts as forgotten.
	Epoch uint64
	// After is where reading starts, unless the epoch has changed. With nil,
	// nothing is read.
	After *Stamp
	// NeededFor, unless it is zero, is the age at which names may be forgotten.
	NeededFor time.Duration
	// Copies are operations of MergeEpoch that leave with it, and get their results.
	Copies []Op
}

// A Mark says when a name was last written.
type Mark struct {
	Name     string
	Sequence uint64
}

// A Page is the reply to an Exchange. It is zero if the journal is missing.
type Page struct {
	// Stamp is the journal's latest position.
	Stamp Stamp
	// Floor is the highest sequence that the journal has forgotten.
	Floor   uint64
	Surplus Surplus
	// Found has, for each lookup, the sequence of its last write or else the floor.
	Found []uint64
	Marks []Mark
	// More says that there may be marks after these.
	More bool
}

// A Surplus is the names that a journal has beyond its capacity, or zero.
type Surplus struct {
	Oldest, Newest uint64
	// Since is the sequence of the write that made the oldest one too many.
	Since uint64
}

// Announce writes names to a journal of keys, if some instance has made that journal.
func Announce(journal string, names []string) Op {
	return exchangeOp(journal, Exchange{Mode: announce, Names: names}, 0)
}

func exchangeOp(journal string, x Exchange, needless int64) Op {
	digits := func(n uint64) string { return strconv.FormatUint(n, 10) }
	epoch, after, capacity, grace := "0", "+inf", uint64(KeyCapacity), time.Duration(0)
	if x.After != nil {
		epoch, after = digits(x.After.Epoch), digits(x.After.Sequence)
	}
	if strings.HasSuffix(journal, tagsSuffix) {
		capacity, grace = TagCapacity, TagGrace
	}
	args := []string{
		string(x.Mode), digits(x.Known), digits(x.Epoch), digits(x.Witness.Sequence), x.Witness.Name, epoch, after,
		digits(capacity), digits(uint64(grace.Microseconds())), digits(uint64(needless)), strconv.Itoa(len(x.Lookups)),
	}
	return Op{kind: kindJournal, key: journal, args: slices.Concat(args, x.Lookups, x.Names), urgency: urgencyOf(x.Mode == Reset || len(x.Names) > 0)}
}

// Exchange visits a journal.
func (s *Store) Exchange(journal string, x Exchange) (Page, error) {
	var needless int64
	if o := s.offsetOf(journal); o == nil {
		return Page{}, ErrUnavailable
	} else if x.NeededFor > 0 {
		needless = max(0, o.toSequence(s.Clock.Now())-x.NeededFor.Microseconds())
	}
	ops := append([]Op{exchangeOp(journal, x, needless)}, x.Copies...)
	_ = s.Do(ops) // each has its own error
	if copy(x.Copies, ops[1:]); ops[0].Err != nil || len(ops[0].values) == 0 {
		return Page{}, ops[0].Err
	}
	return parsePage(ops[0].values, len(x.Lookups))
}

func parsePage(values []string, lookups int) (page Page, err error) {
	if marks := len(values) - pageFields - lookups; marks < 0 || marks%2 != 0 {
		return Page{}, errBadReply
	}
	next := func() uint64 {
		n, parseErr := strconv.ParseFloat(values[0], 64) // a score may come with an exponent
		if values = values[1:]; parseErr != nil {
			err = errBadReply
		}
		return uint64(n)
	}
	page.Stamp.Epoch, page.Floor, page.Stamp.Sequence = next(), next(), next()
	page.Surplus = Surplus{Oldest: next(), Newest: next(), Since: next()}
	for range lookups {
		page.Found = append(page.Found, next())
	}
	for len(values) > 0 {
		name := strings.TrimPrefix(values[0], "+")
		values = values[1:]
		page.Marks = append(page.Marks, Mark{Name: name, Sequence: next()})
	}
	page.More = len(page.Marks) == journalPageSize
	return page, err
}

// Sequence returns the time on the clock of a key's node, as a sequence, or zero if
// that has never been heard.
func (s *Store) Sequence(key string) uint64 {
	if o := s.offsetOf(key); o != nil {
		return uint64(o.toSequence(s.Clock.Now()))
	}
	return 0
}

// SequenceTime returns a time no earlier than the one at which a journal
// reached a sequence.
func (s *Store) SequenceTime(journal string, sequence uint64) mono.Time {
	return s.offsetOf(journal).sequenceTime(sequence, s.Clock.Now())
}

// An EpochCopy is what one copy of a cache's epoch holds. It is zero if that is missing.
type EpochCopy struct {
	Epoch uint64
	// KeyJournal says that the cache has, or once had, a journal of written keys.
	KeyJournal bool
}

// MergeEpoch adds to a copy what it lacks of c.
func MergeEpoch(key string, c EpochCopy) Op {
	text := strconv.FormatUint(c.Epoch, 10)
	if c.KeyJournal {
		text += "k"
	}
	return Op{kind: kindEpoch, key: key, args: []string{text}, urgency: unlessSilent}
}

// EpochCopy returns what a MergeEpoch found.
func (op *Op) EpochCopy() EpochCopy {
	digits, flagged := strings.CutSuffix(op.Raw(), "k")
	epoch, err := strconv.ParseUint(digits, 10, 53) // as much as a score can hold
	if err != nil {
		return EpochCopy{}
	}
	return EpochCopy{Epoch: epoch, KeyJournal: flagged}
}
