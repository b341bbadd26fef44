package conn_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/testenv"
)

// A probe is what levee sends to a node that is down. At most maxLateProbes
// may fail once the node is back.
const (
	probeEvery    = 100 * time.Millisecond
	probeTimeout  = 250 * time.Millisecond
	maxLateProbes = 15
)

// outage probes key with every client, from before wait is called until a
// probe succeeds after wait has returned. wait returns once Redis is back.
func (cs clients) outage(t *testing.T, key string, wait func() error) {
	t.Helper()
	var back time.Time
	var err error
	over := make(chan struct{})
	go func() {
		defer close(over)
		err = wait()
		back = time.Now()
	}()
	cs.each(t, "recovers", func(t *testing.T, c client) {
		var following sync.WaitGroup
		defer following.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		following.Go(func() { // as the store does while a node is down
			for tasks.Sleep(ctx, probeEvery) {
				_, _ = c.Masters(ctx)
			}
		})
		for late := 0; ; time.Sleep(probeEvery) {
			r := c.try(t, probeTimeout, set(key, "probe"))[0]
			select {
			case <-over:
			default:
				continue
			}
			testenv.Check(t, err)
			if r.Err == nil {
				t.Logf("in use %v after Redis's return", time.Since(back).Round(time.Millisecond))
				return
			}
			if late++; late > maxLateProbes {
				t.Fatalf("%d probes failed since Redis's return: %v", late, r.Err)
			}
		}
	})
}

// listenAll subscribes every client, and returns a step that checks that the
// subscription has ended and that a new one works.
func (cs clients) listenAll(t *testing.T, limit time.Duration) func(*testing.T, client) {
	t.Helper()
	listeners := map[string]listener{}
	for _, c := range cs {
		c.want(t, mget("k"), "")
		listeners[c.name] = c.listen(t, c.name)
	}
	return func(t *testing.T, c client) {
		wantUnheard(t, listeners[c.name].wait(t, limit))
		c.wantPubSub(t, "k")
	}
}

func (c client) wantPubSub(t *testing.T, key string) {
	t.Helper()
	l := c.listen(t, c.name)
	c.want(t, publish(key, c.name, "again"), "OK")
	l.want(t, c.name+" again")
}

func failsUnheard(t *testing.T, c client) {
	wantUnheard(t, c.try(t, probeTimeout, mget("k"))[0].Err)
}

func TestConnectsOnceRedisIsUp(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{})
	r.Kill()
	cs := open(t, r.URL(), false)
	cs.each(t, "down", func(t *testing.T, c client) {
		_, err := c.Masters(t.Context())
		wantUnheard(t, err)
	})
	cs.outage(t, "k", r.Restart)
}

func TestRecoversFromARestart(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{})
	cs := open(t, r.URL(), false)
	resubscribes := cs.listenAll(t, patience)
	r.Kill()
	cs.each(t, "down", failsUnheard)
	cs.outage(t, "k", r.Restart)
	cs.each(t, "resubscribes", resubscribes)
}

func TestRecoversFromAFreeze(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{})
	cs := open(t, r.URL(), false)
	listeners := []listener{cs[0].listen(t, "c"), cs[1].listen(t, "c")}
	testenv.Check(t, r.Freeze())
	cs.each(t, "down", failsUnheard)
	cs.outage(t, "k", func() error {
		for _, l := range listeners {
			select {
			case <-l.ended:
			case <-time.After(patience):
				t.Error("a subscription to a frozen server did not end")
			}
		}
		return r.Thaw()
	})
}

func TestRecoversFromABlackHole(t *testing.T) {
	t.Parallel()
	p := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	cs := open(t, "redis://"+p.Addr(), false)
	resubscribes := cs.listenAll(t, patience)
	p.Blackhole()
	cs.each(t, "down", failsUnheard)
	cs.outage(t, "k", func() error { p.Heal(); return nil })
	cs.each(t, "resubscribes", resubscribes)
}

func TestDroppedSubscriptionIsReported(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{})
	cs := open(t, r.URL(), false)
	resubscribes := cs.listenAll(t, patience)
	_, err := r.Do("CLIENT", "KILL", "TYPE", "pubsub")
	testenv.Check(t, err)
	cs.each(t, "resubscribes", resubscribes)
}

func TestCommandWhoseReplyIsLostIsNotResent(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{})
	for i := range 2 {
		p := testenv.NewProxy(t, r.Addr())
		c := open(t, "redis://"+p.Addr(), false)[i]
		c.want(t, incr(c.name), "1")
		p.DropReplies()
		lost := make(chan conn.Reply)
		go func() { lost <- c.try(t, patience, incr(c.name))[0] }()
		for ran := "1"; ran == "1"; {
			var err error
			ran, err = r.Do("GET", c.name)
			testenv.Check(t, err)
		}
		p.DropConnections()
		p.Heal()
		wantUnheard(t, (<-lost).Err)
		c.want(t, mget(c.name), "2")
	}
}

func TestRedialsAfterADemotion(t *testing.T) {
	t.Parallel()
	old, next := testenv.NewRedis(t, testenv.RedisOptions{}), testenv.NewRedis(t, testenv.RedisOptions{})
	name := testenv.NewProxy(t, old.Addr())
	cs := open(t, "redis://"+name.Addr(), false)
	cs.each(t, "before", func(t *testing.T, c client) { c.want(t, set("k", "v"), "OK") })
	testenv.Check(t, old.ReplicaOf(next))
	name.SetTarget(next.Addr())
	cs.outage(t, "k", func() error { return nil })
}

func stop(t *testing.T, r *testenv.Redis, how string) {
	t.Helper()
	if how == "killed" {
		r.Kill()
	} else {
		testenv.Check(t, r.Freeze())
	}
}

func TestFollowsAClusterFailover(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"killed", "frozen"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			const key, elsewhere = "b", "a" // on the first and the third master
			cl := testenv.NewCluster(t, testenv.ClusterOptions{Replicas: true})
			master, err := cl.MasterOf(key)
			testenv.Check(t, err)
			cs := open(t, master.URL(), true) // the only seed is the node that fails
			cs.each(t, "before", func(t *testing.T, c client) { c.want(t, set(key, "v"), "OK") })
			stop(t, master, how)

			cs.each(t, "other nodes answer first", func(t *testing.T, c client) {
				var wg sync.WaitGroup
				defer wg.Wait()
				wg.Go(func() { c.try(t, probeTimeout, mget(key)) })
				for range 20 {
					// Shorter than any timeout that would free a call stuck behind the failed node.
					wantValues(t, c.try(t, 900*time.Millisecond, mget(elsewhere))[0], "")
				}
			})
			cs.outage(t, key, func() error { _, err := cl.WaitFailover(key); return err })
			cs.each(t, "subscribes", func(t *testing.T, c client) { c.wantPubSub(t, key) })
		})
	}
}

// This test is not parallel, as it moves a slot of the shared Cluster.
func TestFollowsAResharding(t *testing.T) {
	cl := cluster.Get(t)
	cs := open(t, cl.URL(), true)
	tag := fresh(t)
	cs.each(t, "before", func(t *testing.T, c client) {
		c.want(t, incr(tag+c.name+"moved"), "1")
		c.want(t, incr(tag+c.name+"left"), "1")
	})
	counts := func(n int) func(*testing.T, client) {
		return func(t *testing.T, c client) {
			moved, left := incr(tag+c.name+"moved"), incr(tag+c.name+"left")
			for i, r := range c.try(t, patience, moved, left, moved, left) {
				wantValues(t, r, strconv.Itoa(n+i/2))
			}
		}
	}

	m, err := cl.BeginMigration(tag)
	testenv.Check(t, err)
	testenv.Check(t, m.Move(tag+cs[0].name+"moved", tag+cs[1].name+"moved"))
	cs.each(t, "ASK", counts(2))
	testenv.Check(t, m.Finish())
	cs.each(t, "MOVED", counts(4))
}

func TestFollowsASentinelFailover(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"alive", "killed", "frozen"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			s := testenv.NewSentinel(t, testenv.RedisOptions{})
			cs := open(t, s.URL(), false)
			// Sentinel drops the subscribers of a live old master after 8 s or more.
			resubscribes := cs.listenAll(t, 4*time.Second)
			failover := s.Failover
			if how != "alive" {
				stop(t, s.Nodes()[0], how)
				failover = s.WaitFailover
			}
			cs.outage(t, "k", func() error { _, err := failover(); return err })
			cs.each(t, "resubscribes", resubscribes)
			cs.each(t, "writes to the new master", func(t *testing.T, c client) {
				c.want(t, set(c.name, "new"), "OK")
				if got, err := s.Nodes()[1].Do("GET", c.name); got != "new" {
					t.Fatalf("the new master has %q, %v", got, err)
				}
			})
		})
	}
}
