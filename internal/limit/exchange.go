package limit

import (
	"math"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// grantLife is how long the Ledger is sure to count a grant.
	grantLife = (liveSeconds - 1) * time.Second
	// overdue is when an instance stops waiting for the regular exchange, as it must
	// without Redis. That is after a second, and before its grant runs out.
	overdue = grantLife * 3 / 4
	// shortestGap is between exchanges that cannot wait for the next Period. It
	// bounds what an instance costs Redis.
	shortestGap = Period / 10
)

// exchange is a Member's side of its talk with the Ledger.
type exchange struct {
	pending bool
	sent    Sample // the instance's own, in the latest Report
	// activeAt is the time of the latest Report that had loads in it.
	reportedAt, activeAt, grantedAt mono.Time
	// servedAt is the latest Report before which it had a slot, or had asked for none.
	servedAt mono.Time
	receipt  Receipt
	proposal Proposal
	// need is the instance's demand in the latest Report, and others that of the rest.
	need, others int
	// asked says that the waiting loads have had their answer for this Period.
	asked bool
	// These say that a load has had a slot, or been lost or refused, since the latest Report.
	loaded, losing bool
	// idle says that it has long had no loads, and so no news. If a limit was in
	// force then, its next load asks first.
	idle   bool
	wokeAt mono.Time // by that load
}

// DueAt returns when the instance needs an exchange, if no regular one comes first.
func (m *Member) DueAt() mono.Time {
	news := m.proposal.Version != 0 && m.proposal.State.Phase != m.state.Phase
	switch {
	case m.pending:
		return mono.Never
	case m.activeAt == 0 && m.loaded: // its first load: it knows nothing of the fleet
		return m.reportedAt
	case m.state.Baseline == 0 && m.alone == nil && m.taken > 2*max(1, m.need): // the rest may be starting too
		return m.reportedAt.Add(shortestGap)
	case m.slots() == 0 && !m.brake.on() && !m.losing && !news && m.taken < m.most:
		return m.overdueAt()
	}
	return m.dueInTrouble(news)
}

func (m *Member) dueInTrouble(news bool) mono.Time {
	taken, queued := m.used()
	switch {
	case m.alone == nil && (news || m.urgent(taken, queued) || queued > 0 && m.passedOver()):
		return m.reportedAt.Add(shortestGap)
	case queued > 0 || m.brake.on() || m.losing || m.engaged() && taken+m.granted > 0:
		return m.reportedAt.Add(Period)
	}
	return m.overdueAt()
}

func (m *Member) overdueAt() mono.Time {
	if m.idle && !m.loaded {
		return mono.Never
	}
	return max(m.reportedAt, m.wokeAt).Add(overdue)
}

// urgent reports whether a load, here or in another instance, waits for an exchange.
func (m *Member) urgent(taken, queued int) bool {
	if m.slots() > 0 && taken == 0 && m.receipt.Held > m.spare(0) { // slots to give back
		return queued == 0 || m.granted == 0
	}
	return queued > 0 && !m.asked && (m.brake.on() || m.slots() > 0 && taken >= m.granted)
}

// passedOver reports whether the instance has long had no turn, though the origin
// could clear the fleet's queues in that time. Asking more often gets it the next one.
func (m *Member) passedOver() bool {
	const long = 2 * patience
	return m.granted == 0 && m.reportedAt.Sub(m.servedAt) >= long && float64(m.others) < m.state.capacity()*long.Seconds()
}

// spare returns the instance's part of the slots that nobody needs. If there are
// two for each, half are left for whoever comes next.
func (m *Member) spare(demand int) int {
	each := max(0, m.slots()-m.others-demand) / m.members
	return max(each/2, min(each, 1))
}

// want returns the instance's share of the slots. A share of less than one is a
// turn, which it asks for until it has had it.
func (m *Member) want(demand int) int {
	if demand+m.others <= m.slots() || demand == 0 {
		return demand + m.spare(demand)
	}
	share := float64(m.slots()) * float64(demand) / float64(demand+m.others)
	if share < 1 && m.granted > 0 {
		return int(share + m.random.Float64())
	}
	return int(math.Ceil(share))
}

// Report begins an exchange, which must end in Answered or Failed. It returns
// false if one is under way, or if the instance has nothing to say.
func (m *Member) Report(now mono.Time) (Report, bool) {
	if m.pending {
		return Report{}, false
	}
	x := m.collect(now)
	taken, queued := m.used()
	active := x != Sample{Length: x.Length} || m.taken > 0 || m.loaded || queued > 0
	if m.activeAt == 0 { // made because of a load, so not at a typical moment
		x.Levels = Levels{}
	}
	if m.reportedAt, m.loaded, m.losing = now, false, false; active {
		m.activeAt = now
	} else if m.receipt.Levels == (Levels{}) {
		m.rest(now)
		return Report{}, false
	}
	r := Report{Counts: x.Counts, Levels: x.Levels, Ceiling: m.ceiling, Previous: m.receipt, Proposal: m.proposal}
	if m.slots() > 0 && active {
		r.Want = min(m.want(taken+queued), m.most)
		r.Held = max(taken, min(m.granted, r.Want)) // it may use the old grant until it hears of the new one
	}
	if m.granted > 0 || !m.asked {
		m.servedAt = now
	}
	m.granted = min(m.granted, r.Want)
	m.pending, m.sent, m.need, m.proposal = true, x, taken+queued, Proposal{}
	m.asked = queued > 0 && (m.slots() > 0 || m.brake.on())
	return r, true
}

// collect returns what the instance has done since the last Report.
func (m *Member) collect(now mono.Time) Sample {
	x := Sample{Length: max(now.Sub(m.reportedAt), 1)}
	for _, s := range m.sources {
		if s.count(now); !s.exempt {
			l := Levels{Running: s.running.Len(), Late: s.late(m.state.Baseline, now), Queued: s.queued()}
			if n := l.Late + l.Queued + s.counts.Failures; s.seen > 0 {
				s.counts.Troubled, s.counts.Magnitude = n, n*magnitude(s.usual)
			}
			x.Counts.add(s.counts, 1)
			x.Levels.add(l, 1)
		}
		s.busy, s.counts = s.counts.Busy, Counts{}
	}
	return x
}

// rest takes the place of an exchange in an instance without loads.
func (m *Member) rest(now mono.Time) {
	m.granted, m.brake, m.asked = 0, brake{}, false
	if m.proposal.State.Phase != Open || m.engaged() { // one from calm keeps, or a sparse fleet would learn nothing
		m.proposal = Proposal{}
	}
	if m.idle = now.Sub(m.activeAt) >= grantLife; m.idle && m.alone != nil {
		m.openAlone()
	}
}

// Answered ends an exchange.
func (m *Member) Answered(a Answer, now mono.Time) {
	if a.Receipt.At-a.Receipt.Born < memberWindow { // a new Ledger has not heard from all
		a.Sample.Members = max(a.Sample.Members, m.members)
	}
	next, ok := Next(a.State, a.Sample)
	if a.State.Baseline == 0 && m.state.Baseline != 0 { // Redis has lost it
		a.State, next, ok = m.state, m.state, true
	}
	if ok {
		m.proposal = Proposal{Version: a.Version, State: next, Used: a.Sample.Counts, Until: a.Receipt.At}
	}
	if !m.engaged() && a.State.Phase != Open {
		m.asked = false
		m.exemptUnlike(a.State.Troubled)
	}
	if m.state.Phase == Measuring && a.State.Phase == Open { // the queues must not all start at once
		m.brake = brake{since: now}
	}
	m.asked = m.asked && a.Granted < m.need
	m.pending, m.idle, m.alone = false, false, nil
	m.state, m.receipt, m.members = a.State, a.Receipt, max(1, a.Sample.Members)
	m.granted, m.grantedAt = a.Granted, m.reportedAt
	m.others = max(0, a.Sample.Running+a.Sample.Queued-m.sent.Running-m.sent.Queued)
	m.weight.follow(a, m.slots(), m.members, now)
	if m.brake.excused = 0; m.brake.on() && float64(a.Sample.Late) < harmless+m.state.Rate*m.state.Baseline {
		m.brake.excused = m.sent.Running + 1
	}
	m.review(now)
}
