package live

import (
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

// largeFleet starts a fleet for each side, with a Link and a database of their own, so
// that the steady traffic goes on as it was.
func (s *Show) largeFleet() error {
	link, err := s.stage.NewLink()
	if err != nil {
		return err
	}
	defer link.Close()
	var fleets []*stage.Fleet
	for _, design := range []stage.Design{stage.Aside{}, stage.Levee{Singly: true}} {
		f, err := s.stage.Start(s.ctx, design, stage.Plan{Link: link, Instances: stage.LargeInstances})
		if err != nil {
			return err
		}
		defer f.Close()
		fleets = append(fleets, f)
	}
	large, sides := stage.NewLargeFleet(s.shelf(catalogue), s.size.Span/3, 2*s.size.Span), pair[side]{side{Fleet: fleets[0]}, side{Fleet: fleets[1]}}
	if err := both(sides, func(d side) error { return large.Prepare(s.ctx, d.Fleet) }); err != nil {
		return err
	}
	link.Cut()
	defer link.Heal() // so that the instances can close at once
	s.restartOutcome()
	sides.Unprotected.tally, sides.Levee.tally = fleets[0].NewTally(), fleets[1].NewTally()
	s.mu.Lock()
	s.added = &sides
	s.mu.Unlock()
	return both(sides, func(d side) error {
		large.Play(s.ctx, d.tally)
		return nil
	})
}
