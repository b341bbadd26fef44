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
	// refused rises while more than one call in five fails.
	refused int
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
	if m.state.Trial > 0 { // it cannot be finished, and has taught nothing
		m.state = State{}
	}
	if m.alone == nil {
		m.alone = m.lastShare(now)
	}
	// If the Report did arrive, taking the last one back again would take another's.
	m.pending, m.idle, m.receipt.Levels, m.granted, m.brake.excused = false, false, Levels{}, 0, 0
	if m.sent.Calls > 0 {
		m.state.Latency = m.sent.Took.Seconds() / float64(m.sent.Calls)
	}
	m.alone.refused = min(max(0, m.alone.refused+aRun*m.sent.Failures-m.sent.Calls), harmless)
	if m.engaged() {
		m.correctAlone(m.sent)
	} else if m.overloadedAlone(m.sent, now) {
		// It knows only that the origin took the calm traffic, and a harmless number of calls.
		m.alone.quiet = 0
		m.holdAlone(max(targetFactor*m.calmConcurrency(), harmless/2/float64(m.members)))
	}
	m.review(now)
}

// leastWeight keeps a share above zero.
const leastWeight = 0.01

// A weight is an instance's part of the fleet's slots, where an equal part is one. Slots
// that nobody holds count as divided equally.
type weight struct {
	// latest has held since at. Instances take turns, so only the average is a share.
	latest, average float64
	at              mono.Time
}

func (w *weight) follow(a Answer, slots, members int, now mono.Time) {
	w.average += (w.latest - w.average) * min(1, now.Sub(w.at).Seconds()/memory.Seconds())
	w.average = max(w.average, leastWeight)
	if w.latest, w.at = 1, now; slots > 0 {
		w.latest = float64(a.Granted*members+max(0, slots-a.Sample.Held)) / float64(slots)
	}
}

// ceilingShare returns an instance's part of a ceiling. That has to last, so one slot is
// first set aside for each instance, if there are enough. Whole slots add up to no more
// than the ceiling.
func ceilingShare(ceiling, members int, weight float64) float64 {
	each, reserved := float64(ceiling)/float64(members), float64(min(1, ceiling/members))
	share := min(reserved+(each-reserved)*weight, float64(ceiling))
	if share < 1 {
		return share
	}
	return math.Floor(share + 1/float64(members+1))
}

func (m *Member) lastShare(now mono.Time) *alone {
	s, part := m.state, m.weight.average/float64(m.members)
	a := &alone{most: math.MaxInt32, pause: longestPause.Seconds(), debt: m.random.Float64() * targetFactor * s.Baseline, debtAt: now}
	if m.ceiling > 0 {
		a.most = ceilingShare(m.ceiling, m.members, m.weight.average)
	}
	switch a.share = a.most; s.Phase {
	case Holding:
		a.share = min(a.most, s.Limit*part)
	case Draining, Measuring:
		a.share = min(a.most, max(s.Limit, targetFactor*s.Baseline*s.capacity())*part)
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
	if m.alone.refused == harmless && baseline > 0 && x.Calls > 0 && x.Took.Seconds() > slowFactor*baseline*float64(x.Calls) {
		return true // an origin that refuses calls has no queue
	}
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
	// An instance's Sample is often shorter than a call, and short calls end first. So the
	// step is of the difference, in which a call counts the same however Samples divide it.
	target := targetFactor * m.state.Baseline
	earned, spent := float64(x.Calls)*target, x.Busy.Seconds()+float64(x.Failures)*slowFactor*m.state.Baseline
	share, step := a.share, math.Exp((earned-spent)/(max(earned, spent)+target)/2)
	obeyed := x.concurrency() <= math.Ceil(share)
	if step < 1 && obeyed || step > 1 && x.Queued > 0 {
		share *= step
	}
	// If the origin is slow even at the lowest share, its calls have become longer.
	if least := max(m.calmConcurrency(), 2*lowest/float64(m.members)); share < least {
		if share = least; obeyed && x.Failures == 0 {
			m.state.Baseline /= min(1, correction(m.state.Baseline, x.Calls, x.Took, aRun))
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
