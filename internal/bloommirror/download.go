package bloommirror

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// The fleet's downloads of a routine scan are spread over spreadPerChunk for each
// chunk, up to longestSpread. That is 1.3 GB/s for 1,000 instances.
const (
	spreadPerChunk = 200 * time.Millisecond
	longestSpread  = time.Minute
)

// A download is a snapshot on its way from Redis. It goes on where a failure left it.
type download struct {
	*snapshot
	startAt  mono.Time
	filter   *filter
	chunks   int         // that the filter has
	position store.Stamp // in the journal, up to which it has the keys
	marks    int
}

// fetch installs a snapshot. If it is in no hurry, it may wait for its turn.
func (m *Mirror) fetch(s *snapshot, mayWait bool) error {
	now := m.Store.Clock.Now()
	if d := m.download; d == nil || d.Build != s.Build {
		bits, err := bloom.Empty(s.Layout)
		if err != nil || bits.Chunks() != len(s.Checksums) {
			return errDamaged
		}
		f := &filter{Filter: bits, scan: s.Scan, scannedAt: s.scannedAt, scanned: cmp.Or(s.Scanned, int(s.Keys)), capacity: s.Capacity}
		f.keys.Store(s.Keys)
		spread := min(time.Duration(len(s.Checksums))*spreadPerChunk, longestSpread, m.RebuildEvery/2)
		if m.download = (&download{snapshot: s, startAt: now.Add(rand.N(spread + 1)), filter: f, position: s.stamp}); d != nil && d.Scan == s.Scan {
			m.download.startAt = d.startAt
		}
	}
	d := m.download
	if mayWait && s.Routine && now < d.startAt {
		return errBusy
	}
	err := m.replace(func() (*filter, error) {
		if err := m.fetchChunks(d); err != nil {
			return nil, err
		}
		return d.filter, m.fetchMarks(d)
	})
	if err == nil {
		m.download = nil
		m.mu.Lock()
		defer m.mu.Unlock()
		m.followed = d.marks
	}
	return err
}

func (m *Mirror) fetchChunks(d *download) error {
	for ; d.chunks < len(d.Checksums); d.chunks++ {
		op, err := m.Store.DoOne(store.Read(m.Names.BloomChunk(d.Build, d.chunks)))
		if err != nil {
			return err
		}
		if bloom.HashString(op.Raw()) != d.Checksums[d.chunks] || d.filter.Merge(d.chunks, op.Raw()) != nil {
			return errDamaged
		}
	}
	return nil
}

// fetchMarks adds what has been announced since the snapshot was stored.
func (m *Mirror) fetchMarks(d *download) error {
	for more := true; more; {
		page, err := m.Store.Exchange(m.Names.Keys, store.Exchange{Mode: store.Look, Known: d.stamp.Sequence, After: &d.position})
		if err != nil {
			return err
		}
		if page.Stamp.Epoch != d.position.Epoch || page.Floor > d.position.Sequence {
			return cmp.Or(m.Feed.Sync().Wait(), errJournalLost)
		}
		for _, mark := range page.Marks {
			d.filter.add(bloom.HashString(mark.Name))
			d.position.Sequence = mark.Sequence
		}
		d.marks, more = d.marks+len(page.Marks), page.More
	}
	return nil
}
