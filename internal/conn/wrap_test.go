package conn_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/testenv"
)

func TestUnsuitableClientsAreRefused(t *testing.T) {
	for want, rdb := range map[string]redis.UniversalClient{
		"*redis.Ring":       redis.NewRing(&redis.RingOptions{}),
		"ReadOnly":          redis.NewClusterClient(&redis.ClusterOptions{ReadOnly: true}),
		"RouteByLatency":    redis.NewClusterClient(&redis.ClusterOptions{RouteByLatency: true}),
		"NewFailoverClient": redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: "m"}),
	} {
		if _, err := conn.Wrap(rdb); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
		rdb.Close()
	}
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil), (*redis.ClusterClient)(nil)} {
		if _, err := conn.Wrap(rdb); err == nil {
			t.Errorf("a nil %T was accepted", rdb)
		}
	}
}

func wrap(t *testing.T, rdb *redis.Client) conn.Conn {
	t.Helper()
	t.Cleanup(func() { rdb.Close() })
	c, err := conn.Wrap(rdb)
	testenv.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

func wantMisfit(t *testing.T, c conn.Conn, want string) {
	t.Helper()
	err := c.Do(t.Context(), []conn.Command{{Args: []string{"MGET", "k"}, FirstKey: 1, Keys: 1}})[0].Err
	if reply, _ := errors.AsType[conn.ServerError](err); !strings.Contains(string(reply), want) || !conn.IsPermanent(err) {
		t.Fatalf("got %v, want a mention of %s", err, want)
	}
}

func TestReplicaOnlyFailoverClientReadsNothing(t *testing.T) {
	s := testenv.NewSentinel(t, testenv.RedisOptions{})
	wantMisfit(t, wrap(t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: testenv.MasterSet, SentinelAddrs: []string{s.Sentinels()[0].Addr()}, ReplicaOnly: true,
	})), "replica")
}

func TestPlainClientOnAClusterNodeIsRefused(t *testing.T) {
	node := testenv.NewCluster(t, testenv.ClusterOptions{}).Nodes()[0]
	wantMisfit(t, wrap(t, redis.NewClient(&redis.Options{Addr: node.Addr()})), "ClusterClient")
}

func TestCloseLeavesTheUsersClientOpen(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: testenv.NewRedis(t, testenv.RedisOptions{}).Addr()})
	c := wrap(t, rdb)
	_, err := c.Masters(t.Context())
	testenv.Check(t, err)
	c.Close()
	testenv.Check(t, rdb.Ping(t.Context()).Err())
}
