package store

import (
	"time"
	"unsafe"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// LeaseLife is how long a lease stands unless it is renewed, and so how
	// long a key waits for an instance that has died.
	LeaseLife = 2 * time.Second
	// RenewEvery leaves room for three renewals in a row to be lost.
	RenewEvery = LeaseLife / 4

	// Redis keeps a value that has less than shortLife left for handOver, so
	// that instances that waited for it can still fetch it.
	shortLife = 100 * time.Millisecond
	handOver  = time.Second
	// otherShapeLife bounds how long past its expiry the value of another
	// shape is carried along, so that it goes some time after a deploy.
	otherShapeLife = 24 * time.Hour
)

// A Lease is the right to store the next value of a key. It lives in the entry
// itself, so whatever deletes or changes the entry revokes it.
type Lease struct {
	store *Store
	key   string
	owner string // the version and token of the head that holds it
	seen  Entry  // which cannot change while the lease stands
}

// A Result is what became of an operation on a lease.
type Result uint8

// The results.
const (
	// Unknown says that Redis did not answer, or refused.
	Unknown Result = iota
	// Done says that the lease was taken, or still stood.
	Done
	// Lost says that the entry had changed.
	Lost
	// NoRoom says that the lease still stood, but that Redis is full and has
	// dropped the entry.
	NoRoom
)

// Result returns what became of a Take, Watch, Commit or Release.
func (op *Op) Result() Result {
	switch op.Raw() {
	case "1":
		return Done
	case "0":
		return Lost
	case "2":
		return NoRoom
	}
	return Unknown
}

func (s *Store) offsetOf(key string) *offset {
	if n := s.routes.Load().nodeOf(key); n != nil {
		return n.offset.Load()
	}
	return nil
}

func (s *Store) leaseDeadline(key string) redisTime {
	return s.offsetOf(key).toRedis(s.Clock.Now().Add(LeaseLife))
}

func (s *Store) leasedHead(key string, outcome Outcome) string {
	return string(appendHead(make([]byte, 0, headSize), s.leaseDeadline(key), outcome, 0))
}

// Take asks for the lease of a key, on condition that its entry is as seen.
func (s *Store) Take(key string, seen Entry) (Lease, Op) {
	head := s.leasedHead(key, Untried)
	if seen.Readable() {
		head = head[:headOutcome]
	}
	claim := seen.raw[:min(len(seen.raw), headWatched)]
	return Lease{store: s, key: key, owner: head[:headLease], seen: seen},
		Op{kind: kindTake, key: key, args: []string{claim, head}}
}

// A Claim lets the reads of one call share a token. It is empty when zero.
type Claim struct {
	offset *offset
	args   []string
}

// ReadOrLease is Read, and takes the lease of a key that is missing.
func (s *Store) ReadOrLease(key string, c *Claim) Op {
	if o := s.offsetOf(key); c.args == nil || o != c.offset {
		*c = Claim{offset: o, args: []string{s.leasedHead(key, Untried)}}
	}
	return Op{kind: kindAcquire, key: key, args: c.args}
}

// LeaseOf returns the lease that a ReadOrLease was granted, or that it may yet be
// since it had no answer. Otherwise it returns the zero Lease.
func (s *Store) LeaseOf(op *Op) Lease {
	if op.kind != kindAcquire || op.Err == nil && !op.granted() {
		return Lease{}
	}
	return Lease{store: s, key: op.key, owner: op.args[0][:headLease]}
}

// granted reports whether the reply is the one that acquire.lua gives with a lease.
func (op *Op) granted() bool { return op.kind == kindAcquire && op.Raw() == op.args[0][:headLease] }

// Held reports whether l is not the zero Lease.
func (l Lease) Held() bool { return l.store != nil }

// Seize is Drop, but leaves a lease in the place of the entry.
func (s *Store) Seize(key string) (Lease, Op) {
	head := s.leasedHead(key, Setting)
	return Lease{store: s, key: key, owner: head[:headLease]},
		Op{kind: kindSeize, key: key, args: []string{head}, urgency: unlessSilent}
}

// Drop deletes an entry and tells the fleet.
func Drop(key string) Op { return Op{kind: kindDrop, key: key, urgency: unlessSilent} }

// MarkStale ends an entry's freshness, revokes its lease and tells the fleet.
func (s *Store) MarkStale(key string) Op {
	head := appendHead(make([]byte, 0, headSize), 0, Untried, s.offsetOf(key).toRedis(s.Clock.Now()))
	return Op{kind: kindStale, key: key, args: []string{string(head)}, urgency: unlessSilent}
}

// Watch asks for a Released event when the given holder's lease ends.
func Watch(key, holder string) Op { return Op{kind: kindWatch, key: key, args: []string{holder}} }

// Renew extends the lease.
func (l Lease) Renew() Op {
	claim := appendNumber([]byte(l.owner), uint64(l.store.leaseDeadline(l.key)), headWatched-headLease)
	return Op{kind: kindRenew, key: l.key, args: []string{string(claim)}}
}

// Release ends the lease without a new value.
func (l Lease) Release(outcome Outcome) Op {
	if outcome == Untried && !l.seen.Readable() {
		return finish(l.key, l.owner, "", "delete")
	}
	return finish(l.key, l.owner, string(appendHead(nil, 0, outcome, 0)[:headStale]), "patch")
}

// Discard ends the lease of a load whose result cannot be stored. The entry's
// values go, since they are older than that result.
func (l Lease) Discard() Op {
	return finish(l.key, l.owner, string(appendHead(nil, 0, Unshared, 0)), milliseconds(handOver))
}

// Commit stores a value and ends the lease, if that still stands. Redis keeps
// the value for keepFor past its expiry. The value of one other shape is kept
// beside it, so that the two versions of a deploy do not evict each other.
func (l Lease) Commit(v *Value, keepFor time.Duration) Op {
	o, now := l.store.offsetOf(l.key), l.store.Clock.Now()
	b := appendSlot(appendHead(make([]byte, 0, headSize+slotSize+len(v.Payload)), 0, Untried, 0), v, o)
	keepUntil := v.FreshUntil.Add(keepFor)
	for other := range l.seen.Values(now) {
		until := other.FreshUntil.Add(min(keepFor, otherShapeLife))
		if other.Shape != v.Shape&shapeMask && until > now && other.Stamp.Epoch == v.Stamp.Epoch {
			b, keepUntil = appendSlot(b, &other, o), max(keepUntil, until)
			break
		}
	}
	action := "forever"
	if life := keepUntil.Sub(now); life < shortLife {
		action = milliseconds(handOver)
	} else if keepUntil != mono.Never {
		action = milliseconds(life)
	}
	// Nothing writes to b again, and a value can be megabytes.
	return finish(l.key, l.owner, unsafe.String(unsafe.SliceData(b), len(b)), action)
}

func finish(key, owner, bytes, action string) Op {
	return Op{kind: kindFinish, key: key, args: []string{owner, bytes, action}}
}
