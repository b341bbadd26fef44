package limit

import (
	"math"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// longestPause bounds, on average, what one slow call costs an instance with a small share.
const longestPause = 2 * patience

// alone is the limit of an instance that the Ledger does not answer. It corrects
// its share by its own calls. It cannot measure a baseline, since the rest of the
// fleet would not make room for that.
type alone struct {
	// share is calls at once, on average. Below one, the instance pauses between calls.
	share float64
	// most is its share of the ceiling.
	most float64
	// debt is the slot time that it has used beyond its share, as of debtAt. It takes
	// no longer than pause to pay.
	debt, pause float64
	debtAt      mono.Time
	quiet       time.Duration
}

func (a *alone) pay(taken int, now mono.Time) {
	a.debt += (float64(taken) - a.share) * now.Sub(a.debtAt).Seconds()
	a.debt, a.debtAt = min(max(a.debt, -a.share*Period.Seconds()), a.share*a.pause), now
}

func (a *alone) room(taken int, now mono.Time) int {
	if a.pay(taken, now); a.debt <= 0 {
		return max(0, int(math.Ceil(a.share))-taken)
	}
	return max(0, int(a.share)-taken)
}

// spend brings the debt up to date, before the slots taken change. The random parts
// keep the instances, which all lost Redis at one moment, from calling in step.
func (m *Member) spend(now mono.Time) {
	if a := m.alone; a != nil {
		taken, _ := m.used()
		a.pay(taken, now)
		a.pause = longestPause.Seconds() * (0.5 + m.random.Float64())
		a.debt += (m.random.Float64() - 0.5) * targetFactor * m.state.Baseline
	}
}

// RetryAt returns when a load that was not admitted may be, with nothing else happening.
func (m *Member) RetryAt() mono.Time {
	if a := m.alone; a != nil && m.slots() > 0 && a.debt > 0 {
		if taken, _ := m.used(); float64(taken) < a.share {
			return a.debtAt.Add(seconds(a.debt/(a.share-float64(taken))) + time.Microsecond)
		}
	}
	return mono.Never
}

// Failed ends an exchange that had no answer.
func (m *Member) Failed(now mono.Time) {
	if m.alone == nil {
		m.alone = m.lastShare(now)
	}
	// If the Report did arrive, taking the last one back again would take another's.
	m.pending, m.idle, m.receipt.Levels, m.granted, m.brake.excused = false, false, Levels{}, 0, 0
	if m.sent.Calls > 0 {
		m.state.Latency = m.sent.Took.Seconds() / float64(m.sent.Calls)
	}
	if m.engaged() {
		m.correctAlone(m.sent)
	} else if m.overloadedAlone(m.sent, now) {
		// It knows only that the origin took the calm traffic, and a harmless number of calls.
		m.alone.quiet = 0
		m.holdAlone(max(targetFactor*m.calmConcurrency(), harmless/2/float64(m.members)))
	}
	m.review(now)
}

func (m *Member) lastShare(now mono.Time) *alone {
	s, members := m.state, float64(m.members)
	a := &alone{most: math.MaxInt32, pause: longestPause.Seconds(), debt: m.random.Float64() * targetFactor * s.Baseline, debtAt: now}
	if m.ceiling >= m.members {
		a.most = float64(m.ceiling / m.members)
	} else if m.ceiling > 0 {
		a.most = float64(m.ceiling) / members
	}
	switch a.share = a.most; s.Phase {
	case Holding:
		a.share = min(a.most, s.Limit/members)
	case Draining, Measuring:
		a.share = min(a.most, max(s.Limit, targetFactor*s.Baseline*s.Best)/members)
	}
	return a
}

func (m *Member) holdAlone(share float64) {
	m.alone.share = min(share, m.alone.most, float64(m.most))
	m.state.Phase, m.state.Limit = Holding, max(1, m.alone.share*float64(m.members))
}

func (m *Member) openAlone() { m.state, m.alone.share = m.state.open(), m.alone.most }

func (m *Member) calmConcurrency() (n float64) {
	for _, s := range m.sources {
		if !s.exempt {
			n += s.concurrency
		}
	}
	return n
}

// overloadedAlone is the fleet's test, on one instance's figures. Since a wrong verdict
// cannot be corrected by measuring, the loads must also have surged.
func (m *Member) overloadedAlone(x Sample, now mono.Time) bool {
	baseline := m.state.Baseline
	// For a slow origin a Sample is too short to show that no call is prompt.
	if !m.brake.on() || baseline == 0 || now.Sub(m.brake.promptAt) < seconds(slowFactor*baseline) {
		return false
	}
	calm := m.calmConcurrency() / baseline
	backedUp := x.demand() > max(fewCalls, harmless/float64(m.members))+clears(max(x.rate(), calm), baseline)
	usual := calm*now.Sub(m.brake.since).Seconds() + clears(calm, baseline)
	surged := float64(m.brake.returned)+x.demand() > fewCalls+2*usual
	return backedUp && surged && x.slow(baseline) && x.Late+x.Failures > 1
}

func (m *Member) correctAlone(x Sample) {
	a := m.alone
	// An instance's Sample is often shorter than a call, so only whole calls count.
	refused := time.Duration(x.Failures) * seconds(slowFactor*m.state.Baseline)
	share, step := a.share, correction(m.state.Baseline, x.Calls, x.Took+refused, aRun)
	obeyed := x.concurrency() <= math.Ceil(share)
	if step < 1 && obeyed || step > 1 && x.Queued > 0 {
		share *= step
	}
	// If the origin is slow even at the lowest share, its calls have become longer.
	if least := max(m.calmConcurrency(), 2*lowest/float64(m.members)); share < least {
		if share = least; obeyed && step < 1 && x.Failures == 0 {
			m.state.Baseline /= step
		}
	}
	m.holdAlone(share)
	if a.quiet += x.Length; x.Queued > 0 || x.Late > 0 {
		a.quiet = 0
	}
	if a.quiet >= grantLife {
		m.openAlone()
	}
}
