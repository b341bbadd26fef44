package local

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// The budget is divided again each time that a step of it has been put.
	steps = 128
	// Activity halves in halfLife, and also in halfLifeSteps, so that memory moves the
	// faster the more it is needed.
	halfLife      = 10 * time.Second
	halfLifeSteps = steps / 8
	leastActivity = 1e-3
	// A tier's limit is a tolerance'th below its share, so that it need not follow every
	// small change: a new limit restarts the tuning of otter's policy.
	tolerance = 64

	// The pause between sweeps doubles while nothing is put or freed, so that an idle
	// instance stays idle. It is at least restPerSweep times as long as a sweep takes.
	shortestPause = 5 * time.Second
	restPerSweep  = 20
)

// A Pool has the local tiers of one instance. It divides a budget among those that
// share it, and frees in all of them what can no longer be served.
type Pool struct {
	budget int64
	clock  mono.Clock
	tasks  *tasks.Group
	// unbalanced is the bytes put since the budget was last divided.
	unbalanced atomic.Int64
	// idle says that nothing has been put since the latest sweep began.
	idle atomic.Bool

	mu                sync.Mutex
	members           []*member
	balancedAt        mono.Time
	sweeper           *mono.Alarm
	pause, leastPause time.Duration
}

// A Member is a tier, and what a Pool needs to know of its cache.
type Member struct {
	Tier AnyTier
	// Shares says that the tier has no budget of its own.
	Shares bool
	// Reads counts the cache's reads so far.
	Reads func() uint64
	// Dead reports whether an entry will never be served again.
	Dead func(e *cached.Entry, now mono.Time) bool
}

// AnyTier is a Tier with keys of any type.
type AnyTier interface {
	Size() (entries int, bytes int64)
	setOnPut(func(bytes int64))
	limit() int64
	setLimit(bytes int64)
	slack() (bytes int64, worthFreeing bool)
	compact()
	removeIf(func(*cached.Entry) bool) (removed int)
}

type member struct {
	Member
	puts, putBytes atomic.Int64 // since the budget was last divided
	reads          uint64       // at that time
	activity       float64
}

// NewPool returns an empty Pool.
func NewPool(budget int64, clock mono.Clock, tasks *tasks.Group) *Pool {
	p := &Pool{budget: budget, clock: clock, tasks: tasks, leastPause: shortestPause}
	p.idle.Store(true)
	p.sweeper = clock.NewAlarm(func() { tasks.Go(p.sweep) })
	return p
}

// Add adds a tier that is not in use yet.
func (p *Pool) Add(tier Member) {
	m := &member{Member: tier}
	m.Tier.setOnPut(func(bytes int64) {
		if p.idle.Load() && p.idle.Swap(false) {
			p.sweepSoon()
		}
		if m.Shares {
			p.notePut(m, bytes)
		}
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = append(p.members, m)
}

// Close ends the sweeps.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweeper.Stop()
}

func (p *Pool) step() int64 { return max(p.budget/steps, 1) }

// notePut has the budget divided in the background. If that falls a step behind, the
// caller waits for it, so the tiers never outgrow their shares by more than two steps.
func (p *Pool) notePut(m *member, bytes int64) {
	m.puts.Add(1)
	m.putBytes.Add(bytes)
	switch total, step := p.unbalanced.Add(bytes), p.step(); {
	case total >= 2*step:
		p.balance(step)
	case total >= step && total-bytes < step:
		p.tasks.Go(func() { p.balance(step) })
	}
}

// balance divides the budget, if at least so many bytes have been put since the last time.
func (p *Pool) balance(least int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	put, now := p.unbalanced.Load(), p.clock.Now()
	if put < least {
		return
	}
	defer p.unbalanced.Add(-put)
	decay := math.Exp2(-float64(now.Sub(p.balancedAt))/float64(halfLife) - float64(put)/float64(halfLifeSteps*p.step()))
	p.balancedAt = now

	var (
		sharing []*member
		claims  []claim
	)
	budget := p.budget - 2*p.step()
	for _, m := range p.members {
		if m.Shares {
			sharing, claims = append(sharing, m), append(claims, m.claim(decay))
			slack, worthFreeing := m.Tier.slack()
			if budget -= slack; worthFreeing {
				p.tasks.Go(m.Tier.compact)
			}
		}
	}
	for i, share := range divide(max(budget, p.budget/2), claims) {
		switch tier, margin := sharing[i].Tier, share/tolerance; {
		case share >= claims[i].bytes: // far from its limit, otter keeps no record of hits, which is faster
			tier.setLimit(p.budget)
		case tier.limit() > share || tier.limit() < share-2*margin:
			tier.setLimit(max(share-margin, 1))
		}
	}
}

// claim asks for what the tier holds, and for room to grow as it last tried to. That room
// is more than the tolerance, so that a full tier which takes values keeps its limit.
func (m *member) claim(decay float64) claim {
	reads := m.Reads()
	m.activity, m.reads = m.activity*decay+float64(reads-m.reads)+float64(m.puts.Swap(0)), reads
	_, bytes := m.Tier.Size()
	if put := m.putBytes.Swap(0); put > 0 {
		bytes += max(put, 3*(bytes/tolerance))
	}
	return claim{bytes: bytes, activity: m.activity + leastActivity}
}

func (p *Pool) sweepSoon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause = 0
	p.sweeper.Set(p.clock.Now().Add(p.leastPause))
}

func (p *Pool) sweep() {
	p.mu.Lock()
	members, began := p.members, p.clock.Now()
	p.pause = 2 * min(max(p.pause, p.leastPause), mono.Forever/2)
	p.idle.Store(true)
	p.mu.Unlock()
	removed := 0
	for _, m := range members {
		removed += m.Tier.removeIf(func(e *cached.Entry) bool { return m.Dead(e, began) })
		m.Tier.compact()
	}
	p.balance(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.sweeper.Rang()
	if p.leastPause = max(shortestPause, restPerSweep*now.Sub(began)); removed > 0 {
		p.pause = 0
	}
	p.sweeper.Set(now.Add(max(p.pause, p.leastPause)))
}
