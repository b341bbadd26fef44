package limit

import (
	"math"

	"github.com/leveecache/levee/internal/mono"
)

// brakeStep is how often the brake doubles what it lets through. The fleet's verdict
// takes about one, and five take any instance to the default MaxLoads.
const brakeStep = patience / 2

// A brake delays an instance's new calls while too many of its running ones are late.
// An overload would otherwise start so many before the first reports are in, that the
// origin took seconds to finish them. It never holds a load for good: it lets one more
// through for each that returns in time, and more as time passes.
type brake struct {
	// since is when too many calls were first late, or zero.
	since mono.Time
	// concurrency is what the late Sources run at once in calm. returned counts the
	// calls that have succeeded since, and timely those of them that were not late.
	concurrency      float64
	returned, timely int
	// promptAt is when a call last returned in no more than the usual time.
	promptAt mono.Time
	// excused calls may run at once, since the fleet as a whole has few late ones.
	excused int
}

func (b *brake) on() bool { return b.since != 0 }

// lateAllowed is an instance's part of the late calls that the fleet can have before
// it is backed up, if it usually runs so many at once.
func (m *Member) lateAllowed(concurrency float64) int {
	return max(1, int(math.Round(2*harmless/float64(m.members)+backlogFactor*concurrency)))
}

// brakes reports whether a new call has to wait.
func (m *Member) brakes(now mono.Time) bool {
	b := &m.brake
	if m.taken < max(m.lateAllowed(0), b.excused) {
		return false
	}
	if !b.on() {
		worst, concurrency := m.tooLate(now)
		if worst == nil {
			return false
		}
		*b = brake{since: now, concurrency: concurrency, promptAt: b.promptAt}
		m.exemptUnlike(worst.usual)
	}
	taken := 0
	for _, s := range m.sources {
		if !s.exempt {
			taken += s.taken
		}
	}
	steps := int(now.Sub(b.since) / brakeStep)
	if m.alone != nil && m.state.Baseline > 0 { // its own verdict takes longer than the fleet's
		return taken-b.timely >= m.lateAllowed(b.concurrency)+int(math.Log2(float64(1+steps)))
	}
	return (taken-b.timely)>>steps >= m.lateAllowed(b.concurrency)
}

// tooLate returns the Source with the most late calls, if the instance has all
// that it is allowed, and what the Sources with any run at once in calm.
func (m *Member) tooLate(now mono.Time) (worst *Source, concurrency float64) {
	late, most := 0, 0
	for _, s := range m.sources {
		n := s.late(m.state.Baseline, now)
		if n == 0 || s.exempt {
			continue
		}
		if late, concurrency = late+n, concurrency+s.concurrency; n > most {
			most, worst = n, s
		}
	}
	if late < m.lateAllowed(concurrency) {
		return nil, 0
	}
	return worst, concurrency
}

// exemptUnlike spares the caches whose latency is far from that of the one in trouble.
func (m *Member) exemptUnlike(latency float64) {
	for _, s := range m.sources {
		s.exempt = s.unlike(latency) && !s.slow()
	}
}

// calm reports whether the instance may learn what is usual from a Source that has
// so many loads queued. The brake alone does not rule that out, if the fleet has few
// late calls, or has had time to engage the limit and has not.
func (m *Member) calm(queued int, now mono.Time) bool {
	verdict := patience
	if m.alone != nil {
		verdict = memory
	}
	return !m.engaged() && (!m.brake.on() || m.brake.excused > 0 || queued == 0 && now.Sub(m.brake.since) >= verdict)
}

// review follows an exchange. It takes the brake off if that has no more reason.
func (m *Member) review(now mono.Time) {
	if worst, _ := m.tooLate(now); m.engaged() || worst == nil && m.sent.Queued == 0 && m.brake.since <= m.reportedAt {
		m.brake.since = 0
	}
	if !m.calm(m.sent.Queued, now) {
		return
	}
	length := m.sent.Length.Seconds()
	for _, s := range m.sources {
		s.concurrency += (s.busy.Seconds()/length - s.concurrency) * min(1, length/memory.Seconds())
		s.exempt = s.exempt && m.brake.on()
	}
}
