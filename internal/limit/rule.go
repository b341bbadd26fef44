// Package limit finds how many loader calls the whole fleet may run at once.
//
// Next is the rule. A Ledger, which is a script when there is a Redis, adds up the
// instances' reports and counts their slots. A Member is one instance's part. None
// of them reads a clock, locks or sends, so the tests run fleets in simulated time.
package limit

import (
	"cmp"
	"math"
	"time"
)

const (
	// Period is the time between exchanges while the origin is in trouble, and the
	// shortest Sample. A correction takes about three, and ten fit in a caller's wait.
	Period = 100 * time.Millisecond
	// patience bounds a wait for evidence. A load can sit out three in its QueueTimeout.
	patience = 500 * time.Millisecond
	// shortestMeasurement lets every instance's report of its long calls come in.
	shortestMeasurement = 3 * Period
	// memory is how long calm figures are averaged, and how long a baseline is relied
	// on under the limit. Measuring again costs a few hundredths of that time.
	memory = 10 * time.Second
	// trustFor is how long a measurement that found no overload is not repeated on
	// a mere doubt. It is long enough for even a slow origin to lose little.
	trustFor = time.Minute

	// The limit holds latency at targetFactor times the baseline: enough calls to
	// keep the origin busy while slots change hands.
	targetFactor = 2
	// The origin is slow at slowFactor times its baseline. A tripling is not.
	slowFactor = 4
	// It is backed up when the waiting and running loads are more than it clears in
	// a Period and backlogFactor baselines. One that has only become slower, by less
	// than that factor, never is.
	backlogFactor = 10

	// harmless is what one instance runs at once by default. Fewer calls are also too few
	// to judge an origin by. The limit engages only above tooMany, so not for one
	// instance's burst beside calm traffic.
	harmless = 32
	tooMany  = harmless * 3 / 2
	// evidence is how many calls give their mean to within a quarter, for the usual
	// mixes of short and long queries. fewCalls give its order of magnitude.
	evidence = 100
	fewCalls = 8
	// lowest is the lowest limit that is held. With one slot the origin would idle at each handover.
	lowest = 2
	// shortest is the lowest baseline, in seconds. Zero means that there is none.
	shortest = 1e-6
	// Halving the calls halves the latency of a saturated origin, and leaves that of
	// any other alone. halfway is the geometric middle.
	halfway = math.Sqrt2 / 2
)

// A Phase is what the rule is doing.
type Phase uint8

// The phases.
const (
	// Open limits nothing, and learns the baseline.
	Open Phase = iota
	// Draining waits for the calls from before a low limit to end.
	Draining
	// Measuring takes the latency under that limit as the baseline.
	Measuring
	// Holding keeps latency at its target.
	Holding
)

// State is what the fleet knows of its origin. Latencies are in seconds, and
// rates in calls a second.
type State struct {
	Phase Phase
	// Limit is zero while the Phase is Open.
	Limit             float64
	Latency, Baseline float64
	// Troubled is the usual latency of the caches for which the limit engaged, or zero.
	Troubled float64
	// Rate is the throughput in calm, and Seen the calls behind the Baseline.
	Rate, Seen float64
	// Before is the cost of a call when the limit engaged, until it is seen to help.
	// Best is the highest throughput under it.
	Before, Best float64
	// Age is how long the Baseline has been learned, or held, and Trust how much
	// longer it is beyond doubt. Quiet is how long the Limit has been more than enough.
	Age, Trust, Quiet time.Duration
	// Trial is how much longer a limit from cold may hold without being seen to help.
	Trial time.Duration
	// Loads were running or queued in the latest Sample.
	Loads int
}

// Slots returns the Limit as a whole number.
func (s State) Slots() int { return int(math.Ceil(min(s.Limit, math.MaxInt32))) }

// capacity returns the highest throughput that is known.
func (s State) capacity() float64 { return max(s.Best, s.Rate) }

// Next returns the State after a Sample, or false if that has to grow first.
func Next(s State, x Sample) (State, bool) {
	if !s.enough(x) {
		return s, false
	}
	grown := x.Running + x.Queued - s.Loads
	if s.Latency, s.Loads = x.latency(), x.Running+x.Queued; s.Phase == Open {
		return s.watch(x, grown), true
	}
	// Calls that have shared the origin for long end in a bunch, at more than its rate.
	s.Best += max(0, x.rate()-s.Best) * min(1, x.Length.Seconds()/patience.Seconds())
	if s.Trial > 0 {
		return s.try(x), true
	}
	if s.Quiet += x.Length; x.demand() > s.Limit {
		s.Quiet = 0
	}
	switch {
	case s.Quiet >= patience:
		s = s.open()
	case !s.obeyed(x): // a lower limit would not end the earlier calls any sooner
	case s.Phase == Draining:
		s = s.drained()
	case x.Busy == 0 && x.Queued > 0: // crashed instances, or abandoned calls, have the slots
		s.Limit *= 2
	case s.Phase == Measuring:
		s = s.measure(x)
	default:
		s = s.hold(x)
	}
	return s, true
}

// enough reports whether a Sample can be acted on. One that is only a few calls
// long has the ends of the short calls, and of none of the long ones.
func (s State) enough(x Sample) bool {
	switch {
	case x.Length < Period || x.Calls == 0 && s.Baseline == 0 && !s.rushed(x):
		return false
	case s.Phase <= Draining || x.Length >= patience || s.Trial > 0 && x.Length >= s.Trial || !s.obeyed(x):
		return true
	case s.Phase == Measuring:
		return x.Calls >= evidence && x.Length >= max(shortestMeasurement, seconds(backlogFactor*x.latency()))
	}
	return x.Length.Seconds() >= backlogFactor*s.Baseline
}

// obeyed allows for reports that cover a little more than the Sample's Length.
func (s State) obeyed(x Sample) bool { return x.concurrency()*halfway <= math.Ceil(s.Limit) }

// clears returns the loads that are no backlog for an origin at a rate.
func clears(rate, baseline float64) float64 {
	return rate * (Period.Seconds() + backlogFactor*baseline)
}

// watch learns from a Sample in which nothing was limited, or engages the limit.
// The loads have grown by so many since the Sample before.
func (s State) watch(x Sample, grown int) State {
	s.Trust = max(0, s.Trust-x.Length)
	rate, baseline := max(s.Rate, x.rate()), s.baselineFor(x)
	backedUp := x.demand() > harmless+clears(rate, baseline)
	// An origin that has only become slower soon answers as many loads as arrive.
	behind := grown+x.Failures+x.Lost > x.Calls || x.demand() > rate*patience.Seconds()
	overloaded := backedUp && behind && s.Seen >= harmless && x.representative() && x.slow(baseline)
	switch {
	case s.rushed(x) || overloaded && s.young() && x.Running > tooMany:
		s = s.beginTrial(x)
	case (overloaded || s.doubts(x, rate)) && x.Running+x.Failures > tooMany:
		s.Phase, s.Baseline, s.Troubled, s.Before, s.Best = Draining, baseline, cmp.Or(x.troubled(), baseline), x.cost(), 0
		// Half of what the origin runs without queueing, if the baseline is right.
		s.Limit = max(1, min(rate*baseline/2, float64(x.Running)/slowFactor))
	case !backedUp || s.Seen < harmless || 2*x.Prompt > x.Calls:
		s = s.learn(x)
	}
	return s
}

// baselineFor returns the Baseline, unless the caches in trouble are much quicker than that.
func (s State) baselineFor(x Sample) float64 {
	if x.Troubled >= harmless && slowFactor*x.troubled() < s.Baseline && s.Trust == 0 {
		return x.troubled()
	}
	return s.Baseline
}

// doubts reports whether the Baseline may be that of an overload, as after a cold start
// or a slow rise. Finding out delays loads, so it is done only where some are lost or
// most refused anyway, or where it is quick and the queues are longer than the default QueueTimeout.
func (s State) doubts(x Sample, rate float64) bool {
	hopeless := x.Calls >= evidence && s.Latency < Period.Seconds() && float64(x.Queued) > rate*(4*patience).Seconds()
	refused := s.Seen >= harmless && x.Calls > 0 && x.Failures > x.Calls
	return s.Trust == 0 && s.Baseline > 0 && (refused || x.Queued > x.Running && (x.Lost > 0 || hopeless))
}

func (s State) learn(x Sample) State {
	s.Age = min(s.Age+x.Length, memory)
	forget := min(1, x.Length.Seconds()/s.Age.Seconds())
	s.Rate += (x.rate() - s.Rate) * forget
	calls, took := float64(x.Calls), x.Took.Seconds()
	if s.Seen >= harmless { // the start of an overload must not become the baseline
		took = min(took, slowFactor*s.Baseline*max(calls, fewCalls))
		if x.Took.Seconds() < x.Busy.Seconds()/2 { // calls begin faster than they end
			took = min(took, s.Baseline*calls)
		}
	}
	s.Seen = max(s.Seen*(1-forget), min(s.Seen, evidence)) + calls
	s.Baseline = max(shortest, s.Baseline+(took-calls*s.Baseline)/max(s.Seen, 1))
	return s
}

// drained begins a measurement. The calls that have just ended may have shown that
// the origin has room for a quicker one.
func (s State) drained() State {
	if s.Phase = Measuring; s.Age > 0 {
		s.Limit = max(s.Limit, min(s.capacity()*s.Baseline/2, fewCalls))
	}
	return s
}

func (s State) measure(x Sample) State {
	if x.Calls == 0 {
		return s
	}
	saturated := s.Latency < halfway*s.Baseline && s.Limit > 1
	// The origin has run both without queueing. The calm Rate may be of shorter calls.
	unqueued := max(s.Best*s.Latency, s.Rate*min(s.Baseline, s.Latency))
	s.Baseline, s.Seen, s.Age = max(s.Latency, shortest), max(s.Seen, evidence), 0
	switch {
	case saturated: // it may be quicker still
		s.Phase, s.Limit = Draining, max(1, s.Limit*halfway/2)
	case s.Before > 0 && x.cost() > halfway*s.Before: // the fleet's calls did not make it slow
		s.Trust = trustFor
		s = s.open()
	default:
		s.Phase, s.Limit, s.Before, s.Best = Holding, max(lowest, s.Limit, targetFactor*unqueued), 0, unqueued/s.Baseline
	}
	return s
}

// hold moves the limit towards the target. It measures again when the baseline is
// old, or when halving the throughput has not brought latency down.
func (s State) hold(x Sample) State {
	if x.Calls >= evidence && s.Latency < halfway*s.Baseline {
		s.Baseline *= halfway
	}
	if step := correction(s.Baseline, x.Calls, x.Busy, evidence); step < 1 || x.Queued > 0 && float64(x.Held) >= halfway*s.Limit {
		s.Limit = max(lowest, s.Limit*step)
	}
	low := max(1, s.Baseline*s.Best/2)
	if s.Age += x.Length; s.Age >= memory || s.Limit <= max(lowest, low) && s.Latency*halfway > targetFactor*s.Baseline {
		s.Phase, s.Limit, s.Best = Draining, low, x.rate()
	}
	return s
}

// correction returns the factor by which to change a limit. It goes half of the way,
// since its effect shows only a Sample later, and less for fewer calls than enough.
func correction(baseline float64, calls int, busy time.Duration, enough float64) float64 {
	doubt := enough * baseline / 2
	ratio := (float64(calls)*targetFactor*baseline + doubt) / (busy.Seconds() + doubt)
	return max(halfway, math.Sqrt(ratio))
}

func (s State) open() State {
	return State{Latency: s.Latency, Baseline: s.Baseline, Rate: s.Rate, Seen: s.Seen, Age: memory, Trust: s.Trust, Loads: s.Loads}
}
