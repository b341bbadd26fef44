package rueidisconn

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/leveecache/levee/internal/conn"
)

const (
	// refreshGap is the least time between two readings of the layout, and
	// refreshFanOut is how many nodes are asked each time.
	refreshGap     = 100 * time.Millisecond
	refreshFanOut  = 3
	refreshTimeout = time.Second
)

var errNoSlots = errors.New("the Redis Cluster has no slots assigned")

// A cluster routes by its layout, and reads that anew whenever a command is
// redirected or goes unanswered.
type cluster struct {
	scope  *scope
	dialer *dialer
	seeds  []*node
	layout atomic.Pointer[layout]
	stale  chan struct{}

	mu    sync.Mutex
	nodes map[string]*node // replicas too, since they may be all that is left to ask
}

// A layout says which master serves each slot. It never changes.
type layout struct {
	masters []*node            // the one that described the layout comes first
	slots   [conn.Slots]uint16 // index into masters; an unserved slot has 0, and that node says so
}

// owner returns the master of cmd's keys, or home if it has none.
func (l *layout) owner(cmd conn.Command, home *node) *node {
	if cmd.Keys == 0 {
		return home
	}
	return l.masters[l.slots[conn.Slot(cmd.Args[cmd.FirstKey])]]
}

func newCluster(s *scope, d *dialer, seeds []*node) (deployment, error) {
	c := &cluster{scope: s, dialer: d, seeds: seeds, stale: make(chan struct{}, 1), nodes: map[string]*node{}}
	for _, n := range seeds {
		c.nodes[n.addr] = n
	}
	if err := c.refresh(s.ctx, seeds); err != nil {
		return nil, err
	}
	s.spawn(c.keepFresh)
	return c, nil
}

// suspect asks for a refresh, without waiting for it.
func (c *cluster) suspect() {
	select {
	case c.stale <- struct{}{}:
	default:
	}
}

func (c *cluster) keepFresh() {
	for {
		select {
		case <-c.stale:
		case <-c.scope.ctx.Done():
			return
		}
		ctx, cancel := context.WithTimeout(c.scope.ctx, refreshTimeout)
		_ = c.refresh(ctx, c.informants()) // the next failed command asks again
		cancel()
		select {
		case <-time.After(refreshGap):
		case <-c.scope.ctx.Done():
			return
		}
	}
}

// informants picks nodes at random, so that one with an outdated view cannot
// mislead for long.
func (c *cluster) informants() []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := slices.Collect(maps.Values(c.nodes))
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes[:min(len(nodes), refreshFanOut)]
}

func (c *cluster) refresh(ctx context.Context, informants []*node) error {
	from, msg, err := firstAnswer(ctx, c.scope, informants, "CLUSTER", "SLOTS")
	if err != nil {
		return err
	}
	ranges := parseSlots(msg, from)
	if len(ranges) == 0 {
		return errNoSlots
	}
	if i := slices.IndexFunc(ranges, func(r slotRange) bool { return r.addrs[0] == from.addr }); i >= 0 {
		ranges[0], ranges[i] = ranges[i], ranges[0]
	}

	next := &layout{}
	listed := map[string]bool{}
	for _, r := range ranges {
		for _, addr := range r.addrs {
			listed[c.node(addr).addr] = true
		}
		master := c.node(r.addrs[0])
		i := slices.Index(next.masters, master)
		if i < 0 {
			i, next.masters = len(next.masters), append(next.masters, master)
		}
		for slot := max(r.first, 0); slot <= min(r.last, conn.Slots-1); slot++ {
			next.slots[slot] = uint16(i)
		}
	}
	c.layout.Store(next)

	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, n := range c.nodes {
		if !listed[addr] && !slices.Contains(c.seeds, n) {
			n.retire()
			delete(c.nodes, addr)
		}
	}
	return nil
}

func (c *cluster) node(addr string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes[addr] == nil {
		c.nodes[addr] = newNode(c.scope, c.dialer, addr)
	}
	return c.nodes[addr]
}

type slotRange struct {
	first, last int64
	addrs       []string // the master, then its replicas
}

// parseSlots reads a reply to CLUSTER SLOTS, whose entries have the form
// [first, last, [host, port, ...], ...].
func parseSlots(msg rueidis.RedisMessage, from *node) []slotRange {
	var ranges []slotRange
	entries, _ := msg.ToArray()
	for _, entry := range entries {
		fields, _ := entry.ToArray()
		if len(fields) < 3 {
			continue
		}
		var r slotRange
		r.first, _ = fields[0].AsInt64()
		r.last, _ = fields[1].AsInt64()
		for _, field := range fields[2:] {
			server, _ := field.ToArray()
			if len(server) < 2 {
				break
			}
			host, _ := server[0].ToString()
			port, _ := server[1].AsInt64()
			r.addrs = append(r.addrs, endpoint(host, strconv.FormatInt(port, 10), from))
		}
		if len(r.addrs) > 0 {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// endpoint joins an address that the node from has announced. An empty host
// means the one by which that node was reached.
func endpoint(host, port string, from *node) string {
	if host == "" {
		host, _, _ = net.SplitHostPort(from.addr)
	}
	return net.JoinHostPort(host, port)
}
