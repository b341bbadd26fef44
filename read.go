package levee

import (
	"time"

	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// bigEntry is the size from which decoding would hold up the other replies of
// a round trip.
const bigEntry = 64 << 10

// A reading is one visit to Redis by flights that set out together.
type reading[K comparable, V any] struct {
	store.Call
	cache   *Cache[K, V]
	flights []*flight[K, V]
	sentAt  mono.Time
	judged  int // of the flights
}

// A finding is what a read learned about one key.
type finding[K comparable, V any] struct {
	online bool // Redis answered, and is trusted for the key
	seen   store.Entry
	entry  *entry[K, V] // nil if there is no value that anyone could use
	// checksum identifies the stored value, usable or not.
	checksum uint32
	// What was found was current at since, and valid at verified.
	since, verified mono.Time
}

func (c *Cache[K, V]) readRedis(r *reading[K, V]) {
	r.cache, r.sentAt = c, c.clock.Now()
	r.Deadline, r.Receiver = deadlineOf(r.flights, r.sentAt), r
	for _, f := range r.flights {
		op := store.Read(f.id)
		if f.budget <= 0 || c.space.distrusts(f.id) {
			op = store.Skip()
		}
		r.Ops = append(r.Ops, op)
	}
	c.client.store.Submit(&r.Call)
}

// Replied implements [store.Receiver].
func (r *reading[K, V]) Replied() { r.judge(false) }

// judge moves each flight on by what its read found. It runs on the goroutine
// that delivers replies, until it meets something slow: a large value, or one
// that the instance's mirror of the tags is too old to judge.
func (r *reading[K, V]) judge(aside bool) {
	c := r.cache
	var (
		next   steps[K, V]
		synced bool
		inSync error
	)
	now := c.clock.Now()
	for ; r.judged < len(r.flights); r.judged++ {
		f, op := r.flights[r.judged], &r.Ops[r.judged]
		found := finding[K, V]{online: op.Err == nil, seen: op.Entry(), since: r.sentAt}
		value, ok := found.seen.Value(c.codec.Shape(), now)
		behind := found.online && c.behind(c.space.tags.View(), value.Stamp, now)
		if !aside && (behind || found.seen.Size() > bigEntry) {
			c.client.tasks.Go(func() { r.judge(true) })
			c.take(&next)
			return
		}
		if behind && !synced {
			synced, inSync = true, c.space.tags.Sync().Wait(r.Deadline)
			now = c.clock.Now()
		}
		if behind && inSync != nil {
			found = finding[K, V]{}
		} else if ok {
			found.checksum, found.entry = value.Checksum, f.admit(&value, found.seen.Size(), now)
			found.verified = c.space.tags.View().VerifiedAt
		}
		// A write that failed since the read left may have been for this value.
		if c.space.distrusts(f.id) {
			found = finding[K, V]{}
		}
		if aside {
			now = c.clock.Now()
		}
		f.shard.Lock()
		f.spend(now.Sub(r.sentAt), found.online)
		f.consider(&found, now, &next)
		done := f.ended && f.load == nil
		f.shard.Unlock()
		if done {
			c.flights.recycle(f)
		}
	}
	c.take(&next)
	r.release()
}

// release keeps a reading for reuse, unless the store may still have one of its
// operations, which it can when that has timed out.
func (r *reading[K, V]) release() {
	for i := range r.Ops {
		if r.Ops[i].Err != nil {
			return
		}
	}
	clear(r.Ops)
	clear(r.flights)
	r.Ops, r.flights, r.judged = r.Ops[:0], r.flights[:0], 0
	r.cache.readings.put(r)
}

// spend charges a read to the flight's budget. Quick polls do not add up: it is
// another's load that they wait for, not Redis.
func (f *flight[K, V]) spend(took time.Duration, answered bool) {
	if timeout := f.cache.client.opts.RedisTimeout; f.load != nil && answered && took < timeout/4 {
		f.budget = timeout
	}
	f.budget, f.readTime = f.budget-took, took
}

func (c *Cache[K, V]) behind(tags *journal.View, stamp store.Stamp, now mono.Time) bool {
	return tags.Behind(stamp) || tags.VerifiedAt == 0 || now > tags.VerifiedAt.Add(c.opts.Local.MaxAge)
}

// admit decodes a stored value, unless it is of no use, damaged, or invalidated
// by a tag or a Clear. Each of those is a miss.
func (f *flight[K, V]) admit(v *store.Value, entryBytes int, now mono.Time) *entry[K, V] {
	c := f.cache
	if life := lifeOf(v); f.load == nil && c.policy.state(&life, now) == dead {
		return nil
	}
	e, err := f.decode(v, now)
	if err != nil {
		c.meters.undecodable.Add(1)
		c.logTrouble("a stored value cannot be decoded, and is loaded again", err)
		return nil
	}
	version, ok := c.space.tags.Admits(v.Stamp, e.tags)
	if !ok {
		return nil
	}
	e.checked.Store(version)
	e.weight += uint32(entryBytes - len(v.Payload)) // its strings may keep all of the entry alive
	return e
}
