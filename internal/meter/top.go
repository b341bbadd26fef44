package meter

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// TopSize is the length of a list of hot or big keys.
	TopSize = 10

	hotCandidates = 64
	hotWindow     = 5 * time.Second
	bigLife       = 10 * time.Minute
)

// A Ranked is a key and its figure.
type Ranked struct {
	Key    string
	Figure float64
}

func top(list []Ranked) []Ranked {
	slices.SortFunc(list, func(a, b Ranked) int {
		return cmp.Or(cmp.Compare(b.Figure, a.Figure), cmp.Compare(a.Key, b.Key))
	})
	return list[:min(len(list), TopSize)]
}

// Hot finds the keys that are read most, from samples and in fixed memory. It
// is the Misra-Gries summary, over this window and the one before.
type Hot struct {
	mu             sync.Mutex
	since          mono.Time // the start of the current window
	current, prior []Ranked
}

// Sample counts one sampled read. The key is copied only if it is kept.
func (h *Hot) Sample(key []byte, now mono.Time) {
	if !h.mu.TryLock() {
		return // a reader never waits for statistics
	}
	defer h.mu.Unlock()
	h.roll(now)
	for i := range h.current {
		if h.current[i].Key == string(key) {
			h.current[i].Figure++
			return
		}
	}
	if len(h.current) < hotCandidates {
		h.current = append(h.current, Ranked{Key: string(key), Figure: 1})
		return
	}
	for i := range h.current {
		h.current[i].Figure--
	}
	h.current = slices.DeleteFunc(h.current, func(r Ranked) bool { return r.Figure == 0 })
}

func (h *Hot) roll(now mono.Time) {
	switch age := now.Sub(h.since); {
	case age >= 2*hotWindow:
		h.since, h.prior, h.current = now, nil, nil
	case age >= hotWindow:
		h.since, h.prior, h.current = h.since.Add(hotWindow), h.current, nil
	}
}

// Top returns the hottest keys with their reads a second.
func (h *Hot) Top(now mono.Time) []Ranked {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.roll(now)
	span := now.Sub(h.since)
	if h.prior != nil {
		span += hotWindow
	}
	samples := map[string]float64{}
	for _, r := range slices.Concat(h.prior, h.current) {
		samples[r.Key] += r.Figure
	}
	var list []Ranked
	for key, n := range samples {
		if n > 1 { // a single sample is chance
			list = append(list, Ranked{Key: key, Figure: n * SampleEvery / max(span, time.Second).Seconds()})
		}
	}
	return top(list)
}

// Big remembers the largest values of the last minutes.
type Big struct {
	least   atomic.Int64 // what a value must exceed to enter a full list
	resetAt atomic.Int64
	mu      sync.Mutex
	list    []Ranked
}

// Observe notes the size of a key's value.
func (b *Big) Observe(key string, bytes int, now mono.Time) {
	if int64(bytes) <= b.least.Load() && int64(now) < b.resetAt.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if int64(now) >= b.resetAt.Load() {
		b.list = nil
		b.least.Store(0)
		b.resetAt.Store(int64(now.Add(bigLife)))
	}
	if slices.Contains(b.list, Ranked{Key: key, Figure: float64(bytes)}) {
		return
	}
	b.list = slices.DeleteFunc(b.list, func(r Ranked) bool { return r.Key == key })
	if b.list = top(append(b.list, Ranked{Key: key, Figure: float64(bytes)})); len(b.list) == TopSize {
		b.least.Store(int64(b.list[TopSize-1].Figure))
	}
}

// Top returns the biggest keys with their bytes.
func (b *Big) Top() []Ranked {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.list)
}
