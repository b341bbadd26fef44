package limit

import (
	"testing"
	"time"
)

// sample is one Period of so many calls at once, at a latency in milliseconds, from
// an origin whose calls take 5 ms in calm.
func sample(running, queued int, latency float64) Sample {
	calls := int(float64(running) * 100 / latency)
	x := Sample{Period, Counts{Calls: calls, Busy: time.Duration(running) * Period}, Levels{Running: running, Queued: queued, Held: running}, 60}
	x.Took = x.Busy
	if latency <= 5 {
		x.Prompt = calls
	} else if latency > 10 {
		x.Late = running
	}
	return x
}

func TestNext(t *testing.T) {
	calm := State{Baseline: 0.005, Rate: 1000, Seen: 10_000, Age: memory}
	in := func(phase Phase, limit float64) State {
		s := calm
		s.Phase, s.Limit, s.Before, s.Best, s.Age = phase, limit, 0.1, 3200, 0
		return s
	}
	with := func(x Sample, change func(*Sample)) Sample { change(&x); return x }
	long := func(x Sample) Sample {
		c := x.Counts
		for range 4 {
			x.Counts.add(c, 1)
		}
		x.Length = patience
		return x
	}
	trusted, old := calm, in(Holding, 32)
	trusted.Trust, old.Age = trustFor, memory
	steady := calm
	steady.Loads = 330
	trial := func(phase Phase, left time.Duration) State {
		return State{Phase: phase, Limit: 16, Baseline: 0.3, Seen: 100, Trial: left}
	}
	refusing := with(sample(16, 0, 5), func(x *Sample) { x.Failures = 2 * x.Calls })
	losing := with(sample(64, 5000, 5), func(x *Sample) { x.Lost = 1 })

	for name, c := range map[string]struct {
		from        State
		x           Sample
		phase       Phase
		least, most float64 // of the limit
	}{
		"slow and backed up":             {calm, sample(300, 1000, 100), Draining, 2, 16},
		"slow, with no backlog":          {calm, sample(100, 0, 100), Open, 0, 0},
		"backed up, but prompt":          {calm, sample(64, 5000, 5), Open, 0, 0},
		"a harmless number of calls":     {calm, sample(48, 5000, 100), Open, 0, 0},
		"a few calls that hang":          {calm, with(sample(300, 1000, 100), func(x *Sample) { x.Prompt = x.Calls / 2 }), Open, 0, 0},
		"a rush that has not returned":   {calm, with(sample(300, 1000, 100), func(x *Sample) { x.Late = 0 }), Open, 0, 0},
		"one instance has reported":      {calm, with(sample(5, 0, 1000), func(x *Sample) { x.Levels = Levels{Running: 300, Late: 300, Queued: 1000} }), Open, 0, 0},
		"loads are lost":                 {calm, losing, Draining, 2, 16},
		"loads are lost, as before":      {trusted, losing, Open, 0, 0},
		"slower, but keeping up":         {steady, sample(300, 30, 200), Open, 0, 0},
		"most calls are refused":         {calm, refusing, Draining, 2, 16},
		"the first calls do not return":  {State{}, sample(160, 500, 1e6), Draining, 20, 20},
		"they do return":                 {State{}, sample(160, 500, 20), Open, 0, 0},
		"they do not, but nobody waits":  {State{}, sample(160, 0, 1000), Open, 0, 0},
		"the first ones were quicker":    {State{Baseline: 0.005, Seen: 100, Age: Period}, sample(320, 1000, 100), Draining, 40, 40},
		"also those of a slow origin":    {State{Baseline: 0.2, Seen: 100, Age: time.Second}, sample(320, 1000, 4000), Draining, 40, 40},
		"a trial helps":                  {trial(Measuring, time.Second), long(sample(16, 500, 20)), Draining, 2, 16},
		"it does not":                    {trial(Measuring, time.Second), long(sample(16, 500, 300)), Open, 0, 0},
		"its time is up":                 {trial(Draining, Period), sample(100, 500, 300), Open, 0, 0},
		"but loads would be lost anyway": {trial(Draining, Period), sample(100, 50_000, 300), Draining, 16, 16},
		"earlier calls still run":        {in(Draining, 8), sample(200, 1000, 100), Draining, 8, 8},
		"they have ended":                {in(Draining, 8), sample(8, 1000, 20), Measuring, 8, 8},
		"nothing runs, and loads wait":   {in(Holding, 8), sample(0, 1000, 5), Holding, 16, 16},
		"latency has come down":          {in(Measuring, 8), long(sample(8, 1000, 5)), Holding, 32, 32},
		"it is below the baseline":       {in(Measuring, 8), long(sample(8, 1000, 2)), Draining, 2, 4},
		"it has not come down":           {in(Measuring, 8), long(sample(8, 1000, 100)), Open, 0, 0},
		"above the target":               {in(Holding, 32), sample(32, 1000, 16), Holding, 22, 30},
		"below the target":               {in(Holding, 32), sample(32, 1000, 5), Holding, 40, 46},
		"below it, with slots unused":    {in(Holding, 32), sample(8, 1000, 5), Holding, 32, 32},
		"the baseline is old":            {old, sample(32, 1000, 10), Draining, 8, 8},
		"the demand has gone":            {in(Holding, 32), long(sample(8, 0, 5)), Open, 0, 0},
	} {
		if got, ok := Next(c.from, c.x); !ok || got.Phase != c.phase || got.Limit < c.least || got.Limit > c.most {
			t.Errorf("%s: got %+v, %v; want phase %d and a limit from %v to %v", name, got, ok, c.phase, c.least, c.most)
		}
	}
}

func TestAMeasurementWaitsForTheLongCalls(t *testing.T) {
	if got, ok := Next(State{Phase: Measuring, Limit: 8, Baseline: 0.005}, sample(8, 1000, 5)); ok {
		t.Errorf("one Period gave %+v", got)
	}
}

func TestACrashedInstancesSlotsComeBack(t *testing.T) {
	var l Ledger
	r := Report{Want: 8, Ceiling: 8}
	if got := l.Exchange(r, time.Hour).Granted; got != 8 {
		t.Fatalf("the first instance got %d slots", got)
	}
	for after, want := range []int{0, 0, 0, 8} {
		a := l.Exchange(r, time.Hour+time.Duration(after)*time.Second)
		if r.Previous = a.Receipt; a.Granted != want || a.Sample.Members != 2 {
			t.Errorf("after %d s the second got %d slots among %d members, want %d among 2", after, a.Granted, a.Sample.Members, want)
		}
	}
}

func TestAnInstancesShareOfTheCeiling(t *testing.T) {
	for name, c := range map[string]struct {
		ceiling, members int
		weight, want     float64
	}{
		"an equal part":              {100, 10, 1, 10},
		"a little less":              {8, 4, 0.9, 2},
		"the only busy instance":     {100, 10, 10, 91},
		"one beside it":              {100, 10, leastWeight, 1},
		"fewer slots than instances": {5, 10, 1, 0.5},
		"a busy one among them":      {5, 10, 7, 3},
	} {
		if got := ceilingShare(c.ceiling, c.members, c.weight); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestADamagedStateCountsAsLost(t *testing.T) {
	const numbers = "1 1 0 0 0 0 0 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0"
	for _, state := range []string{"", "{", `{"Phase":9,"Limit":2,"Baseline":1}`, `{"Phase":3,"Baseline":1}`, `{"Baseline":-1}`} {
		if a, err := DecodeAnswer([]string{numbers, state}); err != nil || a.State != (State{}) {
			t.Errorf("%q: got %+v, %v", state, a.State, err)
		}
	}
	for _, reply := range [][]string{nil, {"1"}, {"1 2", ""}, {numbers + "x", ""}} {
		if _, err := DecodeAnswer(reply); err == nil {
			t.Errorf("%q was accepted", reply)
		}
	}
}
