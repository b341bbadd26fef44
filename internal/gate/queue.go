package gate

import (
	"slices"
	"time"

	"github.com/leveecache/levee/internal/limit"
	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/mono"
)

const (
	// QueueCapacity bounds the jobs that wait in one class of one Queue.
	QueueCapacity = 32768

	// mergeWait is the longest that a job waits for a running batch to end, so
	// that others can join it. With none running it waits for nothing.
	mergeWait = 4 * time.Millisecond

	// A Queue is overrun for this long after it has lost a job that had waited
	// at least longWait. It then starts the newest jobs first, or each would get
	// its slot just as its callers gave up, and nobody would be answered.
	overrunFor = time.Second
	longWait   = 50 * time.Millisecond

	// maxTurns is the most uses of one slot that Room counts on.
	maxTurns = 32
)

// QueueConfig describes the loads of one cache.
type QueueConfig[T any] struct {
	// Slots is the most of the Gate's that this Queue may hold.
	Slots    int
	MaxBatch int
	// Run runs a batch on a goroutine of its own, and must release the slot.
	Run func(batch []T, slot *Slot)
	// Shed is told of jobs that will not run. No lock is held.
	Shed func(jobs []T, cause error)
}

// A Queue holds the jobs of one cache until the Gate has a slot for them, and
// merges them into batches meanwhile.
type Queue[T any] struct {
	QueueConfig[T]
	gate  *Gate
	use   use
	lines [classes]list.List[*Ticket[T]]

	// loans are the nested jobs by who lends to them. Some may have left.
	loans map[*Slot][]*Ticket[T]

	overrunUntil mono.Time

	source    *limit.Source // nil without a fleet's limit
	limitedAt mono.Time     // when that last kept a job waiting
}

// A Ticket is a job's place in a Queue. It can be pushed again once its job has
// been run or shed.
type Ticket[T any] struct {
	Job T
	// MaxBatch, unless zero, is the largest batch that this job may be in.
	MaxBatch int
	// Urgent says that a caller waits for the job. Once it is pushed, use Promote.
	Urgent bool

	place    list.Node[*Ticket[T]]
	queuedAt mono.Time
	lenders  []*Slot
}

func (t *Ticket[T]) class() class {
	switch {
	case len(t.lenders) > 0:
		return nested
	case t.Urgent:
		return urgent
	}
	return background
}

// NewQueue adds a Queue to a Gate.
func NewQueue[T any](g *Gate, cfg QueueConfig[T]) *Queue[T] {
	q := &Queue[T]{QueueConfig: cfg, gate: g, loans: map[*Slot][]*Ticket[T]{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queues = append(g.queues, q)
	if g.member != nil {
		q.source = g.member.NewSource()
	}
	return q
}

// Push queues jobs together, so that they can share a batch. It reports whether
// any job has to wait.
func (q *Queue[T]) Push(tickets ...*Ticket[T]) (waiting bool) {
	var refused []T
	q.gate.mu.Lock()
	now := q.gate.Clock.Now()
	for _, t := range tickets {
		if q.lines[t.class()].Len() < QueueCapacity && !q.gate.closed {
			q.line(t, now)
		} else {
			refused = append(refused, t.Job)
		}
	}
	q.gate.pump()
	waiting = q.waiting() > 0
	q.gate.mu.Unlock()
	if len(refused) > 0 {
		q.Shed(refused, ErrQueueFull)
	}
	return waiting
}

// Room estimates how many more jobs could start within a time. It counts on slots
// coming free only if one has within that time, and at half the pace of that one.
func (q *Queue[T]) Room(within time.Duration) int {
	g := q.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	turns, now := 1, g.Clock.Now()
	if now.Sub(q.use.releasedAt) < within {
		turns += int(min(within/(2*q.use.heldFor+1), maxTurns))
	}
	calls := min(q.Slots, g.Slots-max(0, g.use.all-q.use.all), QueueCapacity)*turns - q.use.all
	if q.source != nil {
		calls = min(calls, g.member.Room(q.source, now))
	}
	if g.limiter != nil {
		calls = min(calls, int(g.limiter.Tokens()))
	}
	return min(min(calls, QueueCapacity)*min(q.MaxBatch, QueueCapacity), QueueCapacity) - q.waiting()
}

func (q *Queue[T]) line(t *Ticket[T], now mono.Time) {
	t.queuedAt, t.place.Value = now, t
	q.lines[t.class()].PushBack(&t.place)
	for _, s := range t.lenders {
		q.loans[s] = append(q.loans[s], t)
	}
	q.gate.alarm.Set(now.Add(q.gate.Timeout))
	q.count()
}

// count tells the fleet's limit how many jobs wait.
func (q *Queue[T]) count() {
	if q.source != nil {
		q.source.Waiting = q.waiting()
	}
}

// Promote says that a caller waits for the job, whether or not that is queued
// yet. If the caller is a loader, lender is its slot.
func (q *Queue[T]) Promote(t *Ticket[T], lender *Slot) {
	q.gate.mu.Lock()
	defer q.gate.mu.Unlock()
	was := t.class()
	t.Urgent = true
	if lender != nil && !slices.Contains(t.lenders, lender) {
		t.lenders = append(t.lenders, lender)
	}
	if !t.place.Listed() {
		return
	}
	if t.class() != was {
		t.place.Remove()
		q.line(t, q.gate.Clock.Now())
	} else if lender != nil {
		q.loans[lender] = append(q.loans[lender], t)
	}
	q.gate.pump()
}

// Cancel takes a job out of the Queue, and reports whether it was in it.
func (q *Queue[T]) Cancel(t *Ticket[T]) bool {
	q.gate.mu.Lock()
	defer q.gate.mu.Unlock()
	return q.lose(t, q.gate.Clock.Now())
}

func (q *Queue[T]) lose(t *Ticket[T], now mono.Time) bool {
	if t.place.Listed() && t.Urgent && now.Sub(t.queuedAt) >= longWait {
		q.overrunUntil = now.Add(overrunFor)
		if q.source != nil {
			q.gate.member.Lose(q.source, now.Sub(t.queuedAt))
		}
	}
	defer q.count()
	return t.place.Remove()
}

// first returns the job of a class whose turn it is. There must be one.
func (q *Queue[T]) first(c class, now mono.Time) *Ticket[T] {
	oldest := q.lines[c].Front()
	if now < q.overrunUntil && now.Sub(oldest.queuedAt) >= longWait {
		return q.lines[c].Back()
	}
	return oldest
}

func (q *Queue[T]) waiting() (n int) {
	for c := range classes {
		n += q.lines[c].Len()
	}
	return n
}

func (q *Queue[T]) start(c class, now mono.Time) bool {
	if q.lines[c].Len() == 0 {
		if c == nested && len(q.loans) > 0 {
			clear(q.loans)
		}
		return false
	}
	first, lender := q.next(c, now)
	if first == nil || !q.gate.takeToken(now) {
		return false
	}
	slot := &Slot{gate: q.gate, queueUse: &q.use, class: c, lender: lender, takenAt: now}
	q.use.add(c, 1)
	if lender != nil {
		lender.lent = true
	} else {
		q.gate.use.add(c, 1)
	}
	batch := q.takeBatch(first, now)
	if q.count(); q.source != nil && lender == nil { // the lender's call covers a nested one
		slot.counted = true
		q.gate.member.Take(&slot.call, q.source, len(batch), now)
	}
	q.gate.Tasks.Go(func() { q.Run(batch, slot) })
	return true
}

// next returns a ticket that can start now, and the slot that it borrows.
func (q *Queue[T]) next(c class, now mono.Time) (first *Ticket[T], lender *Slot) {
	// Idle loaders do not count here, or capped caches could block each other.
	if c == nested && q.use.all-q.use.idle < q.Slots {
		if first, lender = q.nextLoan(); first != nil {
			return first, lender
		}
	}
	if !q.use.room(q.Slots, c) || !q.gate.use.room(q.gate.Slots, c) || !q.admitted(now) {
		return nil, nil
	}
	first = q.first(c, now)
	if ripe := q.lines[c].Front().queuedAt.Add(mergeWait); q.use.all > 0 && now < ripe && q.waiting() < q.maxBatch(first) {
		q.gate.alarm.Set(ripe)
		return nil, nil
	}
	return first, nil
}

func (q *Queue[T]) nextLoan() (*Ticket[T], *Slot) {
	for s, tickets := range q.loans {
		for len(tickets) > 0 && !tickets[0].place.Listed() {
			tickets = tickets[1:]
		}
		if q.loans[s] = tickets; len(tickets) == 0 || s.released {
			delete(q.loans, s)
		} else if !s.lent {
			return tickets[0], s
		}
	}
	return nil, nil
}

// admitted reports whether the fleet's limit lets a job start.
func (q *Queue[T]) admitted(now mono.Time) bool {
	if q.source == nil || q.gate.member.Admits(q.source, now) {
		return true
	}
	q.limitedAt = now
	q.gate.alarm.Set(q.gate.member.RetryAt())
	return false
}

func (q *Queue[T]) maxBatch(t *Ticket[T]) int {
	if t.MaxBatch > 0 {
		return min(t.MaxBatch, q.MaxBatch)
	}
	return q.MaxBatch
}

// takeBatch removes first and as many other jobs as may go with it.
func (q *Queue[T]) takeBatch(first *Ticket[T], now mono.Time) []T {
	most := q.maxBatch(first)
	batch := append(make([]T, 0, min(most, q.waiting())), first.Job)
	first.place.Remove()
	for c := range classes {
		for q.lines[c].Len() > 0 && len(batch) < most {
			t := q.first(c, now)
			if q.maxBatch(t) != most {
				break // keys that failed recently are batched apart from the others
			}
			batch = append(batch, t.Job)
			t.place.Remove()
		}
	}
	return batch
}

func (q *Queue[T]) shedExpired(now mono.Time) {
	var expired []T
	for c := range classes {
		for t := range q.lines[c].All() {
			if deadline := t.queuedAt.Add(q.gate.Timeout); deadline > now {
				q.gate.alarm.Set(deadline)
				break
			}
			expired = append(expired, t.Job)
			q.lose(t, now)
		}
	}
	if len(expired) == 0 {
		return
	}
	cause := ErrQueueTimeout
	if q.limitedAt.Add(q.gate.Timeout) >= now {
		cause = ErrFleetLimit
	}
	q.gate.Tasks.Go(func() { q.Shed(expired, cause) })
}
