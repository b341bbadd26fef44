package flight

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/writes"
)

// Want is how a read differs from a plain Get.
type Want uint8

// The bits of a Want.
const (
	CachedOnly     Want = 1 << iota // never wait for a load
	FreshOnly                       // never take a stale value, nor give up early
	Warming                         // load only when no caller needs the slot
	SpotCheck                       // the Bloom filter says that there is no such row
	Direct                          // go straight to the loader: see direct.go
	directIfTagged                  // Direct, if the value has a tag that a deferred write covers

	// Only a load's wants have these: a waiter that is not CachedOnly, and one that
	// is not Warming.
	forLoad
	forCaller
)

// A Source is where an answer came from.
type Source uint8

// The sources, the nearest first.
const (
	FromLocal Source = iota + 1
	FromRedis
	FromOrigin
)

// A Request is for a key that the local tier could not answer.
type Request struct {
	Key  *cached.Key
	Want Want
	// Index is the key's place among those of its call.
	Index     int32
	Loader    *loader.Run // that makes the read, if it is nested
	ArrivedAt mono.Time
	// FreshAt, for KeepWarm, is a time at which a value has to be still fresh.
	FreshAt mono.Time
}

// An Answer is an entry or an error.
type Answer struct {
	Entry *cached.Entry
	// Row is the Entry's, if its load began after the caller arrived.
	Row    *cached.Entry
	Err    error
	Source Source
	Stale  bool
	Sole   bool // nobody else has the entry, so its value needs no copy
}

// Absent reports whether the answer is that there is no such row.
func (a *Answer) Absent() bool {
	return a.Entry != nil && a.Entry.Absent || a.Err == errs.ErrNotFound //nolint:errorlint // the Bloom filter's comes unwrapped
}

// A Caller is one call, with a waiter for each key that it has to wait for.
type Caller struct {
	ctx     context.Context // for the Observer
	values  context.Context // for the loads that it starts
	wants   Want            // of all its requests
	waiters []waiter
	pending atomic.Int32
	done    chan struct{}
}

// Add adds a request to a Caller, which it makes if that is nil.
func (t *Table) Add(c *Caller, r Request) *Caller {
	if c == nil {
		c = t.callers.Get()
	}
	c.waiters = slices.Grow(c.waiters, 1)[:len(c.waiters)+1]
	c.waiters[len(c.waiters)-1].Request = r
	c.wants |= r.Want
	return c
}

// Len returns the number of requests.
func (c *Caller) Len() int { return len(c.waiters) }

// At returns a request and, after Fetch, its answer.
func (c *Caller) At(i int) (*Request, *Answer) { return &c.waiters[i].Request, &c.waiters[i].Answer }

// Release keeps a Caller for reuse, unless a timer may still look at it.
func (t *Table) Release(c *Caller) {
	for i := range c.waiters {
		if c.waiters[i].timers != nil {
			return
		}
	}
	clear(c.waiters)
	c.ctx, c.values, c.wants, c.waiters = nil, nil, 0, c.waiters[:0]
	t.callers.Put(c)
}

// Fetch returns when each of a Caller's requests has its answer.
func (t *Table) Fetch(ctx context.Context, c *Caller) {
	if c.values = t.loadValues(ctx); c.wants&(Direct|directIfTagged) == 0 {
		t.fetch(ctx, c)
	} else {
		t.fetchDiverted(ctx, c)
	}
	if run := c.waiters[0].Loader; run != nil {
		for i := range c.waiters {
			if c.waiters[i].Absent() {
				run.NoteAbsence(t.Name, t.NotFound)
			}
		}
	}
}

// loadValues returns the values for the context of a load that a caller may start, or
// nil. The load is shared, so it must not see the writes that its caller has deferred.
func (t *Table) loadValues(caller context.Context) context.Context {
	if t.LoadContext == nil {
		return nil
	}
	if values := t.LoadContext(caller); values != nil {
		return writes.WithoutDeferrals(values)
	}
	return nil
}

// fetch puts a Caller's requests on flights, and waits for their answers.
func (t *Table) fetch(ctx context.Context, c *Caller) {
	waiters := c.waiters
	if ctx.Err() != nil || t.Closed() {
		for i := range waiters {
			waiters[i].Err = cmp.Or(context.Cause(t.Ctx), ctx.Err())
		}
		return
	}
	if c.ctx = ctx; c.done == nil {
		c.done = make(chan struct{}, 1)
	}
	if run := waiters[0].Loader; run != nil {
		defer t.beginNested(run, waiters)()
	}
	c.pending.Store(int32(len(waiters)))
	var fx effects
	for i := range waiters {
		w := &waiters[i]
		w.caller, w.place.Value = c, w
		w.strict = t.Local == nil || w.Loader != nil && t.Fleet.Shared()
		t.place(w, &fx)
	}
	t.apply(&fx)

	select {
	case <-c.done:
	case <-ctx.Done():
		for i := range waiters {
			t.withdraw(&waiters[i], ctx.Err())
		}
		<-c.done
	}
}

// place puts a new waiter on a flight.
func (t *Table) place(w *waiter, fx *effects) {
	s, cycle := t.shardOf(w.Key), t.Loader.Await(w.blockedLoader(), w.Key.ID)
	s.Lock()
	defer s.Unlock()
	w.arrived = s.tick()
	switch f := s.loads.find(w.Key); {
	case cycle == loader.TrueCycle:
		w.settle(Answer{Err: errCycle})
	case cycle == loader.MergedCycle:
		t.loadApart(s, w, fx)
	case f != nil && f.takes(w):
		if f.state < committing || w.strict { // else it stands for a local hit
			t.meters.Joined.Add(1)
		}
		f.joinLoad(w)
	case !t.serveJustKept(w):
		t.joinRead(s, w, fx)
	}
	if run := w.blockedLoader(); run != nil && len(run.IDs) > 1 && cycle == loader.NoCycle && w.flight != nil {
		t.watchForCycle(w)
	}
}

// serveJustKept answers a waiter from the local tier, where a commit may have put its
// value since the caller looked.
func (t *Table) serveJustKept(w *waiter) bool {
	if w.strict || w.Want&^CachedOnly != 0 {
		return false
	}
	e := t.findLocal(w.Key.ID)
	if e == nil || int64(w.ArrivedAt) >= e.HitUntil.Load() {
		return false
	}
	w.settle(Answer{Entry: e, Source: FromLocal})
	return true
}

// takes reports whether a newcomer can join a load without a read of its own.
func (f *flight) takes(w *waiter) bool {
	l := f.load
	if w.Want&CachedOnly != 0 {
		return l.knownMiss && f.state == committing && l.storable
	}
	return l.knownMiss && (f.state >= loading || l.holder != "" || l.lease.Held())
}

// joinRead puts a waiter on the flight that reads its key.
func (t *Table) joinRead(s *shard, w *waiter, fx *effects) {
	f := s.reads.find(w.Key)
	if f == nil {
		f = t.startRead(s, w.Key, w.caller.values, fx)
		if w.Want&(CachedOnly|Warming) == 0 && s.loads.find(w.Key) == nil {
			fx.reads.mayLeaseLast()
		}
	} else {
		t.meters.Joined.Add(1)
	}
	f.addWaiter(w)
}
