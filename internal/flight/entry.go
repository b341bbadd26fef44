package flight

import (
	"context"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/writes"
)

// refreshRetry is how often hits on a value that is due start a flight.
const refreshRetry = 20 * time.Millisecond

// Screen answers a request from a local entry that has left the fast path, or from
// the Bloom filter. Either of e and id may be nil. If neither has an answer, it
// leaves the Answer zero, and completes the request.
//
// A nested read trusts nothing that could be a little old, because its loader's
// result is kept for a whole TTL.
func (t *Table) Screen(ctx context.Context, r *Request, e *cached.Entry, id []byte, a *Answer) {
	if t.Diversions.Any() {
		r.Want |= t.cover(ctx, id, e)
	}
	switch {
	case r.Want&Direct != 0:
		return
	case r.Loader != nil:
		r.Want |= FreshOnly
	case e != nil:
		*a = t.serveLocal(ctx, e, r.ArrivedAt, r.Want)
	}
	if a.Entry == nil && id != nil && (r.Loader == nil || !t.Fleet.Shared()) && t.BloomRejects(ctx, id, r.ArrivedAt) {
		a.Err = t.reject(r)
	}
}

// reject returns the error of a request that the Bloom filter rejects, or nil if it is to be checked.
func (t *Table) reject(r *Request) error {
	if r.Want&CachedOnly == 0 && t.Bloom.AllowsCheck(r.ArrivedAt) {
		r.Want |= SpotCheck
		return nil
	}
	if r.Loader != nil {
		r.Loader.NoteAbsence(t.Name, t.NotFound)
	}
	return errs.ErrNotFound
}

// serveLocal also sees to the entry's refresh.
func (t *Table) serveLocal(ctx context.Context, e *cached.Entry, now mono.Time, want Want) (a Answer) {
	state := t.Policy.State(&e.Life, now)
	if e.Retired() || !t.holds(e) || state > cached.Stale {
		return a
	}
	if at := e.RefreshAt.Load(); state != cached.Fresh && at <= int64(now) && e.RefreshAt.CompareAndSwap(at, int64(now.Add(refreshRetry))) {
		if state == cached.Stale && t.Inline && want&CachedOnly == 0 {
			return a
		}
		s, values := t.shardOf(e.Key), t.loadValues(ctx)
		t.locked(s, func(fx *effects) { t.startRefresh(s, e.Key, values, fx) })
	}
	if state == cached.Stale {
		t.meters.StaleAnswers.Add(1)
	}
	return Answer{Entry: e, Source: FromLocal, Stale: state == cached.Stale}
}

// decodeStored returns nil for a value that is of no use or damaged, which is a miss.
func (t *Table) decodeStored(f *flight, v *store.Value, entryBytes int, now mono.Time) *cached.Entry {
	life := lifeOf(v)
	if f.load == nil && t.Policy.State(&life, now) == cached.Dead {
		return nil
	}
	e := t.Values.NewEntry(f.key)
	e.Life = life
	if err := t.decode(e, v, now); err != nil {
		t.meters.Undecodable.Add(1)
		t.Warn("a stored value cannot be decoded, and is loaded again", err)
		return nil
	}
	e.Weight += uint32(entryBytes - len(v.Payload)) // its strings may keep all of the entry alive
	return e
}

// decode gives an entry its own copy of a stored value.
func (t *Table) decode(e *cached.Entry, v *store.Value, now mono.Time) error {
	if v.FreshUntil == mono.Never && !t.endless.Load() { // by TTLFor
		t.endless.Store(true)
	}
	err := t.Values.Decode(e, codec.Payload{Data: v.Payload, Compressed: v.Flags&store.Compressed != 0})
	if err == nil {
		t.meters.Big.Observe(t.KeyText(e.Key.ID), len(v.Payload), now)
		t.Loader.NoteLoaded(e, now)
	}
	return err
}

func lifeOf(v *store.Value) cached.Life {
	return cached.Life{
		LoadedAt: v.LoadedAt, FreshUntil: v.FreshUntil, TrustedUntil: mono.Never,
		Absent: v.Flags&store.Absent != 0, Provisional: v.Flags&store.Provisional != 0,
	}
}

// keep puts an entry in the local tier, given a time at which it was known to be
// valid. It needs the shard's lock.
func (t *Table) keep(e *cached.Entry, validAt, now mono.Time) {
	if t.Local == nil {
		return
	}
	if loaded := e; e.Row != nil {
		e = t.Values.CopyEntry(loaded)
		e.Checked.Store(loaded.Checked.Load())
	}
	e.Bucket = writes.BucketOf(e.Key.ID)
	// With jitter, an outage does not end the trust in every entry at once.
	e.TrustedFrom, e.TrustedUntil = validAt, validAt.Add(cached.Jitter(t.MaxAge, t.Jitter))
	e.HitUntil.Store(max(0, int64(t.Policy.DueAt(&e.Life))))
	e.RefreshAt.Store(int64(now.Add(refreshRetry)))
	if t.Policy.State(&e.Life, now) == cached.Dead {
		t.Local.Remove(e.Key.ID)
	} else {
		t.Local.Put(e)
	}
}

// findLocal returns the local tier's entry, unless a tag or Clear has ended it.
func (t *Table) findLocal(id string) *cached.Entry {
	if t.Local == nil {
		return nil
	}
	if e := t.Local.Find(id); e != nil && t.holds(e) {
		return e
	}
	return nil
}

// Dead reports whether an entry of the local tier will never be served again.
func (t *Table) Dead(e *cached.Entry, now mono.Time) bool {
	return t.Policy.State(&e.Life, now) == cached.Dead || !t.holds(e)
}

// holds reports whether no InvalidateTags or Clear has reached an entry.
func (t *Table) holds(e *cached.Entry) bool {
	checked := e.Checked.Load()
	if checked == t.Tags.Version() {
		return true
	}
	version, ok := t.Tags.Holds(checked, e.Tags)
	if ok {
		e.Checked.Store(version)
	}
	return ok
}
