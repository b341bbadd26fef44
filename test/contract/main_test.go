// Package contract_test holds levee to its guarantees, on every kind of Redis.
package contract_test

import (
	"bytes"
	"crypto/rand"
	"flag"
	"os"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/managed"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/test/internal/standin"
)

var (
	sites            = fleettest.NewSites()
	sharedStandalone = testenv.Shared[testenv.Deployment]{Start: standin.StartRedis}
	sharedSentinel   = testenv.Shared[*testenv.Sentinel]{Start: func() (*testenv.Sentinel, error) {
		return testenv.StartSentinel(testenv.RedisOptions{})
	}}
	sharedSharded = testenv.Shared[*testenv.Sharded]{Start: func() (*testenv.Sharded, error) {
		return testenv.StartSharded(managed.ShardedOptions{})
	}}
	sharedSplit = testenv.Shared[*testenv.Split]{Start: testenv.StartSplit}
)

func TestMain(m *testing.M) {
	if url := os.Getenv(instanceEnv); url != "" {
		os.Exit(runInstance(url, os.Args[1]))
	}
	// Most tests wait rather than compute. The command line can still override this.
	_ = flag.Set("test.parallel", "16")
	sites.Main(m, sharedStandalone.Close, sharedSentinel.Close, sharedSharded.Close, sharedSplit.Close)
}

// A deployment is one way to run levee.
type deployment struct {
	name string
	url  func(*testing.T) string
	// goRedis, if set, makes the client that leveegoredis runs over.
	goRedis func(url string) (redis.UniversalClient, error)
}

var (
	inMemory   = deployment{name: "memory", url: func(*testing.T) string { return "memory://" }}
	standalone = deployment{name: "standalone", url: func(t *testing.T) string { return sharedStandalone.Get(t).URL() }}
	cluster    = deployment{name: "cluster", url: func(t *testing.T) string { return sites.Cluster(t).URL() }}
	sentinel   = deployment{name: "sentinel", url: func(t *testing.T) string { return sharedSentinel.Get(t).URL() }}
	sharded    = deployment{name: "sharded", url: func(t *testing.T) string { return sharedSharded.Get(t).URL() }}
	split      = deployment{name: "split", url: func(t *testing.T) string { return sharedSplit.Get(t).URL() }}

	goRedisStandalone = deployment{name: "goredis", url: standalone.url, goRedis: func(url string) (redis.UniversalClient, error) {
		opts, err := redis.ParseURL(url)
		if err != nil {
			return nil, err
		}
		return redis.NewClient(opts), nil
	}}
	goRedisCluster = deployment{name: "goredis-cluster", url: cluster.url, goRedis: func(url string) (redis.UniversalClient, error) {
		opts, err := redis.ParseClusterURL(url)
		if err != nil {
			return nil, err
		}
		return redis.NewClusterClient(opts), nil
	}}
)

// checkLeaks fails the test if a goroutine that called watch, or descends from
// one that did, outlives the test's cleanups. Goroutines inherit profile labels,
// which tells them from those of parallel tests. Those that a timer starts are
// left to TestMain.
func checkLeaks(t *testing.T) (watch func()) {
	label := rand.Text()
	t.Cleanup(func() {
		pprof.SetGoroutineLabels(t.Context())
		for start := time.Now(); ; time.Sleep(10*time.Millisecond + time.Since(start)) {
			var profile bytes.Buffer
			_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Buffer takes all
			var left []string
			for stack := range strings.SplitSeq(profile.String(), "\n\n") {
				if strings.Contains(stack, label) {
					left = append(left, stack)
				}
			}
			if len(left) == 0 {
				return
			}
			if time.Since(start) > fleettest.Patience {
				t.Errorf("goroutines outlive the test:\n%s", strings.Join(left, "\n\n"))
				return
			}
		}
	})
	return func() { pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("test", label))) }
}
