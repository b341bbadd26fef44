package gate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// A key's first failure costs it nothing. From its second, it rests.
	firstRest   = 250 * time.Millisecond
	longestRest = 2 * time.Second
	// forgetAfter is how long a failure is held against a key.
	forgetAfter = 30 * time.Second

	// The breaker opens after tripCalls failures in a row that concern at least
	// tripKeys keys. Fewer keys are held back well enough by their own rests.
	tripCalls = 16
	tripKeys  = 5

	// While it is open, keys that have failed and keys that have not are probed
	// apart, so that bad keys cannot use up the chance of a good one.
	probeCleanEvery   = 500 * time.Millisecond
	probeSuspectEvery = time.Second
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
	onChange func(cause error)

	open     atomic.Bool
	troubled atomic.Bool // a load has failed, so there may be something to forgive

	mu         sync.Mutex
	keys       map[string]history
	pruneAt    int
	streak     int
	streakKeys []string
	cause      error
	// The times of the next probes, and until when the latest is waited for.
	cleanAt, suspectAt, probingUntil mono.Time
}

type history struct {
	paidUntil          mono.Time // when the key's loads so far will be within its rate
	running, abandoned int
	*failure
}

type failure struct {
	err      error
	count    int // of the key alone, in a row
	at       mono.Time
	maxBatch int
}

// NewBreaker returns a closed Breaker that lets each key load keyRate times a
// second, or without limit if that is zero. It calls onChange with the cause
// when it opens, and with nil when it closes.
func NewBreaker(clock mono.Clock, keyRate float64, onChange func(cause error)) *Breaker {
	b := &Breaker{clock: clock, onChange: onChange, keys: map[string]history{}}
	if keyRate > 0 {
		b.interval = mono.Interval(keyRate)
		b.burst = max(0, time.Second-b.interval)
	}
	return b
}

// A Verdict lets a load go ahead unless Err or Wait is set.
type Verdict struct {
	Err  error
	Wait time.Duration // before asking again
	// Probe says that the load goes ahead although the Breaker is open.
	Probe bool
	// MaxBatch, unless zero, keeps a suspect key out of large batches.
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
	case suspect && h.count > 1 && now < h.at.Add(min(firstRest<<min(h.count-2, 8), longestRest)):
		v.Err = h.err
	case h.running >= maxCalls:
		v.Wait = askAgain
	case h.paidUntil.Sub(now) > b.burst:
		v.Wait = h.paidUntil.Sub(now) - b.burst
	case !b.open.Load():
	case suspect && now >= b.suspectAt:
		v.Probe, b.suspectAt = true, now.Add(probeSuspectEvery)
	case !suspect && now >= b.cleanAt:
		v.Probe, b.cleanAt, b.probingUntil = true, now.Add(probeCleanEvery), now.Add(probeWait)
	case !suspect && now < b.probingUntil:
		v.Wait = askAgain
	default:
		v.Err = fmt.Errorf("%w: %w", ErrOpen, b.cause)
	}
	return v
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
	if !b.troubled.Load() {
		return
	}
	b.mu.Lock()
	b.forgive(keys)
	b.streak, b.streakKeys = 0, nil
	closed := b.open.Swap(false)
	b.mu.Unlock()
	if closed {
		b.onChange(nil)
	}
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
// is to blame yet, but each goes into a smaller batch the next time.
func (b *Breaker) Failed(keys []string, err error) {
	b.mu.Lock()
	now := b.clock.Now()
	b.troubled.Store(true)
	b.update(keys, func(h *history) {
		next := &failure{err: err, at: now, maxBatch: max(1, len(keys)/2)}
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
	b.streak, b.cause = b.streak+1, err
	for _, key := range keys {
		if len(b.streakKeys) < tripKeys && !slices.Contains(b.streakKeys, key) {
			b.streakKeys = append(b.streakKeys, key)
		}
	}
	opened := b.streak >= tripCalls && len(b.streakKeys) == tripKeys && !b.open.Swap(true)
	if opened {
		b.cleanAt, b.suspectAt = now, now.Add(probeSuspectEvery)
	}
	b.mu.Unlock()
	if opened {
		b.onChange(err)
	}
}
