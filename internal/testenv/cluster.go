package testenv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/conn"
)

const (
	clusterMasters = 3
)

// ClusterOptions describe a Cluster of three masters.
type ClusterOptions struct {
	// Replicas gives each master a replica.
	Replicas bool

	// NodeTimeout is how long a node must be silent to count as failed. The
	// default is 1.5 s.
	NodeTimeout time.Duration

	// Config and Password are those of [RedisOptions], for every node. Unless
	// Config says otherwise, a failed shard leaves the others serving.
	Config   []string
	Password string
}

// Cluster is a Redis Cluster with a process for each node.
type Cluster struct {
	group
	buses []port
	ids   map[*Redis]string
}

// NewCluster is [StartCluster] for a test.
func NewCluster(tb testing.TB, opts ClusterOptions) *Cluster {
	tb.Helper()
	c, err := StartCluster(opts)
	return own(tb, c, err)
}

// StartCluster starts a Cluster. That takes the two seconds for which Redis
// keeps a new master from serving, so share one where tests allow.
func StartCluster(opts ClusterOptions) (*Cluster, error) {
	c := &Cluster{ids: map[*Redis]string{}}
	if err := c.start(opts); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(opts ClusterOptions) error {
	size := clusterMasters
	if opts.Replicas {
		size *= 2
	}
	for range size {
		if err := c.addNode(opts); err != nil {
			return err
		}
	}
	for i, master := range c.nodes[:clusterMasters] {
		if err := master.addSlots(i*conn.Slots/clusterMasters, (i+1)*conn.Slots/clusterMasters-1); err != nil {
			return err
		}
	}
	// Introducing every pair is quicker than gossip.
	for i, n := range c.nodes {
		for _, peer := range c.nodes[:i] {
			if _, err := n.Do("CLUSTER", "MEET", loopback, peer.port.number); err != nil {
				return err
			}
		}
	}
	for i, replica := range c.nodes[clusterMasters:] {
		err := await("a replica to meet its master", func() error {
			return replica.expect("OK", "CLUSTER", "REPLICATE", c.ids[c.nodes[i]])
		})
		if err != nil {
			return err
		}
	}
	return c.WaitHealthy()
}

func (r *Redis) addSlots(first, last int) error {
	args := []string{"CLUSTER", "ADDSLOTS"}
	for slot := first; slot <= last; slot++ {
		args = append(args, strconv.Itoa(slot))
	}
	_, err := r.Do(args...)
	return err
}

func (c *Cluster) addNode(opts ClusterOptions) error {
	port, bus, err := reserveClusterPorts()
	if err != nil {
		return err
	}
	c.buses = append(c.buses, bus)
	n, err := c.add(&Redis{port: port, opts: RedisOptions{Password: opts.Password, Config: append([]string{
		"cluster-enabled yes",
		fmt.Sprint("cluster-node-timeout ", cmp.Or(opts.NodeTimeout, 1500*time.Millisecond).Milliseconds()),
		"cluster-require-full-coverage no",
		"cluster-replica-validity-factor 0",
		"cluster-allow-replica-migration no",
	}, opts.Config...)}})
	if err != nil {
		return err
	}
	if _, err := n.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(len(c.nodes))); err != nil {
		return err
	}
	c.ids[n], err = n.Do("CLUSTER", "MYID")
	return err
}

// URL returns a URL with the first three nodes as seeds. The URL of any one
// node works too.
func (c *Cluster) URL() string {
	return c.nodes[0].URL() + "?addr=" + c.nodes[1].Addr() + "&addr=" + c.nodes[2].Addr()
}

// Close stops every node.
func (c *Cluster) Close() {
	c.close()
	for _, bus := range c.buses {
		bus.release()
	}
}

// MasterOf returns the master of key, in the view of the first running node.
func (c *Cluster) MasterOf(key string) (*Redis, error) {
	running := c.running()
	if len(running) == 0 {
		return nil, errors.New("no node is running")
	}
	return c.ownerSeenBy(running[0], conn.Slot(key))
}

// SameMasterAs returns a test of whether a key now has the master that key has.
func (c *Cluster) SameMasterAs(key string) (func(other string) bool, error) {
	master, err := c.MasterOf(key)
	if err != nil {
		return nil, err
	}
	owners, err := c.ownersSeenBy(master)
	return func(other string) bool { return owners[conn.Slot(other)] == master }, err
}

func (c *Cluster) ownerSeenBy(witness *Redis, slot int) (*Redis, error) {
	owners, err := c.ownersSeenBy(witness)
	if err != nil {
		return nil, err
	}
	if owners[slot] == nil {
		return nil, fmt.Errorf("%s knows no master of slot %d", witness.Addr(), slot)
	}
	return owners[slot], nil
}

// ownersSeenBy returns the master of each slot.
func (c *Cluster) ownersSeenBy(witness *Redis) ([]*Redis, error) {
	table, err := witness.Do("CLUSTER", "NODES")
	owners := make([]*Redis, conn.Slots)
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		owner := slices.IndexFunc(c.nodes, func(n *Redis) bool { return c.ids[n] == fields[0] })
		for _, span := range fields[min(8, len(fields)):] {
			var first, last int
			if n, _ := fmt.Sscanf(span, "%d-%d", &first, &last); n > 0 && owner >= 0 {
				for slot := first; slot <= max(first, last); slot++ {
					owners[slot] = c.nodes[owner]
				}
			}
		}
	}
	return owners, err
}

// Do runs a command on the master of key.
func (c *Cluster) Do(key string, args ...string) (string, error) {
	master, err := c.MasterOf(key)
	if err != nil {
		return "", err
	}
	return master.Do(args...)
}

// WaitFailover waits until all running nodes agree on a running master for key
// and are serving. Call it after killing or freezing the old master.
func (c *Cluster) WaitFailover(key string) (master *Redis, err error) {
	err = await("a Cluster failover", func() error {
		for _, n := range c.running() {
			if master, err = c.ownerSeenBy(n, conn.Slot(key)); err != nil {
				return err
			}
			if !master.running() {
				return fmt.Errorf("%s still follows %s", n.Addr(), master.Addr())
			}
			if err := n.expect("cluster_state:ok", "CLUSTER", "INFO"); err != nil {
				return err
			}
		}
		return nil
	})
	return master, err
}

// WaitHealthy waits until every node serves and knows the role of every other,
// and the replicas are in step. Call it after restarting or thawing a node.
func (c *Cluster) WaitHealthy() error {
	return await("a healthy Cluster", func() error {
		for _, n := range c.nodes {
			table, err := n.Do("CLUSTER", "NODES")
			if err != nil {
				return err
			}
			if strings.Count(table, "master ") != clusterMasters || strings.Count(table, "slave ") != len(c.nodes)-clusterMasters {
				return fmt.Errorf("%s sees:\n%s", n.Addr(), table)
			}
			err = errors.Join(n.expect("cluster_state:ok", "CLUSTER", "INFO"), n.expect(fmt.Sprint("cluster_slots_ok:", conn.Slots), "CLUSTER", "INFO"), n.inStep())
			if err != nil {
				return err
			}
		}
		return nil
	})
}
