package store

import (
	"slices"
	"strconv"

	"github.com/leveecache/levee/internal/conn"
)

// shardProbes is how many keys stand for the shards behind one endpoint. Each is
// in its own range of slots, so up to that many equal shards are all reached.
const shardProbes = 16

// A Layout says how a deployment divides its keys.
type Layout uint8

// The layouts.
const (
	// Single is one master at a time, which has every key.
	Single Layout = iota
	// Sharded is one endpoint with shards behind it, which it does not reveal. It
	// is one node to the Store, with one clock.
	Sharded
	// Cluster is a Redis Cluster, with a node for each master.
	Cluster
)

// routes says which node a key goes to. The client library does the real
// routing, so routes that are out of date cost isolation, never correctness.
type routes struct {
	layout Layout
	nodes  []*node
	bySlot *[conn.Slots]*node // nil unless Redis is a Cluster
	// unserved counts the slots that have no master.
	unserved int
}

// nodeOf returns nil if no node is known for the key.
func (r *routes) nodeOf(key string) *node {
	switch {
	case r.layout == Cluster:
		return r.bySlot[conn.Slot(key)]
	case len(r.nodes) == 0:
		return nil
	}
	return r.nodes[0]
}

// reroute installs new routes, and returns the nodes that are new in them. Unless
// the layout is Cluster there are no masters.
func (s *Store) reroute(layout Layout, masters []conn.Master) (added []*node) {
	s.rerouting.Lock()
	defer s.rerouting.Unlock()
	if s.ctx.Err() != nil {
		return nil
	}
	old, next := s.routes.Load(), &routes{layout: layout}
	if layout == Cluster {
		next.bySlot, next.unserved = new([conn.Slots]*node), conn.Slots
	} else {
		masters = []conn.Master{{Addr: "redis"}}
	}
	for _, m := range masters {
		var n *node
		if i := slices.IndexFunc(old.nodes, func(n *node) bool { return n.addr == m.Addr }); i >= 0 {
			n = old.nodes[i]
		}
		free := layout != Cluster
		for slot := range m.Each {
			free = free || next.bySlot[slot] == nil
		}
		if !free { // a slot that two masters claim goes to the first
			continue
		}
		if n == nil {
			n = s.newNode(m.Addr)
			added = append(added, n)
		}
		next.nodes = append(next.nodes, n)
		for slot := range m.Each {
			if next.bySlot[slot] == nil {
				next.bySlot[slot] = n
				next.unserved--
			}
		}
	}
	for _, n := range next.nodes {
		n.setScratchKeys(s.scratchKeys(next, n))
	}
	s.routes.Store(next)
	for _, n := range old.nodes {
		if !slices.Contains(next.nodes, n) {
			n.retire()
		}
	}
	return added
}

// scratchKeys returns a key on the node, or on each of the shards behind it. Every
// instance finds the same.
func (s *Store) scratchKeys(r *routes, n *node) []string {
	base := s.Prefix + ":#probe:"
	if r.layout == Sharded {
		return spreadKeys(base)
	}
	for i := 0; ; i++ {
		if key := base + strconv.Itoa(i); r.nodeOf(key) == n {
			return []string{key}
		}
	}
}

// spreadKeys returns shardProbes keys that start with base, one near the middle
// of each range of slots. Every instance finds the same.
func spreadKeys(base string) []string {
	const (
		width = conn.Slots / shardProbes
		// With this leeway no two keys are further apart than a shard is wide.
		leeway = width / shardProbes / 2
	)
	keys := make([]string, shardProbes)
	for i, found := 0, 0; found < shardProbes; i++ {
		key := base + strconv.Itoa(i)
		slot := conn.Slot(key)
		if off := slot%width - width/2; -leeway <= off && off < leeway && keys[slot/width] == "" {
			keys[slot/width] = key
			found++
		}
	}
	return keys
}
