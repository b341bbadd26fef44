package bloommirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/tasks"
)

// scanTimeout keeps a scan that hangs from holding the fleet's lease for ever.
const scanTimeout = time.Hour

var errScan = errors.New("scanning the origin's keys")

// scan installs a filter of the origin's keys, unless it cannot read them all.
func (m *Mirror) scan(ctx context.Context, why reason) error {
	return m.replace(func() (f *filter, err error) {
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("%w: panic: %v", errScan, r)
			}
		}()
		f = &filter{unshared: true, routine: why == routine, scan: rand.Text(), scannedAt: m.Store.Clock.Now()}
		// What was written before now has to reach the replica first.
		if m.ReplicaLag > 0 && !tasks.Sleep(ctx, m.ReplicaLag) {
			return nil, context.Cause(ctx)
		}
		m.scans.Add(1)
		ctx, cancel := context.WithTimeout(ctx, scanTimeout)
		defer cancel()
		var hashes []uint64 // the filter's size depends on their number
		for hash, err := range m.Scan(ctx) {
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, fmt.Errorf("%w: %w", errScan, err)
			}
			hashes = append(hashes, hash)
		}
		if ctx.Err() != nil { // a scan may end quietly when it is cancelled
			return nil, fmt.Errorf("%w: %w", errScan, context.Cause(ctx))
		}
		var old standing
		if before := m.filter.Load(); before != nil {
			old = before.standing(f.scannedAt)
		}
		f.scanned, f.capacity = len(hashes), capacityFor(len(hashes), old, m.RebuildEvery)
		f.Filter = bloom.New(f.capacity, m.FalsePositiveRate)
		for _, hash := range hashes {
			f.Add(hash)
		}
		f.keys.Store(int64(len(hashes)))
		return f, nil
	})
}
