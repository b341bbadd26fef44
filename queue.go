package levee

import (
	"errors"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/mono"
)

// enqueue sends a flight to the queue for a slot, unless the breaker refuses it
// or has it wait. It needs the shard's lock.
func (f *flight[K, V]) enqueue(now mono.Time, next *steps[K, V]) {
	c, l := f.cache, f.load
	verdict := c.breaker.Admit(f.id, now)
	switch {
	case c.client.faults.Overload.Load():
		f.refuse(gate.ErrQueueFull, true)
	case verdict.Err != nil:
		f.refuse(verdict.Err, !verdict.BackedOff)
	case verdict.Wait > 0:
		f.pause(verdict.Wait)
	default:
		l.stage, l.queuedAt, l.probe, l.ticket.MaxBatch = queued, now, verdict.Probe, verdict.MaxBatch
		next.loads = append(next.loads, &l.ticket)
	}
}

// refuse ends a flight that is kept from the origin.
func (f *flight[K, V]) refuse(cause error, overloaded bool) {
	f.cache.meters.refused.Add(1)
	f.failAll(&failure{cache: f.cache.space.name, cause: cause, overloaded: overloaded})
}

// shed ends flights for which the queue had no slot.
func (c *Cache[K, V]) shed(flights []*flight[K, V], cause error) {
	var next steps[K, V]
	now := c.clock.Now()
	for _, f := range flights {
		f.shard.Lock()
		f.load.stage = moving
		if c.client.closed() {
			f.abort()
		} else if !f.ended {
			// A caller who joined just as the flight ran out of time has had no turn.
			for w := range f.waiters.All() {
				if errors.Is(cause, gate.ErrQueueTimeout) && now.Sub(w.arrivedAt) < c.client.opts.QueueTimeout/100 {
					f.reboard(w, now, &next)
				}
			}
			f.refuse(cause, true)
		}
		f.shard.Unlock()
	}
	c.take(&next)
}
