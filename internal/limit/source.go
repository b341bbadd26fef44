package limit

import (
	"cmp"
	"math"
	"time"

	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/mono"
)

const (
	// firstGuess is what a call is expected to take before any has returned: an
	// indexed query. A wrong guess only delays a large fleet's first loads.
	firstGuess = 5 * time.Millisecond
	// aRun is how many slow calls in a row are no accident, where one in ten is slow.
	aRun = 4
	// unlikeFactor is how far apart the usual latencies of two caches must be for them
	// to be taken for two origins. It is beyond the error of a few calls.
	unlikeFactor = 8
)

// A Source is the loads of one cache in one instance.
type Source struct {
	// Waiting is how many keys are queued. The owner keeps it up to date.
	Waiting int

	taken   int // slots
	running list.List[*Call]
	counts  Counts
	countAt mono.Time     // up to which counts has the running calls' time
	busy    time.Duration // in the latest Report

	// In calm a call takes usual seconds, by so many seen, and so many run at once.
	usual, seen, concurrency float64
	batch                    float64 // keys in a call, lately
	slowInRow                int
	// exempt says that it seems to have another origin than the one in trouble. It is
	// neither reported nor limited, until its own calls are slow.
	exempt bool
}

// A Call is one use of a slot.
type Call struct {
	source   *Source
	place    list.Node[*Call]
	began    mono.Time
	released bool
}

// count adds the running calls' time up to now.
func (s *Source) count(now mono.Time) {
	s.counts.Busy += time.Duration(s.running.Len()) * max(0, now.Sub(s.countAt))
	s.countAt = max(s.countAt, now)
}

// expected returns how long a call should take. A few calls are often all short ones,
// so they count against the fleet's baseline only if they are longer, or far shorter.
func (s *Source) expected(baseline float64) time.Duration {
	if s.seen >= aRun || s.usual > baseline || s.unlike(baseline) {
		return seconds(s.usual)
	}
	return seconds(cmp.Or(baseline, s.usual, firstGuess.Seconds()))
}

// late counts the running calls that are past the target.
func (s *Source) late(baseline float64, now mono.Time) (n int) {
	before := now.Add(-targetFactor * s.expected(baseline))
	for c := range s.running.All() {
		if c.began >= before {
			break
		}
		n++
	}
	return n
}

// queued returns how many calls the waiting keys would take, in batches as of late.
func (s *Source) queued() int { return int(math.Ceil(float64(s.Waiting) / max(s.batch, 1))) }

// succeeded counts a call that has returned.
func (s *Source) succeeded(took, expected time.Duration) {
	s.counts.Calls++
	s.counts.Took += took
	if took <= expected {
		s.counts.Prompt++
	}
	if s.slowInRow++; took <= targetFactor*expected {
		s.slowInRow = 0
	}
	s.exempt = s.exempt && !s.slow()
}

func (s *Source) learn(took time.Duration) {
	if s.seen < aRun { // it had nothing of its own to be slow against
		s.slowInRow = 0
	}
	s.seen = min(s.seen+1, evidence)
	s.usual += (took.Seconds() - s.usual) / s.seen
}

// slow reports whether its latest calls were all late. Among many calls, that takes more.
func (s *Source) slow() bool { return s.slowInRow >= min(max(aRun, int(s.seen)), fewCalls) }

// unlike reports whether its usual latency is far from another, and farther if that is of few calls.
func (s *Source) unlike(latency float64) bool {
	factor := unlikeFactor * max(1, aRun/s.seen)
	return latency > 0 && s.seen > 0 && (s.usual > factor*latency || factor*s.usual < latency)
}
