package leveepg

import (
	"strings"

	"github.com/leveecache/levee/internal/follow"
)

// A position is a [follow.Position].
type position struct {
	lsn lsn
	// history is the server, its timeline and the publication. An LSN of another says nothing.
	history string
	// tables are the fingerprints of the tables, with commas between them.
	tables string
}

func (p position) text() follow.Position {
	return follow.Position(p.lsn.String() + " " + p.history + " " + p.tables)
}

// parsePosition takes a text that it cannot read for the zero position.
func parsePosition(text follow.Position) (p position) {
	fields := strings.Split(string(text), " ")
	if len(fields) != 3 || p.lsn.UnmarshalText([]byte(fields[0])) != nil {
		return position{}
	}
	p.history, p.tables = fields[1], fields[2]
	return p
}

// gapBefore returns why a stream cannot go on from the saved position, or "" if it can.
//
// The slot is told of a position only after Redis has it. So a slot that is ahead has been
// made anew by a follower that died before it cleared the caches, or was read by someone else.
func gapBefore(saved position, history string, s *server) string {
	switch {
	case saved.history == "":
		return "the follower has no position yet"
	case saved.history != history:
		return "the publication or its tables have changed, or the server has failed over"
	case s.Slot == nil:
		return "the replication slot is gone"
	case s.Slot.Lost:
		return "the replication slot was further behind than max_slot_wal_keep_size"
	case s.Slot.Confirmed > saved.lsn:
		return "the replication slot has moved past the follower's position"
	case s.Flushed < saved.lsn:
		return "the database has gone back to an earlier state"
	}
	return ""
}
