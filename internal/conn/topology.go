package conn

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

var errNoSlots = errors.New("the Redis Cluster has no slots assigned")

// A topology is one node's reply to CLUSTER SLOTS.
type topology struct {
	ranges []redis.ClusterSlot // in order; each has its master, then replicas
	source *redis.Client
}

// askTopology is the one place where levee reads a Cluster's topology.
func askTopology(ctx context.Context, node *redis.Client) (*topology, error) {
	reply, err := node.Do(ctx, "CLUSTER", "SLOTS").Slice()
	if err != nil {
		return nil, translate(err)
	}
	host, _, _ := net.SplitHostPort(node.Options().Addr)
	t := &topology{ranges: parseSlots(reply, host), source: node}
	if len(t.ranges) == 0 {
		return nil, errNoSlots
	}
	return t, nil
}

// parseSlots reads entries of the form [first, last, [host, port, ...], ...]. An
// empty or nil host is that by which the node was reached, which go-redis's own
// parser does not allow. A range is left out if its master has lost its address,
// as one does that restarts without its nodes.conf.
func parseSlots(reply []any, sourceHost string) (ranges []redis.ClusterSlot) {
	for _, entry := range reply {
		fields, _ := entry.([]any)
		if len(fields) < 3 {
			continue
		}
		first, ok := fields[0].(int64)
		last, ok2 := fields[1].(int64)
		if !ok || !ok2 || first < 0 || last < first || last >= Slots || parseNode(fields[2], sourceHost) == "" {
			continue
		}
		r := redis.ClusterSlot{Start: int(first), End: int(last)}
		for _, field := range fields[2:] {
			if addr := parseNode(field, sourceHost); addr != "" {
				r.Nodes = append(r.Nodes, redis.ClusterNode{Addr: addr})
			}
		}
		slices.SortFunc(r.Nodes[1:], func(a, b redis.ClusterNode) int { return cmp.Compare(a.Addr, b.Addr) })
		ranges = append(ranges, r)
	}
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
	return ranges
}

// parseNode returns "" for a node without an address.
func parseNode(field any, sourceHost string) string {
	node, _ := field.([]any)
	if len(node) < 2 {
		return ""
	}
	host, _ := node[0].(string)
	port, _ := node[1].(int64)
	if port <= 0 || host == "?" {
		return ""
	}
	return net.JoinHostPort(cmp.Or(host, sourceHost), strconv.FormatInt(port, 10))
}

// served returns the number of slots that have a master.
func (t *topology) served() (slots int) {
	if t != nil {
		for _, r := range t.ranges {
			slots += r.End - r.Start + 1
		}
	}
	return slots
}

func (t *topology) equal(other *topology) bool {
	return other != nil && slices.EqualFunc(t.ranges, other.ranges, func(a, b redis.ClusterSlot) bool {
		return a.Start == b.Start && a.End == b.End &&
			slices.EqualFunc(a.Nodes, b.Nodes, func(a, b redis.ClusterNode) bool { return a.Addr == b.Addr })
	})
}

func (t *topology) masters() (masters []Master) {
	index := map[string]int{}
	for _, r := range t.ranges {
		addr := r.Nodes[0].Addr
		if _, ok := index[addr]; !ok {
			index[addr], masters = len(masters), append(masters, Master{Addr: addr})
		}
		m := &masters[index[addr]]
		m.Slots = append(m.Slots, [2]int{r.Start, r.End})
	}
	return masters
}

// withHost completes an address that has only a port. A node may redirect to one,
// and go-redis drops the host from a loopback address that it is given.
func (t *topology) withHost(addr string) string {
	if host, _, _ := net.SplitHostPort(addr); host != "" || t == nil {
		return addr
	}
	for _, r := range t.ranges {
		for _, node := range r.Nodes {
			if strings.HasSuffix(node.Addr, addr) {
				return node.Addr
			}
		}
	}
	host, _, _ := net.SplitHostPort(t.source.Options().Addr)
	return net.JoinHostPort(host, strings.TrimPrefix(addr, ":"))
}
