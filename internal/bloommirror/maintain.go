package bloommirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// Scans that are not on schedule keep this far from the one before.
	rescanFullAfter    = time.Second
	rescanSuspectAfter = time.Minute

	firstRetry   = time.Second
	longestRetry = time.Minute
	busyRetry    = 50 * time.Millisecond

	// scanTimeout keeps a scan that hangs from holding the fleet's lease for ever.
	scanTimeout = time.Hour

	minCapacity = 1024
)

var (
	errJournalLost = errors.New("the record of written keys was lost meanwhile")
	errBusy        = errors.New("not yet") // another instance is at work, or this one is starting
)

// A request asks for a filter from a scan that begins after it.
type request struct {
	at   mono.Time
	done chan error
}

// Rebuild returns once the Mirror has a filter from a new scan.
func (m *Mirror) Rebuild(ctx context.Context) error {
	r := request{at: m.Store.Clock.Now(), done: make(chan error, 1)}
	select {
	case m.requests <- r:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// maintain does, one thing at a time, whatever the filter needs.
func (m *Mirror) maintain(ctx context.Context) {
	var asked request
	retry := firstRetry
	for {
		wait := min(journal.VerifyEvery(m.MaxAge), m.RebuildEvery)
		err := m.step(ctx, asked.at)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errBusy), errors.Is(err, errJournalLost):
			tasks.Sleep(ctx, busyRetry)
			continue
		case errors.Is(err, errScan):
			m.Store.Logger.Error("levee: the Bloom filter was not built", "cache", m.Cache, "error", err)
			wait, retry = retry, min(2*retry, longestRetry)
		case err == nil:
			retry = firstRetry
		}
		if asked.done != nil {
			asked.done <- err
		}
		asked = request{}
		select {
		case <-ctx.Done():
			return
		case asked = <-m.requests:
		case <-m.maintainNow:
		case <-time.After(wait):
		}
	}
}

// step fetches the fleet's filter if that is newer, and then scans the origin or
// stores a snapshot if that is due.
func (m *Mirror) step(ctx context.Context, askedAt mono.Time) error {
	if m.MemoryOnly {
		if m.scanDue(askedAt) {
			return m.scan(ctx)
		}
		return nil
	}
	op, err := m.Store.DoOne(store.Read(m.Names.Bloom))
	if err != nil {
		return err
	}
	m.mu.Lock()
	position, floor, followed := m.position, m.floor, m.followed
	m.mu.Unlock()
	if position.Epoch == 0 {
		return errBusy // a scan before the journal exists could miss an insert
	}

	entry := op.Entry()
	shared := readSnapshot(entry, m.Store.Clock.Now())
	usable := shared != nil && shared.stamp.Epoch == position.Epoch && shared.stamp.Sequence >= floor
	if shared != nil && shared.stamp.Epoch > position.Epoch && m.journalMoved(position) {
		m.Verify()
		return errBusy
	}
	if f := m.filter.Load(); usable && (f == nil || f.scan != shared.Scan && f.scannedAt < shared.scannedAt) {
		err := m.replace(func() (*filter, error) { return m.download(shared) })
		if usable = err == nil; !usable && !errors.Is(err, errDamaged) {
			return err
		}
	}
	if shared != nil && shared.stamp != m.sharedAt {
		m.mu.Lock()
		m.sharedAt, m.followed, followed = shared.stamp, 0, 0
		m.mu.Unlock()
	}

	scan := m.scanDue(askedAt)
	if !scan && usable && !m.unshared() && followed < store.JournalCapacity/2 {
		return nil
	}
	return m.share(ctx, entry, shared, scan)
}

// journalMoved reports whether the journal is past the given epoch.
func (m *Mirror) journalMoved(from store.Stamp) bool {
	u, err := journal.Read(m.Store, m.Names.Keys, store.Exchange{Known: from.Sequence})
	return err != nil || u.Stamp.Epoch != from.Epoch
}

func (m *Mirror) unshared() bool {
	f := m.filter.Load()
	return f != nil && f.unshared
}

func (m *Mirror) scanDue(askedAt mono.Time) bool {
	f := m.filter.Load()
	if f == nil || f.scannedAt <= askedAt {
		return true
	}
	age := m.Store.Clock.Now().Sub(f.scannedAt)
	return age >= m.RebuildEvery ||
		age >= rescanFullAfter && f.keys.Load() > int64(f.capacity) ||
		age >= rescanSuspectAfter && m.suspect.Load()
}

var errScan = errors.New("scanning the origin's keys")

// scan installs a filter of the origin's keys, unless it cannot read them all.
func (m *Mirror) scan(ctx context.Context) error {
	return m.replace(func() (f *filter, err error) {
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("%w: panic: %v", errScan, r)
			}
		}()
		f = &filter{unshared: true, scan: rand.Text(), scannedAt: m.Store.Clock.Now()}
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
		f.capacity = max(minCapacity, len(hashes)+len(hashes)/4)
		f.Filter = bloom.New(f.capacity, m.FalsePositiveRate)
		for _, hash := range hashes {
			f.Add(hash)
		}
		f.keys.Store(int64(len(hashes)))
		return f, nil
	})
}

// share stores the filter, after a new scan if asked, unless another instance
// is doing so.
func (m *Mirror) share(ctx context.Context, entry store.Entry, old *snapshot, scan bool) error {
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
	if err == nil && scan {
		err = m.scan(ctx)
	}
	if err == nil {
		err = m.upload(lease, old)
	}
	if err != nil {
		_, _ = m.Store.DoOne(lease.Release(store.Untried)) // failing that, it runs out
	}
	return err
}
