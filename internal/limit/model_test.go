package limit_test

import (
	"math"
	"math/rand/v2"
	"time"
)

// A heap gives the item with the lowest key first.
type heap[T any] []keyed[T]

type keyed[T any] struct {
	key  float64
	item T
}

func (h *heap[T]) push(key float64, item T) {
	*h = append(*h, keyed[T]{key, item})
	for s, i := *h, len(*h)-1; i > 0 && s[i].key < s[(i-1)/2].key; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

func (h *heap[T]) pop() T {
	s := *h
	first := s[0].item
	s[0], s = s[len(s)-1], s[:len(s)-1]
	for i, child := 0, 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1].key < s[child].key {
			child++
		}
		if s[i].key <= s[child].key {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	*h = s
	return first
}

// A crowding is how a database behaves with more queries than cores.
type crowding string

const (
	shares   crowding = "shares"   // its cores are shared, at no cost
	thrashes crowding = "thrashes" // past two queries a core, each costs the others 15% more
	degrades crowding = "degrades" // the same, but it keeps 30% of its throughput
	refuses  crowding = "refuses"  // the same, and it refuses a seventh query a core
	pools    crowding = "pools"    // one query a core runs, and the rest wait in order
	scales   crowding = "scales"   // an API of unlimited concurrency
)

// A database runs queries on shared cores. Times are in seconds.
type database struct {
	cores    float64
	crowding crowding
	stalled  bool

	// progress is the work that a query running since time zero would have had done.
	progress, at float64
	running      heap[*query]
	count        int
	pooled       []*query
}

// speed is the work that each of n queries gets done in a second.
func (d *database) speed(n int) float64 {
	perCore := float64(n) / d.cores
	switch {
	case d.stalled:
		return 1e-9
	case perCore <= 1 || d.crowding == scales:
		return 1
	case d.crowding == shares || d.crowding == pools:
		return 1 / perCore
	}
	efficiency := 1 / (1 + 0.15*max(0, perCore-2))
	if d.crowding != thrashes {
		efficiency = max(efficiency, 0.3)
	}
	return efficiency / perCore
}

func (d *database) advance(now float64) {
	d.progress += (now - d.at) * d.speed(d.count)
	d.at = now
}

func (d *database) full() bool { return d.crowding == refuses && float64(d.count) >= 6*d.cores }

func (d *database) start(q *query, now float64) {
	if d.crowding == pools && float64(d.count) >= d.cores {
		d.pooled = append(d.pooled, q)
		return
	}
	d.advance(now)
	d.count++
	q.inDatabase = true
	d.running.push(d.progress+q.work, q)
}

// remove takes out a query that has finished or is cancelled.
func (d *database) remove(q *query, now float64) {
	if q.over = true; !q.inDatabase {
		return
	}
	d.advance(now)
	d.count--
	for len(d.pooled) > 0 && float64(d.count) < d.cores {
		if next := d.pooled[0]; !next.over {
			d.start(next, now)
		}
		d.pooled = d.pooled[1:]
	}
}

// nextEnd returns when the first running query ends.
func (d *database) nextEnd() float64 {
	for len(d.running) > 0 && d.running[0].item.over {
		d.running.pop()
	}
	if len(d.running) == 0 {
		return math.Inf(1)
	}
	return d.at + max(0, d.running[0].key-d.progress)/d.speed(d.count)
}

// A spread is a distribution of query times, with the mean 1.
type spread string

const (
	even   spread = "even"   // log-normal, σ = 0.5
	wide   spread = "wide"   // log-normal, σ = 1.2
	mixed  spread = "mixed"  // one query in ten takes 41 times as long as the rest
	pareto spread = "pareto" // α = 1.5, up to 1,000 times the shortest
)

func (s spread) draw(r *rand.Rand) float64 {
	switch s {
	case wide:
		return math.Exp(1.2*r.NormFloat64() - 0.72)
	case mixed:
		if r.IntN(10) == 0 {
			return 8.2
		}
		return 0.2
	case pareto:
		return min(1000, math.Pow(1-r.Float64(), -1/1.5)) / 2.937
	}
	return math.Exp(0.5*r.NormFloat64() - 0.125)
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }
