package store

import (
	"slices"
	"strconv"
	"strings"

	"github.com/leveecache/levee/internal/mono"
)

// These mirror lua/journal.lua.
const (
	// JournalCapacity is how many names a journal remembers.
	JournalCapacity = 65536
	journalPageSize = 4096
)

// Announce writes names to a journal, if some instance has made that journal.
func Announce(journal string, names []string) Op {
	return Op{kind: kindJournal, key: journal, args: slices.Concat([]string{"announce", "0", "0", "+inf", "0", ""}, names), insist: true}
}

// An Exchange is one visit to a journal, which makes it if it is missing.
type Exchange struct {
	// Names are written, after the journal is made anew if Reset is set.
	Names []string
	Reset bool
	// Known is the highest sequence that the caller has seen, and Witness, unless
	// it is zero, the latest write. A journal that has lost either is made anew.
	Known   uint64
	Witness Mark
	// After is where reading starts, unless the epoch has changed. With nil,
	// nothing is read.
	After *Stamp
}

// A Mark says when a name was last written.
type Mark struct {
	Name     string
	Sequence uint64
}

// A Page is the reply to an Exchange.
type Page struct {
	// Stamp is the journal's latest position.
	Stamp Stamp
	// Floor is the highest sequence that the journal has forgotten.
	Floor uint64
	Marks []Mark
	// More says that there may be marks after these.
	More bool
}

// Exchange visits a journal.
func (s *Store) Exchange(journal string, x Exchange) (Page, error) {
	args := []string{"sync", strconv.FormatUint(x.Known, 10), "0", "+inf", strconv.FormatUint(x.Witness.Sequence, 10), x.Witness.Name}
	if x.Reset {
		args[0] = "reset"
	}
	if x.After != nil {
		args[2], args[3] = strconv.FormatUint(x.After.Epoch, 10), strconv.FormatUint(x.After.Sequence, 10)
	}
	op, err := s.DoOne(Op{kind: kindJournal, key: journal, args: append(args, x.Names...), insist: x.Reset || len(x.Names) > 0})
	if err != nil {
		return Page{}, err
	}
	return parsePage(op.values)
}

func parsePage(values []string) (page Page, err error) {
	if len(values) < 3 || len(values)%2 == 0 {
		return Page{}, errBadReply
	}
	sequence := func(text string) uint64 {
		n, parseErr := strconv.ParseFloat(text, 64) // a score may come with an exponent
		if parseErr != nil {
			err = errBadReply
		}
		return uint64(n)
	}
	page.Stamp, page.Floor = Stamp{Epoch: sequence(values[0]), Sequence: sequence(values[2])}, sequence(values[1])
	for pair := range slices.Chunk(values[3:], 2) {
		page.Marks = append(page.Marks, Mark{Name: strings.TrimPrefix(pair[0], "+"), Sequence: sequence(pair[1])})
	}
	page.More = len(page.Marks) == journalPageSize
	return page, err
}

// SequenceTime returns a time no earlier than the one at which a journal
// reached a sequence.
func (s *Store) SequenceTime(journal string, sequence uint64) mono.Time {
	return s.offsetOf(journal).sequenceTime(sequence, s.Clock.Now())
}
