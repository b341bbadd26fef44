package gate

import (
	"context"

	"github.com/leveecache/levee/internal/limit"
	"github.com/leveecache/levee/internal/mono"
)

// A Slot is the right to have one loader call running. A loader that waits for
// a nested read lends its Slot, or the outer loaders could take them all.
type Slot struct {
	gate     *Gate
	queueUse *use
	class    class
	lender   *Slot
	takenAt  mono.Time
	waits    int // nested reads under way
	lent     bool
	released bool

	counted   bool // by the fleet's limit, as call
	succeeded bool
	call      limit.Call
}

// Begin says that the loader is called.
func (s *Slot) Begin(now mono.Time) {
	if s.counted {
		s.gate.mu.Lock()
		defer s.gate.mu.Unlock()
		s.gate.member.Begin(&s.call, now)
	}
}

// Succeeded says that the origin has answered. It is for the goroutine that calls Release.
func (s *Slot) Succeeded() { s.succeeded = true }

// Abandon says that nobody waits any longer for the loader, which may still run.
func (s *Slot) Abandon() {
	if g := s.gate; s.counted {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.member.Abandon(&s.call, g.Clock.Now())
		g.pump()
	}
}

// Pace waits until the rate limit allows one more call in this Slot.
func (s *Slot) Pace(ctx context.Context) error {
	if s.gate.limiter == nil {
		return ctx.Err()
	}
	return s.gate.limiter.Wait(ctx)
}

// Idle says that the Slot's loader has begun a nested read, or with -1, ended one.
func (s *Slot) Idle(delta int) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if !s.released {
		s.setWaits(s.waits + delta)
		s.gate.pump()
	}
}

func (s *Slot) setWaits(n int) {
	s.queueUse.idle += min(n, 1) - min(s.waits, 1)
	s.waits = n
}

// Release gives the Slot back, once nothing runs on a loan from it.
func (s *Slot) Release() {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.Clock.Now()
	s.released, s.queueUse.releasedAt, s.queueUse.heldFor = true, now, now.Sub(s.takenAt)
	if s.setWaits(0); s.counted {
		g.member.End(&s.call, s.succeeded, now)
	}
	for ; s != nil && s.released && !s.lent; s = s.lender {
		if s.queueUse.add(s.class, -1); s.counted {
			g.member.Release(&s.call, now)
		}
		if s.lender == nil {
			g.use.add(s.class, -1)
		} else {
			s.lender.lent = false
		}
	}
	g.pump()
}
