package store

import (
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// maxDrift is how fast two working clocks can part: one part in this many.
const maxDrift = 2000

// An offset is how far a node's clock is ahead of the instance's, known to lie
// between two bounds. Each conversion takes the bound that errs on the safe
// side. The nil offset is that of a node that has never been heard.
type offset struct {
	least, most time.Duration
	at          mono.Time
	// setBack is by how much the node's clock was last seen to go back, in a failover too.
	setBack time.Duration
}

// clockSlack is a difference between two masters' clocks that is not worth a reload.
const clockSlack = 100 * time.Millisecond

// refine adds a reading of the node's clock, made between sent and heard. A
// slow reading does not spoil a good one, but one that disagrees replaces it.
func (o *offset) refine(theirs time.Duration, sent, heard mono.Time) *offset {
	next := &offset{least: theirs - time.Duration(heard), most: theirs + time.Microsecond - time.Duration(sent), at: heard}
	if o != nil {
		drift := heard.Sub(o.at) / maxDrift
		if next.setBack = o.setBack; o.least-next.most > clockSlack {
			next.setBack = o.most - next.least
		}
		if least, most := max(next.least, o.least-drift), min(next.most, o.most+drift); least <= most {
			next.least, next.most = least, most
		}
	}
	return next
}

// redisTime is a time in an entry: Unix milliseconds on its node's clock.
type redisTime uint64

const (
	longAgo redisTime = 1
	never   redisTime = 1<<48 - 1
)

// toRedis returns a time on the node's clock that is not later than t.
func (o *offset) toRedis(t mono.Time) redisTime {
	if o == nil {
		return longAgo
	}
	theirs := t.Add(o.least)
	if theirs == mono.Never {
		return never
	}
	return max(longAgo, redisTime(max(0, time.Duration(theirs).Milliseconds())))
}

// toSequence returns a time on the node's clock, in microseconds, that is not
// earlier than t.
func (o *offset) toSequence(t mono.Time) int64 { return time.Duration(t.Add(o.most)).Microseconds() }

// toLocal returns a time on the instance's clock that is not later than t.
func (o *offset) toLocal(t redisTime) mono.Time {
	if t > redisTime(time.Duration(mono.Never).Milliseconds()) {
		return mono.Never
	}
	return mono.Time(time.Duration(t) * time.Millisecond).Add(-o.most)
}

// byFormerClock corrects the times of a value that seems not to have been loaded yet.
// It was, by a clock that was ahead of the present one. If the instance does not know
// by how much, the value's age is unknown, and it has expired.
func (o *offset) byFormerClock(loadedAt, freshUntil, now mono.Time) (mono.Time, mono.Time) {
	switch ahead := loadedAt.Sub(now); {
	case ahead <= clockSlack, freshUntil == mono.Never:
		return now, freshUntil.Add(-ahead)
	case ahead <= o.setBack:
		return loadedAt.Add(-o.setBack), freshUntil.Add(-o.setBack)
	}
	return now, now
}

// sequenceTime returns a time on the instance's clock that is not earlier than
// the one at which a journal reached a sequence.
func (o *offset) sequenceTime(sequence uint64, now mono.Time) mono.Time {
	if o == nil {
		return now
	}
	return min(now, mono.Time(time.Duration(sequence)*time.Microsecond-o.least))
}
