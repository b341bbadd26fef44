package limit

import "cmp"

// A fleet that starts in an overload has no baseline, and would learn that of the overload.
// So if its first calls do not return, it tries a low limit. That may as well be a slow
// and healthy origin, so the trial ends before a load has waited for too long.
const (
	// longestTrial counts from the first report, and leaves a quarter of the default QueueTimeout.
	longestTrial = 3 * patience
	// trialDivisor is how many times fewer calls a trial runs. That shows clearly in the
	// latency, and still leaves room for the longest of the first calls to go on.
	trialDivisor = 8
)

// young reports whether the Baseline is of the first calls to end, which are the shortest.
func (s State) young() bool {
	return s.Age < min(max(patience, seconds(backlogFactor*s.Baseline)), longestTrial)
}

// rushed reports whether a fleet has begun with many calls, of which few have
// returned, and more loads waiting.
func (s State) rushed(x Sample) bool {
	return s.young() && x.Running > tooMany && x.Queued > x.Running && s.Seen+float64(x.Calls) < float64(x.Running)/2
}

func (s State) beginTrial(x Sample) State {
	s.Phase, s.Limit = Draining, max(harmless/2, float64(x.Running)/trialDivisor)
	s.Trial = max(Period, longestTrial-s.Age-x.Length)
	return s.average(x)
}

// average keeps the Baseline at the mean latency of all calls so far.
func (s State) average(x Sample) State {
	s.Seen += float64(x.Calls)
	s.Baseline = cmp.Or(s.Baseline, firstGuess.Seconds())
	s.Baseline = max(shortest, s.Baseline+(x.Took.Seconds()-float64(x.Calls)*s.Baseline)/max(s.Seen, 1))
	return s
}

// try compares the latency under the trial's limit with that of the first calls.
func (s State) try(x Sample) State {
	s.Trial -= x.Length
	measured := s.Phase == Measuring && x.Calls >= fewCalls
	// At that latency, the loads that have come need more slots than the instances have.
	hopeless := float64(s.Loads)/longestTrial.Seconds()*s.Baseline > float64(harmless*x.Members)
	switch {
	case measured && targetFactor*s.Latency < s.Baseline:
		s.Trial, s.Rate = 0, 0 // there has been no calm
		return s.measure(x)
	case measured:
		s.Baseline, s.Seen, s.Trust = max(shortest, s.Latency), max(s.Seen, harmless), trustFor
		return s.open()
	case s.Trial <= 0 && hopeless:
		s.Trial, s.Rate, s.Before = 0, 0, s.Baseline
	case s.Trial <= 0:
		s = s.open()
	case s.obeyed(x):
		s.Phase = Measuring
	}
	return s.average(x)
}
