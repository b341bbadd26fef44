package store

import (
	"strconv"
	"strings"
)

// An Event is something that happened to a key.
type Event string

// The events. On the channel each is followed by a space, its sender's id, a
// space, and then keys, each as its length, a colon and its bytes.
const (
	// Dropped says that an entry was deleted, or that a journal has changed.
	Dropped Event = "drop"
	// MarkedStale says that an entry is no longer fresh.
	MarkedStale Event = "stale"
	// Released says that a watched lease has ended.
	Released Event = "wake"

	// stampChanged says that a node's stamp has news, which idle instances would be slow to see.
	stampChanged Event = "probe"
)

// A Sender is the id in a message.
type Sender string

// The senders that are not instances.
const (
	// Foreigner is a program that uses the commands in docs/format.md.
	Foreigner Sender = "-"
	// Replayer is an instance that repeats old writes after a Rollback.
	Replayer Sender = "replay"
)

// A JournalWrite is what a message says of one change to a journal.
type JournalWrite struct {
	// Previous is the journal's sequence before it, and Stamp its position after.
	Previous uint64
	Stamp    Stamp
	// Marks have the last sequences up to Stamp, in order.
	Marks []Mark
}

// A Listener hears what happens in Redis. Its methods must not block.
type Listener interface {
	// Heard is told of an event.
	Heard(event Event, key string, from Sender)
	// HeardJournal takes the place of Heard if a message says what was written to a
	// journal. It is told of this instance's writes too.
	HeardJournal(key string, w JournalWrite)
	// Missed says that events may have been missed, and are heard from now on.
	Missed()
	RolledBack(Rollback)
}

// Deaf is a Listener that does nothing.
type Deaf struct{}

// Heard implements [Listener].
func (Deaf) Heard(Event, string, Sender) {}

// HeardJournal implements [Listener].
func (Deaf) HeardJournal(string, JournalWrite) {}

// Missed implements [Listener].
func (Deaf) Missed() {}

// RolledBack implements [Listener].
func (Deaf) RolledBack(Rollback) {}

// Publish tells the fleet that a key has changed.
func Publish(key string) Op {
	return Op{kind: kindPublish, key: key, args: []string{string(Dropped), key}}
}

// hear passes on the keys of a message, as far as it is well formed.
func (s *Store) hear(message string) {
	verb, message, _ := strings.Cut(message, " ")
	sender, message, _ := strings.Cut(message, " ")
	event := Event(verb)
	for {
		key, rest, ok := cutCounted(message)
		if !ok {
			return
		}
		if w, ok := parseJournalWrite(rest); ok && event == Dropped {
			s.Listener.HeardJournal(key, w)
			return
		}
		if sender == s.id && event != Released {
			return // a writer has already told its own instance
		}
		if event == stampChanged {
			s.ProbeNow(key)
			return
		}
		s.Listener.Heard(event, key, Sender(sender))
		message = rest
	}
}

// cutCounted takes a length, a colon and that many bytes from the start of a text.
func cutCounted(text string) (counted, rest string, ok bool) {
	digits, rest, found := strings.Cut(text, ":")
	size, err := strconv.Atoi(digits)
	if !found || err != nil || size < 0 || size > len(rest) {
		return "", "", false
	}
	return rest[:size], rest[size:], true
}

// parseJournalWrite reads what lua/journal.lua puts after the journal's key: "+", the
// epoch, the previous and the last sequence, each with a space, and then the names.
func parseJournalWrite(text string) (w JournalWrite, ok bool) {
	if text, ok = strings.CutPrefix(text, "+"); !ok {
		return w, false
	}
	for _, field := range []*uint64{&w.Stamp.Epoch, &w.Previous, &w.Stamp.Sequence} {
		var (
			digits string
			err    error
		)
		digits, text, _ = strings.Cut(text, " ")
		if *field, err = strconv.ParseUint(digits, 10, 53); err != nil {
			return w, false
		}
	}
	for text != "" {
		var name string
		if name, text, ok = cutCounted(text); !ok {
			return w, false
		}
		w.Marks = append(w.Marks, Mark{Name: name})
	}
	for i := range w.Marks {
		w.Marks[i].Sequence = w.Stamp.Sequence - uint64(len(w.Marks)-1-i)
	}
	return w, true
}
