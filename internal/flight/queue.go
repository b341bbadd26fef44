package flight

import (
	"errors"
	"time"

	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/mono"
)

// A caller who has waited less than a justArrived'th of QueueTimeout when its
// flight is shed has had no turn, and gets one of its own.
const justArrived = 100

// enqueue sends a flight to the queue for a slot, unless the breaker refuses it
// or has it wait.
func (f *flight) enqueue(now mono.Time, fx *effects) {
	t, l := f.table, f.load
	switch verdict := t.Loader.Breaker.Admit(f.key.ID, now); {
	case t.Overload.Load():
		f.refuse(gate.ErrQueueFull, true, fx)
	case verdict.Err != nil:
		f.refuse(verdict.Err, !verdict.BackedOff, fx)
	case verdict.Wait > 0:
		f.pause(backingOff, verdict.Wait, fx)
	default:
		l.probe, l.ticket.MaxBatch = verdict.Probe, verdict.MaxBatch
		f.enter(queued, fx)
	}
}

// refuse ends a flight that is kept from the origin.
func (f *flight) refuse(cause error, overloaded bool, fx *effects) {
	f.table.meters.Refused.Add(1)
	f.fail(&errs.Failure{Cache: f.table.Name, Cause: cause, Overloaded: overloaded}, fx)
}

// push queues flights. Those that came with a lease and have to wait lose it.
func (t *Table) push(fx *effects) {
	if waiting := t.queue.Push(fx.tickets...); !waiting || len(fx.leased) == 0 {
		return
	}
	leased := fx.leased
	time.AfterFunc(maxIdleLease, func() {
		var fx effects
		for _, f := range leased {
			f.shard.Lock()
			if f.state == queued {
				f.load.releaseLease(&fx)
			}
			f.shard.Unlock()
		}
		t.apply(&fx)
	})
}

// shed ends flights for which the queue had no slot.
func (t *Table) shed(flights []*flight, cause error) {
	var fx effects
	now, timedOut := t.clock.Now(), errors.Is(cause, gate.ErrQueueTimeout)
	for _, f := range flights {
		if d := f.load.direct; d != nil {
			d.shed(cause)
			continue
		}
		f.shard.Lock()
		if t.Closed() {
			f.abort(&fx)
		} else if f.state != done {
			for w := range f.waiters.All() {
				if timedOut && now.Sub(w.ArrivedAt) < t.Gate.Timeout/justArrived {
					t.joinRead(f.shard, w, &fx)
				}
			}
			f.refuse(cause, true, &fx)
		}
		f.shard.Unlock()
	}
	t.apply(&fx)
}
