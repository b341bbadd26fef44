package flight

import (
	"context"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/store"
)

// A state is where a flight has got to. The architecture page has the diagram.
type state uint8

const (
	reading       state = iota // a read of Redis is under way
	awaitingLease              // another flight holds the lease
	backingOff                 // the breaker has it wait
	queued                     // for a load slot
	leasing                    // it has a slot, and asks for the lease
	loading                    // the loader runs
	committing                 // the result is on its way to Redis
	done
)

// A flight belongs to no caller. Its methods need its shard's lock.
type flight struct {
	hash  uint64     // of its key
	below [2]*flight // in its shard's set

	table   *Table
	shard   *shard
	key     *cached.Key
	values  context.Context // for its loader, from the caller who started it
	waiters list.List[*waiter]
	state   state
	// refresh says that it goes on even if nobody waits.
	refresh bool

	// started is when its latest read or load began. What that finds is new enough
	// for those who arrived before, whatever happens next.
	started tick
	// written is the latest write to the key, and dropped the latest one that was
	// not a MarkStale.
	written, dropped tick

	load *load // nil while it only reads
}

// load is the part of a flight that only a load needs.
type load struct {
	ticket gate.Ticket[*flight]
	owner  *waiter // the caller whose load this is; MaxWait is for the rest
	// wants has each bit that some waiter has had.
	wants Want
	// probe says that it may go ahead while the breaker is open.
	probe bool
	timer *time.Timer // ends awaitingLease and backingOff
	// committed, if somebody has made it, is closed when the flight is done.
	committed chan struct{}
	// direct is set if the flight only stands for a direct load in the queue.
	direct *directLoad

	lastRead
	leaseWaits

	// From leasing on, only the goroutine that loads touches these.
	lease store.Lease // zero unless it is held
	result
}

// effects collects what has to happen once the shard's lock is released. Those of
// many flights happen together.
type effects struct {
	reads   *read
	tickets []*gate.Ticket[*flight]
	leased  []*flight // those of the tickets that have their leases
	sends   []store.Op
}

func (t *Table) apply(fx *effects) {
	if len(fx.sends) > 0 {
		t.Store.Send(fx.sends...)
	}
	if len(fx.tickets) > 0 {
		t.push(fx)
	}
	if fx.reads != nil {
		t.submit(fx.reads)
	}
}

// locked runs step under a shard's lock, and then its effects.
func (t *Table) locked(s *shard, step func(*effects)) {
	var fx effects
	s.Lock()
	step(&fx)
	s.Unlock()
	t.apply(&fx)
}

func (t *Table) newFlight(s *shard, key *cached.Key, values context.Context) *flight {
	f := t.flights.Get()
	f.table, f.shard, f.key, f.hash, f.values = t, s, key, key.Hash, values
	return f
}

// enter is the only place where a flight changes its state. One that is done stays
// so: a step that still has it finds it ended.
func (f *flight) enter(next state, fx *effects) {
	if f.state == done {
		return
	}
	if f.load != nil {
		f.leave(next, fx)
	}
	switch f.state = next; next {
	case reading:
		f.started = f.shard.tick()
		fx.addRead(f)
	case queued:
		if fx.tickets = append(fx.tickets, &f.load.ticket); f.load.lease.Held() {
			fx.leased = append(fx.leased, f)
		}
	case loading:
		f.started = f.shard.tick()
	case done:
		f.unlist()
	default:
	}
}

// leave gives up what a load holds in its present state and not in the next.
func (f *flight) leave(next state, fx *effects) {
	switch l := f.load; {
	case f.state == awaitingLease, f.state == backingOff:
		l.timer.Stop()
	case f.state == queued && next == done:
		f.table.queue.Cancel(&l.ticket)
	case f.state == committing && l.committed != nil:
		close(l.committed)
	}
	if f.state < loading && (next < queued || next == done) { // it is not on the way to the loader
		f.load.releaseLease(fx)
	}
}

func (l *load) releaseLease(fx *effects) {
	if l.lease.Held() {
		fx.sends = append(fx.sends, l.lease.Release(store.Untried))
		l.lease, l.seen = store.Lease{}, store.Entry{}
	}
}

// startRead starts the flight that reads a key.
func (t *Table) startRead(s *shard, key *cached.Key, values context.Context, fx *effects) *flight {
	f := t.newFlight(s, key, values)
	s.reads.add(f)
	f.enter(reading, fx)
	return f
}

// startRefresh starts a flight that nobody waits for, unless one is under way.
func (t *Table) startRefresh(s *shard, key *cached.Key, values context.Context, fx *effects) {
	if s.reads.find(key) == nil && s.loads.find(key) == nil {
		t.startRead(s, key, values, fx).refresh = true
	}
}

func (f *flight) startLoad() {
	f.load = &load{}
	f.load.ticket.Job = f
}

func (f *flight) addWaiter(w *waiter) {
	w.leave()
	w.flight = f
	f.waiters.PushBack(&w.place)
}

// joinLoad adds a waiter to a flight that loads.
func (f *flight) joinLoad(w *waiter) {
	f.addWaiter(w)
	if f.raisePriority(w); f.state < committing {
		f.table.limitWait(w)
	}
}

// raisePriority makes a load as pressing as a waiter needs it to be.
func (f *flight) raisePriority(w *waiter) {
	l, want := f.load, w.Want
	if want&CachedOnly == 0 {
		want |= forLoad
	}
	if want&Warming == 0 {
		want |= forCaller
	}
	switch {
	case f.state > leasing:
	case w.Loader != nil:
		f.table.queue.Promote(&l.ticket, w.Loader.Slot)
	case want&^l.wants&forCaller == 0:
	case f.state == queued:
		f.table.queue.Promote(&l.ticket, nil)
	default:
		l.ticket.Urgent = true
	}
	l.wants |= want
}

// writtenSinceStart reports whether this instance knows of a write that the latest
// read or load may have missed.
func (f *flight) writtenSinceStart() bool { return f.written > f.started }

// noteWrite leaves a load that has begun to those who already wait for it. Later
// callers get a new one.
func (f *flight) noteWrite(soft bool, fx *effects) {
	if f.written = f.shard.tick(); !soft {
		f.dropped = f.written
	}
	if l := f.load; l != nil {
		if l.knownMiss, l.overtaken = false, true; f.state >= loading {
			f.unlist()
		}
		f.leaseEnded(fx)
	}
}

// unlist takes the flight out of its shard. It then hears of no more writes.
func (f *flight) unlist() {
	if f.load != nil {
		f.shard.loads.remove(f)
	} else {
		f.shard.reads.remove(f)
	}
}

// endIfUnwanted keeps the origin from work that all its callers have left.
func (f *flight) endIfUnwanted(fx *effects) {
	if f.waiters.Len() == 0 && (f.state == awaitingLease || f.state == backingOff || f.state == queued && !f.refresh) {
		f.enter(done, fx)
	}
}

// fail ends a flight that has no result.
func (f *flight) fail(err error, fx *effects) {
	for w := range f.waiters.All() {
		f.table.fail(w, err)
	}
	f.enter(done, fx)
}

// abort ends a flight because the client is closing.
func (f *flight) abort(fx *effects) {
	for w := range f.waiters.All() {
		w.settle(Answer{Err: errs.ErrClosed})
	}
	f.enter(done, fx)
}
