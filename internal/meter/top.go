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

	bigLife = 10 * time.Minute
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
