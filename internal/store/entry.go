package store

import (
	"iter"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee/internal/mono"
)

// An entry is one Redis string: a head, then up to two slots, each the value
// for one shape of the cached type. Numbers are big-endian. The scripts and
// docs/format.md know these offsets too.
const (
	formatVersion = 1

	headToken   = 1  // 8 bytes, new with every change of the entry
	headLease   = 9  // 6: when the lease runs out, or 0 if there is none
	headWatched = 15 // 1: whether another instance waits for the lease
	headOutcome = 16 // 1: how the latest load ended, if it stored nothing
	headStale   = 17 // 6: when the entry was marked stale, or 0
	headSize    = 23

	slotShape    = 4  // 6 bytes; before them 4, a checksum of the rest of the slot
	slotFlags    = 10 // 1
	slotLoaded   = 11 // 6
	slotFresh    = 17 // 6
	slotEpoch    = 23 // 7
	slotSequence = 30 // 7
	slotLength   = 37 // 4: of the payload, which follows
	slotSize     = 41

	shapeMask = 1<<48 - 1
)

// Flags say what kind of value a slot holds.
type Flags uint8

// The flags.
const (
	// Absent marks the absence of a row. There is no payload.
	Absent Flags = 1 << iota
	// Compressed marks a compressed payload.
	Compressed
	// Provisional marks a value that may have come from a lagging replica.
	Provisional
)

// An Outcome is how a load ended that stored no value.
type Outcome uint8

// The outcomes.
const (
	// Untried says that nothing was loaded: the next holder should try.
	Untried Outcome = iota
	// Unshared says that the load failed or its result cannot be stored, so
	// that waiting for another holder is unlikely to help.
	Unshared
	// TimedOut says that the loader ran out of time.
	TimedOut
	// Setting is no outcome yet: the lease is that of a Set, which will not be long.
	Setting
)

// A Stamp is a position in a journal.
type Stamp struct{ Epoch, Sequence uint64 }

// A Value is the content of a slot, with its times on the instance's clock.
type Value struct {
	Shape                uint64
	Flags                Flags
	LoadedAt, FreshUntil mono.Time
	Stamp                Stamp
	Payload              string
	// Checksum tells one stored value from another. Commit ignores it.
	Checksum uint32
}

// An Entry is a key as one read saw it. The zero Entry is a missing key, and
// one that is corrupt or of another format reads like a missing key.
type Entry struct {
	raw    string
	offset *offset
	// lostBefore is the node's.
	lostBefore redisTime
}

// Entry returns what a Read found.
func (op *Op) Entry() Entry {
	if op.Err != nil || op.granted() {
		return Entry{}
	}
	return Entry{raw: op.Raw(), offset: op.node.offset.Load(), lostBefore: redisTime(op.node.lostBefore.Load())}
}

// Size returns the entry's length in bytes.
func (e Entry) Size() int { return len(e.raw) }

// Readable reports whether the entry exists and has a head of this format.
func (e Entry) Readable() bool { return len(e.raw) >= headSize && e.raw[0] == formatVersion }

// Holder identifies the lease that stands at the given time, or is "".
func (e Entry) Holder(now mono.Time) string {
	// A deadline beyond any lease is damage, or a clock that has been reset.
	if until := e.LeasedUntil(); until <= now || until > now.Add(2*LeaseLife) {
		return ""
	}
	return e.raw[:headLease]
}

// LeasedUntil returns when the lease runs out, or zero if it has been ended.
func (e Entry) LeasedUntil() mono.Time {
	if !e.Readable() {
		return 0
	}
	if until := number(e.raw[headLease:headWatched]); until != 0 {
		return e.offset.toLocal(redisTime(until))
	}
	return 0
}

// Outcome returns how the latest load ended, if none has stored a value since.
func (e Entry) Outcome() Outcome {
	if !e.Readable() {
		return Untried
	}
	return Outcome(e.raw[headOutcome])
}

// Value returns the entry's value of the given shape, if it has an undamaged one.
func (e Entry) Value(shape uint64, now mono.Time) (Value, bool) {
	for v := range e.Values(now) {
		if v.Shape == shape&shapeMask {
			return v, true
		}
	}
	return Value{}, false
}

// LatestStamp returns that of the value that was written last, or zero.
func (e Entry) LatestStamp(now mono.Time) Stamp {
	for v := range e.Values(now) {
		return v.Stamp
	}
	return Stamp{}
}

// Values yields the entry's undamaged values, the latest written first.
func (e Entry) Values(now mono.Time) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !e.Readable() {
			return
		}
		for rest := e.raw[headSize:]; len(rest) >= slotSize; {
			size := slotSize + number(rest[slotLength:slotSize])
			if size > uint64(len(rest)) {
				return
			}
			slot := rest[:size]
			rest = rest[size:]
			sum := uint32(number(slot[:slotShape]))
			lost := redisTime(number(slot[slotLoaded:slotFresh])) < e.lostBefore
			if lost || sum != uint32(xxh3.HashString(slot[slotShape:])) || !yield(e.parseSlot(slot, sum, now)) {
				return
			}
		}
	}
}

func (e Entry) parseSlot(slot string, sum uint32, now mono.Time) Value {
	v := Value{
		Shape:      number(slot[slotShape:slotFlags]),
		Flags:      Flags(slot[slotFlags]),
		LoadedAt:   e.offset.toLocal(redisTime(number(slot[slotLoaded:slotFresh]))),
		FreshUntil: e.offset.toLocal(redisTime(number(slot[slotFresh:slotEpoch]))),
		Stamp:      Stamp{Epoch: number(slot[slotEpoch:slotSequence]), Sequence: number(slot[slotSequence:slotLength])},
		Payload:    slot[slotSize:],
		Checksum:   sum,
	}
	if v.LoadedAt > now {
		v.LoadedAt, v.FreshUntil = e.offset.byFormerClock(v.LoadedAt, v.FreshUntil, now)
	}
	if marked := number(e.raw[headStale:headSize]); marked != 0 {
		v.FreshUntil = min(v.FreshUntil, e.offset.toLocal(redisTime(marked)), now)
	}
	return v
}

// appendHead adds a head with a new token.
func appendHead(b []byte, leasedUntil redisTime, outcome Outcome, markedStale redisTime) []byte {
	b = appendNumber(append(b, formatVersion), rand.Uint64(), headLease-headToken)
	b = appendNumber(b, uint64(leasedUntil), headWatched-headLease)
	return appendNumber(append(b, 0, byte(outcome)), uint64(markedStale), headSize-headStale)
}

func appendSlot(b []byte, v *Value, o *offset) []byte {
	start := len(b)
	b = appendNumber(b, 0, slotShape)
	b = append(appendNumber(b, v.Shape, slotFlags-slotShape), byte(v.Flags))
	b = appendNumber(b, uint64(o.toRedis(v.LoadedAt)), slotFresh-slotLoaded)
	b = appendNumber(b, uint64(o.toRedis(v.FreshUntil)), slotEpoch-slotFresh)
	b = appendNumber(b, v.Stamp.Epoch, slotSequence-slotEpoch)
	b = appendNumber(b, v.Stamp.Sequence, slotLength-slotSequence)
	b = appendNumber(b, uint64(len(v.Payload)), slotSize-slotLength)
	b = append(b, v.Payload...)
	appendNumber(b[:start], xxh3.Hash(b[start+slotShape:]), slotShape)
	return b
}

func number(bytes string) (n uint64) {
	for i := range len(bytes) {
		n = n<<8 | uint64(bytes[i])
	}
	return n
}

// appendNumber adds the low size bytes of n.
func appendNumber(b []byte, n uint64, size int) []byte {
	for i := size - 1; i >= 0; i-- {
		b = append(b, byte(n>>(8*i)))
	}
	return b
}
