package gate

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/leveecache/levee/internal/limit"
	"github.com/leveecache/levee/internal/mono"
)

// fleet is a Gate's part in the limit. The Gate's lock guards it.
type fleet struct {
	member  *limit.Member // nil if it takes none
	ledger  limit.Ledger  // of a fleet of one
	engaged bool          // as last logged
}

func (g *Gate) join() {
	if g.InFleet {
		g.member = limit.NewMember(g.Slots, min(g.Ceiling, math.MaxInt32), rand.Uint64(), g.Clock.Now())
	}
}

// Report begins a regular exchange, unless the instance has nothing to say.
func (g *Gate) Report() (limit.Report, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.report(g.Clock.Now())
}

func (g *Gate) reportIfDue(now mono.Time) (limit.Report, bool) {
	if g.member == nil || g.member.DueAt() > now {
		return limit.Report{}, false
	}
	return g.report(now)
}

func (g *Gate) report(now mono.Time) (limit.Report, bool) {
	if g.member == nil || g.closed {
		return limit.Report{}, false
	}
	defer g.logChange()
	return g.member.Report(now)
}

func (g *Gate) send(r limit.Report) {
	if g.Send != nil {
		g.Send(r)
		return
	}
	g.endExchange(func(now mono.Time) { g.member.Answered(g.ledger.Exchange(r, time.Duration(now)), now) })
}

// Answered ends an exchange.
func (g *Gate) Answered(a limit.Answer) {
	g.endExchange(func(now mono.Time) { g.member.Answered(a, now) })
}

// Unanswered ends an exchange that has failed.
func (g *Gate) Unanswered() { g.endExchange(g.member.Failed) }

func (g *Gate) endExchange(end func(mono.Time)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	end(g.Clock.Now())
	g.logChange()
	g.pump()
}

// logChange may run under the lock, since the Logger only queues.
func (g *Gate) logChange() {
	s := g.member.Status()
	if s.Limiting == g.engaged {
		return
	}
	if g.engaged = s.Limiting; s.Limiting {
		g.Logger.Warn("levee: the origin is overloaded; limiting the fleet's loads",
			"limit", s.Limit, "instances", s.Instances, "latency", s.Latency, "baseline", s.Baseline)
	} else {
		g.Logger.Info("levee: the fleet's loads are no longer limited")
	}
}

// Limit returns what the instance knows of the fleet's limit.
func (g *Gate) Limit() limit.Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.member == nil {
		return limit.Status{}
	}
	return g.member.Status()
}
