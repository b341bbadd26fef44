package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/writes"
)

const (
	// After silentTicks in which the database has said nothing, another instance gets its turn.
	// They are counted, because time in which this process could not run is not the database's.
	silentTicks = 5
	// endTimeout is for one connection that is silent while the others work.
	endTimeout = 10 * time.Second
	// Writing pauses at maxUnconfirmed, well before a cache would give up on its replays and
	// clear itself. Until then, a master that is down holds up no other master's keys.
	maxUnconfirmed = 50 * writes.Window
	replayPoll     = 10 * time.Millisecond
)

var errSilent = errors.New("the database has stopped answering this instance")

// SkipVisibility is set by the test that shows what happens without that wait.
var SkipVisibility bool

// A session is one turn at work: from opening a Stream to its first failure.
type session[T any] struct {
	*follower[T]
	sink   *Sink[T]
	stream Stream[T]
	from   Position

	// These are guarded by the follower's lock. Redis has confirmed the writes up to reached.
	// saved is the latest position to be saved and stored the one before it, but neither is
	// ever from, which may be of a log that is gone.
	reached       progress
	saved, stored Position
	// worked says that the Stream has caught up at some time.
	worked bool
}

// run returns why the session ended.
func (s *session[T]) run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	start := func(work func(context.Context) error) { workers.Go(func() { stop(work(ctx)) }) }

	s.from = s.reached.position
	s.sink = newSink[T](s.caches, &s.rows, s.noteFailure)
	start(s.keepLease) // opening can take long
	stream, err := s.source.Open(ctx, s.from, s.sink)
	if err != nil {
		stop(err)
		workers.Wait()
		return context.Cause(ctx)
	}
	s.stream = stream
	s.log.Info("levee: following the database")
	s.update(func(status *Status) { status.Active, status.Err = true, nil })
	start(stream.Read)
	start(s.write)
	start(s.confirm)
	start(s.watch)
	workers.Wait()
	s.update(func(status *Status) { status.Active = false })
	if held, _ := s.shared.hold(); held {
		_ = s.save() // without it, the next session repeats a little
	}
	stream.Close()
	return context.Cause(ctx)
}

// keepLease renews the lease and saves the position, and waits for nothing but Redis.
func (s *session[T]) keepLease(ctx context.Context) error {
	for heldAt := time.Now(); tasks.Sleep(ctx, tick); {
		switch held, err := s.shared.hold(); {
		case err != nil && time.Since(heldAt) > store.LeaseLife:
			return fmt.Errorf("renewing the lease: %w", err)
		case err != nil:
		case !held:
			return errLeaseLost
		default:
			heldAt = time.Now()
			if err := s.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session[T]) save() error {
	s.mu.Lock()
	reached := s.reached
	s.mu.Unlock()
	if err := s.shared.save(reached); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if reached.position != s.from {
		s.stored, s.saved = s.saved, reached.position
	}
	return nil
}

// confirm lets the database forget its log, and measures the lag. It stays one save
// behind, so that a failover of Redis that undoes the latest leaves no gap.
func (s *session[T]) confirm(ctx context.Context) error {
	for {
		s.mu.Lock()
		stored := s.stored
		s.mu.Unlock()
		if err := s.stream.Confirm(ctx, stored); err != nil {
			return err
		}
		query, cancel := context.WithTimeout(ctx, endTimeout)
		askedAt := time.Now()
		end, err := s.stream.End(query)
		if cancel(); err != nil {
			return err
		}
		if s.sink.noteEnd(end, askedAt); !tasks.Sleep(ctx, tick) {
			return nil
		}
	}
}

// watch fails if the Stream neither reads nor answers.
func (s *session[T]) watch(ctx context.Context) error {
	for silent := 0; tasks.Sleep(ctx, tick); {
		if silent++; s.sink.used.Swap(false) {
			silent = 0
		}
		if silent == silentTicks {
			return errSilent
		}
	}
	return nil
}

// write makes the writes of one batch after another.
func (s *session[T]) write(ctx context.Context) error {
	var written progress
	for {
		b, err := s.sink.take(ctx, s.stream.Covers)
		if err == nil && len(b.transactions) > 0 && !SkipVisibility {
			err = s.stream.AwaitVisible(ctx, b.transactions)
		}
		if err == nil {
			err = s.awaitRoom(ctx)
		}
		if err == nil {
			err = b.write()
		}
		if err != nil {
			return err
		}
		written = progress{cmp.Or(b.position, written.position), cmp.Or(b.caughtUp, written.caughtUp)}
		s.noteWritten(&b, written)
	}
}

func (s *session[T]) awaitRoom(ctx context.Context) error {
	for s.unconfirmed() > maxUnconfirmed {
		if !tasks.Sleep(ctx, replayPoll) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// unconfirmed counts the writes that the caches have yet to replay. They are lost if the
// process dies, so the position waits for them.
func (s *session[T]) unconfirmed() (total int) {
	for _, cache := range s.caches {
		total += cache.PendingReplays()
	}
	return total
}

func (s *session[T]) noteWritten(b *batch[T], written progress) {
	confirmed := s.unconfirmed() == 0
	s.update(func(status *Status) {
		for _, c := range b.caches {
			if c.rebuild {
				status.Resets++
			}
		}
		if confirmed && written.position != "" {
			s.reached.position = written.position
		}
		if confirmed && !written.caughtUp.IsZero() {
			s.reached.caughtUp, status.CaughtUp, s.worked = written.caughtUp, written.caughtUp, true
		}
	})
}
