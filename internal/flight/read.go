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
	tagsCheck         *journal.Round // that left with it
	sentAt            mono.Time
	decoded           int // of the flights
	// undecided are the findings from the first on that the instance knows too little of the
	// tags to judge. They wait together, so that their misses share a load.
	undecided []finding
	misses    int
}

// A finding is what a read learned about one key.
type finding struct {
	flight *flight
	online bool // Redis answered, and is trusted for the key
	seen   store.Entry
	entry  *cached.Entry // nil if there is no value that anyone could use
	// checksum identifies the stored value, usable or not.
	checksum uint32
	stamp    store.Stamp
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
	r.table, r.Receiver, r.ReadSize, r.sentAt = t, r, &t.readSize, t.clock.Now()
	var claim store.Claim
	r.leasing, r.tagsCheck = t.reserveLeases(r.mayLease), t.checkTags(r.sentAt)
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
// large value, and one that cannot be judged without the journal of tags.
func (r *read) applyReplies(mayWait bool) {
	t := r.table
	var fx effects
	for now := t.clock.Now(); r.decoded < len(r.flights); r.decoded++ {
		f, op := r.flights[r.decoded], &r.Ops[r.decoded]
		found := finding{flight: f, online: op.Err == nil, seen: op.Entry(), lease: t.Store.LeaseOf(op), read: r}
		if !mayWait && found.seen.Size() > bigEntry {
			break
		}
		if value, ok := found.seen.Value(t.Values.Shape(), now); ok {
			found.checksum, found.stamp, found.entry = value.Checksum, value.Stamp, t.decodeStored(f, &value, found.seen.Size(), now)
		} else {
			found.stamp = found.seen.LatestStamp(now) // another version may know of a Clear
		}
		if mayWait {
			now = t.clock.Now()
		}
		if !found.online || len(r.undecided) == 0 && found.judge(now, t.MaxAge/2, false) {
			r.applyOne(&found, now, &fx)
		} else {
			r.undecided = append(r.undecided, found)
		}
	}
	slow := r.decoded < len(r.flights) || len(r.undecided) > 0
	if slow && !mayWait {
		t.Tasks.Go(func() { r.applyReplies(true) })
		t.apply(&fx)
		return
	}
	if t.apply(&fx); slow {
		r.awaitTags()
	}
	r.release()
}

func (r *read) applyOne(found *finding, now mono.Time, fx *effects) {
	t, f := r.table, found.flight
	// A write that failed since the read started may have been for this value.
	if !found.online || t.Distrusts(f.key.ID) {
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
	r.Ops, r.flights, r.tagsCheck, r.undecided = r.Ops[:0], r.flights[:0], nil, nil
	r.mayLease, r.leasing, r.decoded, r.misses = 0, 0, 0, 0
	r.table.reads.Put(r)
}
