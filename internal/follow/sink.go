package follow

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/writes"
)

// A Sink takes what a Stream reads. It is safe for concurrent use.
type Sink[T any] struct {
	caches map[string]*writes.Namespace // by name
	rows   *atomic.Uint64
	fault  func(error)
	// filled tells the writer that there may be a batch, and emptied the Stream that
	// there is room.
	filled, emptied chan struct{}
	// used is set whenever the database has said something.
	used atomic.Bool

	mu    sync.Mutex
	batch batch[T]
	at    Position
	// transaction is the latest to begin, and listed says that the batch has it.
	transaction   T
	begun, listed bool
	// end is where the log ended at endedAt, until the Stream has passed it.
	end     Position
	endedAt time.Time
}

func newSink[T any](caches map[string]*writes.Namespace, rows *atomic.Uint64, fault func(error)) *Sink[T] {
	return &Sink[T]{caches: caches, rows: rows, fault: fault, filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
}

// Begin says that what follows is not to be written until a transaction is visible.
func (s *Sink[T]) Begin(transaction T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transaction, s.begun, s.listed = transaction, true, false
}

// Row takes a row as it was before and after a change, each with the values of the
// Table's Columns, and nil if there was no such row. It keeps neither slice. It blocks
// while the batch is full, and fails only if ctx ends meanwhile.
//
// A value of the Kind Unknown clears the caches whose rules need it. If it is part of a
// key after the change, their Bloom filters are rebuilt too.
func (s *Sink[T]) Row(ctx context.Context, t *Table, before, after []Value) error {
	s.rows.Add(1)
	s.mu.Lock()
	s.listTransaction()
	for i := range t.rules {
		r := &t.rules[i]
		if before != nil {
			s.batch.apply(r, s.caches[r.cache], before, false)
		}
		if after != nil {
			s.batch.apply(r, s.caches[r.cache], after, true)
		}
	}
	for s.batch.size >= batchSize {
		s.mu.Unlock()
		s.wakeWriter()
		select {
		case <-s.emptied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		s.mu.Lock()
	}
	s.mu.Unlock()
	return nil
}

// Reset says that any row of a table may have changed, as by TRUNCATE. Its caches are
// cleared and their Bloom filters rebuilt. The cause is for the log.
func (s *Sink[T]) Reset(t *Table, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range t.rules {
		s.reset(s.caches[r.cache], cause)
	}
}

// Gap is Reset for every table.
func (s *Sink[T]) Gap(cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cache := range s.caches {
		s.reset(cache, cause)
	}
}

func (s *Sink[T]) reset(cache *writes.Namespace, cause string) {
	s.listTransaction()
	c := s.batch.changesOf(cache)
	c.clear, c.rebuild, c.loss = true, true, cause
}

func (s *Sink[T]) listTransaction() {
	if s.begun && !s.listed {
		s.batch.transactions, s.listed = append(s.batch.transactions, s.transaction), true
		s.batch.size++
	}
}

// Advance says that the Sink has been given everything up to a position, at which a
// Stream could begin. It comes after each transaction, and whenever else the log has moved
// on. Writes wait for it, or for a full batch.
func (s *Sink[T]) Advance(to Position) {
	s.mu.Lock()
	s.at, s.batch.position = to, to
	s.mu.Unlock()
	s.wakeWriter()
}

// Fault says what is wrong with a Stream that goes on all the same, as for a table that is
// gone, or with nil that nothing is. It is logged, and shown in the Status.
func (s *Sink[T]) Fault(err error) { s.fault(err) }

// noteEnd takes where the log ended at some time, unless the Stream has yet to pass
// an earlier such place.
func (s *Sink[T]) noteEnd(end Position, at time.Time) {
	s.mu.Lock()
	if s.endedAt.IsZero() {
		s.end, s.endedAt = end, at
	}
	s.mu.Unlock()
	s.wakeWriter()
}

func (s *Sink[T]) wakeWriter() {
	s.used.Store(true)
	signal(s.filled)
}

// take waits for a batch, which may have nothing to write.
func (s *Sink[T]) take(ctx context.Context, covers func(at, end Position) bool) (b batch[T], err error) {
	select {
	case <-s.filled:
	case <-ctx.Done():
		return b, context.Cause(ctx)
	}
	defer signal(s.emptied)
	s.mu.Lock()
	defer s.mu.Unlock()
	b, s.batch, s.listed = s.batch, batch[T]{}, false
	if !s.endedAt.IsZero() && s.at != "" && covers(s.at, s.end) {
		b.caughtUp, s.endedAt = s.endedAt, time.Time{}
	}
	return b, nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
