package flight

import (
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// bigEntry is the size from which decoding would hold up the other replies of
// a round trip.
const bigEntry = 64 << 10

// A read is one visit to Redis by flights that start together.
type read struct {
	store.Call
	table   *Table
	flights []*flight
	// The first mayLease flights would load if they missed, and of those the first
	// leasing ask for their leases.
	mayLease, leasing int
	tagsSync          *journal.Round // for their loads
	sentAt            mono.Time
	applied           int // of the flights
	misses            int
}

// A finding is what a read learned about one key.
type finding struct {
	online bool // Redis answered, and is trusted for the key
	seen   store.Entry
	entry  *cached.Entry // nil if there is no value that anyone could use
	// checksum identifies the stored value, usable or not.
	checksum uint32
	// verifiedAt is when the tags were last known to admit the entry.
	verifiedAt mono.Time
	// lease was granted with the read, unless it is zero.
	lease store.Lease
	*read
}

// lastRead is what a load remembers of its latest finding.
type lastRead struct {
	seen     store.Entry
	checksum uint32
	// answered is when the read started, or zero if Redis did not answer it.
	answered tick
	took     time.Duration
	// knownMiss says that there was nothing that a newcomer could use.
	knownMiss bool
}

func (fx *effects) addRead(f *flight) {
	if fx.reads == nil {
		fx.reads = f.table.reads.Get()
	}
	fx.reads.flights = append(fx.reads.flights, f)
}

// mayLeaseLast says that the flight that was added last would load if it missed.
func (r *read) mayLeaseLast() {
	last := len(r.flights) - 1
	r.flights[r.mayLease], r.flights[last] = r.flights[last], r.flights[r.mayLease]
	r.mayLease++
}

func (t *Table) submit(r *read) {
	r.table, r.Receiver, r.sentAt = t, r, t.clock.Now()
	var claim store.Claim
	if r.leasing = t.reserveLeases(r.mayLease); r.leasing > 0 {
		r.tagsSync = t.syncTags(r.sentAt)
	}
	for i, f := range r.flights {
		op := store.Read(f.key.ID)
		if t.Distrusts(f.key.ID) {
			op = store.Skip()
		} else if i < r.leasing {
			op = t.Store.ReadOrLease(f.key.ID, &claim)
		}
		r.Ops = append(r.Ops, op)
	}
	t.Store.Submit(&r.Call)
}

// Replied implements [store.Receiver]. It runs on the goroutine that delivers
// replies, which it leaves when it meets something slow.
func (r *read) Replied() { r.applyReplies(false) }

// applyReplies moves each flight on by what its read found. Two things are slow: a
// large value, and one that the instance's mirror of the tags is too old to judge.
func (r *read) applyReplies(mayWait bool) {
	t := r.table
	var (
		fx     effects
		synced *journal.Round
	)
	for now := t.clock.Now(); r.applied < len(r.flights); r.applied++ {
		f, op := r.flights[r.applied], &r.Ops[r.applied]
		found := finding{online: op.Err == nil, seen: op.Entry(), lease: t.Store.LeaseOf(op), read: r}
		value, ok := found.seen.Value(t.Values.Shape(), now)
		behind := found.online && t.tagsBehind(value.Stamp, now)
		if !mayWait && (behind || found.seen.Size() > bigEntry) {
			t.Tasks.Go(func() { r.applyReplies(true) })
			t.apply(&fx)
			return
		}
		if behind && synced == nil {
			synced = t.Tags.Sync()
		}
		trusted := !behind || synced.Wait() == nil
		if trusted && ok {
			found.checksum, found.entry = value.Checksum, t.admit(f, &value, found.seen.Size(), now)
			found.verifiedAt = t.Tags.View().VerifiedAt
		}
		if mayWait {
			now = t.clock.Now()
		}
		r.applyOne(f, &found, trusted, now, &fx)
	}
	t.apply(&fx)
	r.release()
}

func (r *read) applyOne(f *flight, found *finding, trusted bool, now mono.Time, fx *effects) {
	t := r.table
	// A write that failed since the read started may have been for this value.
	if !found.online || !trusted || t.Distrusts(f.key.ID) {
		found.releaseLease(fx)
		*found = finding{read: r}
	} else if found.seen.Size() == 0 {
		r.misses++
	}
	f.shard.Lock()
	f.applyRead(found, now, fx)
	reusable := f.state == done && f.load == nil
	f.shard.Unlock()
	found.releaseLease(fx)
	if reusable {
		t.flights.Recycle(f)
	}
}

// releaseLease gives up a lease that no load has taken over. One whose reply was
// lost may yet be granted, even after a write that a load would miss, so nothing
// is ever stored under it.
func (found *finding) releaseLease(fx *effects) {
	if found.lease.Held() {
		fx.sends = append(fx.sends, found.lease.Release(store.Untried))
	}
}

// release keeps a read for reuse, unless the store may still have one of its
// operations, which it can when that has failed.
func (r *read) release() {
	r.table.noteReads(r.leasing, r.misses, len(r.flights)-r.misses)
	for i := range r.Ops {
		if r.Ops[i].Err != nil {
			return
		}
	}
	clear(r.Ops)
	clear(r.flights)
	r.Ops, r.flights, r.tagsSync = r.Ops[:0], r.flights[:0], nil
	r.mayLease, r.leasing, r.applied, r.misses = 0, 0, 0, 0
	r.table.reads.Put(r)
}

func (t *Table) tagsBehind(stamp store.Stamp, now mono.Time) bool {
	tags := t.Tags.View()
	return tags.Behind(stamp) || tags.VerifiedAt == 0 || now > tags.VerifiedAt.Add(t.MaxAge)
}
