package bloommirror

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// The pause after a failed scan doubles from the first to the longest.
	firstScanRetry   = time.Second
	longestScanRetry = time.Minute
	// These bound the pause after any other failure, and while another instance works.
	shortestRetry = 50 * time.Millisecond
	longestRetry  = 2 * time.Second

	// An instance that finds no snapshot gives the others fleetAnswersIn to store
	// theirs, unless the journal is so new that they have none.
	fleetAnswersIn = 300 * time.Millisecond
	newJournal     = 2 * time.Second
)

var (
	errJournalLost = errors.New("the record of written keys was lost meanwhile")
	errBusy        = errors.New("not yet") // another instance is at work, or this one waits for its turn
)

// maintenance is what only the goroutine that maintains a Mirror touches.
type maintenance struct {
	sharedAt   store.Stamp // the position of the latest snapshot
	download   *download   // under way
	askedFleet bool
}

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

// maintain does, one thing at a time, whatever the filter needs. It leaves Redis
// alone until something is due, or Maintain is called.
func (m *Mirror) maintain(ctx context.Context) {
	var asked request
	scanRetry, workedAt := firstScanRetry, m.Store.Clock.Now()
	for {
		err := m.step(ctx, asked.at)
		now, pause, woken := m.Store.Clock.Now(), time.Duration(0), m.maintainNow
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errScan):
			m.Store.Logger.Error("levee: the Bloom filter was not built", "cache", m.Cache, "error", err)
			pause, scanRetry, woken = tasks.Spread(scanRetry), min(2*scanRetry, longestScanRetry), nil
		case err != nil:
			pause = tasks.RetryAfter(now.Sub(workedAt), shortestRetry, longestRetry)
		default:
			scanRetry = firstScanRetry
		}
		requests := m.requests
		if asked.done != nil && (errors.Is(err, errBusy) || errors.Is(err, errJournalLost)) {
			requests = nil // it stands
		} else if asked.done != nil {
			asked.done <- err
			asked = request{}
		}
		if next, ok := m.await(ctx, pause, woken, requests); ok {
			asked = next
		}
		if err == nil {
			workedAt = m.Store.Clock.Now()
		}
	}
}

// await returns after a pause, or with none, once something is due. A request or
// a call of Maintain ends it sooner.
func (m *Mirror) await(ctx context.Context, pause time.Duration, woken <-chan struct{}, requests <-chan request) (request, bool) {
	for {
		select {
		case <-ctx.Done():
		case asked := <-requests:
			return asked, true
		case <-woken:
		case <-time.After(cmp.Or(pause, min(time.Second, m.RebuildEvery))):
			if pause == 0 && m.scanDue(0) == noScan && !m.foldDue() {
				continue
			}
		}
		return request{}, false
	}
}

// step fetches the fleet's filter if that is newer, and then scans the origin or
// stores a snapshot if that is due.
func (m *Mirror) step(ctx context.Context, askedAt mono.Time) error {
	if m.MemoryOnly {
		if why := m.scanDue(askedAt); why != noScan {
			return m.scan(ctx, why)
		}
		return nil
	}
	entry, shared, usable, err := m.readShared()
	if err != nil {
		return err
	}
	if f := m.filter.Load(); usable && (f == nil || f.scan != shared.Scan && f.scannedAt < shared.scannedAt) {
		err := m.fetch(shared, f != nil && askedAt == 0)
		if usable = err == nil; !usable && !errors.Is(err, errDamaged) {
			return err
		}
	}
	why := m.scanDue(askedAt)
	if why == noFilter && m.putsOffScan(ctx) {
		return errBusy
	}
	if m.askedFleet = m.askedFleet && why == noFilter; why == noScan && usable && !m.foldDue() {
		return nil
	}
	return m.share(ctx, entry, shared, why)
}

// readShared returns the fleet's snapshot, or nil, and whether the journal reaches
// back to it.
func (m *Mirror) readShared() (entry store.Entry, shared *snapshot, usable bool, err error) {
	op, err := m.Store.DoOne(store.Read(m.Names.Bloom))
	if err != nil {
		return entry, nil, false, err
	}
	entry = op.Entry()
	shared = readSnapshot(entry, m.Store.Clock.Now())
	// A scan before the journal exists could miss an insert.
	if epoch := m.epoch(); epoch == 0 || shared != nil && shared.stamp.Epoch > epoch {
		if err := m.Feed.Sync().Wait(); err != nil {
			return entry, nil, false, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if shared != nil && shared.stamp != m.sharedAt {
		m.sharedAt, m.followed = shared.stamp, 0
	}
	return entry, shared, shared != nil && shared.stamp.Epoch == m.position.Epoch && shared.stamp.Sequence >= m.floor, nil
}

func (m *Mirror) epoch() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.position.Epoch
}

// putsOffScan reports whether an instance without a filter is to wait: because the
// journal keeps being lost, or for another instance to store the filter that it has.
func (m *Mirror) putsOffScan(ctx context.Context) bool {
	now := m.Store.Clock.Now()
	m.mu.Lock()
	scanAt := m.losses.scanAt
	m.mu.Unlock()
	if now < scanAt {
		return true
	}
	if m.askedFleet || now.Sub(m.Store.SequenceTime(m.Names.Keys, m.epoch())) < newJournal {
		return false
	}
	m.askedFleet = true
	m.Store.Send(store.Publish(m.Names.Bloom))
	tasks.Sleep(ctx, fleetAnswersIn)
	return true
}

func (m *Mirror) scanDue(askedAt mono.Time) reason {
	f := m.filter.Load()
	switch {
	case askedAt != 0 && (f == nil || f.scannedAt <= askedAt):
		return inDoubt
	case f == nil:
		return noFilter
	}
	return f.standing(m.Store.Clock.Now()).scanDue(m.RebuildEvery, m.suspect.Load())
}

// foldDue reports whether the fleet needs a snapshot of the filter as it is now.
func (m *Mirror) foldDue() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.filter.Load()
	return f != nil && !m.MemoryOnly && (f.unshared || m.followed >= foldAfter(f.Bytes()))
}
