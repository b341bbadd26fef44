package flight

import (
	"time"

	"github.com/leveecache/levee/internal/loader"
)

// cycleAfter is how long a merged loader waits for what may be waiting for it.
const cycleAfter = 500 * time.Millisecond

// beginNested prepares a read that a loader makes, and returns what ends it.
func (t *Table) beginNested(run *loader.Run, waiters []waiter) (end func()) {
	run.Slot.Idle(1)
	if t.Tags.View().VerifiedAt(nil) < run.Began {
		_ = t.Tags.Sync().Wait() // failing that, MaxAge is the bound
	}
	return func() {
		for i := range waiters {
			t.Loader.StopAwaiting(waiters[i].blockedLoader(), waiters[i].Key.ID)
		}
		run.Slot.Idle(-1)
	}
}

// watchForCycle breaks a merged cycle that runs through another instance, where
// it cannot be seen. It needs the shard's lock.
func (t *Table) watchForCycle(w *waiter) {
	t.after(w, cycleAfter, func(fx *effects) {
		if l := w.flight.load; l != nil && l.holder != "" || t.Loader.Nests(w.Key.ID) {
			t.loadApart(w.flight.shard, w, fx)
		} else {
			t.watchForCycle(w)
		}
	})
}

// loadApart gives a waiter a load of its key alone, which nobody else can join
// and nothing keeps. It needs the shard's lock.
func (t *Table) loadApart(s *shard, w *waiter, fx *effects) {
	f := t.newFlight(s, w.Key, w.caller.values)
	f.startLoad()
	f.joinLoad(w)
	f.load.probe, f.load.ticket.MaxBatch = true, 1
	f.enter(queued, fx)
}
