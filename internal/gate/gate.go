// Package gate stands in front of the origin. A Gate hands out an instance's
// load slots to the Queues of its caches, and a Breaker holds back the loads of
// a cache whose origin is failing, or of a key that is loaded too often.
package gate

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/limit"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/tasks"
)

// The reasons for which a job is shed.
var (
	ErrQueueFull    = errors.New("the queue for load slots is full")
	ErrQueueTimeout = errors.New("no load slot came free within QueueTimeout")
	// ErrFleetLimit is an ErrQueueTimeout of a job that the fleet's limit kept waiting.
	ErrFleetLimit = fmt.Errorf("the fleet's load limit was reached, and %w", ErrQueueTimeout)
)

// Config holds a Gate's limits.
type Config struct {
	Slots int
	// PerSecond limits how fast slots are handed out, unless it is zero.
	PerSecond float64
	// Timeout is the longest that a job waits.
	Timeout time.Duration
	Clock   mono.Clock
	Tasks   *tasks.Group

	// InFleet makes the Gate keep to the fleet's limit, and to Ceiling unless that is zero.
	InFleet bool
	Ceiling int
	// Send starts an exchange, which ends in Answered or Unanswered, and must not wait.
	// It may be set until the first job. If it is nil, the instance is the whole fleet.
	Send   func(limit.Report)
	Logger *slog.Logger
}

// A Gate bounds the loader calls of an instance. Waiting costs no goroutine: a
// job is a ticket in a list until a slot is free for it.
type Gate struct {
	Config
	limiter *rate.Limiter

	mu     sync.Mutex
	use    use
	queues []queue
	turn   int // the queue that is served first, so that none starves
	alarm  *mono.Alarm
	closed bool
	fleet
}

// queue is a Queue of any type of job. Its methods need the Gate's lock.
type queue interface {
	// start starts one batch of the given class, if it can.
	start(class class, now mono.Time) bool
	shedExpired(now mono.Time)
	waiting() int
}

// A class is a job's priority.
type class uint8

const (
	nested     class = iota // a loader waits for it, and lends it a slot
	urgent                  // a caller waits for it
	background              // nobody waits for it
	classes
)

// use counts the slots that are taken.
type use struct {
	all, background int
	idle            int // their loaders wait for nested reads
	// When the latest was released, and how long it had been held.
	releasedAt mono.Time
	heldFor    time.Duration
}

// room reports whether a job may take one of the slots. Background work leaves
// half of them for callers who have yet to come.
func (u use) room(slots int, c class) bool {
	return u.all < slots && (c != background || u.background < max(1, slots/2))
}

func (u *use) add(c class, n int) {
	u.all += n
	if c == background {
		u.background += n
	}
}

// New returns an open Gate.
func New(cfg Config) *Gate {
	g := &Gate{Config: cfg}
	g.alarm = cfg.Clock.NewAlarm(g.ring)
	if cfg.PerSecond > 0 {
		// The burst covers the lateness of a timer and no more.
		g.limiter = rate.NewLimiter(rate.Limit(cfg.PerSecond), 1+int(min(cfg.PerSecond/100, 1e6)))
	}
	g.join()
	return g
}

// pump starts all that can start, the most pressing first.
func (g *Gate) pump() {
	if g.closed {
		return
	}
	now := g.Clock.Now()
	for c := range classes {
		for idle := 0; idle < len(g.queues); {
			idle++
			g.turn = (g.turn + 1) % len(g.queues)
			if g.queues[g.turn].start(c, now) {
				idle = 0
			}
		}
	}
	if g.member != nil {
		g.alarm.Set(g.member.DueAt())
	}
}

// takeToken spends from the rate limit, or sets the alarm for when it can.
func (g *Gate) takeToken(now mono.Time) bool {
	if g.limiter == nil || g.limiter.Allow() {
		return true
	}
	wait := min((1-g.limiter.Tokens())/g.PerSecond, 3600)
	g.alarm.Set(now.Add(time.Duration(wait*float64(time.Second)) + time.Microsecond))
	return false
}

func (g *Gate) ring() {
	g.mu.Lock()
	now := g.alarm.Rang()
	for _, q := range g.queues {
		q.shedExpired(now)
	}
	report, due := g.reportIfDue(now)
	g.pump()
	g.mu.Unlock()
	if due {
		g.send(report)
	}
}

// Load returns the number of slots taken and of jobs waiting.
func (g *Gate) Load() (running, waiting int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range g.queues {
		waiting += q.waiting()
	}
	return g.use.all, waiting
}

// Close sheds every job, now and from now on.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, q := range g.queues {
		q.shedExpired(mono.Never)
	}
	g.alarm.Stop()
}
