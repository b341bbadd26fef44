package journal

import (
	"hash/maphash"

	"github.com/leveecache/levee/internal/mono"
)

// mirroredNames is how many names a Ledger remembers at least, if it can look up the rest.
const mirroredNames = 1 << 15

// A write has a place in the journal, in the Ledger's versions, and in time.
type write struct {
	sequence, version uint64
	at                mono.Time
}

func latest(a, b write) write {
	return write{max(a.sequence, b.sequence), max(a.version, b.version), max(a.at, b.at)}
}

// A record is not before a name's last write. If exact, its sequence is that write's.
type record struct {
	write
	exact bool
}

// names has records for the latest names, and one floor for all the others. They go
// by a hash of 64 bits, so that a long name costs no more than a short one.
type names struct {
	capacity     int
	seed         maphash.Seed
	newer, older generation
	floor        write
}

// A generation is names that are forgotten together.
type generation struct {
	records map[uint64]record
	latest  write
}

func newNames(capacity int) names { return names{capacity: capacity, seed: maphash.MakeSeed()} }

func (n *names) get(name string) record {
	hash := maphash.String(n.seed, name)
	if r, ok := n.newer.records[hash]; ok {
		return r
	}
	if r, ok := n.older.records[hash]; ok {
		return r
	}
	return record{write: n.floor}
}

func (n *names) put(name string, r record) {
	if len(n.newer.records) >= n.capacity {
		n.floor, n.older, n.newer = latest(n.floor, n.older.latest), n.newer, generation{}
	}
	if n.newer.records == nil {
		n.newer.records = map[uint64]record{}
	}
	n.newer.records[maphash.String(n.seed, name)], n.newer.latest = r, latest(n.newer.latest, r.write)
}

// record takes in a new write, which has no sequence if it has not reached Redis.
func (n *names) record(name string, w write) {
	r := n.get(name)
	n.put(name, record{write: latest(r.write, w), exact: r.exact || w.sequence != 0})
}

// refine takes in a name's last write as of a position in the journal.
func (n *names) refine(name string, w write, position uint64) {
	r := n.get(name)
	if r.exact || r.sequence > position { // it has, or may have, been written since
		return
	}
	if r.write == n.floor { // else its time is that of a write that Redis lacks
		r.at = min(r.at, w.at)
	}
	r.sequence, r.exact = min(r.sequence, w.sequence), true
	n.put(name, r)
}

// forgetAll is for when any name may have been written, up to w.
func (n *names) forgetAll(w write) {
	n.floor = latest(latest(n.floor, w), latest(n.older.latest, n.newer.latest))
	n.older, n.newer = generation{}, generation{}
}
