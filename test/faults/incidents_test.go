package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
)

// An incident starts a deployment and its traffic, and does its harm. It returns
// once the harm has shown, with the function that brings Redis back.
type incident func(tb testing.TB) (tr *traffic, mend func())

var incidents = []struct {
	name  string
	begin incident
}{
	{"Cluster master dies", onClusterMaster("#tags", func(r *testenv.Redis) error { r.Kill(); return nil })},
	{"Cluster master freezes", onClusterMaster("#keys", (*testenv.Redis).Freeze)},
	{"Cluster reshards", reshard},
	{"Sentinel master dies", sentinelMasterDies},
	{"Sentinel replaces a live master", sentinelReplacesMaster},
	{"killed, and back with its data", func(tb testing.TB) (*traffic, func()) {
		redis, tr := onRedis(tb, true)
		testenv.Check(tb, errOf(redis.Do("SAVE")))
		redis.Kill()
		tr.await("it is degraded", (*instance).degraded)
		return tr, func() { testenv.Check(tb, redis.RestartFromSave()) }
	}},
	{"killed, and back empty", func(tb testing.TB) (*traffic, func()) {
		redis, tr := onRedis(tb, false)
		redis.Kill()
		tr.await("it is degraded", (*instance).degraded)
		return tr, func() { testenv.Check(tb, redis.Restart()) }
	}},
	{"down from the start", func(tb testing.TB) (*traffic, func()) {
		redis := testenv.NewRedis(tb, testenv.RedisOptions{})
		redis.Kill()
		tr := startTraffic(tb, false, redis.URL())
		tr.await("it is degraded", (*instance).degraded)
		return tr, func() { testenv.Check(tb, redis.Restart()) }
	}},
	{"frozen", func(tb testing.TB) (*traffic, func()) {
		redis, tr := onRedis(tb, false)
		testenv.Check(tb, redis.Freeze())
		tr.await("it is degraded", (*instance).degraded)
		return tr, func() { testenv.Check(tb, redis.Thaw()) }
	}},
	{"flushed", repeatedly("FLUSHALL")},
	{"scripts lost", repeatedly("SCRIPT", "FLUSH")},
	{"connections closed", repeatedly("CLIENT", "KILL", "USER", "default")},
	{"full", outOfMemory("noeviction", "errorstat_OOM", func(int) int { return 1 })},
	{"evicting", outOfMemory("allkeys-random", "evicted_keys", func(used int) int { return used - 16<<10 })},
	{"slow", slowBy(redisTimeout * 2 / 5)},
	{"slower than RedisTimeout", slowBy(2 * redisTimeout)},
	{"cut off from one instance", forOneInstance((*proxy.Proxy).Cut)},
	{"silent to one instance", forOneInstance((*proxy.Proxy).Blackhole)},
}

func TestReadersAreAnsweredThroughAnIncident(t *testing.T) {
	t.Parallel()
	for _, incident := range incidents {
		t.Run(incident.name, func(t *testing.T) {
			t.Parallel()
			tr, mend := incident.begin(t)
			tr.flow(150)
			mend()
			tr.awaitRedisInUse()
			tr.awaitWhole()
			tr.flow(30)
		})
	}
}

func warmTraffic(tb testing.TB, rollsBack bool, urls ...string) *traffic {
	tr := startTraffic(tb, rollsBack, urls...)
	tr.flow(50)
	tr.awaitRedisInUse()
	return tr
}

func onRedis(tb testing.TB, rollsBack bool) (*testenv.Redis, *traffic) {
	redis := testenv.NewRedis(tb, testenv.RedisOptions{})
	return redis, warmTraffic(tb, rollsBack, redis.URL())
}

func repeatedly(command ...string) incident {
	return func(tb testing.TB) (*traffic, func()) {
		redis, tr := onRedis(tb, false)
		for range 5 {
			testenv.Check(tb, errOf(redis.Do(command...)))
			tr.flow(20)
		}
		return tr, func() { testenv.Check(tb, errOf(redis.Do(command...))) }
	}
}

// infoCount returns the number in a field of INFO, or zero.
func infoCount(tb testing.TB, redis *testenv.Redis, field string) (n int) {
	value, err := redis.Info("everything", field)
	testenv.Check(tb, err)
	if value != "" {
		testenv.Check(tb, errOf(fmt.Sscanf(strings.TrimPrefix(value, "count="), "%d", &n)))
	}
	return n
}

// outOfMemory limits Redis to less than it uses, and waits for a counter to move.
func outOfMemory(policy, counter string, limit func(used int) int) incident {
	return func(tb testing.TB) (*traffic, func()) {
		redis, tr := onRedis(tb, false)
		testenv.Check(tb, errOf(redis.Do("CONFIG", "SET", "maxmemory-policy", policy)))
		fleettest.Eventually(tb, "Redis has run out of memory", func() bool {
			// Redis frees buffers too, so one limit may leave it room after all.
			testenv.Check(tb, errOf(redis.Do("CONFIG", "SET", "maxmemory", fmt.Sprint(limit(infoCount(tb, redis, "used_memory"))))))
			return infoCount(tb, redis, counter) > 0
		})
		return tr, func() { testenv.Check(tb, errOf(redis.Do("CONFIG", "SET", "maxmemory", "0"))) }
	}
}

func slowBy(delay time.Duration) incident {
	return func(tb testing.TB) (*traffic, func()) {
		p := testenv.NewProxy(tb, testenv.NewRedis(tb, testenv.RedisOptions{}).Addr())
		tr := warmTraffic(tb, false, p.URL())
		p.SetDelay(delay)
		tr.flow(2 * readers)
		return tr, func() { p.SetDelay(0) }
	}
}

func forOneInstance(harm func(*proxy.Proxy)) incident {
	return func(tb testing.TB) (*traffic, func()) {
		redis := testenv.NewRedis(tb, testenv.RedisOptions{})
		p := testenv.NewProxy(tb, redis.Addr())
		tr := warmTraffic(tb, false, p.URL(), redis.URL())
		harm(p)
		fleettest.Eventually(tb, "that instance is degraded", tr.instances[0].degraded)
		return tr, p.Heal
	}
}

// onClusterMaster harms a master that more than its own keys depend on: one that
// holds a journal of the cache.
func onClusterMaster(suffix string, harm func(*testenv.Redis) error) incident {
	return func(tb testing.TB) (*traffic, func()) {
		cluster := testenv.NewCluster(tb, testenv.ClusterOptions{Replicas: true})
		tr := warmTraffic(tb, true, cluster.URL())
		journal := tr.prefix + ":row" + suffix
		master, err := cluster.MasterOf(journal)
		testenv.Check(tb, err)
		testenv.Check(tb, harm(master))
		tr.await("it is degraded", (*instance).degraded)
		return tr, func() { testenv.Check(tb, errOf(cluster.WaitFailover(journal))) }
	}
}

// reshard moves the journals and some entries, then leaves others half moved.
func reshard(tb testing.TB) (*traffic, func()) {
	cluster := testenv.NewCluster(tb, testenv.ClusterOptions{NodeTimeout: time.Minute})
	tr := warmTraffic(tb, false, cluster.URL())
	keys := []string{tr.prefix + ":row#tags", tr.prefix + ":row#keys"}
	slots := map[int]bool{conn.Slot(keys[0]): true, conn.Slot(keys[1]): true}
	for id := range 20 {
		if key := fmt.Sprint(tr.prefix, ":row:", id); !slots[conn.Slot(key)] {
			keys, slots[conn.Slot(key)] = append(keys, key), true
		}
	}
	testenv.Check(tb, cluster.Reshard(keys[:10]...))
	var migrations []*testenv.Migration
	for i, key := range append(keys[10:], keys[0]) {
		m, err := cluster.BeginMigration(key)
		testenv.Check(tb, err)
		if migrations = append(migrations, m); i%2 == 0 {
			testenv.Check(tb, m.Move(key))
		}
	}
	return tr, func() {
		for _, m := range migrations {
			testenv.Check(tb, m.Finish())
		}
	}
}

func sentinelMasterDies(tb testing.TB) (*traffic, func()) {
	sentinel := testenv.NewSentinel(tb, testenv.RedisOptions{})
	tr := warmTraffic(tb, true, sentinel.URL())
	master, err := sentinel.Master()
	testenv.Check(tb, err)
	master.Kill()
	tr.await("it is degraded", (*instance).degraded)
	return tr, func() { testenv.Check(tb, errOf(sentinel.WaitFailover())) }
}

// sentinelReplacesMaster breaks no connection: the old master goes on taking
// writes, and its subscribers hear nothing of the new one.
func sentinelReplacesMaster(tb testing.TB) (*traffic, func()) {
	sentinel := testenv.NewSentinel(tb, testenv.RedisOptions{})
	tr := warmTraffic(tb, true, sentinel.URL())
	return tr, func() {
		master, err := sentinel.Failover()
		testenv.Check(tb, err)
		tr.moved = func() bool {
			reply, err := master.List("PUBSUB", "NUMSUB", tr.prefix+":events")
			return err == nil && reply[1] == fmt.Sprint(instances)
		}
	}
}
