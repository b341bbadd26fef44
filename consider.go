package levee

import (
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// An offer is an entry that a flight could serve.
type offer[K comparable, V any] struct {
	entry  *entry[K, V]
	state  state
	source Source
}

// consider answers the waiters that a finding can answer, and sends the rest on:
// to read again, or to a load. It needs the shard's lock.
func (f *flight[K, V]) consider(found *finding[K, V], now mono.Time, next *steps[K, V]) {
	c, s := f.cache, f.shard
	switch {
	case f.ended:
		return
	case c.client.closed():
		f.abort()
		return
	case found.entry != nil && !c.holds(found.entry):
		f.depart(next)
		return
	}
	redis, best := f.offers(found, now)
	leased := found.seen.Holder(now) != ""
	// With RefreshInline one caller waits, if it is this flight that will load.
	inline := c.opts.OnExpiry == RefreshInline && !leased && f.load == nil && s.loads[f.id] == nil
	handedOver := f.load.handedOver(found)
	sole := c.local == nil && f.waiters.Len() == 1
	if f.load == nil {
		f.unlist()
	}

	for w := range f.waiters.All() {
		o := best
		if w.strict {
			o = redis
		}
		late := w.ticket > f.departed && (w.strict || !f.sound()) && o.source != SourceLocal
		switch {
		case late && (o.state != dead || w.want&cachedOnly != 0 || w.fenced != nil):
			// What was read may have been overwritten before this caller arrived.
			f.reboard(w, now, next)
		case w.ticket < handedOver:
			w.settle(answer[K, V]{entry: found.entry, source: SourceRedis})
		case o.state <= due && o.entry.freshUntil > w.freshAt:
			w.settle(answer[K, V]{entry: o.entry, source: o.source, sole: sole})
		case w.fenced != nil && !leased:
			w.settle(answer[K, V]{entry: w.fenced, source: SourceOrigin})
		case w.want&cachedOnly != 0:
			f.answerCachedOnly(w, o, found, leased)
		case w.want&freshOnly != 0:
		case o.state == stale && (inline || w.inline && !leased):
			inline, w.inline = false, true
			c.setFallback(w, o.entry, o.source)
		case o.state == stale:
			w.settle(answer[K, V]{entry: o.entry, source: o.source, stale: true})
		case o.state == backup:
			c.setFallback(w, o.entry, o.source)
		}
	}

	f.refresh = best.state == due || best.state == stale || f.refresh && best.state != fresh
	if f.waiters.Len() == 0 && (!f.refresh || leased) {
		f.end()
	} else if f.becomeLoad(best.state) {
		f.load.seen, f.load.online, f.load.bare = found.seen, found.online, best.state == dead && f.sound()
		f.proceed(found, now, next)
	}
}

// answerCachedOnly deals with a GetCached for which there is no fresh value.
func (f *flight[K, V]) answerCachedOnly(w *waiter[K, V], o offer[K, V], found *finding[K, V], leased bool) {
	c, other := f.cache, f.shard.loads[f.id]
	away := !found.online && !c.client.alone
	switch {
	case w.want&freshOnly == 0 && (o.state == stale || o.state == backup && away):
		f.refresh = true
		w.settle(answer[K, V]{entry: o.entry, source: o.source, stale: true})
	case leased && found.seen.Outcome() == store.Setting, other != nil && other.load.set:
		// Between the two steps of a Set there is no value, but no miss either.
		if w.timers == nil {
			c.after(w, c.client.opts.RedisTimeout, func() { w.settle(answer[K, V]{err: ErrNotCached}) })
		}
	default:
		w.settle(answer[K, V]{err: ErrNotCached})
	}
}

// offers returns what Redis has, and the better of that and the local tier,
// which it brings up to date.
func (f *flight[K, V]) offers(found *finding[K, V], now mono.Time) (redis, best offer[K, V]) {
	c := f.cache
	redis = offer[K, V]{entry: found.entry, state: dead, source: SourceRedis}
	if found.entry != nil {
		redis.state = c.policy.state(&found.entry.life, now)
	}
	// The local tier matters when Redis is away or full, and when another flight
	// has landed since this one's waiters looked.
	if redis.state > due {
		if e := c.findLocal(f.id); e != nil {
			state := c.policy.state(&e.life, now)
			if found.online && now >= e.trustedUntil {
				c.local.Remove(f.id) // Redis no longer vouches for it
			} else if state < redis.state {
				return redis, offer[K, V]{entry: e, state: state, source: SourceLocal}
			}
		}
	}
	if c.local != nil && redis.state != dead && f.sound() && f.listed() {
		c.keep(found.entry, found.since, found.verified, now)
	}
	return redis, redis
}

// becomeLoad makes f the flight that loads its key. If there already is one, it
// gives that its waiters instead, and reports false.
func (f *flight[K, V]) becomeLoad(found state) bool {
	if f.load != nil {
		return true
	}
	if other := f.shard.loads[f.id]; other != nil {
		other.load.bare = found == dead && f.sound()
		f.cache.meters.joined.Add(min(1, f.waiters.Len())) // the others were counted as they joined f
		for w := range f.waiters.All() {
			other.joinLoad(w)
		}
		f.end()
		return false
	}
	f.startLoad()
	f.shard.loads[f.id] = f
	first := true
	for w := range f.waiters.All() {
		if f.heed(w); first {
			f.load.owner, first = w, false
		} else {
			f.cache.limitWait(w)
		}
	}
	return true
}
