package limit_test

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
)

var (
	seed     = flag.Uint64("seed", 0, "varies the simulated traffic")
	failures = flag.Bool("failures", false, "BenchmarkSurvey lists the scenarios that fall short")
)

// goodput is the share of the peak that callers get: the lower of the two seconds
// after the deadline, and of the rest of the incident.
func (s *scenario) goodput(o outcome) float64 {
	mean := func(from, to float64) (sum float64) {
		work := o.work[int(from/slice+0.5):int(to/slice+0.5)]
		for _, w := range work {
			sum += w
		}
		return sum / float64(len(work)) / slice / s.peak()
	}
	from := s.start + s.deadline
	return min(mean(from, from+2), mean(from, s.stop))
}

// judge returns how a run has fallen short, if it has.
func (s *scenario) judge(o outcome) error {
	want := 0.85
	if !math.IsInf(s.redisDies, 1) {
		want = 0.75
	}
	switch {
	case s.healthy && o.shed*10000 > o.loads:
		return fmt.Errorf("%d of %d loads were shed", o.shed, o.loads)
	case o.sideShed*10000 > o.sideLoads:
		return fmt.Errorf("%d of %d loads of the healthy origin were shed", o.sideShed, o.sideLoads)
	case s.healthy:
	case s.goodput(o) < want:
		return fmt.Errorf("callers got %.0f%% of the peak", 100*s.goodput(o))
	case o.lastShed > s.stop+3:
		return fmt.Errorf("loads were shed %.1f s after the overload", o.lastShed-s.stop)
	}
	return nil
}

func sixtyInstances(v variant, sp spread, calm, incident float64) *scenario {
	return newScenario(v, 60, 16, thrashes, sp, calm, incident)
}

func variants() []variant { return slices.Concat(healthy, moreHealthy, overloads, moreOverloads) }

func named(kind string) variant {
	all := variants()
	return all[slices.IndexFunc(all, func(v variant) bool { return v.kind == kind })]
}

func TestHealthyOriginsLoseNothing(t *testing.T) {
	for i, v := range slices.Concat(healthy, moreHealthy) {
		s := sixtyInstances(v, []spread{even, wide, mixed, pareto}[i%4], 0.5, 0.5)
		if err := s.judge(simulate(s, true)); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

func TestAnOverloadedOriginKeepsItsThroughput(t *testing.T) {
	for _, v := range overloads {
		if v.kind == "redis-dies-slower-too" { // without Redis, a new baseline takes longer
			continue
		}
		s := sixtyInstances(v, even, 0.1, 4)
		if err := s.judge(simulate(s, true)); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

func TestHardCasesMeetTheirTargets(t *testing.T) {
	for _, s := range []*scenario{
		newScenario(named("api-40x-latency"), 1000, 64, thrashes, wide, 0.6, 0.6),
		newScenario(named("api-20x-demand"), 10, 16, thrashes, mixed, 0.6, 0.6),
		newScenario(named("slower-alone"), 10, 16, thrashes, even, 0.1, 10),
		newScenario(named("an-api-joins"), 250, 4, thrashes, even, 0.6, 0.6),
		newScenario(named("beside-an-api"), 250, 16, shares, even, 0.1, 3),
		newScenario(named("redis-dies"), 60, 16, refuses, even, 0.1, 3),
		newScenario(named("cold"), 60, 16, refuses, even, 0.1, 3),
		newScenario(named("cold-long-queries"), 60, 16, thrashes, even, 0.1, 10),
	} {
		if err := s.judge(simulate(s, true)); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

func TestWithoutTheLimitTheModelCollapses(t *testing.T) {
	s := sixtyInstances(named("step"), even, 0.1, 4)
	if got := s.goodput(simulate(s, false)); got > 0.1 {
		t.Errorf("callers got %.0f%% of the peak", 100*got)
	}
}

func TestACalmFleetMakesOnlyItsRegularExchanges(t *testing.T) {
	s := sixtyInstances(named("steady"), even, 0.5, 0.5)
	regular := float64(s.instances) * (s.stop - s.start) / probeEvery
	if got := simulate(s, true).exchanges; float64(got) > 1.05*regular {
		t.Errorf("%d exchanges, where %.0f are regular", got, regular)
	}
}

func TestAnInstancesExchangesDoNotGrowWithTheFleet(t *testing.T) {
	for _, instances := range []int{10, 500} {
		s := newScenario(named("step"), instances, 16, pools, even, 0.1, 3)
		if each := float64(simulate(s, true).exchanges) / float64(instances) / (s.stop - s.start); each > 15 {
			t.Errorf("%d instances made %.1f exchanges a second each", instances, each)
		}
	}
}

func TestACeilingHolds(t *testing.T) {
	for _, instances := range []int{4, 60} {
		for _, demand := range []float64{0.2, 3} {
			s := newScenario(named("steady"), instances, 32, shares, even, 0.2, demand)
			s.ceiling = 16
			o := simulate(s, true)
			if o.mostRunning > s.ceiling {
				t.Errorf("%s: %d calls at once", s.name, o.mostRunning)
			}
			if used := s.goodput(o) * s.peak(); used < 0.75*min(demand*s.peak(), float64(s.ceiling)) || s.healthy && o.shed > 0 {
				t.Errorf("%s: %.1f slots were used, and %d loads shed", s.name, used, o.shed)
			}
		}
	}
}

func TestWithoutRedisABusyInstanceKeepsItsShareOfTheCeiling(t *testing.T) {
	s := newScenario(named("outage"), 10, 64, shares, even, 0.6, 0.3)
	s.calm, s.uneven, s.ceiling = s.incident, true, 60 // one instance runs 11 calls at once, and the others one each
	if o := simulate(s, true); o.shed > 0 || o.mostRunning > s.ceiling {
		t.Errorf("%d loads were shed, and %d calls ran at once", o.shed, o.mostRunning)
	}
}

// BenchmarkSurvey runs every scenario, and counts those that meet their targets.
func BenchmarkSurvey(b *testing.B) {
	all := scenarios()
	for _, v := range variants() {
		for _, set := range []string{"tuned", "held-aside"} {
			b.Run(v.kind+"/"+set, func(b *testing.B) {
				survey(b, slices.DeleteFunc(slices.Clone(all), func(s *scenario) bool {
					return s.kind != v.kind || s.heldAside() != (set == "held-aside")
				}))
			})
		}
	}
}

// survey counts apart the overloads with more than 20 instances for each core.
func survey(b *testing.B, scenarios []*scenario) {
	var goodputs, bystanders, waits, exchanges []float64
	counts := map[string]float64{}
	for _, s := range scenarios {
		o, group := simulate(s, true), ""
		if !s.healthy && float64(s.instances) > 20*s.cores {
			group = "crowded-"
		} else if !s.healthy {
			goodputs, bystanders = append(goodputs, 100*s.goodput(o)), append(bystanders, quantile(o.bystander, 0.5))
		}
		waits = append(waits, 1000*quantile(o.waits, 0.99))
		exchanges = append(exchanges, float64(o.exchanges)/float64(s.instances)/(s.stop-s.start))
		counts[group+"runs"]++
		err := s.judge(o)
		switch {
		case err == nil:
			counts[group+"met"]++
		case s.healthy && o.sideShed == 0 && simulate(s, false).shed >= o.shed:
			counts["shed-more-without"]++
		case *failures:
			fmt.Printf("%s: %v\n", s.name, err)
		}
	}
	if counts["ns/op"], counts["median-exchanges/s"] = 0, quantile(exchanges, 0.5); len(goodputs) > 0 {
		counts["median-goodput-%"], counts["median-bystander-x"] = quantile(goodputs, 0.5), quantile(bystanders, 0.5)
	} else {
		counts["median-p99-wait-ms"], counts["worst-p99-wait-ms"] = quantile(waits, 0.5), quantile(waits, 1)
	}
	for unit, n := range counts {
		b.ReportMetric(n, unit)
	}
}
