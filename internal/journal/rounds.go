package journal

import (
	"context"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// maxNames keeps one script call short.
const maxNames = 1000

// rounds lets a Ledger visit its journal from one goroutine at a time. All that
// is asked for during one visit is done together in the next.
type rounds struct {
	roundMu   sync.Mutex
	waiting   []*Round
	visiting  bool
	following bool
	onEpoch   func(epoch uint64)

	// Owned by the goroutine that visits.
	known   uint64
	witness store.Mark
}

// A Round is a visit to the journal that starts after it was asked for.
type Round struct {
	exchange store.Exchange
	done     chan struct{}
	err      error
}

// VerifyEvery is how often to check a mirror that is trusted for maxAge.
func VerifyEvery(maxAge time.Duration) time.Duration {
	return min(time.Second, max(maxAge/3, 10*time.Millisecond))
}

// Follow keeps the Ledger current until ctx ends, whether or not anyone asks.
// It calls onEpoch, unless that is nil, when the journal has been made anew.
func (l *Ledger) Follow(ctx context.Context, every time.Duration, onEpoch func(epoch uint64)) {
	l.roundMu.Lock()
	l.following, l.onEpoch = true, onEpoch
	l.roundMu.Unlock()
	l.tasks.Go(func() {
		for l.Sync(); tasks.Sleep(ctx, every); {
			l.Sync()
		}
	})
}

var unavailable = &Round{err: store.ErrUnavailable}

// Sync fetches what is new in the journal.
func (l *Ledger) Sync() *Round {
	if !l.store.Up(l.key) {
		return unavailable
	}
	return l.ask(nil, false)
}

// Write writes names to the journal, and syncs.
func (l *Ledger) Write(names []string) *Round { return l.ask(names, false) }

// Reset makes the journal anew, which counts as a write of every name.
func (l *Ledger) Reset() *Round { return l.ask(nil, true) }

func (l *Ledger) ask(names []string, reset bool) *Round {
	l.roundMu.Lock()
	defer l.roundMu.Unlock()
	if n := len(l.waiting); n == 0 || len(names) > 0 && len(l.waiting[n-1].exchange.Names) >= maxNames {
		l.waiting = append(l.waiting, &Round{done: make(chan struct{})})
	}
	round := l.waiting[len(l.waiting)-1]
	round.exchange.Names = append(round.exchange.Names, names...)
	round.exchange.Reset = round.exchange.Reset || reset
	if !l.visiting {
		l.visiting = true
		l.tasks.Go(l.visit)
	}
	return round
}

func (l *Ledger) visit() {
	l.roundMu.Lock()
	defer l.roundMu.Unlock()
	for len(l.waiting) > 0 {
		round, following, onEpoch := l.waiting[0], l.following, l.onEpoch
		l.waiting = l.waiting[1:]
		l.roundMu.Unlock()
		round.err = l.exchange(round.exchange, following, onEpoch)
		close(round.done)
		l.roundMu.Lock()
		if round.err != nil { // or writes would queue behind a frozen Redis
			for _, behind := range l.waiting {
				behind.err = round.err
				close(behind.done)
			}
			l.waiting = nil
		}
	}
	l.visiting = false
}

func (l *Ledger) exchange(x store.Exchange, following bool, onEpoch func(uint64)) error {
	before := l.View().Stamp
	x.Known, x.Witness = l.known, l.witness
	if following {
		x.After = &before
	}
	update, err := Read(l.store, l.key, x)
	if err != nil {
		return err
	}
	l.known, l.witness = update.Stamp.Sequence, update.Witness
	if following {
		l.apply(update)
	}
	if update.Anew && before.Epoch != 0 && onEpoch != nil {
		onEpoch(update.Stamp.Epoch)
	}
	return nil
}

// Wait returns the Round's outcome. The nil Round has nothing to wait for.
func (r *Round) Wait() error {
	if r == nil {
		return nil
	}
	if r.done != nil {
		<-r.done
	}
	return r.err
}
