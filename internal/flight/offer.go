package flight

import (
	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// An offer is an entry that a flight could serve.
type offer struct {
	entry  *cached.Entry
	state  cached.State
	source Source
}

// applyRead answers the waiters that a finding can answer, and sends the rest on:
// to read again, or to a load.
func (f *flight) applyRead(found *finding, now mono.Time, fx *effects) {
	t := f.table
	switch {
	case f.state == done:
		return
	case t.Closed():
		f.abort(fx)
		return
	case found.entry != nil && !t.holds(found.entry):
		f.enter(reading, fx)
		return
	}
	redis, best := f.offers(found, now)
	if f.load == nil {
		f.unlist()
	}
	holder := found.seen.Holder(now)
	f.answerFromRead(found, redis, best, holder != "", fx)

	f.refresh = best.state == cached.Due || best.state == cached.Stale || f.refresh && best.state != cached.Fresh
	if f.waiters.Len() == 0 && (!f.refresh || holder != "") {
		f.enter(done, fx)
		return
	}
	if f.becomeLoad(found, best.state == cached.Dead && !f.writtenSinceStart(), now, fx) {
		f.proceed(holder, now, fx)
	}
}

func (f *flight) answerFromRead(found *finding, redis, best offer, leased bool, fx *effects) {
	t := f.table
	c := readCase{
		written: f.writtenSinceStart(), leased: leased, setting: leased && found.seen.Outcome() == store.Setting,
		redisAway: !found.online && t.Fleet.Shared(),
		// With RefreshInline one caller waits, if it is this flight that will load.
		mayWaitInline: t.Inline && f.load == nil && f.shard.loads.find(f.key) == nil,
	}
	handedOver, sole := f.handedOver(found), t.Local == nil && f.waiters.Len() == 1
	for w := range f.waiters.All() {
		o := best
		if w.strict {
			o = redis
		}
		c.want, c.strict, c.heldBack, c.waitsInline = w.Want, w.strict, w.heldBack != nil, w.inline
		c.arrivedLate, c.handedOver = w.arrived > f.started, w.arrived < handedOver
		c.state, c.fromLocal = o.state, o.source == FromLocal
		c.expiresTooSoon = o.entry != nil && o.entry.FreshUntil <= w.FreshAt
		act := decideRead(c)
		c.mayWaitInline = c.mayWaitInline && act != waitInline
		f.actOnRead(w, act, o, found.entry, sole, fx)
	}
}

func (f *flight) actOnRead(w *waiter, act action, o offer, stored *cached.Entry, sole bool, fx *effects) {
	switch t := f.table; act {
	case readAgain:
		t.joinRead(f.shard, w, fx)
	case serve:
		w.settle(Answer{Entry: o.entry, Source: o.source, Sole: sole})
	case serveStale:
		f.refresh = true
		w.settle(Answer{Entry: o.entry, Source: o.source, Stale: true})
	case serveHandedOver:
		w.settle(Answer{Entry: stored, Source: FromRedis})
	case serveHeldBack:
		w.settle(Answer{Entry: w.heldBack, Source: FromOrigin})
	case waitInline, waitWithFallback:
		w.inline = w.inline || act == waitInline
		t.setFallback(w, o)
	case waitForSet:
		if w.timers == nil {
			t.after(w, t.Store.Timeout, func(*effects) { w.settle(Answer{Err: errs.ErrNotCached}) })
		}
	case notCached:
		w.settle(Answer{Err: errs.ErrNotCached})
	default:
	}
}

// handedOver returns a tick before which every waiter may have the value that
// was found, even if it has expired, because it was stored while they waited.
// Otherwise a loader slower than the TTL would run in one instance after another.
func (f *flight) handedOver(found *finding) tick {
	if l := f.load; l != nil && found.entry != nil && !found.entry.Provisional && found.checksum != l.checksum {
		return l.answered
	}
	return 0
}

// offers returns what Redis has, and the better of that and the local tier,
// which it brings up to date.
func (f *flight) offers(found *finding, now mono.Time) (redis, best offer) {
	t := f.table
	redis = offer{entry: found.entry, state: cached.Dead, source: FromRedis}
	if found.entry != nil {
		redis.state = t.Policy.State(&found.entry.Life, now)
	}
	// The local tier matters when Redis is away or full, and when another flight
	// has ended since this one's waiters looked.
	if redis.state > cached.Due {
		if e := t.findLocal(f.key.ID); e != nil {
			state := t.Policy.State(&e.Life, now)
			if found.online && now >= e.TrustedUntil {
				t.Local.Remove(f.key.ID) // Redis no longer confirms it
			} else if state < redis.state {
				return redis, offer{entry: e, state: state, source: FromLocal}
			}
		}
	}
	if redis.state != cached.Dead && !f.writtenSinceStart() {
		t.keep(found.entry, min(found.sentAt, found.verifiedAt), now)
	}
	return redis, redis
}

// becomeLoad makes f the flight that loads its key. If there already is one, it
// gives that its waiters instead, and reports false.
func (f *flight) becomeLoad(found *finding, knownMiss bool, now mono.Time, fx *effects) bool {
	switch other := f.shard.loads.find(f.key); {
	case f.load != nil:
	case other != nil:
		other.load.knownMiss = knownMiss
		f.table.meters.Joined.Add(min(1, f.waiters.Len())) // the others were counted as they joined f
		for w := range f.waiters.All() {
			other.joinLoad(w)
		}
		f.enter(done, fx)
		return false
	default:
		f.startLoad()
		f.shard.loads.add(f)
		for w := range f.waiters.All() {
			if f.raisePriority(w); f.load.owner == nil {
				f.load.owner = w
			} else {
				f.table.limitWait(w)
			}
		}
	}
	l := f.load
	l.overtaken = l.overtaken || l.count > 0 && found.checksum != l.checksum
	l.lastRead = lastRead{seen: found.seen, checksum: found.checksum, took: now.Sub(found.sentAt), knownMiss: knownMiss}
	if found.online {
		l.answered = f.started
	}
	if l.took < store.LeaseLife/2 { // else the lease could run out before it is renewed
		l.lease, found.lease = found.lease, store.Lease{}
	}
	return true
}
