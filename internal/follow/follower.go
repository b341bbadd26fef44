package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/writes"
)

const (
	// tick is how often the lease is renewed, the position saved and the lag measured.
	tick = store.RenewEvery
	// standbyEvery, with the life of the lease, lets another instance take over in 3 s.
	standbyEvery = time.Second
	// The pause after a failure grows from the one to the other.
	shortestRetry = 250 * time.Millisecond
	longestRetry  = 5 * time.Second
	// checkTimeout bounds the first look at the database.
	checkTimeout = 30 * time.Second
	// A lag of warnLag is logged, and so is a failure, at most once in warnEvery. A few failures
	// that differ can come sooner, since the first is often only a symptom.
	warnLag       = 10 * time.Second
	warnEvery     = 30 * time.Second
	failuresBurst = 5
)

// A follower is one call of Follow.
type follower[T any] struct {
	source Source[T]
	caches map[string]*writes.Namespace
	shared shared
	log    *slog.Logger

	rows     atomic.Uint64
	failures *rate.Limiter

	mu     sync.Mutex
	status Status
	// logged is the text of the latest failure in the log.
	logged   string
	loggedAt time.Time
}

// Run follows a database until ctx ends, and then returns nil. It returns an error only
// if the Source's Check refuses, or the client is closed.
func Run[T any](ctx context.Context, client *writes.Registry, rules *Rules, source Source[T], opts Options) error {
	f, err := newFollower(client, rules, source, opts)
	if err != nil {
		return err
	}
	work, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(client.Ctx, cancel)()
	var reporter sync.WaitGroup
	defer reporter.Wait()
	defer cancel()
	reporter.Go(func() { f.report(work, opts.OnStatus) })

	if err := f.check(work); err != nil {
		return err
	}
	if f.takeTurns(work); ctx.Err() == nil {
		return errs.ErrClosed
	}
	return nil
}

func newFollower[T any](client *writes.Registry, rules *Rules, source Source[T], opts Options) (*follower[T], error) {
	if client == nil {
		return nil, errors.New("the client is nil")
	}
	name, err := NameOf(opts)
	if err != nil {
		return nil, err
	}
	f := &follower[T]{
		source: source, caches: map[string]*writes.Namespace{}, shared: &inMemory{},
		log: client.Store.Logger.With("database", source.Database()), failures: rate.NewLimiter(rate.Every(warnEvery), failuresBurst),
	}
	if client.Fleet.Shared() {
		f.shared = newInRedis(client.Store, name, source.Database(), rules)
	}
	for _, t := range rules.Tables {
		for _, r := range t.rules {
			if err := client.With(r.cache, func(n *writes.Namespace) error { f.caches[r.cache] = n; return nil }); errors.Is(err, errs.ErrClosed) {
				return nil, err
			} else if err != nil {
				return nil, &RuleError{r.index, fmt.Errorf("cache: %w", err)}
			}
		}
	}
	return f, nil
}

// check returns once the database has answered, or ctx has ended.
func (f *follower[T]) check(ctx context.Context) error {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, checkTimeout)
		err := f.source.Check(attempt)
		if cancel(); ctx.Err() != nil {
			return nil
		}
		if isPermanent(err) {
			return err
		}
		if f.noteFailure(err); err == nil || !tasks.Sleep(ctx, tasks.RetryAfter(time.Since(began), shortestRetry, longestRetry)) {
			return nil
		}
	}
}

// takeTurns works whenever this instance gets the lease, until ctx ends.
func (f *follower[T]) takeTurns(ctx context.Context) {
	for workedAt := time.Now(); ctx.Err() == nil; {
		pause := tasks.Spread(standbyEvery)
		saved, taken, err := f.shared.load()
		held := false
		if f.noteCaughtUp(saved.caughtUp); err == nil && !taken {
			held, err = f.shared.hold()
		}
		switch {
		case err != nil:
			err = fmt.Errorf("asking Redis for the lease: %w", err)
		case !held:
			workedAt = time.Now()
		default:
			s := &session[T]{follower: f, reached: saved}
			if err = s.run(ctx); s.worked {
				workedAt = time.Now()
			}
			// The fault may be this instance's alone, so after a few attempts others get theirs.
			failingFor := time.Since(workedAt)
			if pause = tasks.RetryAfter(failingFor, shortestRetry, longestRetry); failingFor > store.LeaseLife || errors.Is(err, errSilent) {
				f.shared.release()
				pause += standbyEvery
			}
		}
		if ctx.Err() == nil {
			f.noteFailure(err)
		}
		tasks.Sleep(ctx, pause)
	}
	f.shared.release()
}

// noteFailure takes nil for a success.
func (f *follower[T]) noteFailure(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.status.Err = err; err != nil && (err.Error() != f.logged || time.Since(f.loggedAt) >= warnEvery) && f.failures.Allow() {
		f.logged, f.loggedAt = err.Error(), time.Now()
		f.log.Error("levee: the database is not being followed in full", "error", err)
	}
}

func (f *follower[T]) noteCaughtUp(at time.Time) {
	f.update(func(s *Status) {
		if at.After(s.CaughtUp) {
			s.CaughtUp = at
		}
	})
}

func (f *follower[T]) update(change func(*Status)) Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.status)
	return f.status
}

// report has a goroutine of its own, so that a slow OnStatus holds nothing up.
func (f *follower[T]) report(ctx context.Context, onStatus func(Status)) {
	began, warnings := time.Now(), rate.Sometimes{Interval: warnEvery}
	for tasks.Sleep(ctx, tick) {
		status := f.update(func(s *Status) { s.Rows, s.Lag = f.rows.Load(), max(0, time.Since(cmp.Or(s.CaughtUp, began))) })
		if status.Lag >= warnLag {
			warnings.Do(func() {
				f.log.Warn("levee: invalidations are behind the database", "lag", status.Lag.Round(time.Second))
			})
		}
		if onStatus != nil {
			onStatus(status)
		}
	}
}
