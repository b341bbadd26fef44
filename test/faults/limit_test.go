package faults

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/crowded"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// callersWait is the deadline of a crowd's reads.
const callersWait = 3 * time.Second

// A crowd is a fleet whose every read is of a new key.
type crowd struct {
	clients []*levee.Client
	caches  []*cache

	keys, answered, failed, limited atomic.Int64
}

func newCrowd(tb testing.TB, open func() *levee.Client, instances int, query func(ctx context.Context, instance int) error) *crowd {
	c := &crowd{}
	for i := range instances {
		client := open()
		c.clients = append(c.clients, client)
		c.caches = append(c.caches, fleettest.Cache(tb, client, "row", options{
			Local: levee.LocalOptions{MaxBytes: 64 << 10},
			Load:  func(ctx context.Context, id int64) (row, error) { return fleettest.RowOf(id, 1), query(ctx, i) },
		}))
	}
	return c
}

// offer reads at a rate while more says so, and returns when the reads have ended.
func (c *crowd) offer(perSecond int, more func(started int) bool) {
	offer(perSecond, more, func(int) {
		ctx, cancel := context.WithTimeout(context.Background(), callersWait)
		defer cancel()
		id := c.keys.Add(1)
		_, err := c.caches[int(id)%len(c.caches)].Get(ctx, id)
		if err == nil {
			c.answered.Add(1)
			return
		}
		if c.failed.Add(1); errors.Is(err, levee.ErrOverloaded) && strings.Contains(err.Error(), "the fleet's load limit") {
			c.limited.Add(1)
		}
	})
}

// flood reads at a rate in the background, for a minute at most.
func (c *crowd) flood(perSecond int) (stop func()) {
	var stopped atomic.Bool
	var reads sync.WaitGroup
	reads.Go(func() {
		c.offer(perSecond, func(started int) bool { return !stopped.Load() && started < 60*perSecond })
	})
	return func() {
		stopped.Store(true)
		reads.Wait()
	}
}

func (c *crowd) limiting() (instances int) {
	for _, client := range c.clients {
		if client.Stats().Fleet.Limiting {
			instances++
		}
	}
	return instances
}

func TestAFleetOfOneFindsItsOriginsLimit(t *testing.T) {
	t.Parallel()
	const cores, work, peak = 4, 20 * time.Millisecond, 200
	for _, fleetMax := range []int{0, levee.Off} {
		synctest.Test(t, func(t *testing.T) {
			db, log := crowded.New(cores), &fleettest.Logbook{}
			fleet := fleettest.New(t, "memory://", levee.ClientOptions{MaxLoads: 200, FleetMaxLoads: fleetMax, Logger: slog.New(slog.NewTextHandler(log, nil))})
			c := newCrowd(t, fleet.Client, 1, func(ctx context.Context, _ int) error { return db.Query(ctx, work) })
			c.offer(peak/5, upTo(peak))
			stop := c.flood(4 * peak)
			time.Sleep(5 * time.Second)
			before := c.answered.Load()
			time.Sleep(4 * time.Second)
			share, during := float64(c.answered.Load()-before)/4/peak, c.clients[0].Stats().Fleet
			stop()
			c.offer(peak/5, upTo(peak))
			after := c.clients[0].Stats().Fleet
			testenv.Check(t, c.clients[0].Close())
			lines := regexp.MustCompile(".*the fleet's loads.*").FindAllString(log.String(), -1)

			if fleetMax == levee.Off {
				if share > 0.2 || during != (levee.FleetStats{}) || c.limited.Load() > 0 || len(lines) > 0 {
					t.Errorf("with Off callers got %.2f of the peak, %d were limited, and it shows %+v and %q", share, c.limited.Load(), during, lines)
				}
				return
			}
			if share < 0.85 || c.limited.Load() == 0 {
				t.Errorf("callers got %.2f of the peak, and %d errors named the limit", share, c.limited.Load())
			}
			if !during.Limiting || during.Limit > 4*cores || during.Instances != 1 || during.Baseline > 2*work || during.Latency < work || after.Limiting || after.Limit != 0 {
				t.Errorf("Stats showed %+v, and afterwards %+v", during, after)
			}
			if len(lines) != 2 || !strings.Contains(lines[0], "overloaded") || !strings.Contains(lines[1], "no longer") {
				t.Errorf("the log has %q", lines)
			}
		})
	}
}

// The clock is simulated, since a busy machine would hold up all sixty at the same moment.
func TestSixtyInstancesKeepToOneLimitWithRedisAndWithout(t *testing.T) {
	t.Parallel()
	const cores, work, peak, fleetSize = 8, 40 * time.Millisecond, 200, 60
	inBubble(t, func(t *testing.T, b *bridge) {
		b.setDelay(time.Millisecond)
		db := crowded.New(cores)
		c := newCrowd(t, b.client, fleetSize, func(ctx context.Context, _ int) error { return db.Query(ctx, work) })
		c.offer(peak/2, upTo(peak))
		if c.failed.Load() > 0 || c.limiting() > 0 {
			t.Fatalf("in calm %d reads failed, and %d instances limit", c.failed.Load(), c.limiting())
		}

		// Without a limit, the queries would only grow in number, to 1,920.
		holds := func(when string) {
			const step = 100 * time.Millisecond
			for start := time.Now(); c.limiting() < fleetSize || db.Queries() > 4*cores; time.Sleep(step) {
				if time.Since(start) > fleettest.Patience {
					t.Fatalf("%s, %d instances limit, and %d queries run", when, c.limiting(), db.Queries())
				}
			}
			var queries []int
			until := c.answered.Load() + 2*peak
			fleettest.Eventually(t, "callers are answered "+when, func() bool {
				queries = append(queries, db.Queries())
				return c.answered.Load() >= until
			})
			if slices.Sort(queries); queries[len(queries)/2] > fleetSize {
				t.Errorf("%s, the median is %d queries at once", when, queries[len(queries)/2])
			}
		}
		stop := c.flood(3 * peak)
		defer stop()
		holds("with Redis")
		if got := c.clients[0].Stats().Fleet.Instances; got != fleetSize {
			t.Errorf("the fleet counts as %d instances", got)
		}
		b.broken.Store(true)
		holds("without Redis")
		stop()
		if c.limited.Load() == 0 {
			t.Error("no error named the limit")
		}
		if time.Sleep(fleettest.Patience); c.limiting() > 0 {
			t.Errorf("%d instances still limit", c.limiting())
		}
	})
}

func TestFleetMaxLoadsHoldsWithRedisAndWithout(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	checkCeilingThroughOutage(t, redis.URL(), redis)
}

func TestFleetMaxLoadsHoldsWhenOnlyTheNodeOfItsRecordDies(t *testing.T) {
	t.Parallel()
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute}) // the others go on serving
	node, err := cluster.MasterOf(ceilingPrefix + ":#limit")
	testenv.Check(t, err)
	checkCeilingThroughOutage(t, cluster.URL(), node)
}

const ceilingPrefix = "ceiling"

func checkCeilingThroughOutage(t *testing.T, url string, dies *testenv.Redis) {
	const ceiling = 2 * instances
	origin := fleettest.NewOrigin(0)
	origin.SetHook(fleettest.Delay(20 * time.Millisecond))
	var current atomic.Pointer[fleettest.Origin]
	current.Store(origin)
	fleet := fleettest.New(t, url, levee.ClientOptions{Prefix: ceilingPrefix, FleetMaxLoads: ceiling, QueueTimeout: 200 * time.Millisecond})
	c := newCrowd(t, fleet.Client, instances, func(ctx context.Context, _ int) error {
		_, err := current.Load().LoadMany(ctx, nil)
		return err
	})
	defer c.flood(600)()
	fills := func(when string, least int) {
		fleettest.Eventually(t, "the slots are used "+when, func() bool { return origin.Calls() > 300 && origin.Peak() >= least })
		if origin.Peak() > ceiling {
			t.Errorf("%s, %d loads ran at once", when, origin.Peak())
		}
	}
	fills("with Redis", ceiling)

	for _, client := range c.clients {
		fleettest.Eventually(t, "each knows of the others", func() bool { return client.Stats().Fleet.Instances == instances })
	}
	dies.Kill()
	calls := origin.Calls()
	fleettest.Eventually(t, "the grants are over", func() bool { return origin.Calls() > calls+200 })
	origin = fleettest.NewOrigin(0)
	origin.SetHook(fleettest.Delay(20 * time.Millisecond))
	current.Store(origin)
	fills("without Redis", ceiling-instances+1) // each share is rounded down
}

func TestOnlyAnInstanceWithLoadsReportsAndOnlyWithItsProbes(t *testing.T) {
	t.Parallel()
	fleet := fleettest.New(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL(), levee.ClientOptions{})
	origin := fleettest.NewOrigin(0)
	idleClient, idle := fleet.TappedClient()
	busyClient, busy := fleet.TappedClient()
	fleettest.Cache(t, idleClient, "row", options{Load: origin.Load})
	c := &crowd{caches: []*cache{fleettest.Cache(t, busyClient, "row", options{Load: origin.Load})}}
	probes := func(w *fleettest.Wiretap) int {
		return w.Count(func(cmd conn.Command) bool { return cmd.Args[0] == "TIME" })
	}

	before := probes(busy)
	stop := c.flood(100)
	fleettest.Eventually(t, "there have been some reports", func() bool { return busy.Sent("#limit") >= 4 })
	stop()
	// The first load has a report of its own, which is sent twice to load the script.
	if reports, regular := busy.Sent("#limit"), probes(busy)-before; reports > regular+3 {
		t.Errorf("%d reports for %d probes", reports, regular)
	}
	if reports := idle.Sent("#limit"); reports > 0 {
		t.Errorf("an instance without loads sent %d reports", reports)
	}
}
