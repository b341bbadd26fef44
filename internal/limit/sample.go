package limit

import "time"

// Counts is what loads have done over some time.
type Counts struct {
	// Calls have succeeded. Prompt are those of them that took no longer than expected.
	Calls, Prompt, Failures int
	// Lost are loads that waited long for a slot, and had none.
	Lost int
	// Busy is the time spent in calls, unfinished ones included. Took is the whole
	// time of the Calls, and Expected what they would have taken in calm.
	Busy, Took, Expected time.Duration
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
}

func (x Sample) latency() float64     { return x.Busy.Seconds() / float64(max(x.Calls, 1)) }
func (x Sample) rate() float64        { return float64(x.Calls) / x.Length.Seconds() }
func (x Sample) concurrency() float64 { return x.Busy.Seconds() / x.Length.Seconds() }

// demand includes a Period's failures, since an origin that refuses calls has no queue.
func (x Sample) demand() float64 {
	return float64(x.Running+x.Queued) + float64(x.Failures)*Period.Seconds()/x.Length.Seconds()
}

// slow reports whether calls in general are slow. The mean alone would also rise
// for a few that hang, and for a rush of calls that have had no time to finish.
func (x Sample) slow(baseline float64) bool {
	return x.latency() > slowFactor*baseline && x.Prompt*fewCalls <= x.Calls+x.Failures && slowFactor*x.Late >= x.Running
}

func (c *Counts) add(d Counts, sign int) {
	c.Calls = max(0, c.Calls+sign*d.Calls)
	c.Prompt = max(0, c.Prompt+sign*d.Prompt)
	c.Failures = max(0, c.Failures+sign*d.Failures)
	c.Lost = max(0, c.Lost+sign*d.Lost)
	c.Busy = max(0, c.Busy+time.Duration(sign)*d.Busy)
	c.Took = max(0, c.Took+time.Duration(sign)*d.Took)
	c.Expected = max(0, c.Expected+time.Duration(sign)*d.Expected)
}

func (l *Levels) add(d Levels, sign int) {
	l.Running = max(0, l.Running+sign*d.Running)
	l.Late = max(0, l.Late+sign*d.Late)
	l.Queued = max(0, l.Queued+sign*d.Queued)
	l.Held = max(0, l.Held+sign*d.Held)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
