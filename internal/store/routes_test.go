package store

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/testenv"
)

func TestSlotsAreRedis(t *testing.T) {
	redis := testenv.NewCluster(t, testenv.ClusterOptions{}).Nodes()[0]
	for _, key := range []string{"", "123456789", "levee:a:{b}c", "a{}{b}", "a{{b}}", "a{b", "商品", "\xff\x00"} {
		want, err := redis.Do("CLUSTER", "KEYSLOT", key)
		if got := strconv.Itoa(conn.Slot(key)); err != nil || got != want {
			t.Errorf("%q is in slot %s, want %s (%v)", key, got, want, err)
		}
	}
}

func TestSpreadKeysReachEachOfUpToSixteenEqualShards(t *testing.T) {
	keys := spreadKeys("levee:#probe:")
	for shards := 1; shards <= shardProbes; shards++ {
		reached := map[int]bool{}
		for _, key := range keys {
			reached[conn.Slot(key)*shards/conn.Slots] = true
		}
		if len(reached) != shards {
			t.Errorf("%d of %d shards are reached", len(reached), shards)
		}
	}
}

func TestRerouteKeepsTheNodesThatStayAndCountsUnservedSlots(t *testing.T) {
	s, err := Open(nil, Config{Prefix: "p", Clock: mono.NewClock()})
	testenv.Check(t, err)
	defer s.Close()
	master := func(addr string, first, last int) conn.Master {
		return conn.Master{Addr: addr, Slots: [][2]int{{first, last}}}
	}
	first := s.reroute(Cluster, []conn.Master{master("a", 0, 99), master("b", 100, conn.Slots-1)})
	added := s.reroute(Cluster, []conn.Master{master("a", 0, 199), master("outbid", 150, 160), master("c", 200, 299)})
	r := s.routes.Load()
	if len(added) != 1 || !slices.Equal(r.nodes, []*node{first[0], added[0]}) || !first[1].retired || r.unserved != conn.Slots-300 {
		t.Fatalf("got %d nodes, %d of them new, and %d unserved slots", len(r.nodes), len(added), r.unserved)
	}
	for _, n := range r.nodes {
		if r.nodeOf(n.scratchKeys()[0]) != n {
			t.Errorf("the scratch key of %s is elsewhere", n.addr)
		}
	}
}

func TestOnlyErrorRepliesFromSomeShardsLeaveANodeUp(t *testing.T) {
	shardDown, denied := conn.ServerError("shard unavailable"), conn.ServerError("NOPERM no")
	for name, c := range map[string]struct {
		clock  error
		probes []error
		fault  error
		fatal  bool
	}{
		"all is well":           {probes: []error{nil, nil}},
		"the only shard":        {probes: []error{shardDown}, fault: shardDown, fatal: true},
		"the only clock":        {clock: shardDown, probes: []error{nil}, fault: shardDown, fatal: true},
		"one of two":            {probes: []error{nil, shardDown}, fault: shardDown},
		"the clock's shard":     {clock: shardDown, probes: []error{shardDown, nil}, fault: shardDown},
		"both":                  {probes: []error{shardDown, shardDown}, fault: shardDown, fatal: true},
		"one is silent":         {probes: []error{nil, ErrTimeout}, fault: ErrTimeout, fatal: true},
		"one lacks a right too": {probes: []error{shardDown, nil, denied}, fault: denied, fatal: true},
	} {
		ops := []Op{{kind: kindClock, Err: c.clock}}
		for _, err := range c.probes {
			ops = append(ops, Op{kind: kindProbe, Err: err})
		}
		if fatal, fault := judgeProbe(ops, len(c.probes)); !errors.Is(fault, c.fault) || fatal != c.fatal {
			t.Errorf("%s: got %v, fatal %v", name, fault, fatal)
		}
	}
}
