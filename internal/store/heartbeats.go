package store

import (
	"slices"
	"sync"

	"github.com/leveecache/levee/internal/mono"
)

// missedLimit is how many heartbeats in a row a node may be behind with. One more
// than deafAfter allows, since a heartbeat can arrive before its probe returns.
const missedLimit = int(deafAfter/probeEvery) + 1

// heartbeats compares what probes have published with what the subscription has
// heard, for each node and shard. Some servers keep a message on its own shard.
type heartbeats struct {
	mu      sync.Mutex
	sentAt  mono.Time      // of the latest probe that succeeded
	heardAt mono.Time      // of the latest heartbeat, or the start of the subscription
	missed  map[string]int // by the probe's key
}

// restart is for a new subscription.
func (h *heartbeats) restart(now mono.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.heardAt, h.missed = now, nil
}

func (h *heartbeats) sent(key string, at mono.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.missed == nil {
		h.missed = map[string]int{}
	}
	h.sentAt = at
	h.missed[key]++
}

// heard reports whether the key's node had not been heard for too long.
func (h *heartbeats) heard(key string, now mono.Time) (wasMissing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wasMissing, h.heardAt = h.missed[key] > missedLimit, now
	delete(h.missed, key)
	return wasMissing
}

// deaf reports whether probes succeed and none of them is heard.
func (h *heartbeats) deaf() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sentAt.Sub(h.heardAt) > deafAfter
}

// missing reports whether the probes of any of the keys succeed and are not heard.
func (h *heartbeats) missing(keys []string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(keys, func(key string) bool { return h.missed[key] > missedLimit })
}
