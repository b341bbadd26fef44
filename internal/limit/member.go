package limit

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// A Member is one instance's part in the limit. Its owner serializes the calls.
type Member struct {
	ceiling, most int
	random        *rand.Rand
	sources       []*Source
	taken         int // slots, of all Sources

	state            State
	members, granted int

	brake brake
	exchange
	weight weight
	alone  *alone // nil while the Ledger answers
}

// NewMember returns the Member of an instance that has so many slots at most. It also
// keeps the fleet to a ceiling, unless that is zero.
func NewMember(most, ceiling int, seed uint64, now mono.Time) *Member {
	m := &Member{most: most, ceiling: ceiling, random: rand.New(rand.NewPCG(seed, 0)), members: 1}
	m.reportedAt, m.idle, m.weight = now, true, weight{1, 1, now}
	return m
}

// NewSource adds a cache.
func (m *Member) NewSource() *Source {
	s := &Source{}
	m.sources = append(m.sources, s)
	return s
}

func (m *Member) engaged() bool { return m.state.Phase != Open }

// slots returns the fleet's limit, or zero if there is none.
func (m *Member) slots() int { return lower(m.state.Slots(), m.ceiling) }

// counted reports whether a Source's slots count against the limit.
func (m *Member) counted(s *Source) bool { return !s.exempt || m.ceiling > 0 }

// used returns how many of the slots that count are taken, and how many more are wanted.
func (m *Member) used() (taken, queued int) {
	for _, s := range m.sources {
		if m.counted(s) {
			taken, queued = taken+s.taken, queued+s.queued()
		}
	}
	return taken, queued
}

// Admits reports whether a Source may take a slot. If not, ask again after a
// Release, after an exchange, and at RetryAt.
func (m *Member) Admits(s *Source, now mono.Time) bool {
	if s.exempt && s.late(m.state.Baseline, now) >= aRun+int(slowFactor*s.concurrency) {
		s.exempt = false
	}
	if m.Room(s, now) == 0 {
		return false
	}
	return m.engaged() || s.exempt || !m.brakes(now) || s.exempt // the brake may have exempted it
}

// Room returns how many more slots the limit leaves a Source now.
func (m *Member) Room(s *Source, now mono.Time) int {
	if m.slots() == 0 || !m.counted(s) {
		return math.MaxInt
	}
	switch taken, _ := m.used(); {
	case m.alone != nil:
		return m.alone.room(taken, now)
	case now.Sub(m.grantedAt) < grantLife:
		return max(0, m.granted-taken)
	}
	return 0
}

// Take records that a Source has taken a slot for so many keys.
func (m *Member) Take(c *Call, s *Source, keys int, now mono.Time) {
	m.spend(now)
	c.source, c.place.Value = s, c
	s.batch += (float64(keys) - s.batch) / fewCalls
	s.taken++
	m.taken++
	if m.idle && !m.loaded {
		m.wokeAt = now
	}
	m.loaded = true
}

// Begin records that the loader is called. The time before, in which the slot
// waited for Redis, is not the origin's.
func (m *Member) Begin(c *Call, now mono.Time) {
	c.source.count(now)
	c.began = now
	c.source.running.PushBack(&c.place)
}

// End records how a call has gone, if it has begun.
func (m *Member) End(c *Call, succeeded bool, now mono.Time) {
	s := c.source
	if s.count(now); !c.place.Remove() {
		return
	}
	if !succeeded {
		m.fail(s)
		return
	}
	took, expected := now.Sub(c.began), s.expected(m.state.Baseline)
	if s.succeeded(took, expected); s.exempt {
		return
	}
	if took <= targetFactor*expected {
		m.brake.timely++
	}
	if m.brake.returned++; took <= expected {
		m.brake.promptAt = now
	}
	if m.calm(s.Waiting, now) || m.state.Baseline == 0 {
		s.learn(took)
	}
}

func (m *Member) fail(s *Source) {
	s.counts.Failures++
	m.losing = m.losing || s.counts.Failures >= aRun
	if m.alone != nil && m.engaged() && !s.exempt { // a refused call takes no time, but must use up a turn
		m.alone.debt += targetFactor * m.state.Baseline
	}
}

// Release records that a slot is free.
func (m *Member) Release(c *Call, now mono.Time) {
	if !c.released {
		m.spend(now)
		c.released = true
		c.source.taken--
		m.taken--
	}
}

// Abandon records that a call has timed out, and still runs. Only a ceiling goes on
// counting it: a measured limit could be taken up for good by a few such calls.
func (m *Member) Abandon(c *Call, now mono.Time) {
	if m.End(c, false, now); m.ceiling == 0 {
		m.Release(c, now)
	}
}

// Lose records that a load has left the queue without a slot.
func (m *Member) Lose(s *Source, waited time.Duration) {
	if waited >= patience {
		s.counts.Lost++
		m.losing = true
	}
}

// Status is what an instance knows of the limit. It converts to levee.FleetStats.
type Status struct {
	// Limiting says that the origin is overloaded.
	Limiting bool
	// Limit is the fleet's, with the ceiling, or zero for none.
	Limit, Instances  int
	Latency, Baseline time.Duration
}

// Status returns what the latest exchange has shown.
func (m *Member) Status() Status {
	latest := m.state
	if m.proposal.Version != 0 {
		latest = m.proposal.State
	}
	s := Status{m.engaged() && m.state.Trial == 0, m.slots(), m.members, seconds(latest.Latency), seconds(latest.Baseline)}
	if m.idle {
		s.Limiting, s.Limit = false, m.ceiling
	}
	return s
}
