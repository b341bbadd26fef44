package limit_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/limit"
	"github.com/leveecache/levee/internal/mono"
)

// The defaults of package levee, and the network. Times are in seconds.
const (
	maxLoads     = 32
	queueTimeout = 2.0
	loadTimeout  = 10.0
	redisTimeout = 0.25
	probeEvery   = 1.0
	oneWay       = 0.00025
	slice        = 0.1 // of the results
)

// A fleet is instances with the product's Members, around a model of the gate's
// queues, of Redis and of the origins.
type fleet struct {
	*scenario
	random    *rand.Rand
	now       float64
	events    heap[event]
	instances []*instance
	origins   [2]database // the second is the API of scenario.sideRate
	ledger    limit.Ledger
	started   []*query // in order, for their timeouts
	outcome
}

type instance struct {
	*limit.Member
	caches  []*cache
	turn    int
	taken   int
	crashed bool
	wakeAt  float64
	report  limit.Report
	answer  limit.Answer
}

type cache struct {
	*limit.Source
	side         bool
	weight       float64 // of its queries
	arrivals     []float64
	overrunUntil float64
}

type query struct {
	limit.Call
	from             *instance
	side             bool
	began, work      float64
	useful           float64 // its keys' work in full batches
	keys             int
	inDatabase, over bool
	failed           bool
}

type event struct {
	kind     eventKind
	instance *instance
	query    *query
}

type eventKind uint8

const (
	probes eventKind = iota
	wakes
	reachesRedis
	answered
	unanswered
	returns
)

// An outcome is what a run has measured, from the incident on.
type outcome struct {
	work                   []float64 // by slice
	loads, shed            int
	sideLoads, sideShed    int
	lastShed               float64 // when that load had arrived
	waits, bystander       []float64
	exchanges, mostRunning int
}

func (f *fleet) clock() mono.Time { return mono.Time(time.Hour + duration(f.now)) }

func simulate(s *scenario, limited bool) outcome {
	f := &fleet{scenario: s, random: rand.New(rand.NewPCG(s.seed, 1))}
	f.origins = [2]database{{cores: s.cores, crowding: s.crowding}, {cores: 1, crowding: scales}}
	f.work = make([]float64, int(s.end/slice)+2)
	for range s.instances {
		in := &instance{Member: limit.NewMember(maxLoads, s.ceiling, f.random.Uint64(), f.clock()), wakeAt: math.Inf(1)}
		for i := range s.caches + 1 {
			if i < s.caches || s.sideRate > 0 {
				in.caches = append(in.caches, &cache{Source: in.NewSource(), side: i == s.caches, weight: s.weight(i)})
			}
		}
		f.instances = append(f.instances, in)
		f.events.push(f.random.Float64()*probeEvery, event{kind: probes, instance: in})
	}
	f.unlimited = !limited
	f.run()
	return f.outcome
}

func (f *fleet) run() {
	arrivals := rand.New(rand.NewPCG(f.seed, 2))
	arrival, tick := 0.0, 0
	for f.now < f.end {
		main, side, next := f.origins[0].nextEnd(), f.origins[1].nextEnd(), f.events[0].key
		switch f.now = min(arrival, main, side, next, float64(tick)*slice); f.now {
		case float64(tick) * slice:
			f.everySlice(tick)
			tick++
		case arrival:
			arrival += f.arrive(arrivals)
		case main:
			f.finish(&f.origins[0])
		case side:
			f.finish(&f.origins[1])
		default:
			f.handle(f.events.pop())
		}
	}
}

func (f *fleet) during() bool { return f.now >= f.start && f.now < f.stop }

// arrive queues a load somewhere, and returns the time until the next.
func (f *fleet) arrive(r *rand.Rand) float64 {
	rate := f.rate(f.now)
	in := f.instances[r.IntN(len(f.instances))]
	if f.uneven && r.IntN(2) == 0 {
		in = f.instances[0]
	}
	c := in.caches[r.IntN(f.caches)]
	if r.Float64()*(rate+f.sideRate) >= rate {
		c = in.caches[f.caches]
	}
	if !c.side || f.now >= f.sideFrom {
		f.enqueue(in, c, f.keysPerRead)
	}
	return r.ExpFloat64() / (rate + f.sideRate)
}

func (f *fleet) enqueue(in *instance, c *cache, keys int) {
	for range keys {
		c.arrivals = append(c.arrivals, f.now)
	}
	if f.during() && c.side {
		f.sideLoads += keys
	} else if f.during() {
		f.loads += keys
	}
	f.pump(in)
}

func (f *fleet) everySlice(tick int) {
	d := &f.origins[0]
	d.advance(f.now)
	d.stalled = f.now >= f.start && f.now < f.start+f.stall
	if f.now >= f.start+f.deadline && f.now < f.stop {
		f.bystander = append(f.bystander, 1/d.speed(d.count+1))
	}
	for len(f.started) > 0 && (f.started[0].over || f.now-f.started[0].began >= loadTimeout) {
		if q := f.started[0]; !q.over {
			f.origin(q).remove(q, f.now)
			q.failed = true
			f.handle(event{returns, q.from, q})
		}
		f.started = f.started[1:]
	}
	if tick == int(math.Round(f.start/slice)) {
		f.enqueue(f.instances[0], f.instances[0].caches[0], f.burst)
		if f.flushed {
			f.ledger = limit.Ledger{}
		}
	}
	if f.crashes && tick == int(math.Round((f.start+f.deadline-3)/slice)) {
		for _, in := range f.instances[len(f.instances)*2/3:] {
			in.crashed = true
		}
		f.instances = f.instances[:len(f.instances)*2/3]
	}
}

func (f *fleet) origin(q *query) *database {
	if q.side {
		return &f.origins[1]
	}
	return &f.origins[0]
}

func (f *fleet) finish(d *database) {
	q := d.running.pop()
	d.remove(q, f.now)
	f.events.push(f.now+2*oneWay, event{returns, q.from, q})
}

func (f *fleet) handle(e event) {
	in := e.instance
	if in.crashed {
		return
	}
	switch e.kind {
	case probes:
		f.events.push(f.now+probeEvery, e)
		f.exchange(in)
	case wakes:
		if f.now >= in.wakeAt {
			in.wakeAt = math.Inf(1)
		}
	case reachesRedis:
		in.answer = f.ledger.Exchange(in.report, time.Duration(f.clock()))
		f.events.push(f.now+oneWay, event{kind: answered, instance: in})
		return
	case answered:
		in.Answered(in.answer, f.clock())
	case unanswered:
		in.Failed(f.clock())
	case returns:
		f.returned(in, e.query)
	}
	f.pump(in)
}

func (f *fleet) returned(in *instance, q *query) {
	in.End(&q.Call, !q.failed, f.clock())
	in.Release(&q.Call, f.clock())
	in.taken--
	switch {
	case q.failed && f.crowding == scales: // longer than LoadTimeout by itself
	case q.failed:
		f.lose(q.side, q.began, q.keys)
	case !q.side:
		f.work[int(f.now/slice)] += q.useful
	}
}

func (f *fleet) exchange(in *instance) {
	if f.unlimited {
		return
	}
	report, ok := in.Report(f.clock())
	if !ok {
		return
	}
	if f.during() {
		f.exchanges++
	}
	if in.report = report; f.now < f.redisDies {
		f.events.push(f.now+oneWay, event{kind: reachesRedis, instance: in})
	} else { // it is silent, until the instance takes it for down
		f.events.push(max(f.now, f.redisDies+redisTimeout), event{kind: unanswered, instance: in})
	}
}

// pump does what the gate does after each event.
func (f *fleet) pump(in *instance) {
	for _, c := range in.caches {
		for len(c.arrivals) > 0 && f.now-c.arrivals[0] >= queueTimeout {
			f.lose(c.side, c.arrivals[0], 1)
			in.Lose(c.Source, duration(queueTimeout))
			c.arrivals, c.overrunUntil = c.arrivals[1:], f.now+1
		}
		c.Waiting = len(c.arrivals)
	}
	refused := false
	for idle := 0; idle < len(in.caches) && in.taken < maxLoads; idle++ {
		in.turn = (in.turn + 1) % len(in.caches)
		if c := in.caches[in.turn]; c.Waiting > 0 && (f.unlimited || in.Admits(c.Source, f.clock())) {
			f.load(in, c)
			idle = -1
		} else if c.Waiting > 0 {
			refused = true
		}
	}
	if !f.unlimited {
		f.schedule(in, refused)
	}
}

func (f *fleet) schedule(in *instance, refused bool) {
	if in.DueAt() <= f.clock() {
		f.exchange(in)
	}
	next := in.DueAt()
	if refused {
		next = min(next, in.RetryAt())
	}
	if at := f.now + max(0, next.Sub(f.clock()).Seconds()) + 1e-6; next != mono.Never && at < in.wakeAt-1e-6 {
		in.wakeAt = at
		f.events.push(at, event{kind: wakes, instance: in})
	}
}

func (f *fleet) lose(side bool, arrived float64, keys int) {
	switch f.lastShed = max(f.lastShed, arrived); {
	case arrived < f.start || arrived >= f.stop:
	case side:
		f.sideShed += keys
	default:
		f.shed += keys
	}
}

// load starts a query for the keys whose turn it is: the newest, in a queue that is losing some.
func (f *fleet) load(in *instance, c *cache) {
	keys, arrived := min(len(c.arrivals), f.maxBatch), c.arrivals[0]
	if f.now < c.overrunUntil {
		arrived, c.arrivals = c.arrivals[len(c.arrivals)-1], c.arrivals[:len(c.arrivals)-keys]
	} else {
		c.arrivals = c.arrivals[keys:]
	}
	c.Waiting = len(c.arrivals)
	if f.during() && f.healthy {
		f.waits = append(f.waits, f.now-arrived)
	}
	q := &query{from: in, side: c.side, began: f.now, keys: keys}
	in.taken++
	in.Take(&q.Call, c.Source, keys, f.clock())
	in.Begin(&q.Call, f.clock())
	if c.side {
		q.work = apiTime * even.draw(f.random)
	} else {
		size := c.weight * f.size(f.now, f.random)
		q.work, q.useful = size*f.batchCost(keys), size*float64(keys)/float64(f.maxBatch)
	}
	if d := f.origin(q); d.full() {
		q.failed = true
		f.events.push(f.now+2*oneWay, event{returns, in, q})
	} else {
		d.start(q, f.now)
		f.started = append(f.started, q)
	}
	if f.during() {
		f.mostRunning = max(f.mostRunning, f.origins[0].count)
	}
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)-1))]
}
