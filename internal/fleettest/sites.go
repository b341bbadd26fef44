package fleettest

import (
	"slices"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/testenv"
)

// A Site is somewhere to run a fleet: a standalone Redis, a Cluster or memory://.
type Site struct {
	URL string
	// Masters is empty for memory://.
	Masters []*testenv.Redis
	cluster *testenv.Cluster
}

// StandaloneSite returns the Site of one server.
func StandaloneSite(redis *testenv.Redis) Site {
	return Site{URL: redis.URL(), Masters: []*testenv.Redis{redis}}
}

// ClusterSite returns the Site of a Cluster that has no replicas.
func ClusterSite(cluster *testenv.Cluster) Site {
	return Site{URL: cluster.URL(), Masters: cluster.Nodes(), cluster: cluster}
}

// Fleet returns a new fleet at the Site.
func (s Site) Fleet(tb testing.TB) *Fleet { return New(tb, s.URL, levee.ClientOptions{}) }

// Do runs a command whose first argument is a key, on the master of that key.
func (s Site) Do(tb testing.TB, command, key string, args ...string) string {
	tb.Helper()
	do := s.Masters[0].Do
	if s.cluster != nil {
		do = func(args ...string) (string, error) { return s.cluster.Do(key, args...) }
	}
	reply, err := do(append([]string{command, key}, args...)...)
	if err != nil {
		tb.Fatal(err)
	}
	return reply
}

// DoAll runs a command on every master, and joins the lists that they reply with.
func (s Site) DoAll(tb testing.TB, args ...string) (replies []string) {
	tb.Helper()
	for _, master := range s.Masters {
		reply, err := master.List(args...)
		if err != nil {
			tb.Fatal(err)
		}
		replies = slices.Concat(replies, reply)
	}
	return replies
}

// Sites are the servers that the tests of one package share. [Sites.Main] closes them.
type Sites struct {
	standalone testenv.Shared[*testenv.Redis]
	cluster    testenv.Shared[*testenv.Cluster]
}

// NewSites returns Sites whose servers start when a test first needs them.
func NewSites() *Sites {
	s := &Sites{}
	s.standalone.Start = func() (*testenv.Redis, error) { return testenv.StartRedis(testenv.RedisOptions{}) }
	s.cluster.Start = func() (*testenv.Cluster, error) {
		// No test here fails a node, so none may be taken for failed.
		return testenv.StartCluster(testenv.ClusterOptions{NodeTimeout: time.Minute})
	}
	return s
}

// Redis returns the shared standalone Redis.
func (s *Sites) Redis(tb testing.TB) *testenv.Redis { return s.standalone.Get(tb) }

// Cluster returns the shared Cluster.
func (s *Sites) Cluster(tb testing.TB) *testenv.Cluster { return s.cluster.Get(tb) }

// Standalone returns the Site of the shared standalone Redis.
func (s *Sites) Standalone(tb testing.TB) Site { return StandaloneSite(s.Redis(tb)) }

// OnRedis runs a test on standalone Redis and on Cluster.
func (s *Sites) OnRedis(t *testing.T, test func(*testing.T, Site)) {
	t.Run("standalone", func(t *testing.T) { test(t, s.Standalone(t)) })
	t.Run("cluster", func(t *testing.T) { test(t, ClusterSite(s.Cluster(t))) })
}

// Everywhere is OnRedis, and runs the test on memory:// too.
func (s *Sites) Everywhere(t *testing.T, test func(*testing.T, Site)) {
	t.Run("memory", func(t *testing.T) { test(t, Site{URL: "memory://"}) })
	s.OnRedis(t, test)
}
