package bloommirror

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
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
	Scanned   int          `json:"scanned,omitempty"`
	Routine   bool         `json:"routine,omitempty"`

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

// share stores the filter, after a new scan if asked, unless another instance
// is doing so.
func (m *Mirror) share(ctx context.Context, entry store.Entry, old *snapshot, scan reason) error {
	if entry.Holder(m.Store.Clock.Now()) != "" {
		return errBusy
	}
	lease, take := m.Store.Take(m.Names.Bloom, entry)
	op, err := m.Store.DoOne(take)
	if op.Result() == store.Lost {
		return errBusy
	}
	held, release := context.WithCancel(ctx)
	defer release()
	m.Tasks.Go(func() {
		for tasks.Sleep(held, store.RenewEvery) {
			m.Store.Send(lease.Renew())
		}
	})
	if err == nil && scan != noScan {
		err = m.scan(ctx, scan)
	}
	if err == nil {
		err = m.upload(lease, old)
	}
	if err != nil {
		_, _ = m.Store.DoOne(lease.Release(store.Untried)) // failing that, it runs out
	}
	return err
}

// upload stores the filter in place of an old snapshot, which may be nil.
func (m *Mirror) upload(lease store.Lease, old *snapshot) error {
	m.mu.Lock()
	f, position, followed := m.filter.Load(), m.position, m.followed
	m.mu.Unlock()
	if f == nil {
		return errJournalLost
	}
	s := &snapshot{
		Build: rand.Text()[:8], Scan: f.scan, Layout: f.Layout(), Capacity: f.capacity, Keys: f.keys.Load(),
		Scanned: f.scanned, Routine: f.routine,
	}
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
		if f.unshared {
			m.Store.Send(store.Publish(m.Names.Bloom))
		}
		unused, f.unshared, m.sharedAt = old, false, position
		m.mu.Lock()
		m.followed -= followed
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
