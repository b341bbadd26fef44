package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// A restart from a snapshot, or a failover, takes a node back to an earlier state.
// Writes that it had confirmed are undone, and it does not say so. To find out, each
// probe moves a stamp on the node forward. If a stamp has survived, so has every
// write before it.
//
// An instance that finds the stamp behind the one it last saw records a break in it,
// for all to see. A rollback of less than a probe's interval shows no such sign, but
// it interrupts every instance. So one that was interrupted, or has just started,
// leaves the stamp alone for a while, and records a break if nobody else moves it.

// A stamp's numbers are microseconds on the node's clock, or just above the one before.
type stamp struct {
	last uint64
	// The latest break: writes after the stamp from may have been undone. to is the
	// first stamp after it.
	from, to uint64
	// sign is 1 if the break was for a lost stamp or lost scripts, and not only a pause.
	sign uint8
	// lost invalidates the node's values that were loaded before it.
	lost uint64
}

const stampForm = "%d %d %d %d %d"

func (s stamp) String() string { return fmt.Sprintf(stampForm, s.last, s.from, s.to, s.sign, s.lost) }

// A stampReply is the answer to one probe.
type stampReply struct {
	stamp
	moved                       bool // by this probe
	sentAt, heardAt, heardSince mono.Time
}

func (r *stampReply) parse(reply []string) error {
	if len(reply) != 2 {
		return errBadReply
	}
	r.moved = reply[1] == "1"
	_, err := fmt.Sscanf(reply[0], stampForm, &r.last, &r.from, &r.to, &r.sign, &r.lost)
	return err
}

// A stampMode says what a probe does with a stamp that shows no rollback.
type stampMode string

const (
	moveStamp stampMode = "move"
	// lookAtStamp leaves it alone.
	lookAtStamp stampMode = "look"
	// resumeStamp records a break, unless another instance has moved it.
	resumeStamp stampMode = "resume"
	// restartedStamp records a break, or else leaves it alone: the node has forgotten
	// its scripts.
	restartedStamp stampMode = "restarted"
)

const (
	// holdStampFor gives each instance that was not interrupted time for a probe.
	holdStampFor = probeEvery + probeEvery/4
	// maxOwnStamps bounds the stamps that an instance remembers. Then it thins the older.
	maxOwnStamps = 512
)

// A Rollback says that a node may have undone some confirmed writes.
type Rollback struct {
	// They are among those that this instance made or heard of from Since to Until.
	// Since is zero if they may be older than the instance.
	Since, Until mono.Time
	// HeardSince is from when it had heard every message, up to the rollback.
	HeardSince mono.Time
	// Certain says that the node did go back. Otherwise it has only been away.
	Certain bool
	// Name is a Redis key, the same in every instance, that stands for this Rollback.
	Name string

	node *node
}

// A stampWatch is what one instance knows of one stamp.
type stampWatch struct {
	seen       stamp
	own        []ownStamp // ascending
	heardSince mono.Time  // at the latest probe

	// While holding, the instance leaves the stamp alone. heldSince is the first answer
	// that it has had since, or zero.
	holding   bool
	heldSince mono.Time
	// starting says that it holds only because it is new, so that a pause is no sign to it.
	starting bool
	// overdue says that it cannot wait to move the stamp, or it could forget a write that
	// no stamp follows.
	overdue bool
}

// An ownStamp is one that this instance has left, with a time before it did.
type ownStamp struct {
	last uint64
	at   mono.Time
}

func newStampWatch() *stampWatch { return &stampWatch{holding: true, starting: true} }

func (w *stampWatch) interrupt() {
	w.holding, w.heldSince, w.starting = true, 0, w.seen.last == 0
}

// resumesAt returns when the instance next moves the stamp, or zero if it is not waiting to.
func (w *stampWatch) resumesAt() mono.Time {
	switch {
	case !w.holding || w.heldSince == 0:
		return 0
	case w.overdue:
		return w.heldSince
	}
	return w.heldSince.Add(holdStampFor)
}

func (w *stampWatch) mode(now mono.Time) stampMode {
	switch {
	case !w.holding:
		return moveStamp
	case w.heldSince != 0 && now >= w.resumesAt():
		return resumeStamp
	}
	return lookAtStamp
}

// observe takes in a reply, and reports whether that shows a new break. One that
// is only for a pause means nothing to an instance that was in touch throughout, and has
// lost no stamp.
func (w *stampWatch) observe(r stampReply) (rb Rollback, broken bool) {
	if w.heldSince == 0 {
		w.heldSince = r.heardAt
	}
	certain := w.seen.last > r.from
	signed := r.sign == 1 && w.seen.last != 0 // else it is from before the instance
	w.holding = w.holding || !r.moved
	if broken = r.to > w.seen.to && (certain || signed || w.holding && !w.starting); broken {
		w.own = slices.DeleteFunc(w.own, func(own ownStamp) bool { return own.last > r.from })
		rb = Rollback{Until: w.heldSince, HeardSince: w.heardSince, Certain: certain}
		if w.starting { // it has been writing since its first answer
			rb.Until = r.heardAt
		}
		if len(w.own) > 0 {
			rb.Since = w.own[len(w.own)-1].at
		}
	}
	if movedByOther := w.heldSince != r.heardAt && r.last > w.seen.last; r.moved || broken || movedByOther {
		w.holding, w.heldSince, w.starting = false, 0, false
	}
	if r.moved {
		w.overdue = false
		w.remember(ownStamp{last: r.last, at: r.sentAt})
	}
	r.lost = max(r.lost, w.seen.lost)
	w.seen, w.heardSince = r.stamp, r.heardSince
	return rb, broken
}

func (w *stampWatch) remember(own ownStamp) {
	if w.own = append(w.own, own); len(w.own) < maxOwnStamps {
		return
	}
	i := -1
	w.own = slices.DeleteFunc(w.own, func(ownStamp) bool {
		i++
		return i < maxOwnStamps/2 && i%2 == 1
	})
}

// lostBefore returns the time before which the node's values are invalid, given the
// time on its clock. One that is still to come is of a clock that has been set back.
func (s stamp) lostBefore(theirs time.Duration) redisTime {
	if lost := time.Duration(s.lost) * time.Microsecond; lost <= theirs {
		return redisTime(lost.Milliseconds())
	}
	return 0
}
