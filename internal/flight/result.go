package flight

import (
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// A result is what a load or a Set has to store: an error, or an entry.
type result struct {
	began mono.Time
	tags  *journal.View // at that time
	// current is the latest time at which the entry is known to have been current.
	current mono.Time
	sent    tick // when the commit was

	err      error
	entry    *cached.Entry
	value    store.Value // the entry's stored form, if it is storable
	storable bool
	// outdated says that it may be from a replica that has caught up since.
	outdated bool
	// outcome is what to tell the fleet if nothing is stored.
	outcome store.Outcome
}

// encode makes an entry, with the value as the user gave it, into a result. The
// value is replaced by its decoded form, so that it equals what other instances
// will get and shares nothing with the user's. It returns why the entry cannot be
// stored, unless that is only its TTL.
func (t *Table) encode(r *result, e *cached.Entry) (err error) {
	defer func() {
		switch {
		case errors.Is(err, codec.ErrTooLarge):
			t.meters.Oversize.Add(1)
			t.Warn("a value is over MaxValueBytes and is not cached", err)
			err = fmt.Errorf("levee: cache %q: %w", t.Name, err)
		case err != nil:
			t.meters.Unencodable.Add(1)
			t.Warn("a value cannot be cached", err)
			err = fmt.Errorf("levee: cache %q: the value cannot be cached: %w", t.Name, err)
			r.entry, r.err = nil, err
		}
	}()
	defer errs.Catch(&err)
	payload, ttl, err := t.Values.Encode(e)
	r.entry, r.current, r.outcome = e, r.began, store.Unshared
	r.value = store.Value{Shape: t.Values.Shape(), LoadedAt: r.began, Payload: payload.Data}
	r.value.FreshUntil = r.began.Add(cached.Jitter(max(ttl, 0), t.Jitter))
	if e.Absent {
		r.value.Flags |= store.Absent
	}
	if payload.Compressed {
		r.value.Flags |= store.Compressed
	}
	if e.Life = lifeOf(&r.value); r.tags != nil {
		e.Checked.Store(r.tags.Version)
	}
	if err == nil {
		err = t.decode(e, &r.value, r.began)
	}
	r.storable = err == nil && ttl > 0
	return err
}

// commitOp returns the operation that stores a result under a lease.
func (t *Table) commitOp(lease store.Lease, r *result) store.Op {
	var keepFor time.Duration
	if r.value.Flags&(store.Absent|store.Provisional) == 0 {
		keepFor = t.Policy.KeepFor()
	}
	r.value.Stamp = r.tags.Stamp
	return lease.Commit(&r.value, keepFor)
}

// keepResult puts a result in the local tier. It needs the shard's lock.
func (t *Table) keepResult(r *result, now mono.Time) {
	if r.storable {
		t.keep(r.entry, min(r.current, max(r.began, t.Tags.View().VerifiedAt(r.entry.Tags))), now)
	} else if t.Local != nil {
		t.Local.Remove(r.entry.Key.ID) // the older value must not outlive this one
	}
}

// limitToReplicaLag cuts short the life of values that were loaded so soon
// after a write that the replica may not have had it.
func (t *Table) limitToReplicaLag(flights []*flight) {
	if t.written == nil {
		return
	}
	var keys, tags []string
	for _, f := range flights {
		if e := f.load.entry; e != nil {
			keys, tags = append(keys, t.KeyText(f.key.ID)), append(tags, e.Tags...)
		}
	}
	// Failing this, the instance still knows of the writes that it has heard of.
	keysKnown, tagsKnown := t.written.LookUp(keys), t.Tags.LookUp(tags)
	_, _ = keysKnown.Wait(), tagsKnown.Wait()
	now := t.clock.Now()
	for _, f := range flights {
		l := f.load
		if l.entry == nil {
			continue
		}
		written := max(t.written.LastWrite(t.KeyText(f.key.ID)), t.Tags.LastWrite(l.entry.Tags...))
		// That time can be late, as when a message was, and a write that matters
		// here came before the load: a later one has fenced it.
		if caughtUp := min(written, l.began).Add(t.ReplicaLag); l.began < caughtUp {
			l.value.FreshUntil, l.value.Flags = min(l.value.FreshUntil, caughtUp), l.value.Flags|store.Provisional
			l.entry.Life = lifeOf(&l.value)
			if now >= caughtUp {
				l.outdated, l.storable, l.outcome = true, false, store.Untried
			}
		}
	}
}

// Set invalidates the key of an entry, and stores the entry.
func (t *Table) Set(e *cached.Entry) error {
	id, r := e.Key.ID, result{began: t.clock.Now()}
	if err := t.encode(&r, e); !r.storable {
		return errors.Join(err, t.Invalidate([]string{id}))
	}
	s, synced := t.shardOf(e.Key), t.checkTags(r.began)
	var written tick
	stored, err := t.Namespace.Set(id, func(lease store.Lease, inRedis bool) store.Op {
		_ = synced.Wait() // an old stamp only makes the value a miss
		r.tags = t.Tags.View()
		e.Checked.Store(r.tags.Version)
		t.applyWrite(id, false, func() {
			if written = s.written; !inRedis {
				t.keepResult(&r, t.clock.Now())
				written = 0
			}
		})
		if !inRedis {
			return store.Skip()
		}
		return t.commitOp(lease, &r)
	})
	// The value is in Redis, so it costs little that a write of another key of the
	// shard keeps it out of the local tier too.
	s.Lock()
	defer s.Unlock()
	if written != 0 && written == s.written && stored != store.Lost {
		t.keepResult(&r, t.clock.Now())
	}
	return err
}
