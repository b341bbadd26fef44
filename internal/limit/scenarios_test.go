package limit_test

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
)

const (
	queryTime = 0.005
	apiTime   = 0.2
)

// A scenario is a fleet, an origin, and an incident from start to stop. Times are in seconds.
type scenario struct {
	kind      string
	healthy   bool
	instances int
	cores     float64
	crowding  crowding
	spread    spread
	mean      float64 // of a query's time, for a full batch
	// calm and incident are the demand, in shares of the peak.
	calm, incident float64

	start, stop, end float64
	deadline         float64 // from start, for the throughput to be reached
	redisDies        float64

	caches, maxBatch, keysPerRead    int
	slowdown                         float64 // of the queries, from start on
	ramp, stall                      float64 // how long the demand rises, and the origin stands still
	sideRate                         float64 // loads a second of one more cache, from a healthy API
	sideFrom                         float64 // when those begin
	burst                            int     // loads that come to one instance at start
	unlike, uneven, crashes, flushed bool
	ceiling                          int
	unlimited                        bool

	name string
	seed uint64
}

// heldAside is true of a third of the scenarios, by which nothing was tuned.
func (s *scenario) heldAside() bool { return crc32.ChecksumIEEE([]byte(s.name))%3 == 0 }

// peak is the cores that the fleet can keep busy.
func (s *scenario) peak() float64 {
	return min(s.cores, float64(maxLoads*s.instances)*s.mean/(s.mean+2*oneWay))
}

// rate returns the reads a second.
func (s *scenario) rate(now float64) float64 {
	share := s.calm
	if now >= s.start && now < s.stop {
		share += (s.incident - s.calm) * min(1, (now-s.start+1e-9)/(s.ramp+1e-9))
	}
	return share * s.peak() / s.mean * float64(s.maxBatch) / float64(s.keysPerRead)
}

func (s *scenario) size(now float64, r *rand.Rand) float64 {
	if now < s.start {
		return s.mean * s.spread.draw(r)
	}
	return s.mean * s.spread.draw(r) * s.slowdown
}

// weight spreads the caches' mean query times over a factor of 38, around the scenario's.
func (s *scenario) weight(cache int) float64 {
	if !s.unlike {
		return 1
	}
	return math.Pow(1.5, float64(cache)) / 11.333
}

// batchCost compares a query with one of a full batch. Ten keys cost as much as the query itself.
func (s *scenario) batchCost(keys int) float64 { return float64(10+keys) / float64(10+s.maxBatch) }

type variant struct {
	kind   string
	change func(*scenario)
}

func cold(s *scenario) { s.start, s.stop, s.end = 0, s.stop-s.start, s.end-s.start }

var overloads = []variant{
	{"step", func(*scenario) {}},
	{"redis-dies", func(s *scenario) { s.redisDies, s.deadline = s.start, 5 }},
	{"redis-dies-later", func(s *scenario) { s.redisDies, s.deadline = s.start+3, 5 }},
	{"redis-flushed", func(s *scenario) { s.flushed = true }},
	{"ten-caches", func(s *scenario) { s.caches = 10 }},
	{"ten-unlike-caches", func(s *scenario) { s.caches, s.unlike = 10, true }},
	{"load-many", func(s *scenario) { s.maxBatch, s.keysPerRead, s.mean, s.calm = 100, 20, 0.02, s.calm/2 }},
	{"uneven", func(s *scenario) { s.uneven = true }},
	{"crashes", func(s *scenario) { s.crashes, s.deadline = true, 6; s.stop, s.end = s.stop+2, s.end+2 }},
	{"slower-too", func(s *scenario) { s.slowdown, s.incident, s.calm = 3, s.incident/3, s.calm/2 }},
	{"redis-dies-slower-too", func(s *scenario) {
		s.slowdown, s.incident, s.calm, s.redisDies, s.deadline = 3, s.incident/3, s.calm/2, s.start, 5
	}},
	{"ramp", func(s *scenario) { s.ramp, s.deadline = 15, 15; s.incident, s.stop, s.end = 3, s.stop+12, s.end+12 }},
	{"beside-an-api", func(s *scenario) { s.sideRate = sideRate(s) }},
	{"cold", cold},
	{"long-queries", func(s *scenario) { s.mean = 0.025 }},
	{"long-queries-redis-dies", func(s *scenario) { s.mean, s.redisDies, s.deadline = 0.025, s.start, 5 }},
}

func api(s *scenario, calm, incident float64) {
	s.crowding, s.mean, s.cores, s.calm, s.incident = scales, apiTime, s.cores*8, calm, incident
}

var healthy = []variant{
	{"steady", func(*scenario) {}},
	{"shift", func(s *scenario) { s.slowdown, s.calm, s.incident = 8, 0.07, 0.07 }},
	{"sparse", func(s *scenario) { s.calm = 2 * s.mean / s.peak(); s.incident = s.calm }},
	{"burst", func(s *scenario) { s.calm, s.incident, s.burst = 0.05, 0.05, 500 }},
	{"cold-database", cold},
	{"cold-api", func(s *scenario) { api(s, 0.6, 0.6); cold(s) }},
	{"api-20x-demand", func(s *scenario) { api(s, 0.03, 0.6) }},
	{"api-3x-latency", func(s *scenario) { api(s, 0.2, 0.2); s.slowdown = 3 }},
	{"api-6x-latency", func(s *scenario) { api(s, 0.1, 0.1); s.slowdown = 6 }},
	{"api-40x-latency", func(s *scenario) {
		api(s, 0.6, 0.6)
		s.mean, s.slowdown, s.calm, s.incident = queryTime, 40, 0.015, 0.015
	}},
	{"batches", func(s *scenario) { s.maxBatch, s.keysPerRead, s.mean, s.calm, s.incident = 100, 20, 0.02, 0.1, 0.3 }},
	{"stall", func(s *scenario) { s.calm, s.incident, s.stall = 0.2, 0.2, 0.5 }},
	{"outage", func(s *scenario) { s.calm, s.redisDies = 0.03, s.start }},
	{"outage-shift", func(s *scenario) { s.slowdown, s.calm, s.incident, s.redisDies = 8, 0.07, 0.07, s.start }},
	{"outage-api-20x-demand", func(s *scenario) { api(s, 0.03, 0.6); s.redisDies = s.start }},
	{"outage-api-3x-latency", func(s *scenario) { api(s, 0.2, 0.2); s.slowdown, s.redisDies = 3, s.start }},
}

// These are drawn after the others, so that adding one changes no other scenario.
var (
	moreOverloads = []variant{
		{"cold-long-queries", func(s *scenario) { s.mean = 0.02; cold(s) }},
		{"slower-alone", func(s *scenario) { s.slowdown, s.calm, s.incident = 2*s.incident, 0.5, 0.5 }},
	}
	moreHealthy = []variant{
		{"steady-beside-an-api", func(s *scenario) { s.calm, s.incident, s.sideRate = 0.3, 0.3, sideRate(s) }},
		{"an-api-joins", func(s *scenario) { s.calm, s.incident, s.sideRate, s.sideFrom = 0.3, 0.3, sideRate(s), s.start }},
		{"cold-slow-api", func(s *scenario) { api(s, 0.6, 0.6); s.mean = 1; cold(s) }},
		{"cold-large-api", func(s *scenario) { api(s, 0.6, 0.6); s.cores *= 16; cold(s) }},
	}
)

func sideRate(s *scenario) float64 { return 10 * float64(min(s.instances, 100)) }

func newScenario(v variant, instances int, cores float64, c crowding, sp spread, calm, incident float64) *scenario {
	s := &scenario{
		kind: v.kind, healthy: incident < 1, instances: instances, cores: cores, crowding: c, spread: sp, mean: queryTime,
		calm: calm, incident: incident, start: 12, stop: 20, end: 25, deadline: 3, redisDies: math.Inf(1),
		caches: 1, maxBatch: 1, keysPerRead: 1, slowdown: 1,
	}
	s.name = fmt.Sprintf("%s/n=%d/cores=%.0f/%s/%s/x%g", v.kind, instances, cores, c, sp, incident)
	s.seed = uint64(crc32.ChecksumIEEE([]byte(s.name))) + *seed<<32
	v.change(s)
	return s
}

func scenarios() []*scenario {
	return append(cross(overloads, healthy), cross(moreOverloads, moreHealthy)...)
}

// cross gives each variant every fleet and origin. The rest is drawn.
func cross(overloads, healthy []variant) (all []*scenario) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, instances := range []int{10, 60, 250, 1000} {
		for _, cores := range []float64{4, 16, 64} {
			for _, v := range overloads {
				for _, c := range []crowding{shares, thrashes, degrades, refuses, pools} {
					sp, calm, incident := []spread{even, mixed}[r.IntN(2)], []float64{0.1, 0.3}[r.IntN(2)], []float64{3, 10}[r.IntN(2)]
					all = append(all, newScenario(v, instances, cores, c, sp, calm, incident))
				}
			}
			for _, v := range healthy {
				for _, sp := range []spread{even, wide, mixed, pareto} {
					all = append(all, newScenario(v, instances, cores, []crowding{thrashes, pools}[r.IntN(2)], sp, 0.6, 0.6))
				}
			}
		}
	}
	return all
}
