package flight

import (
	"fmt"
	"slices"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// Loaded implements [loader.Owner]. It answers those who need not wait for Redis,
// and ends the flights' leases, with a value where there is one.
func (b *batch) Loaded(rows []loader.Row, err error) {
	t := b.table
	for i, f := range b.flights {
		if err != nil {
			f.load.reject(err, t.Name)
		} else if row := rows[i]; row.Err != nil {
			f.load.reject(row.Err, t.Name)
		} else {
			_ = t.encode(&f.load.result, row.Entry) // what fails the read is in the result
		}
	}
	t.limitToReplicaLag(b.flights)

	var fx effects
	b.commit.Ops, b.commit.Receiver = slices.Grow(b.oneOp[:0], len(b.flights)), b
	b.sentAt = t.clock.Now()
	t.Tasks.Add(1) // Close waits for the commit
	for _, f := range b.flights {
		op, stores := f.endLease(&fx)
		b.commit.Ops = append(b.commit.Ops, op)
		f.shard.Lock()
		f.enter(committing, &fx)
		// Where there is an old value, it must be replaced before a caller is answered.
		if f.load.sent = f.shard.tick(); stores && f.load.knownMiss && f.load.wants&SpotCheck == 0 {
			f.answerFromLoad(loadCase{commit: pending}, &fx)
		}
		f.shard.Unlock()
	}
	t.Store.Submit(&b.commit)
	t.apply(&fx)
}

// reject makes an error the result of a load.
func (r *result) reject(err error, cache string) {
	r.err, r.outcome = &errs.Failure{Cache: cache, Cause: err}, store.Unshared
	//nolint:errorlint // these come unwrapped, and a nested read's do not count
	switch err {
	case loader.ErrTimeout:
		r.outcome = store.TimedOut
	case loader.ErrLoadAgain:
		r.err, r.outcome = err, store.Untried
	case errs.ErrClosed:
		r.outcome = store.Untried
	}
}

// endLease returns the operation that ends the flight's lease, and whether that
// stores a value.
func (f *flight) endLease(fx *effects) (op store.Op, stores bool) {
	t, l := f.table, f.load
	switch {
	case !l.lease.Held():
		return store.Skip(), false
	case t.Distrusts(f.key.ID): // the write that should have revoked the lease has not reached Redis
		fx.sends = append(fx.sends, l.lease.Release(store.Untried))
		return store.Skip(), false
	case l.err != nil || l.outdated:
		return l.lease.Release(l.outcome), false
	case !l.storable:
		return l.lease.Discard(), false
	}
	return t.commitOp(l.lease, &l.result), true
}

// Replied implements [store.Receiver].
func (b *batch) Replied() {
	t := b.table
	var fx effects
	now := t.clock.Now()
	for i, f := range b.flights {
		l := f.load
		f.shard.Lock()
		unheard := l.err != nil && f.refresh && f.waiters.Len() == 0
		hidden := l.wants&SpotCheck != 0 && l.entry != nil && !l.entry.Absent
		if hidden { // before its caller can ask again
			t.announceHidden(f.key.ID, &fx)
		}
		f.applyLoad(b.commit.Ops[i].Result(), b.sentAt, now, &fx)
		f.shard.Unlock()
		if hidden {
			t.Warn("the Bloom filter hid a row; does every writer announce its inserts?", fmt.Errorf("key %.100q", t.KeyText(f.key.ID)))
		} else if unheard && l.err != loader.ErrLoadAgain { //nolint:errorlint // it comes unwrapped
			t.Warn("a refresh has failed", l.err)
		}
	}
	t.apply(&fx)
	t.Tasks.Add(-1)
}

// applyLoad ends a flight whose commit has been answered.
func (f *flight) applyLoad(commit store.Result, sentAt, now mono.Time, fx *effects) {
	t, l := f.table, f.load
	switch {
	case t.Closed():
		f.abort(fx)
	case l.err == loader.ErrLoadAgain: //nolint:errorlint // it comes unwrapped
		f.enter(done, fx)
		for w := range f.waiters.All() {
			t.joinRead(f.shard, w, fx)
		}
		if f.refresh {
			t.startRefresh(f.shard, f.key, f.values, fx)
		}
	case l.err != nil:
		f.fail(l.err, fx)
	default:
		c := f.judgeResult(commit)
		if c.commit == fenced || c.commit == unconfirmed && f.writtenSinceStart() {
			t.meters.Fenced.Add(1)
		}
		if c.commit == confirmed {
			l.current = sentAt
		} else if commit == store.Done && t.endless.Load() && l.tags.Stamp.Epoch != t.Tags.View().Stamp.Epoch {
			fx.sends = append(fx.sends, store.Drop(f.key.ID)) // the sweep after Clear passes over leased entries
		}
		if c.keeps() {
			t.keepResult(&l.result, now)
		}
		f.enter(done, fx)
		f.answerFromLoad(c, fx)
	}
}

// judgeResult returns what holds of a load's result for all its waiters.
func (f *flight) judgeResult(commit store.Result) loadCase {
	t, l := f.table, f.load
	c := loadCase{commit: confirmed, written: f.writtenSinceStart() || f.shard.loads.find(f.key) != f}
	if commit == store.Lost || l.outdated || !t.holds(l.entry) {
		c.commit = fenced
	} else if commit == store.Unknown {
		c.commit = unconfirmed
	}
	c.unordered = t.Local == nil && (commit == store.Lost || !l.lease.Held() && l.count >= maxLeaseWaits)
	return c
}

func (f *flight) answerFromLoad(c loadCase, fx *effects) {
	t, l := f.table, f.load
	a := Answer{Entry: l.entry, Sole: t.Local == nil && f.waiters.Len() == 1}
	for w := range f.waiters.All() {
		c.want, c.strict, c.holdBacks = w.Want, w.strict, w.holdBacks
		c.beforeLoad, c.beforeCommit = w.arrived < f.started, w.arrived < l.sent
		c.trusted = w.ArrivedAt <= l.current.Add(t.MaxAge) && (c.beforeCommit || w.ArrivedAt < l.entry.FreshUntil)
		switch decideLoad(c) {
		case serve:
			if a.Source = FromOrigin; !c.beforeCommit {
				a.Source = FromLocal // it has waited for no load
			}
			w.settle(a)
		case holdBack:
			w.heldBack, w.holdBacks, w.arrived = l.entry, w.holdBacks+1, f.shard.tick()
			fallthrough
		case readAgain:
			t.joinRead(f.shard, w, fx)
		default:
		}
	}
}

// AwaitCommit implements [writes.Reader].
func (t *Table) AwaitCommit(id string) {
	key := cached.KeyFor(id)
	s := t.shardOf(&key)
	s.Lock()
	f := s.loads.find(&key)
	if f == nil || f.state != committing {
		s.Unlock()
		return
	}
	if f.load.committed == nil {
		f.load.committed = make(chan struct{})
	}
	s.Unlock()
	<-f.load.committed
}
