package flight

import (
	"slices"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// maxObservedCallers bounds levee.LoadInfo's Callers.
const maxObservedCallers = 64

// A batch is flights that load together, in one slot.
type batch struct {
	table   *Table
	flights []*flight
	run     loader.Run
	callers []*Caller
	commit  store.Call
	sentAt  mono.Time // of the commit

	// These spare a batch of one its allocations.
	oneKey   [1]*cached.Key
	oneID    [1]string
	oneLease [1]store.Lease
	oneOp    [1]store.Op
}

// load takes flights that have a slot to the origin. Unless a lease came with a
// read, it comes after the slot, so that a saturated instance holds none.
func (t *Table) load(flights []*flight, slot *gate.Slot) {
	if d := flights[0].load.direct; d != nil { // it is always alone
		d.load(slot)
		return
	}
	var fx effects
	flights = slices.DeleteFunc(flights, func(f *flight) bool { return !f.leaveQueue(&fx) })
	t.apply(&fx)
	flights = t.takeLeases(flights)

	b := &batch{table: t}
	b.run.Keys, b.run.IDs, b.run.Leases = b.oneKey[:0], b.oneID[:0], b.oneLease[:0]
	b.run.Slot, b.run.Began = slot, t.clock.Now()
	if b.flights = slices.DeleteFunc(flights, func(f *flight) bool { return !b.begin(f) }); len(b.flights) == 0 {
		slot.Release()
		return
	}
	t.Loader.Run(&b.run, b) // which goes on to b.Loaded
}

// leaveQueue reports whether a flight that has got a slot still has a use for it.
func (f *flight) leaveQueue(fx *effects) bool {
	f.shard.Lock()
	defer f.shard.Unlock()
	switch l := f.load; {
	case f.waiters.Len() == 0 && !f.refresh:
		f.enter(done, fx)
	case f.table.Loader.Breaker.Open() && !l.probe, // to ask it again
		l.lease.Held() && f.writtenSinceStart(): // which has revoked the lease
		f.enter(reading, fx)
	default:
		f.enter(leasing, fx)
	}
	return f.state == leasing
}

// A leaseRequest is a flight that asks for its lease in a slot.
type leaseRequest struct {
	*flight
	lease store.Lease
}

// takeLeases asks for the leases that the flights lack. It returns the flights that
// may load. The rest go back to see what has changed.
func (t *Table) takeLeases(flights []*flight) []*flight {
	var (
		asking []leaseRequest
		ops    []store.Op
	)
	crowded := int(t.inSlots.Load()) >= t.MaxLoads/2
	for _, f := range flights {
		f.shard.Lock()
		if l := f.load; !l.lease.Held() && t.waitsForRedis(f, crowded) {
			lease, take := t.Store.Take(f.key.ID, l.seen)
			asking, ops = append(asking, leaseRequest{f, lease}), append(ops, take)
		}
		f.shard.Unlock()
	}
	if len(ops) == 0 {
		return flights
	}
	t.inSlots.Add(1)
	_ = t.Store.Do(ops) // each has its own result
	t.inSlots.Add(-1)

	var fx effects
	lost := map[*flight]bool{}
	for i, r := range asking {
		r.shard.Lock()
		switch result := ops[i].Result(); {
		case result == store.Done && r.state == leasing:
			r.load.lease = r.lease
		case result != store.Lost:
			// If it was not heard, it may yet be granted, even after a write that
			// this load will miss. So nothing is ever stored under it.
			fx.sends = append(fx.sends, r.lease.Release(store.Untried))
		case !r.load.impatient:
			r.enter(reading, &fx)
			lost[r.flight] = true
		}
		r.shard.Unlock()
	}
	t.apply(&fx)
	return slices.DeleteFunc(flights, func(f *flight) bool { return lost[f] })
}

// begin adds a flight to the batch, unless it has ended. From here on a write
// makes its result old.
func (b *batch) begin(f *flight) bool {
	f.shard.Lock()
	defer f.shard.Unlock()
	if f.enter(loading, nil); f.state == done {
		return false
	}
	l, run := f.load, &b.run
	l.began, l.tags = run.Began, b.table.Tags.View()
	run.Keys, run.IDs = append(run.Keys, f.key), append(run.IDs, f.key.ID)
	if run.Values == nil {
		run.Values = f.values
	}
	if l.lease.Held() {
		run.Leases = append(run.Leases, l.lease)
	}
	if f.waiters.Len() == 0 {
		run.Refreshes++
	}
	if b.table.Loader.Observe != nil {
		b.noteCallers(f)
	}
	return true
}

// noteCallers adds the contexts of a flight's callers to the batch, once each.
func (b *batch) noteCallers(f *flight) {
	for w := range f.waiters.All() {
		if len(b.callers) == maxObservedCallers {
			return
		}
		if !slices.Contains(b.callers, w.caller) {
			b.callers, b.run.Callers = append(b.callers, w.caller), append(b.run.Callers, w.caller.ctx)
		}
	}
}
