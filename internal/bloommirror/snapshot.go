package bloommirror

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

const (
	// snapshotShape stands for the form of a snapshot and of the filter's bits.
	snapshotShape = 1
	// snapshotLife lets the snapshot of a cache that is no longer used go. One
	// that is in use is stored again when it has expired.
	snapshotLife = 24 * time.Hour
)

var (
	errDamaged = errors.New("the stored Bloom filter is incomplete")
	errNoRoom  = errors.New("there is no room in Redis for the Bloom filter")
)

// A snapshot describes a filter in Redis. It is the value of an ordinary entry,
// so that the ordinary lease decides who may replace it. The bits are in chunks
// that never change, each small enough not to hold Redis up.
type snapshot struct {
	Build     string       `json:"build"` // names the chunks
	Scan      string       `json:"scan"`
	Layout    bloom.Layout `json:"layout"`
	Capacity  int          `json:"capacity"`
	Keys      int64        `json:"keys"`
	Checksums []uint64     `json:"checksums"`

	scannedAt mono.Time
	stamp     store.Stamp
}

// readSnapshot returns nil if the entry holds none.
func readSnapshot(entry store.Entry, now mono.Time) *snapshot {
	value, ok := entry.Value(snapshotShape, now)
	s := &snapshot{scannedAt: value.LoadedAt, stamp: value.Stamp}
	if !ok || json.Unmarshal([]byte(value.Payload), s) != nil {
		return nil
	}
	return s
}

// download fetches a snapshot and what has been announced since it was stored.
func (m *Mirror) download(s *snapshot) (*filter, error) {
	bits, err := bloom.Empty(s.Layout)
	if err != nil || bits.Chunks() != len(s.Checksums) {
		return nil, errDamaged
	}
	for i, sum := range s.Checksums {
		op, err := m.Store.DoOne(store.Read(m.Names.BloomChunk(s.Build, i)))
		if err != nil {
			return nil, err
		}
		if bloom.HashString(op.Raw()) != sum || bits.Merge(i, op.Raw()) != nil {
			return nil, errDamaged
		}
	}
	u, err := journal.Read(m.Store, m.Names.Keys, store.Exchange{Known: s.stamp.Sequence, After: &s.stamp})
	if err != nil {
		return nil, err
	}
	if u.Anew || u.Gap {
		m.Verify()
		return nil, errJournalLost
	}
	f := &filter{Filter: bits, scan: s.Scan, scannedAt: s.scannedAt, capacity: s.Capacity}
	f.keys.Store(s.Keys)
	for _, mark := range u.Marks {
		f.add(bloom.HashString(mark.Name))
	}
	return f, nil
}

// upload stores the filter in place of an old snapshot, which may be nil.
func (m *Mirror) upload(lease store.Lease, old *snapshot) error {
	m.mu.Lock()
	f, position, followed := m.filter.Load(), m.position, m.followed
	m.mu.Unlock()
	if f == nil {
		return errJournalLost
	}
	s := &snapshot{Build: rand.Text()[:8], Scan: f.scan, Layout: f.Layout(), Capacity: f.capacity, Keys: f.keys.Load()}
	unused := s
	defer func() { m.deleteChunks(unused) }()

	freshUntil := m.Store.Clock.Now().Add(snapshotLife)
	for i := range f.Chunks() {
		chunk := f.Chunk(i)
		s.Checksums = append(s.Checksums, bloom.HashString(chunk))
		if _, err := m.Store.DoOne(store.Put(m.Names.BloomChunk(s.Build, i), chunk, snapshotLife+time.Hour)); err != nil {
			return err
		}
	}
	payload, err := json.Marshal(s)
	if err != nil {
		return fmt.Errorf("encoding the snapshot: %w", err)
	}
	op, err := m.Store.DoOne(lease.Commit(&store.Value{
		Shape: snapshotShape, LoadedAt: f.scannedAt, FreshUntil: freshUntil, Stamp: position, Payload: string(payload),
	}, 0))
	switch op.Result() {
	case store.Done:
		unused, f.unshared = old, false
		m.mu.Lock()
		m.sharedAt, m.followed = position, m.followed-followed
		m.mu.Unlock()
	case store.Unknown:
		unused = nil // either may be the one in use
	case store.Lost:
		err = errBusy
	case store.NoRoom:
		err = errNoRoom
	}
	return err
}

func (m *Mirror) deleteChunks(s *snapshot) {
	if s == nil {
		return
	}
	ops := make([]store.Op, len(s.Checksums))
	for i := range ops {
		ops[i] = store.Drop(m.Names.BloomChunk(s.Build, i))
	}
	_ = m.Store.Do(ops) // they expire in any case
}
