package limit

import (
	"math"
	"time"
)

// Counts is what loads have done over some time.
type Counts struct {
	// Calls have succeeded. Prompt are those of them that took no longer than expected.
	Calls, Prompt, Failures int
	// Lost are loads that waited long for a slot, and had none.
	Lost int
	// Busy is the time spent in calls, unfinished ones included. Took is the whole
	// time of the Calls.
	Busy, Took time.Duration
	// Troubled are loads that were late, queued or failed, of caches whose usual latency
	// is known. Magnitude is the sum of its logarithm over them.
	Troubled, Magnitude int
}

// Levels is what loads are doing at one moment.
type Levels struct {
	// Late are the Running calls that are past the target latency.
	Running, Late, Queued int
	// Held are the slots that other instances may not be given.
	Held int
}

// A Sample is the sum of the reports over some time.
type Sample struct {
	Length time.Duration
	Counts
	Levels
	// Members are the instances that have reported lately.
	Members int
}

func (x Sample) latency() float64     { return x.Busy.Seconds() / float64(max(x.Calls, 1)) }
func (x Sample) rate() float64        { return float64(x.Calls) / x.Length.Seconds() }
func (x Sample) concurrency() float64 { return x.Busy.Seconds() / x.Length.Seconds() }

// cost is the latency, times the attempts that a success takes.
func (x Sample) cost() float64 {
	return x.latency() * (1 + float64(x.Failures)/float64(max(x.Calls, 1)))
}

// demand includes a Period's failures, since an origin that refuses calls has no queue.
func (x Sample) demand() float64 {
	return float64(x.Running+x.Queued) + float64(x.Failures)*Period.Seconds()/x.Length.Seconds()
}

// representative reports whether the Counts are of most of the running calls. Those of
// a short Sample can be one instance's, whose latency says little.
func (x Sample) representative() bool { return slowFactor*x.concurrency() >= float64(x.Running) }

// slow reports whether calls in general are slow. The mean alone would also rise
// for a few that hang, and for a rush of calls that have had no time to finish.
func (x Sample) slow(baseline float64) bool {
	return x.latency() > slowFactor*baseline && x.Prompt*fewCalls <= x.Calls+x.Failures && slowFactor*x.Late >= x.Running
}

// magnitudeSteps in a doubling give a latency to within a twentieth.
const magnitudeSteps = 8

func magnitude(latency float64) int {
	return int(math.Round(magnitudeSteps * math.Log2(max(1, latency*1e6))))
}

// troubled returns the usual latency of the caches that are in trouble, or zero. It is a
// geometric mean, so that a few late calls of a much slower cache count for little.
func (c Counts) troubled() float64 {
	if c.Troubled == 0 {
		return 0
	}
	return math.Exp2(float64(c.Magnitude)/float64(c.Troubled)/magnitudeSteps) / 1e6
}

func (c *Counts) add(d Counts, sign int) {
	c.Calls = max(0, c.Calls+sign*d.Calls)
	c.Prompt = max(0, c.Prompt+sign*d.Prompt)
	c.Failures = max(0, c.Failures+sign*d.Failures)
	c.Lost = max(0, c.Lost+sign*d.Lost)
	c.Busy = max(0, c.Busy+time.Duration(sign)*d.Busy)
	c.Took = max(0, c.Took+time.Duration(sign)*d.Took)
	c.Troubled = max(0, c.Troubled+sign*d.Troubled)
	c.Magnitude = max(0, c.Magnitude+sign*d.Magnitude)
}

func (l *Levels) add(d Levels, sign int) {
	l.Running = max(0, l.Running+sign*d.Running)
	l.Late = max(0, l.Late+sign*d.Late)
	l.Queued = max(0, l.Queued+sign*d.Queued)
	l.Held = max(0, l.Held+sign*d.Held)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
