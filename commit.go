package levee

import (
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// maxDetours is how many fenced results a waiter puts aside before it takes one.
const maxDetours = 8

// outcome is the part of a load that only the goroutine running it touches.
type outcome[K comparable, V any] struct {
	lease  store.Lease
	leased bool
	began  mono.Time
	tags   *journal.View // at that time

	// The result: an error or an entry, and if storable the entry's stored form.
	err      error
	entry    *entry[K, V]
	value    store.Value
	storable bool
	oversize error
	// outdated says that the result may not be given to anyone who came late.
	outdated bool

	release store.Outcome // what to tell the fleet if nothing is stored
	commit  store.Result
}

// accept turns a row, or its absence, into the load's result. The entry is
// decoded from the stored form, so that it equals what other instances will get
// and shares nothing with the loader.
func (l *load[K, V]) accept(value V, absent bool) {
	c := l.flight.cache
	err := l.encode(value, absent)
	switch {
	case err != nil:
		c.meters.unencodable.Add(1)
		l.entry, l.storable = nil, false
		l.err = fmt.Errorf("levee: cache %q: the value cannot be cached: %w", c.space.name, err)
		c.logTrouble("a value cannot be cached", err)
	case l.oversize != nil:
		c.meters.oversize.Add(1)
		c.logTrouble("a value is over MaxValueBytes and is not cached", l.oversize)
	}
}

func (l *load[K, V]) encode(value V, absent bool) (err error) {
	defer catch(&err)
	f, c := l.flight, l.flight.cache
	ttl, payload := c.opts.NotFoundTTL, codec.Payload{}
	l.value = store.Value{Shape: c.codec.Shape(), LoadedAt: l.began}
	if absent {
		l.value.Flags = store.Absent
	} else {
		if ttl = c.opts.TTL; c.opts.TTLFor != nil {
			ttl = c.opts.TTLFor(f.key, value)
		}
		payload, err = c.codec.Encode(value, c.opts.MaxValueBytes)
	}
	l.value.FreshUntil, l.value.Payload = l.began.Add(jitter(max(ttl, 0), c.opts.Jitter)), payload.Data
	if payload.Compressed {
		l.value.Flags |= store.Compressed
	}
	switch {
	case errors.Is(err, codec.ErrTooLarge):
		l.oversize, l.entry = err, &entry[K, V]{key: f.key, id: f.id, life: lifeOf(&l.value)}
		if l.entry.value, err = c.codec.Normalize(value); err == nil && c.opts.Tags != nil {
			err = c.tag(l.entry)
		}
	case err == nil:
		l.entry, err = f.decode(&l.value, l.began)
		l.storable = ttl > 0
	}
	return err
}

// limitToReplicaLag cuts short the life of values that were loaded so soon
// after a write that the replica may not have had it.
func (c *Cache[K, V]) limitToReplicaLag(flights []*flight[K, V]) {
	if c.written == nil {
		return
	}
	start := c.clock.Now()
	// Failing this, the instance still knows of the writes that it has heard of.
	keys, tags, deadline := c.written.Sync(), c.space.tags.Sync(), deadlineOf(flights, start)
	_, _ = keys.Wait(deadline), tags.Wait(deadline)
	now := c.clock.Now()
	for _, f := range flights {
		l := f.load
		if f.budget -= now.Sub(start); l.entry == nil {
			continue
		}
		written := max(c.written.LastWrite(c.space.keyText(f.id)), c.space.tags.LastWrite(l.entry.tags...))
		// That time can be late, as when a message was, and a write that matters
		// here came before the load: a later one has fenced it.
		if caughtUp := min(written, l.began).Add(c.opts.ReplicaLag); l.began < caughtUp {
			l.value.FreshUntil, l.value.Flags = min(l.value.FreshUntil, caughtUp), l.value.Flags|store.Provisional
			l.entry.life = lifeOf(&l.value)
			if now >= caughtUp {
				l.outdated, l.storable, l.release = true, false, store.Untried
			}
		}
	}
}

// commit ends the leases of some flights, with a value where there is one, and
// then answers their waiters.
func (c *Cache[K, V]) commit(flights []*flight[K, V]) {
	ops, sent := make([]store.Op, len(flights)), make([]uint64, len(flights))
	for i, f := range flights {
		ops[i] = f.load.endLease()
		f.shard.Lock()
		sent[i] = f.shard.tick()
		f.shard.Unlock()
	}
	sentAt := c.clock.Now()
	_ = c.client.store.Do(deadlineOf(flights, sentAt), ops) // each has its own result

	var next steps[K, V]
	for i, f := range flights {
		l := f.load
		l.commit = ops[i].Result()
		f.shard.Lock()
		if l.check && l.entry != nil && !l.entry.absent {
			c.announceHidden(f.id)
		}
		f.land(sent[i], sentAt, &next)
		f.shard.Unlock()
	}
	c.take(&next)
}

func (l *load[K, V]) endLease() store.Op {
	c := l.flight.cache
	switch {
	case !l.leased:
		return store.Skip()
	case c.space.distrusts(l.flight.id):
		// The write that should have revoked the lease has not reached Redis.
		l.leased = false
		c.client.store.Send(l.lease.Release(store.Untried))
		return store.Skip()
	case l.err != nil || l.outdated:
		return l.lease.Release(l.release)
	case !l.storable:
		return l.lease.Discard()
	}
	var keepFor time.Duration
	if l.value.Flags&(store.Absent|store.Provisional) == 0 {
		keepFor = c.policy.keepFor()
	}
	l.value.Stamp = l.tags.Stamp
	return l.lease.Commit(&l.value, keepFor)
}

// land answers the waiters of a load. Its result is new enough for all who
// arrived before it began. For the others it takes proof that no write came in
// between, and without that they read again. It needs the shard's lock.
func (f *flight[K, V]) land(sent uint64, sentAt mono.Time, next *steps[K, V]) {
	c, l, e := f.cache, f.load, f.load.entry
	switch {
	case c.client.closed():
		f.abort()
		return
	case l.err == errLoadAgain: //nolint:errorlint // never wrapped
		now := c.clock.Now()
		f.end()
		for w := range f.waiters.All() {
			f.reboard(w, now, next)
		}
		if f.refresh {
			c.startRefresh(f.shard, f.key, f.id, next)
		}
		return
	case l.err != nil:
		if f.waiters.Len() == 0 && f.refresh {
			c.logTrouble("a refresh has failed", l.err)
		}
		f.failAll(l.err)
		return
	}
	e.checked.Store(l.tags.Version)
	fenced := l.commit == store.Lost || l.outdated || !c.holds(e)
	confirmed := !fenced && l.commit != store.Unknown
	unwritten := !fenced && f.sound() && f.listed()
	if !confirmed && !unwritten && (fenced || !f.sound()) {
		c.meters.fenced.Add(1)
	}

	now, current := c.clock.Now(), l.began
	if confirmed {
		current = sentAt
	}
	f.budget -= now.Sub(sentAt)
	if unwritten && l.storable {
		c.keep(e, current, max(l.began, c.space.tags.View().VerifiedAt), now)
	} else if unwritten && c.local != nil {
		c.local.Remove(f.id) // the older value must not outlive this one
	}
	sole := c.local == nil && f.waiters.Len() == 1
	// A load without its lease may have seen a write that the lease's holder has
	// missed. With the local tier off, reads must not go back in time, so its
	// result waits until Redis shows no value and no holder.
	overtaken := c.local == nil && (l.commit == store.Lost || !l.leased && l.leases >= maxLeaseWaits)
	f.end()
	for w := range f.waiters.All() {
		// A Set's value is older than its flight, so only its commit vouches for it.
		early := w.ticket < f.departed && (!l.set || !fenced)
		switch {
		case early && overtaken && w.detours < maxDetours:
			w.fenced, w.detours, w.ticket = e, w.detours+1, f.shard.tick()
		case early, confirmed && w.ticket < sent,
			unwritten && !w.strict && w.arrivedAt <= current.Add(c.opts.Local.MaxAge):
			w.settle(answer[K, V]{entry: e, source: SourceOrigin, sole: sole})
			continue
		}
		f.reboard(w, now, next)
	}
}
