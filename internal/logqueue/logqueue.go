// Package logqueue takes a user's log handler off the goroutines that serve
// reads. A handler can block, on a full pipe or on the network.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// capacity is how many records wait for the handler. levee logs only changes of
// state, so more means that the handler is stuck.
const capacity = 256

// A Queue passes records on in order, from a goroutine that runs only while
// there are some.
type Queue struct {
	handler slog.Handler

	mu      sync.Mutex
	waiting []entry
	dropped int
	idle    chan struct{} // nil unless the goroutine runs; closed when it ends
}

type entry struct {
	handler slog.Handler
	record  slog.Record
}

// New returns a Queue in front of a logger.
func New(logger *slog.Logger) *Queue { return &Queue{handler: logger.Handler()} }

// Logger returns a logger that never waits.
func (q *Queue) Logger() *slog.Logger { return slog.New(front{q, q.handler}) }

// Flush waits until the records so far are handled, or for the limit.
func (q *Queue) Flush(limit time.Duration) {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(limit):
		}
	}
}

func (q *Queue) add(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == capacity {
		q.dropped++
		return
	}
	if q.waiting = append(q.waiting, e); q.idle == nil {
		q.idle = make(chan struct{})
		go q.drain()
	}
}

func (q *Queue) drain() {
	ctx := context.Background()
	for batch := q.take(); len(batch) > 0; batch = q.take() {
		for _, e := range batch {
			if e.handler.Enabled(ctx, e.record.Level) {
				_ = e.handler.Handle(ctx, e.record) // as slog.Logger does
			}
		}
	}
}

// take returns what waits. If that is nothing, the goroutine has to end.
func (q *Queue) take() []entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.waiting
	if q.dropped > 0 {
		record := slog.NewRecord(time.Now(), slog.LevelWarn, "levee: the log handler is too slow; records were dropped", 0)
		record.AddAttrs(slog.Int("records", q.dropped))
		batch = append(batch, entry{q.handler, record})
	}
	if q.waiting, q.dropped = nil, 0; len(batch) == 0 {
		close(q.idle)
		q.idle = nil
	}
	return batch
}

// front is the handler that levee's own code sees.
type front struct {
	queue *Queue
	next  slog.Handler
}

// Enabled leaves the question to the Queue's goroutine, since the answer comes
// from the user's code too.
func (front) Enabled(context.Context, slog.Level) bool { return true }

func (f front) Handle(_ context.Context, record slog.Record) error {
	f.queue.add(entry{f.next, record.Clone()})
	return nil
}

func (f front) WithAttrs(attrs []slog.Attr) slog.Handler {
	return front{f.queue, f.next.WithAttrs(attrs)}
}

func (f front) WithGroup(name string) slog.Handler { return front{f.queue, f.next.WithGroup(name)} }
