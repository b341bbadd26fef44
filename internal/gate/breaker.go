package gate

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// A key's first failure costs it nothing. From its second, it is backed off.
	firstBackOff   = 250 * time.Millisecond
	longestBackOff = 2 * time.Second
	maxDoublings   = 8 // keeps the shift from overflowing
	// forgetAfter is how long a failure is held against a key.
	forgetAfter = 30 * time.Second

	// After tripCalls failures in a row that concern at least tripKeys keys, the
	// origin is checked, and the breaker opens if that fails too. Fewer keys are
	// held back well enough by their own back-offs.
	tripCalls = 16
	tripKeys  = 5
	// With no key to check it by, only a longer run of failures speaks against
	// the origin. One of blindCalls is unlikely even if 95% of the keys are bad.
	blindCalls = 100
	blindTime  = 750 * time.Millisecond

	// While it is open, keys that have failed and keys that have not are probed
	// apart, so that bad keys cannot use up the chance of a good one. With the
	// checks, that is four calls a second.
	probeCleanEvery   = 500 * time.Millisecond
	probeSuspectEvery = time.Second
	checkEvery        = time.Second
	// probeWait is how long other clean keys wait to hear how a probe went.
	probeWait = 200 * time.Millisecond

	// maxCalls bounds the loader calls for one key that are running at once.
	// There can be two when the first was fenced or has timed out.
	maxCalls = 2
	askAgain = 5 * time.Millisecond
)

// The reasons for which a Breaker refuses a load, other than a key's own error.
var (
	ErrOpen  = errors.New("the origin keeps failing, so loads are held back")
	ErrStuck = errors.New("earlier loads of this key timed out and have not returned")
)

// A Breaker decides, from a cache's recent loads, whether a key may be loaded.
type Breaker struct {
	clock    mono.Clock
	interval time.Duration // between loads of one key, in the long run
	burst    time.Duration // how far a key may run ahead of that
	log      *slog.Logger
	cache    string
	prefix   int // the bytes of a key before its text

	open      atomic.Bool
	troubled  atomic.Bool // a load has failed, so there may be something to forgive
	successes atomic.Uint64

	mu      sync.Mutex
	keys    map[string]history
	pruneAt int
	streak  streak
	// The times of the next probes and check, and until when the latest probe is
	// waited for.
	cleanAt, suspectAt, checkAt, probingUntil mono.Time
}

// A streak is the calls that have failed since the last success.
type streak struct {
	calls, checkAfter int
	since             mono.Time
	keys              []string        // the first tripKeys of them
	alphabets         [alphabets]bool // of the keys that have failed alone
	latest            *failedCall
	// common is what calls for different keys have all failed with, if anything.
	common error
}

type failedCall struct {
	keys []string
	err  error
	at   mono.Time
}

// cause returns an error that stands for err, and quotes no key.
func (s *streak) cause(err error) error {
	if s.common != nil {
		return s.common
	}
	return withheld{err}
}

type history struct {
	paidUntil          mono.Time // when the key's loads so far will be within its rate
	running, abandoned int
	*failure
}

type failure struct {
	*failedCall
	count    int // of the key alone, in a row
	maxBatch int
}

// NewBreaker returns a closed Breaker that lets each key load keyRate times a
// second, or without limit if that is zero.
// Its keys are a prefix of so many bytes, and the text of a cache's key.
func NewBreaker(clock mono.Clock, keyRate float64, log *slog.Logger, cache string, prefix int) *Breaker {
	b := &Breaker{clock: clock, log: log, cache: cache, prefix: prefix, keys: map[string]history{}}
	if keyRate > 0 {
		b.interval = mono.Interval(keyRate)
		b.burst = max(0, time.Second-b.interval)
	}
	return b
}

// A Verdict lets a load go ahead unless Err or Wait is set.
type Verdict struct {
	Err error
	// BackedOff says that Err is the latest of the key's own.
	BackedOff bool
	Wait      time.Duration // before asking again
	// Probe says that the load goes ahead although the Breaker is open.
	Probe bool
	// MaxBatch, unless zero, keeps a key that has failed out of large batches.
	MaxBatch int
}

// Admit judges a load of the key.
func (b *Breaker) Admit(key string, now mono.Time) (v Verdict) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := b.keys[key]
	suspect := h.failure != nil && now < h.at.Add(forgetAfter)
	if suspect {
		v.MaxBatch = h.maxBatch
	}
	if h.abandoned > 0 { // a second call that hangs would leave all its keys stuck
		v.MaxBatch = 1
	}
	switch {
	case h.abandoned >= maxCalls:
		v.Err = ErrStuck
	case suspect && now < h.backedOffUntil():
		v.Err, v.BackedOff = h.err, true
	case h.running >= maxCalls:
		v.Wait = askAgain
	case h.paidUntil.Sub(now) > b.burst:
		v.Wait = h.paidUntil.Sub(now) - b.burst
	case b.open.Load():
		b.admitProbe(&v, suspect, alphabetOf(key[b.prefix:]), now)
	}
	return v
}

// backedOffUntil returns when a key that has failed may be loaded again.
func (f *failure) backedOffUntil() mono.Time {
	if f.count < 2 {
		return 0
	}
	return f.at.Add(min(firstBackOff<<min(f.count-2, maxDoublings), longestBackOff))
}

// admitProbe judges a load while the Breaker is open. A key that is written
// unlike all that have failed may take the next probe early: in a flood of bad keys
// it is the likeliest to be good.
func (b *Breaker) admitProbe(v *Verdict, suspect bool, alphabet int, now mono.Time) {
	switch {
	case suspect && now >= b.suspectAt:
		v.Probe, b.suspectAt = true, now.Add(probeSuspectEvery)
	case !suspect && (now >= b.cleanAt || !b.streak.alphabets[alphabet] && now.Add(probeCleanEvery) >= b.cleanAt):
		v.Probe, b.cleanAt, b.probingUntil = true, max(now, b.cleanAt).Add(probeCleanEvery), now.Add(probeWait)
	case !suspect && now < b.probingUntil:
		v.Wait = askAgain
	default:
		v.Err = openError{b.streak.cause(b.streak.latest.err)}
	}
}

// Open reports whether loads are being held back.
func (b *Breaker) Open() bool { return b.open.Load() }

func (b *Breaker) update(keys []string, change func(*history)) {
	for _, key := range keys {
		h := b.keys[key]
		change(&h)
		b.keys[key] = h
	}
}

// Began records the start of a loader call.
func (b *Breaker) Began(keys []string, now mono.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.keys) >= b.pruneAt {
		maps.DeleteFunc(b.keys, func(_ string, h history) bool {
			return h.running == 0 && h.paidUntil <= now && (h.failure == nil || h.at.Add(forgetAfter) <= now)
		})
		b.pruneAt = max(1024, 2*len(b.keys))
	}
	b.update(keys, func(h *history) {
		h.running++
		h.paidUntil = max(h.paidUntil, now).Add(b.interval)
	})
}

// Abandoned records that nobody waits any longer for a call that still runs.
func (b *Breaker) Abandoned(keys []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.update(keys, func(h *history) { h.abandoned++ })
}

// Returned records the end of a loader call.
func (b *Breaker) Returned(keys []string, abandoned bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.update(keys, func(h *history) {
		h.running--
		if abandoned {
			h.abandoned--
		}
	})
}

// Succeeded records that the keys were loaded.
func (b *Breaker) Succeeded(keys []string) {
	b.successes.Add(1)
	if !b.troubled.Load() {
		return
	}
	b.mu.Lock()
	b.forgive(keys)
	b.streak = streak{}
	closed := b.open.Swap(false)
	b.mu.Unlock()
	if closed {
		b.log.Info("levee: the origin is back", "cache", b.cache)
	}
}

// Successes counts the calls that have succeeded.
func (b *Breaker) Successes() uint64 { return b.successes.Load() }

// Isolate makes the next load of a key a call of its own.
func (b *Breaker) Isolate(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.troubled.Store(true)
	h := b.keys[key]
	h.failure = &failure{failedCall: &failedCall{at: b.clock.Now()}, maxBatch: 1}
	b.keys[key] = h
}

// Written records that a key's row has changed, and so may load now.
func (b *Breaker) Written(key string) {
	if b.troubled.Load() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.forgive([]string{key})
	}
}

func (b *Breaker) forgive(keys []string) {
	for _, key := range keys {
		if h := b.keys[key]; h.failure != nil {
			h.failure = nil
			b.keys[key] = h
		}
	}
}

// Failed records that one call failed for the keys. If there were several, none
// is to blame yet, but each goes into a batch of half the size the next time.
//
// It reports whether it is time to check the origin, by loading a key that is
// known to be good. A check that does not succeed ends in CheckFailed.
func (b *Breaker) Failed(keys []string, err error) (check bool) {
	previous, check := b.record(keys, err)
	if previous == nil || len(keys) > 1 || slices.Contains(previous.keys, keys[0]) {
		return check
	}
	if common := commonCause(err, previous.err); common != nil { // users' code, so not under the lock
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.streak.calls > 0 {
			b.streak.common = common
		}
	}
	return check
}

// Cause returns what the callers of a call that failed for several keys may be
// told of its error.
func (b *Breaker) Cause(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streak.cause(err)
}

func (b *Breaker) record(keys []string, err error) (previous *failedCall, check bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, now := &b.streak, b.clock.Now()
	if s.calls++; s.calls == 1 {
		s.since, s.checkAfter = now, tripCalls
	}
	b.troubled.Store(true)
	previous, s.latest = s.latest, &failedCall{keys: keys, err: err, at: now}
	b.update(keys, func(h *history) {
		next := &failure{failedCall: s.latest, maxBatch: (len(keys) + 1) / 2}
		if h.failure != nil && now < h.at.Add(forgetAfter) {
			next.count = h.count
		} else {
			b.probingUntil = 0
		}
		if len(keys) == 1 {
			next.count++
		}
		h.failure = next
	})
	if len(keys) == 1 {
		s.alphabets[alphabetOf(keys[0][b.prefix:])] = true
	}
	for _, key := range keys {
		if len(s.keys) < tripKeys && !slices.Contains(s.keys, key) {
			s.keys = append(s.keys, key)
		}
	}
	return previous, b.claimCheck(now)
}

func (b *Breaker) claimCheck(now mono.Time) bool {
	s := &b.streak
	if len(s.keys) < tripKeys || b.open.Load() && now < b.checkAt || !b.open.Load() && s.calls < s.checkAfter {
		return false
	}
	s.checkAfter, b.checkAt = s.calls+tripCalls, now.Add(checkEvery)
	return true
}

// CheckFailed ends a check in which no call succeeded, and opens the Breaker if
// enough have failed. A check is blind if no key was known to be good.
func (b *Breaker) CheckFailed(blind bool) {
	b.mu.Lock()
	s, now := &b.streak, b.clock.Now()
	tripped := s.calls >= tripCalls && len(s.keys) == tripKeys
	if tripped && blind && s.calls < blindCalls && now.Sub(s.since) < blindTime {
		tripped, s.checkAfter = false, s.calls+1
	}
	var cause error
	if tripped && !b.open.Swap(true) {
		b.cleanAt, b.suspectAt, cause = now, now.Add(probeSuspectEvery), s.latest.err
	}
	b.mu.Unlock()
	if cause != nil {
		b.log.Warn("levee: the origin keeps failing; holding loads back", "cache", b.cache, "error", cause)
	}
}
