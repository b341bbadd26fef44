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

// longestUnchecked is how often a filter that rejects keys has its journal checked.
// That finds the keys that other languages announce, which they do with no message.
const longestUnchecked = time.Second

// Config describes a Mirror.
type Config struct {
	Cache string // its name, for the log
	Store *store.Store
	Names store.Names
	// Feed is that of the journal of written keys.
	Feed  *journal.Feed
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
	verifiedAt   atomic.Int64           // a time up to which it has every announced key
	verifyEvery  time.Duration
	checkedUntil atomic.Int64 // when the checks so far will be within their rate
	scans        atomic.Uint64
	suspect      atomic.Bool // the filter has hidden a row
	maintainNow  chan struct{}
	requests     chan request

	mu       sync.Mutex
	position store.Stamp // in the journal; the filter has all up to here
	floor    uint64      // of the journal, when it was last read
	followed int         // marks since the latest snapshot
	losses   losses
	next     *pending

	maintenance
}

// A filter is the result of one scan, and all that has been added to it.
type filter struct {
	*bloom.Filter
	scan      string // identifies the scan across the fleet
	scannedAt mono.Time
	// scanned is how many keys the scan found, and keys about how many there are now.
	scanned, capacity int
	keys              atomic.Int64
	routine           bool // the one before it was good
	unshared          bool // scanned here, and not yet stored; only maintain touches it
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
		Config: cfg, verifyEvery: min(longestUnchecked, cfg.MaxAge/3),
		maintainNow: make(chan struct{}, 1), requests: make(chan request),
	}
	if m.MemoryOnly {
		m.verifiedAt.Store(int64(mono.Never))
	} else {
		m.Feed.Follow(journal.Follower{Apply: m.apply, Complete: true})
	}
	m.Tasks.Go(func() { m.maintain(ctx) })
	return m
}

// Rejects reports whether the key with this hash is surely not in the origin. A
// filter that rejects nothing costs Redis nothing, so the first rejection after a
// pause waits for the journal.
func (m *Mirror) Rejects(ctx context.Context, hash uint64, now mono.Time) bool {
	// In this order, because a check adds its keys and then renews the trust.
	age := now.Sub(mono.Time(m.verifiedAt.Load()))
	if !m.lacks(hash) {
		return false
	}
	if age < m.verifyEvery {
		return true
	}
	if check := m.Feed.Check(); age >= 2*m.verifyEvery {
		select {
		case <-check.Done():
		case <-ctx.Done():
			return false
		}
	}
	return m.trusted(now) && m.lacks(hash)
}

func (m *Mirror) lacks(hash uint64) bool {
	f := m.filter.Load()
	return f != nil && !f.Has(hash)
}

func (m *Mirror) trusted(now mono.Time) bool {
	return now < mono.Time(m.verifiedAt.Load()).Add(m.MaxAge)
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
	defer m.mu.Unlock()
	m.add(hash)
}

func (m *Mirror) add(hash uint64) {
	if f := m.filter.Load(); f != nil {
		f.add(hash)
	}
	if m.next != nil {
		m.next.hashes[hash] = struct{}{}
	}
}

// Suspect says that a row was found that nobody announced. There may be more.
func (m *Mirror) Suspect() { m.suspect.Store(true) }

// Discard says that the journal has been dropped, because rows may have been inserted
// that nobody can announce. The Mirror does without a filter until it has a new one.
func (m *Mirror) Discard() {
	if !m.MemoryOnly {
		_ = m.Feed.Sync().Wait() // it finds the journal gone, or the next check does
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discard()
}

func (m *Mirror) discard() {
	if f := m.filter.Swap(nil); f != nil {
		m.losses.keys = f.scanned
	}
	if m.next != nil {
		m.next.broken = true
	}
	m.Maintain()
}

// Maintain has the Mirror look at the fleet's snapshot soon.
func (m *Mirror) Maintain() {
	select {
	case m.maintainNow <- struct{}{}:
	default:
	}
}

func (m *Mirror) apply(u journal.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u.Anew || u.Skipped != 0 {
		if m.position.Epoch != 0 {
			m.losses.add(m.Store.Clock.Now())
		}
		m.discard()
	}
	for _, mark := range u.Marks {
		m.add(bloom.HashString(mark.Name))
	}
	if m.position, m.followed = u.Stamp, m.followed+len(u.Marks); u.Page != nil {
		m.floor = u.Page.Floor
		m.verifiedAt.Store(int64(u.AskedAt))
		m.Maintain()
	}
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
		status.Ready = m.trusted(m.Store.Clock.Now()) || m.Store.Up(m.Names.Keys)
		status.Keys, status.Bytes = int(f.keys.Load()), f.Bytes()
	}
	return status
}
