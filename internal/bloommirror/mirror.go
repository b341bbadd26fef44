// Package bloommirror keeps a cache's Bloom filter in memory, where checking it
// needs no I/O. One instance scans the origin and leaves a snapshot in Redis for
// the others, and the journal of written keys keeps each copy current.
//
// Whenever it cannot be sure that the filter has every announced key, it
// answers "maybe".
package bloommirror

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// followGap is the least time between two reads of the journal.
const followGap = 10 * time.Millisecond

// Config describes a Mirror.
type Config struct {
	Cache string // its name, for the log
	Store *store.Store
	Names store.Names
	Tasks *tasks.Group
	// MemoryOnly says that there is no Redis, and so no other instance.
	MemoryOnly bool
	// Scan yields the hash of every key in the origin.
	Scan              func(context.Context) iter.Seq2[uint64, error]
	FalsePositiveRate float64
	RebuildEvery      time.Duration
	// ChecksPerSecond is how many rejected keys AllowsCheck lets through.
	ChecksPerSecond float64
	// MaxAge is how long the filter is trusted without word from the journal.
	MaxAge time.Duration
	// ReplicaLag is how far behind the announcements a scan may be.
	ReplicaLag time.Duration
}

// A Mirror is one instance's copy of a cache's filter.
type Mirror struct {
	Config
	filter       atomic.Pointer[filter] // nil while there is none to trust
	trustedUntil atomic.Int64
	checkedUntil atomic.Int64 // when the checks so far will be within their rate
	scans        atomic.Uint64
	suspect      atomic.Bool // the filter has hidden a row
	followNow    chan struct{}
	maintainNow  chan struct{}
	requests     chan request

	mu       sync.Mutex
	position store.Stamp // in the journal; the filter has all up to here
	floor    uint64      // of the journal
	followed int         // marks since the latest snapshot
	sharedAt store.Stamp // the position of that snapshot
	next     *pending
}

// A filter is the result of one scan, and all that has been added to it.
type filter struct {
	*bloom.Filter
	scan      string // identifies the scan across the fleet
	scannedAt mono.Time
	capacity  int
	keys      atomic.Int64
	unshared  bool // scanned here, and not yet stored; only maintain touches it
}

func (f *filter) add(hash uint64) {
	if f.Add(hash) {
		f.keys.Add(1)
	}
}

// pending collects what is announced while a filter is being made.
type pending struct {
	hashes map[uint64]struct{}
	broken bool // some announcements were missed
}

// Start returns a Mirror that looks after itself until ctx ends.
func Start(ctx context.Context, cfg Config) *Mirror {
	m := &Mirror{
		Config:      cfg,
		followNow:   make(chan struct{}, 1),
		maintainNow: make(chan struct{}, 1),
		requests:    make(chan request),
	}
	if m.MemoryOnly {
		m.trustedUntil.Store(int64(mono.Never))
	} else {
		m.Tasks.Go(func() { m.follow(ctx) })
	}
	m.Tasks.Go(func() { m.maintain(ctx) })
	return m
}

// Rejects reports whether the key with this hash is surely not in the origin.
func (m *Mirror) Rejects(hash uint64, now mono.Time) bool {
	f := m.filter.Load()
	return f != nil && int64(now) < m.trustedUntil.Load() && !f.Has(hash)
}

// AllowsCheck lets some rejected keys through, with a second of burst. A refusal
// takes no lock, so a flood does not contend for it.
func (m *Mirror) AllowsCheck(now mono.Time) bool {
	if m.ChecksPerSecond == 0 {
		return false
	}
	paid, interval := mono.Time(m.checkedUntil.Load()), mono.Interval(m.ChecksPerSecond)
	return paid.Sub(now) <= max(0, time.Second-interval) &&
		m.checkedUntil.CompareAndSwap(int64(paid), int64(max(paid, now).Add(interval)))
}

// Add lets a key through from now on. Its writer announces it to the journal.
func (m *Mirror) Add(hash uint64) {
	m.mu.Lock()
	m.add(hash)
	m.mu.Unlock()
	m.Verify() // to know the journal's new sequence, should it be rolled back
}

func (m *Mirror) add(hash uint64) {
	if f := m.filter.Load(); f != nil {
		f.add(hash)
	}
	if m.next != nil {
		m.next.hashes[hash] = struct{}{}
	}
}

// Verify reads the journal soon.
func (m *Mirror) Verify() { nudge(m.followNow) }

// Suspect says that a row was found that nobody announced. There may be more.
func (m *Mirror) Suspect() { m.suspect.Store(true) }

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (m *Mirror) follow(ctx context.Context) {
	x := store.Exchange{After: &store.Stamp{}}
	for {
		if u, err := journal.Read(m.Store, m.Names.Keys, x); err == nil {
			m.apply(u)
			x = store.Exchange{Known: u.Stamp.Sequence, Witness: u.Witness, After: &u.Stamp}
		}
		select {
		case <-ctx.Done():
		case <-m.followNow:
		case <-time.After(journal.VerifyEvery(m.MaxAge)):
		}
		if !tasks.Sleep(ctx, followGap) {
			return
		}
	}
}

func (m *Mirror) apply(u journal.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u.Anew || u.Gap {
		m.filter.Store(nil)
		if m.next != nil {
			m.next.broken = true
		}
		nudge(m.maintainNow)
	}
	for _, mark := range u.Marks {
		m.add(bloom.HashString(mark.Name))
	}
	m.position, m.floor, m.followed = u.Stamp, u.Floor, m.followed+len(u.Marks)
	m.trustedUntil.Store(int64(u.AskedAt.Add(m.MaxAge)))
}

// replace installs the filter that produce returns, with all that is announced
// in the meantime. The filter must have every key announced before the call.
func (m *Mirror) replace(produce func() (*filter, error)) error {
	next := &pending{hashes: map[uint64]struct{}{}}
	m.mu.Lock()
	m.next = next
	m.mu.Unlock()

	f, err := produce()

	m.mu.Lock()
	defer m.mu.Unlock()
	m.next = nil
	if err != nil {
		return err
	}
	if next.broken {
		return errJournalLost
	}
	for hash := range next.hashes {
		f.add(hash)
	}
	m.filter.Store(f)
	m.suspect.Store(false)
	return nil
}

// Status describes a Mirror.
type Status struct {
	Ready       bool
	Keys, Bytes int
	Scans       uint64
}

// Status returns the Mirror's present state.
func (m *Mirror) Status() Status {
	status := Status{Scans: m.scans.Load()}
	if f := m.filter.Load(); f != nil {
		status.Ready = int64(m.Store.Clock.Now()) < m.trustedUntil.Load()
		status.Keys, status.Bytes = int(f.keys.Load()), f.Bytes()
	}
	return status
}
