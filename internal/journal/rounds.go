package journal

import (
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// maxNames keeps one script call short.
	maxNames = 1000
	// retryGap is the most time for which a failed Sync also fails those that follow.
	retryGap = 50 * time.Millisecond
)

// rounds lets a Feed visit its journal from one goroutine at a time. All that is
// asked for during one visit is done together in the next.
type rounds struct {
	waiting []*Round // the first is under way
	// failed stands for every Sync until retryAt, unless its node comes up or goes down.
	failed        *Round
	retryAt       mono.Time
	failedWhileUp bool
}

type request struct {
	names, lookups []string
	reset          bool
}

// A Round is a visit to the journal. The nil Round has nothing to wait for.
type Round struct {
	request
	done chan struct{}
	err  error
}

var ended = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

var unavailable = &Round{done: ended, err: store.ErrUnavailable}

// Done is closed when the Round has ended.
func (r *Round) Done() <-chan struct{} {
	if r == nil {
		return ended
	}
	return r.done
}

// Wait returns the Round's outcome.
func (r *Round) Wait() error {
	if r == nil {
		return nil
	}
	<-r.done
	return r.err
}

// Sync fetches what is new in the journal, and looks names up, in a visit that
// starts after the call.
func (f *Feed) Sync(lookups ...string) *Round {
	f.mu.Lock()
	defer f.mu.Unlock()
	if refused := f.refusal(); refused != nil {
		return refused
	}
	for ; len(lookups) > maxNames; lookups = lookups[maxNames:] {
		f.ask(request{lookups: lookups[:maxNames]})
	}
	return f.ask(request{lookups: lookups})
}

// Check is Sync, unless a visit is already under way.
func (f *Feed) Check() *Round {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.waiting) > 0 {
		return f.waiting[0]
	}
	if refused := f.refusal(); refused != nil {
		return refused
	}
	return f.ask(request{})
}

// refusal returns a Round that has failed, if a new one would too.
func (f *Feed) refusal() *Round {
	switch up := f.store.Up(f.key); {
	case !up && !f.reachesCopy():
		return unavailable
	case f.failed != nil && up == f.failedWhileUp && f.store.Clock.Now() < f.retryAt:
		return f.failed
	}
	return nil
}

// Write writes at most maxNames names to the journal, and syncs.
func (f *Feed) Write(names []string) *Round {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ask(request{names: names})
}

// Reset makes the journal anew, which counts as a write of every name.
func (f *Feed) Reset() *Round {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ask(request{reset: true})
}

func (f *Feed) ask(r request) *Round {
	n := len(f.waiting)
	if n <= 1 || len(f.waiting[n-1].names)+len(f.waiting[n-1].lookups) >= maxNames {
		f.waiting = append(f.waiting, &Round{done: make(chan struct{})})
	}
	round := f.waiting[len(f.waiting)-1]
	round.names, round.lookups, round.reset = append(round.names, r.names...), append(round.lookups, r.lookups...), round.reset || r.reset
	if n == 0 {
		f.tasks.Go(f.makeRounds)
	}
	return round
}

func (f *Feed) makeRounds() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.waiting) > 0 {
		round := f.waiting[0]
		f.mu.Unlock()
		err := f.exchange(round.request)
		f.mu.Lock()
		ending := f.waiting[:1]
		if f.failed = nil; err != nil { // all of them, or writes would queue behind a frozen Redis
			ending = f.waiting
			f.failed, f.failedWhileUp, f.retryAt = round, f.store.Up(f.key), f.store.Clock.Now().Add(tasks.Spread(retryGap))
		}
		for _, r := range ending {
			r.request, r.err = request{}, err
			close(r.done)
		}
		f.waiting = f.waiting[len(ending):]
	}
}
