package gate

import (
	"maps"

	"github.com/leveecache/levee/internal/mono"
)

// Prune frees the histories that no longer matter, and the room that they took.
func (b *Breaker) Prune(now mono.Time) {
	b.mu.Lock()
	b.pruneAt = 0
	b.mu.Unlock()
	b.Began(nil, now)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.keys = maps.Collect(maps.All(b.keys)) // a map does not shrink
}
