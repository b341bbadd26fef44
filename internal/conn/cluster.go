package conn

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// refreshFanOut is how many nodes are asked for the topology at once, and
	// refreshTimeout how long a complete answer is waited for.
	refreshFanOut  = 3
	refreshTimeout = time.Second

	// reloadPause is how long the goroutine sleeps on which go-redis has reloaded
	// its slots, with a margin.
	reloadPause = 210 * time.Millisecond
)

var errPartial = errors.New("some slots of the Redis Cluster have no master")

// A cluster leaves routing and redirections to go-redis, and tells it when the
// topology has changed. By itself go-redis would stay with a silent master for
// up to a minute.
type cluster struct {
	*client
	rdb      *redis.ClusterClient
	seeds    []*redis.Client
	topology atomic.Pointer[topology]
	// nodes are go-redis's clients of the nodes in the topology, replicas too,
	// since they may be all that is left to ask.
	nodes      atomic.Pointer[[]*redis.Client]
	reloadedAt atomic.Pointer[time.Time] // by go-redis, in the background
}

// openCluster builds a ClusterClient that takes its slots from refresh. Left to
// itself it would ask one node after another, and wait out each that is frozen.
func openCluster(c *client, seeds []*redis.Client) *cluster {
	cl := &cluster{client: c, seeds: seeds}
	cl.rdb = redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: cl.slots,
		NewClient: func(opt *redis.Options) *redis.Client {
			return c.dialer.newClient(cl.topology.Load().withHost(opt.Addr), c.dialer.data, nil)
		},
		Protocol: 2, ContextTimeoutEnabled: true, MinRetryBackoff: -1, MaxRetryBackoff: -1,
		ReadTimeout: c.dialer.replyTimeout, WriteTimeout: c.dialer.replyTimeout,
	})
	return cl
}

func (c *cluster) slots(ctx context.Context) ([]redis.ClusterSlot, error) {
	if c.ctx.Err() != nil {
		return nil, errClosed
	}
	if ctx.Done() == nil {
		c.reloadedAt.Store(new(time.Now()))
	}
	return c.topology.Load().ranges, nil // it is read before go-redis is first used
}

// close ends a cluster that openCluster built. go-redis cannot be told to end its
// pause after a reload, so that is waited for.
func (c *cluster) close() {
	c.rdb.Close()
	if at := c.reloadedAt.Load(); at != nil {
		time.Sleep(reloadPause - time.Since(*at))
	}
}

// refresh reads the topology, and has go-redis follow it.
func (c *cluster) refresh(ctx context.Context) ([]Master, error) {
	if len(c.seeds) == 0 && c.nodes.Load() == nil {
		if err := c.reload(ctx); err != nil {
			return nil, err
		}
	}
	t, err := c.readTopology(ctx)
	if err != nil {
		if len(c.seeds) == 0 {
			c.nodes.Store(nil) // go-redis knows the user's seeds
		}
		return nil, err
	}
	// A reload costs a user's client a round trip, and ours nothing.
	if old := c.topology.Swap(t); c.dialer != nil || !t.equal(old) || c.nodes.Load() == nil {
		if err := c.reload(ctx); err != nil {
			c.nodes.Store(nil) // so that the next refresh tries again
			return nil, err
		}
	}
	return t.masters(), nil
}

// readTopology asks nodes at random, so that one with an outdated view cannot
// mislead for long. A view with unserved slots is taken if none is better.
func (c *cluster) readTopology(ctx context.Context) (*topology, error) {
	nodes := c.informants()
	if c.topology.Load() != nil { // at first, any seed may be the only one that is up
		nodes = nodes[:min(len(nodes), refreshFanOut)]
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	var (
		mu      sync.Mutex
		partial *topology
	)
	t, err := firstAnswer(ctx, c.client, nodes, func(ctx context.Context, node *redis.Client) (*topology, error) {
		t, err := askTopology(ctx, node)
		if err != nil || t.served() == Slots {
			return t, err
		}
		mu.Lock()
		defer mu.Unlock()
		if t.served() > partial.served() {
			partial = t
		}
		return nil, errPartial
	})
	mu.Lock()
	defer mu.Unlock()
	if err != nil && partial != nil {
		return partial, nil
	}
	return t, err
}

// informants returns the nodes and the seeds in random order, each address once.
func (c *cluster) informants() (nodes []*redis.Client) {
	if known := c.nodes.Load(); known != nil {
		nodes = slices.Clone(*known)
	}
	for _, seed := range c.seeds {
		if !slices.ContainsFunc(nodes, func(n *redis.Client) bool { return n.Options().Addr == seed.Options().Addr }) {
			nodes = append(nodes, seed)
		}
	}
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

// reload has go-redis load its slots again, which ForEachShard does first, and
// notes its clients of the nodes. A user's client asks Redis for them.
func (c *cluster) reload(ctx context.Context) error {
	nodes, err := firstAnswer(ctx, c.client, []*redis.ClusterClient{c.rdb}, func(ctx context.Context, rdb *redis.ClusterClient) (nodes []*redis.Client, _ error) {
		var mu sync.Mutex
		err := rdb.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error {
			mu.Lock()
			defer mu.Unlock()
			nodes = append(nodes, node)
			return nil
		})
		return nodes, translate(err)
	})
	if err == nil && len(nodes) == 0 {
		err = errNoSlots
	}
	if err == nil {
		c.nodes.Store(&nodes)
	}
	return err
}

// anyNode returns a node that has answered lately.
func (c *cluster) anyNode(ctx context.Context) (*redis.Client, error) {
	if c.topology.Load() == nil {
		if _, err := c.refresh(ctx); err != nil {
			return nil, err
		}
	}
	return c.topology.Load().source, nil
}

// do sends the pipeline straight to its master, which saves the goroutine that a
// ClusterClient starts for each, and the retries of its older versions. Only
// what is redirected goes through the ClusterClient.
func (c *cluster) do(ctx context.Context, cmds []Command) []Reply {
	if _, err := c.anyNode(ctx); err != nil {
		return failAll(cmds, err)
	}
	master, err := c.rdb.MasterForKey(ctx, cmds[0].routingKey())
	if err != nil {
		return failAll(cmds, translate(err))
	}
	replies := c.send(ctx, master, cmds)
	c.redialIfReplaced(master, replies)

	var (
		redirected []Command
		places     []int
	)
	for i, r := range replies {
		switch {
		case r.Err == nil:
		case hasCode(r.Err, "MOVED", "ASK"):
			redirected, places = append(redirected, cmds[i]), append(places, i)
		case i == 0 && c.dialer == nil && (!IsServerError(r.Err) || hasCode(r.Err, "CLUSTERDOWN")):
			c.rdb.ReloadState(c.ctx) // its last reload may have asked a node that was behind
		}
	}
	if len(redirected) > 0 {
		for i, r := range pipeline(ctx, c.rdb.Pipeline(), redirected, false, func() {}) {
			replies[places[i]] = r
		}
	}
	return replies
}
