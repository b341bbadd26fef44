// Package live keeps levee and an unprotected cache under the same steady
// traffic, and serves a page from which to set off incidents and watch them.
package live

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/demo"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

const (
	sampleEvery = 500 * time.Millisecond
	samplesKept = 120
	// leadIn is the most samples that are kept from before an incident.
	leadIn = 10
	// patience is when a caller gives up, which bounds the reads under way.
	patience = 5 * time.Second
	// longestRecovery ends an incident on a database that cannot catch up at all.
	longestRecovery = 4 * patience
)

// Full is lighter than [demo.Full], since two fleets get it at once.
var Full = demo.Size{Products: 2000, Callers: 1000, Rate: 1500, Span: 6 * time.Second}

// A side is one of the two fleets.
type side struct {
	*stage.Fleet
	tally *stage.Tally
}

// A pair holds the same thing for both sides.
type pair[T any] struct {
	Unprotected T `json:"unprotected"`
	Levee       T `json:"levee"`
}

// A sample is what the sides counted in some seconds that end at Time.
type sample struct {
	Time    float64 `json:"time"`
	Seconds float64 `json:"seconds"`
	pair[stage.Figures]
}

// An outcome sums the samples of an incident. Its waits are the worst sample's.
type outcome struct {
	Incident string `json:"incident"`
	Running  bool   `json:"running"`
	Error    string `json:"error,omitempty"`
	pair[stage.Figures]
}

// A Show is the two fleets and their traffic.
type Show struct {
	stage *stage.Stage
	size  demo.Size
	link  *stage.Link // nil if the Stage can have none
	sides pair[side]

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	samples []sample
	calm    int // the samples since the latest incident
	latest  outcome
	added   *pair[side] // fleets of the latest incident's own, which count with the sides
	endedAt time.Time   // when the latest incident's own traffic ended, or zero
}

// Start begins the traffic. The Stage needs [Products] products.
func Start(ctx context.Context, st *stage.Stage, size demo.Size) (*Show, error) {
	s := &Show{stage: st, size: size}
	s.ctx, s.stop = context.WithCancel(ctx)
	if err := s.startSides(); err != nil {
		s.Close()
		return nil, err
	}
	reads := stage.Skewed(s.shelf(catalogue), 100_000)
	s.workers.Go(func() { s.steadily(math.MaxInt32, func(i int) int64 { return reads[i%len(reads)] }) })
	s.workers.Go(s.keepSampling)
	return s, nil
}

func (s *Show) startSides() (err error) {
	if s.stage.Obstacle() == "" {
		if s.link, err = s.stage.NewLink(); err != nil {
			return err
		}
	}
	start := func(d *side, design stage.Design) (err error) {
		if d.Fleet, err = s.stage.Start(s.ctx, design, stage.Plan{TTL: s.ttl, Link: s.link}); err != nil {
			return err
		}
		err = d.Fill(s.ctx, s.shelf(catalogue))
		d.tally = d.NewTally()
		return err
	}
	if err := start(&s.sides.Unprotected, stage.Aside{}); err != nil {
		return err
	}
	return start(&s.sides.Levee, stage.Levee{Bloom: true})
}

// Close ends the traffic and the fleets.
func (s *Show) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.workers.Wait()
	for _, d := range []side{s.sides.Unprotected, s.sides.Levee} {
		if d.Fleet != nil {
			d.Close()
		}
	}
	if s.link != nil {
		s.link.Close()
	}
}

// both calls f for the two sides at once.
func both(p pair[side], f func(side) error) error {
	var errs [2]error
	sides := [2]side{p.Unprotected, p.Levee}
	stage.Together(len(sides), func(i int) { errs[i] = f(sides[i]) })
	return errors.Join(errs[:]...)
}

func (s *Show) read(d side, caller int, id int64) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	d.tally.Read(ctx, caller, id)
}

// steadily sends each side the same n reads.
func (s *Show) steadily(n int, id func(i int) int64) {
	stage.Steadily(s.ctx, n, s.size.Rate, func(i int) {
		var other sync.WaitGroup
		other.Go(func() { s.read(s.sides.Unprotected, i, id(i)) })
		s.read(s.sides.Levee, i, id(i))
		other.Wait()
	})
}

func (s *Show) keepSampling() {
	for last := time.Now(); stage.Sleep(s.ctx, sampleEvery) == nil; {
		s.mu.Lock()
		now := time.Now()
		figures := pair[stage.Figures]{s.sides.Unprotected.tally.Take(), s.sides.Levee.tally.Take()}
		if s.added != nil {
			figures.Unprotected.Add(s.added.Unprotected.tally.Take())
			figures.Levee.Add(s.added.Levee.tally.Take())
		}
		s.samples = append(s.samples[max(0, len(s.samples)-samplesKept):], sample{float64(now.UnixMilli()) / 1000, now.Sub(last).Seconds(), figures})
		if s.latest.Running {
			s.latest.Unprotected.Add(figures.Unprotected)
			s.latest.Levee.Add(figures.Levee)
			s.latest.Running = s.endedAt.IsZero() || recovering(figures, now.Sub(s.endedAt))
		} else {
			s.calm++
		}
		s.mu.Unlock()
		last = now
	}
}

// recovering reports whether queries still queue for connections after an incident.
// They belong to its outcome, and not to that of the next.
func recovering(latest pair[stage.Figures], sinceEnd time.Duration) bool {
	return max(latest.Unprotected.Peak, latest.Levee.Peak) > origin.Connections && sinceEnd < longestRecovery
}

// restartOutcome leaves the queries that set an incident's scene out of its outcome.
func (s *Show) restartOutcome() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sides.Unprotected.Origin.Take()
	s.sides.Levee.Origin.Take()
	s.latest.pair = pair[stage.Figures]{}
}

// begin sets off an incident, unless one is under way.
func (s *Show) begin(in incident) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.Running || s.ctx.Err() != nil {
		return false
	}
	s.latest, s.endedAt, s.added = outcome{Incident: in.Name, Running: true}, time.Time{}, nil
	// An earlier incident's samples would set the scale of this one's charts.
	s.samples, s.calm = s.samples[len(s.samples)-min(s.calm, leadIn):], 0
	s.workers.Go(func() {
		err := in.play()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.endedAt = time.Now(); err != nil {
			s.latest.Error = err.Error()
		}
	})
	return true
}
