package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	discoverEvery = 2 * time.Second
	discoverLimit = 2 * time.Second
)

// routes says which node's lane a key takes. The client library does the real
// routing, so routes that are out of date cost isolation, never correctness.
type routes struct {
	nodes  []*node
	bySlot *[conn.Slots]*node // nil unless Redis is a Cluster
}

func (r *routes) cluster() bool { return r.bySlot != nil }

// nodeOf returns nil if no node is known for the key.
func (r *routes) nodeOf(key string) *node {
	switch {
	case r.cluster():
		return r.bySlot[conn.Slot(key)]
	case len(r.nodes) == 0:
		return nil
	}
	return r.nodes[0]
}

// followTopology finds the nodes, and on a Cluster keeps doing so. It reports
// the outcome of its first attempt.
func (s *Store) followTopology(first chan<- error) {
	for {
		err := s.discover()
		if first != nil {
			first <- err
			first = nil
		}
		routes, wait := s.routes.Load(), discoverEvery
		if len(routes.nodes) > 0 && !routes.cluster() {
			return
		}
		if err != nil || !s.Healthy() {
			wait = 2 * probeDownEvery
		}
		if !tasks.Sleep(s.ctx, wait) {
			return
		}
	}
}

func (s *Store) discover() error {
	ctx, cancel := context.WithTimeout(s.ctx, discoverLimit)
	defer cancel()
	cluster, err := s.conn.Cluster(ctx)
	if err != nil {
		return err
	}
	masters := []master{{addr: "redis"}}
	if cluster {
		reply := s.conn.Do(ctx, []conn.Command{{Args: []string{"CLUSTER", "NODES"}}})[0]
		if reply.Err != nil {
			return reply.Err
		}
		if masters = parseMasters(strings.Join(reply.Values, "")); len(masters) == 0 {
			return errors.New("the Cluster has no master with slots")
		}
	}
	added := s.reroute(masters, cluster)

	errs := make([]error, len(added))
	var probes sync.WaitGroup
	for i, n := range added {
		probes.Go(func() { errs[i] = n.probe() })
	}
	probes.Wait()
	for _, n := range added {
		s.workers.Go(n.monitor)
	}
	return errors.Join(errs...)
}

// reroute installs new routes, and returns the nodes that are new in them.
func (s *Store) reroute(masters []master, cluster bool) (added []*node) {
	old, next := s.routes.Load(), &routes{}
	if cluster {
		next.bySlot = new([conn.Slots]*node)
	}
	for _, m := range masters {
		var n *node
		if i := slices.IndexFunc(old.nodes, func(n *node) bool { return n.addr == m.addr }); i >= 0 {
			n = old.nodes[i]
		} else {
			n = s.newNode(m.addr)
			added = append(added, n)
		}
		next.nodes = append(next.nodes, n)
		for _, span := range m.slots {
			for slot := span[0]; slot <= span[1]; slot++ {
				next.bySlot[slot] = n
			}
		}
	}
	// A slot that two masters claim goes to the later, which can leave one
	// with none.
	next.nodes = slices.DeleteFunc(next.nodes, func(n *node) bool {
		return cluster && !slices.Contains(next.bySlot[:], n)
	})
	for _, n := range next.nodes {
		key := n.scratchKey()
		for i := 0; key == "" || next.nodeOf(key) != n; i++ {
			key = fmt.Sprintf("%s:#probe:%d", s.Prefix, i)
		}
		n.mu.Lock()
		n.scratch = key
		n.mu.Unlock()
	}
	s.routes.Store(next)
	for _, n := range slices.Concat(old.nodes, added) {
		if !slices.Contains(next.nodes, n) {
			n.retire()
		}
	}
	return slices.DeleteFunc(added, func(n *node) bool { return !slices.Contains(next.nodes, n) })
}

type master struct {
	addr  string
	slots [][2]int
}

// parseMasters reads the reply to CLUSTER NODES. Its lines hold an id, an
// address, six more fields, and then slots or ranges of them.
func parseMasters(text string) (masters []master) {
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 9 {
			continue
		}
		var m master
		m.addr, _, _ = strings.Cut(fields[1], "@")
		for _, field := range fields[8:] {
			from, to, isRange := strings.Cut(field, "-")
			if !isRange {
				to = from
			}
			first, err := strconv.Atoi(from) // fails for a slot in migration
			last, err2 := strconv.Atoi(to)
			if err == nil && err2 == nil && last < conn.Slots {
				m.slots = append(m.slots, [2]int{first, last})
			}
		}
		if len(m.slots) > 0 {
			masters = append(masters, m)
		}
	}
	return masters
}
