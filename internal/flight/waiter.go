package flight

import (
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/mono"
)

// NoWait is the MaxWait that fails a caller at once.
const NoWait = -mono.Forever - 1

var (
	errMaxWait = fmt.Errorf("%w: another caller's load outlasted MaxWait", errs.ErrOverloaded)
	errCycle   = errors.New("levee: loaders wait for each other in a cycle")
)

// A waiter is one caller's wait for one key. Its key's shard guards it.
type waiter struct {
	Request
	Answer
	caller  *Caller
	flight  *flight // nil once it is answered
	place   list.Node[*waiter]
	arrived tick
	timers  []*time.Timer

	// fallback is an old value to serve if the load fails.
	fallback Answer
	// heldBack is the result of a load that was not stored.
	heldBack       *cached.Entry
	holdBacks      uint8
	strict, inline bool // see readCase
}

// blockedLoader returns the loader that may wait for the key's load, or nil.
func (w *waiter) blockedLoader() *loader.Run {
	if w.Want&CachedOnly != 0 {
		return nil
	}
	return w.Loader
}

// withdraw ends the wait of a caller who has been cancelled.
func (t *Table) withdraw(w *waiter, err error) {
	t.locked(t.shardOf(w.Key), func(fx *effects) {
		if f := w.flight; f != nil {
			w.settle(Answer{Err: err})
			f.endIfUnwanted(fx)
		}
	})
}

// settle answers a waiter, which its caller may reuse at once.
func (w *waiter) settle(a Answer) {
	if w.fallback.Stale {
		held := w.flight.shard.fallbacks
		if delete(held[w.Key.ID], w); len(held[w.Key.ID]) == 0 {
			delete(held, w.Key.ID)
		}
	}
	if a.Entry != nil && a.Entry.Row != nil && w.arrived < w.flight.started {
		// A write of the row does not reach the index's flight, so no later caller may have it.
		a.Row = a.Entry.Row
	}
	w.leave()
	for _, t := range w.timers {
		t.Stop()
	}
	w.Answer = a
	if c := w.caller; c.pending.Add(-1) == 0 {
		c.done <- struct{}{}
	}
}

func (w *waiter) leave() {
	if f := w.flight; f != nil && f.load != nil && f.load.owner == w {
		f.load.owner = nil
	}
	w.place.Remove()
	w.flight = nil
}

// fail answers a waiter with its fallback, or else with the error.
func (t *Table) fail(w *waiter, err error) {
	if t.hasFallback(w) {
		w.settle(w.fallback)
	} else {
		w.settle(Answer{Err: err})
	}
}

func (t *Table) hasFallback(w *waiter) bool {
	e := w.fallback.Entry
	return e != nil && t.holds(e) && t.Policy.State(&e.Life, t.clock.Now()) != cached.Dead
}

// limitWait applies MaxWait to a waiter whose load is another caller's.
func (t *Table) limitWait(w *waiter) {
	switch {
	case t.MaxWait == mono.Forever || w.Want&(FreshOnly|CachedOnly) != 0:
	case t.MaxWait == NoWait:
		t.fail(w, errMaxWait)
	default:
		t.after(w, t.MaxWait, func(*effects) { t.fail(w, errMaxWait) })
	}
}

// setFallback gives a waiter an old value, and applies SoftTimeout.
func (t *Table) setFallback(w *waiter, o offer) {
	f, id := w.flight, w.Key.ID
	if f.dropped > f.started && o.source == FromRedis {
		return // it was invalidated while it was being read
	}
	if f.shard.fallbacks == nil {
		f.shard.fallbacks = map[string]map[*waiter]struct{}{}
	}
	if f.shard.fallbacks[id] == nil {
		f.shard.fallbacks[id] = map[*waiter]struct{}{}
	}
	f.shard.fallbacks[id][w] = struct{}{}
	if w.fallback.Entry == nil && t.SoftTimeout != mono.Forever {
		t.after(w, t.SoftTimeout, func(*effects) {
			if t.hasFallback(w) {
				w.flight.refresh = true // the load is still worth finishing
				w.settle(w.fallback)
			}
		})
	}
	w.fallback = Answer{Entry: o.entry, Source: o.source, Stale: true}
}

// after runs step under the shard's lock if the waiter is still waiting d from now.
func (t *Table) after(w *waiter, d time.Duration, step func(*effects)) {
	s := w.flight.shard
	w.timers = append(w.timers, time.AfterFunc(d, func() {
		t.locked(s, func(fx *effects) {
			if f := w.flight; f != nil {
				step(fx)
				f.endIfUnwanted(fx)
			}
		})
	}))
}
