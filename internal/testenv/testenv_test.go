package testenv_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

// expect returns a check of a command's reply.
func expect(t *testing.T, want string) func(string, error) {
	return func(got string, err error) {
		t.Helper()
		if err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestMissingProgramSaysWhatToInstall(t *testing.T) {
	t.Setenv("LEVEE_REDIS_SERVER", "no-such-redis-server")
	_, err := testenv.StartRedis(testenv.RedisOptions{})
	if !errors.Is(err, testenv.ErrUnavailable) || !strings.Contains(err.Error(), "install Redis") {
		t.Fatalf("got %v", err)
	}
}

func TestBadConfigFailsWithTheServersOutput(t *testing.T) {
	t.Parallel()
	_, err := testenv.StartRedis(testenv.RedisOptions{Config: []string{"no-such-setting 1"}})
	if errors.Is(err, testenv.ErrUnavailable) {
		testenv.Check(t, err)
	}
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Fatalf("got %v", err)
	}
}

func TestRedisRestartsFromItsSaveOrEmpty(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{Password: "p@ss word"})
	expect(t, "OK")(r.Do("SET", "k", "saved"))
	expect(t, "OK")(r.Do("SAVE"))
	expect(t, "OK")(r.Do("SET", "k", "lost"))
	if calls, err := r.Calls(); err != nil || calls["set"] != 2 || calls.Total() != 3 {
		t.Fatalf("counted %v, %v", calls, err)
	}
	testenv.Check(t, r.RestartFromSave())
	expect(t, "saved")(r.Do("GET", "k"))
	testenv.Check(t, r.Restart())
	expect(t, "")(r.Do("GET", "k"))
}

func TestReshardMovesTheData(t *testing.T) {
	t.Parallel()
	c := testenv.NewCluster(t, testenv.ClusterOptions{Password: "secret"})
	expect(t, "OK")(c.Do("k", "SET", "k", "v"))
	before, err := c.MasterOf("k")
	testenv.Check(t, err)
	testenv.Check(t, c.Reshard("k"))
	expect(t, "0")(before.Do("DBSIZE"))
	expect(t, "v")(c.Do("k", "GET", "k"))
}

func TestSlotsCanMoveInQuickSuccessionWhileNodesAreHeldUp(t *testing.T) {
	t.Parallel()
	c := testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute})
	for range 150 {
		node := c.Nodes()[rand.N(3)]
		testenv.Check(t, node.Freeze())
		time.Sleep(rand.N(5 * time.Millisecond))
		testenv.Check(t, errors.Join(node.Thaw(), c.Reshard(fmt.Sprint("k", rand.N(6)))))
	}
}

func TestSentinelFailsOverAndBack(t *testing.T) {
	t.Parallel()
	s := testenv.NewSentinel(t, testenv.RedisOptions{Password: "secret"})
	for _, want := range []*testenv.Redis{s.Nodes()[1], s.Nodes()[0]} {
		testenv.Check(t, s.WaitHealthy())
		master, err := s.Failover()
		testenv.Check(t, err)
		if master != want {
			t.Fatalf("the master is %s, want %s", master.Addr(), want.Addr())
		}
		expect(t, "OK")(s.Do("SET", "k", "v"))
	}
}

func TestPostgresReplicaStaysBehind(t *testing.T) {
	t.Parallel()
	primary := testenv.NewPostgres(t)
	expect(t, "")(primary.Exec("CREATE TABLE t AS SELECT 1 AS n"))
	replica := primary.NewReplica(t, time.Hour)
	expect(t, "")(primary.Exec("UPDATE t SET n = 2"))
	expect(t, "2")(primary.Exec("SELECT n FROM t"))
	expect(t, "1|t|1h")(replica.Exec("SELECT n, pg_is_in_recovery(), current_setting('recovery_min_apply_delay') FROM t"))
}

func TestMariaDBHasADatabase(t *testing.T) {
	t.Parallel()
	expect(t, "7")(testenv.NewMariaDB(t).Exec("CREATE TABLE t (n INT); INSERT INTO t VALUES (7); SELECT n FROM t"))
}
