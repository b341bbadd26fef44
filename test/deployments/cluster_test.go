package deployments

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveegoredis"
)

// steadyCluster returns a Cluster that takes no node for failed.
func steadyCluster(t *testing.T, config ...string) *testenv.Cluster {
	return testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute, Config: config})
}

// overClusterClient opens an instance on a ClusterClient with go-redis's defaults.
func overClusterClient(t *testing.T, fleet *fleettest.Fleet) *levee.Client {
	opts, err := redis.ParseClusterURL(fleet.URL)
	testenv.Check(t, err)
	rdb := redis.NewClusterClient(opts)
	t.Cleanup(func() { rdb.Close() })
	client, err := leveegoredis.Open(rdb, fleet.Options)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = client.Close() }) // a test that cares has awaited its replays
	return client
}

func TestTwoMastersThatLoseTheirAddressesDegradeTheClientUntilTheRepair(t *testing.T) {
	t.Parallel()
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{})
	fleet := fleettest.New(t, cluster.URL(), levee.ClientOptions{})
	clients := []*levee.Client{fleet.Client(), overClusterClient(t, fleet)}
	awaitHealthy(t, clients...)
	for _, master := range cluster.Nodes()[1:] {
		testenv.Check(t, cluster.Wipe(master))
	}
	fleettest.Eventually(t, "both are listed without an address", func() bool {
		return strings.Count(do(t, cluster.Nodes()[0], "CLUSTER NODES"), "noaddr") == 2
	})
	clients = append(clients, fleet.Client())
	for _, client := range clients {
		fleettest.Eventually(t, "only the intact master is listed", func() bool { return len(client.Stats().Nodes) == 1 })
		awaitDegraded(t, client)
		readAll(t, fleettest.Cache(t, client, "row", options{LoadMany: fleettest.NewOrigin(rows).LoadMany}))
	}
	testenv.Check(t, cluster.Repair())
	awaitHealthy(t, clients...)
	worksAsAFleet(t, clients[0], clients[1])
}

func TestAReplacedNodeThatRedirectsToItsOwnNameIsDialedAgain(t *testing.T) {
	t.Parallel()
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{Replicas: true, NodeTimeout: 3 * time.Second})
	old, successor := cluster.Nodes()[0], cluster.Nodes()[3]
	name := testenv.NewProxy(t, old.Addr())
	_, port, _ := net.SplitHostPort(name.Addr())
	do(t, old, "CONFIG SET cluster-announce-port "+port)
	do(t, successor, "CONFIG SET cluster-announce-port "+port)
	if strings.Contains(do(t, old, "INFO server"), "redis_version:6.") {
		t.Skip("Redis 6 does not change its own address while it runs")
	}
	for _, n := range cluster.Nodes() {
		fleettest.Eventually(t, "both nodes are known by one name", func() bool { return strings.Count(do(t, n, "CLUSTER NODES"), name.Addr()+"@") == 2 })
	}
	fleet := fleettest.New(t, cluster.Nodes()[1].URL(), levee.ClientOptions{})
	a, b := fleet.Client(), overClusterClient(t, fleet)
	awaitHealthy(t, a, b)
	if nodes := a.Stats().Nodes; !slices.Contains(nodes, levee.NodeStats{Addr: name.Addr(), Up: true}) {
		t.Fatalf("the client uses %v", nodes)
	}

	name.SetTarget(successor.Addr())
	do(t, successor, "CLUSTER FAILOVER TAKEOVER")
	fleettest.Eventually(t, "the old master has redirected a client", func() bool { return strings.Contains(do(t, old, "INFO errorstats"), "MOVED") })
	for i, client := range []*levee.Client{a, b} {
		c := fleettest.Cache(t, client, fmt.Sprint("row", i), options{LoadMany: fleettest.NewOrigin(rows).LoadMany})
		fleettest.Eventually(t, "writes are confirmed", func() bool { return c.Invalidate(t.Context(), allRows()...) == nil })
	}
	worksAsAFleet(t, a, b)
}

func TestAClusterWithoutHELLOIsRecognised(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, `rename-command HELLO ""`)
	fleet := fleettest.New(t, cluster.Nodes()[0].URL(), levee.ClientOptions{})
	a, b := fleet.Client(), fleet.Client()
	if worksAsAFleet(t, a, b); len(a.Stats().Nodes) != 3 {
		t.Errorf("the client uses %v", a.Stats().Nodes)
	}

	do(t, cluster.Nodes()[0], "ACL SETUSER app on >"+password+" ~* allchannels +@all -cluster")
	refuses(t, opening(t, "redis://app:"+password+"@"+cluster.Nodes()[0].Addr(), nil), "part of a Cluster", "CLUSTER SLOTS")
}

func TestAClusterThatIsDownAtOpenIsFoundLaterFromOneSeed(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t)
	for _, n := range cluster.Nodes() {
		n.Kill()
	}
	fleet := fleettest.New(t, cluster.Nodes()[2].URL(), levee.ClientOptions{})
	a, b := fleet.Client(), fleet.Client()
	awaitDegraded(t, a)
	testenv.Check(t, cluster.Repair())
	worksAsAFleet(t, a, b)
}

func TestAClusterThatAnnouncesNoHostsIsReachedByThatOfTheSeed(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t)
	if _, err := cluster.DoAll("CONFIG", "SET", "cluster-preferred-endpoint-type", "unknown-endpoint"); err != nil {
		t.Skipf("this server always announces hosts: %v", err)
	}
	fleet := fleettest.New(t, cluster.URL(), levee.ClientOptions{})
	a, b := fleet.Client(), fleet.Client()
	testenv.Check(t, cluster.Reshard(fleet.Options.Prefix+":shared:1")) // so that a redirection has only a port
	worksAsAFleet(t, a, b)
}
