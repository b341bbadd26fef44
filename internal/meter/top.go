package meter

import (
	"bytes"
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
	mu      sync.Mutex
	since   mono.Time // the start of the current window
	current [hotCandidates]candidate
	prior   []Ranked
}

// A candidate is free when it has no samples. Its buffer is used again.
type candidate struct {
	key     []byte
	samples int
}

// Sample counts one sampled read.
func (h *Hot) Sample(key []byte, now mono.Time) {
	if !h.mu.TryLock() {
		return // a reader never waits for statistics
	}
	defer h.mu.Unlock()
	h.roll(now)
	var free *candidate
	for i := range h.current {
		if c := &h.current[i]; c.samples == 0 {
			free = c
		} else if bytes.Equal(c.key, key) {
			c.samples++
			return
		}
	}
	if free != nil {
		free.key, free.samples = append(free.key[:0], key...), 1
		return
	}
	for i := range h.current {
		h.current[i].samples--
	}
}

func (h *Hot) roll(now mono.Time) {
	switch age := now.Sub(h.since); {
	case age >= 2*hotWindow:
		h.since, h.prior = now, nil
	case age >= hotWindow:
		h.since, h.prior = h.since.Add(hotWindow), h.ranked()
	default:
		return
	}
	for i := range h.current {
		h.current[i].samples = 0
	}
}

func (h *Hot) ranked() (list []Ranked) {
	for _, c := range h.current {
		if c.samples > 1 { // a single sample is chance
			list = append(list, Ranked{Key: string(c.key), Figure: float64(c.samples)})
		}
	}
	return list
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
	for _, r := range slices.Concat(h.prior, h.ranked()) {
		samples[r.Key] += r.Figure
	}
	var list []Ranked
	for key, n := range samples {
		list = append(list, Ranked{Key: key, Figure: n * SampleEvery / max(span, time.Second).Seconds()})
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
func (b *Big) Observe(key string, size int, now mono.Time) {
	if int64(size) <= b.least.Load() && int64(now) < b.resetAt.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if int64(now) >= b.resetAt.Load() {
		b.list = nil
		b.least.Store(0)
		b.resetAt.Store(int64(now.Add(bigLife)))
	}
	if slices.Contains(b.list, Ranked{Key: key, Figure: float64(size)}) {
		return
	}
	b.list = slices.DeleteFunc(b.list, func(r Ranked) bool { return r.Key == key })
	if b.list = top(append(b.list, Ranked{Key: key, Figure: float64(size)})); len(b.list) == TopSize {
		b.least.Store(int64(b.list[TopSize-1].Figure))
	}
}

// Top returns the biggest keys with their bytes.
func (b *Big) Top() []Ranked {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.list)
}
