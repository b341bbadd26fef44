package store

import (
	"slices"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// deafAfter is how long a subscription may leave a heartbeat undelivered. One can
	// look healthy and deliver nothing, as on a master that Sentinel has replaced.
	deafAfter = 1500 * time.Millisecond
	// missedLimit is how many heartbeats in a row a node may be behind with. One of
	// them may only have arrived before its probe returned.
	missedLimit = 2
)

// heartbeats compares what probes have published with what the subscription has
// heard, for each node and shard. Some servers keep a message on its own shard.
type heartbeats struct {
	mu       sync.Mutex
	heardAt  mono.Time      // of the latest heartbeat, or the start of the subscription
	dueSince mono.Time      // the end of the first probe since then, or zero
	missed   map[string]int // by the probe's key
}

// restart is for a new subscription.
func (h *heartbeats) restart(now mono.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.heardAt, h.dueSince, h.missed = now, 0, nil
}

// expect is for a probe that has ended, and whose heartbeat should have come or come soon.
func (h *heartbeats) expect(sentAt, now mono.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dueSince == 0 && sentAt > h.heardAt {
		h.dueSince = now
	}
}

func (h *heartbeats) sent(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.missed == nil {
		h.missed = map[string]int{}
	}
	h.missed[key]++
}

// heard reports whether the key's node had not been heard for too long.
func (h *heartbeats) heard(key string, now mono.Time) (wasMissing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wasMissing, h.heardAt, h.dueSince = h.missed[key] > missedLimit, now, 0
	delete(h.missed, key)
	return wasMissing
}

// deaf reports whether no heartbeat is heard.
func (h *heartbeats) deaf(now mono.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.dueSince != 0 && now.Sub(h.dueSince) > deafAfter
}

// missing reports whether the probes of any of the keys succeed and are not heard.
func (h *heartbeats) missing(keys []string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(keys, func(key string) bool { return h.missed[key] > missedLimit })
}
