package fleet_test

import (
	"math"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// A name and its score take more than this in any reply that lists a journal.
const bytesPerName = 20

func TestInstancesThatStartBesideLongJournalsLoadNothing(t *testing.T) {
	aloneWhenFull(t)
	const rows, lag = 20, 100 * time.Millisecond
	instances, caches, names := fleettest.Sized(4, 30), fleettest.Sized(2, 10), fleettest.Sized(5000, 65000)
	for _, journal := range []string{"tags", "keys"} {
		t.Run(journal, func(t *testing.T) {
			aloneWhenFull(t)
			redis, origin := newRedis(t), fleettest.NewOrigin(rows)
			fleet, opts := newFleet(t, redis.URL()), tagged(origin)
			if journal == "keys" {
				opts.Tags, opts.ReplicaLag = nil, lag
			}
			first := fleet.Client()
			for _, c := range manyCaches(t, first, caches, opts) {
				read(t, c, 0) // so that the journals exist
				if journal == "keys" {
					testenv.Check(t, c.Invalidate(t.Context(), append(fleettest.SequenceIDs(rows, rows+names), 0)...))
					time.Sleep(2 * lag) // a value that is loaded sooner is not kept
				} else {
					invalidateUnusedTags(t, c, names)
				}
				fill(t, c, firstIDs(rows)...)
			}
			testenv.Check(t, first.Close())

			loaded := origin.KeysLoaded()
			used := usageDuring(t, redis, func() {
				together(instances, instances, func(int64) {
					own := manyCaches(t, fleet.Client(), caches, opts)
					repeatFor(fleettest.Timed(time.Second, 5*time.Second), func() {
						for _, c := range own {
							read(t, c, firstIDs(rows)...)
						}
					})
				})
			})
			loads, perCache := origin.KeysLoaded()-loaded, used.bytesSent/instances/caches
			t.Logf("%d instances of %d caches beside %d %s each: %d loads, %d bytes from Redis", instances, caches, names, journal, loads, used.bytesSent)
			if loads != 0 || perCache > names*bytesPerName/2 {
				t.Errorf("%d loads and %d bytes for each cache of each instance, want no load and no download of a journal", loads, perCache)
			}
		})
	}
}

// A service is a cache with its rows in Redis, and some number of recent tags.
type service struct {
	redis  *testenv.Redis
	fleet  *fleettest.Fleet
	origin *fleettest.Origin
}

const serviceRows = 50

// newService stores the rows first, so that each is older than all the tags.
func newService(t *testing.T, tags int64) service {
	s := service{redis: newRedis(t), origin: fleettest.NewOrigin(serviceRows)}
	s.fleet = newFleet(t, s.redis.URL())
	client, c := s.open(t)
	fill(t, c, firstIDs(serviceRows)...)
	invalidateUnusedTags(t, c, tags)
	testenv.Check(t, client.Close())
	return s
}

func (s service) open(t *testing.T) (*levee.Client, *cache) {
	client := s.fleet.Client()
	return client, fleettest.Cache(t, client, "row", tagged(s.origin))
}

func recentTags() int64 { return fleettest.Sized(20_000, 1_000_000) }

func TestARollingRestartBesideManyRecentTagsLoadsNothing(t *testing.T) {
	aloneWhenFull(t)
	s, instances := newService(t, recentTags()), fleettest.Sized(8, 200)
	clients, caches := make([]*levee.Client, instances), make([]*cache, instances)
	start := func(i int64) {
		clients[i], caches[i] = s.open(t)
		read(t, caches[i], firstIDs(serviceRows)...)
	}
	atOnce := instances / 4
	together(instances, atOnce, start)

	used := usageDuring(t, s.redis, func() {
		for first := int64(0); first < instances; first += atOnce {
			together(atOnce, atOnce, func(i int64) {
				if err := clients[first+i].Close(); err != nil {
					t.Error(err)
				}
				start(first + i)
			})
			repeatFor(fleettest.Timed(200*time.Millisecond, 3*time.Second), func() {
				for _, c := range caches {
					read(t, c, firstIDs(serviceRows)...)
				}
			})
		}
	})
	loads, each := s.origin.KeysLoaded()-serviceRows, used.bytesSent/instances
	t.Logf("%d instances beside %d tags: %d loads, %d bytes from Redis for each", instances, recentTags(), loads, each)
	if loads != 0 || each > recentTags()*bytesPerName/2 {
		t.Error("want no load and no download of a journal")
	}
}

// firstHit returns the least that a new instance has cost, in several tries, up to its
// first answer. A periodic exchange can fall into any one of them.
func (s service) firstHit(t *testing.T) (least usage, quickest time.Duration) {
	const tries = 5
	least, quickest = usage{commands: math.MaxInt64, bytesSent: math.MaxInt64}, levee.Forever
	for range tries {
		var client *levee.Client
		used := usageDuring(t, s.redis, func() {
			var c *cache
			start := time.Now()
			client, c = s.open(t)
			if e, err := c.Lookup(t.Context(), 0); err != nil || e.Source != levee.SourceRedis {
				t.Fatalf("got %+v, %v; want a hit in Redis", e, err)
			}
			quickest = min(quickest, time.Since(start))
		})
		testenv.Check(t, client.Close())
		least.commands, least.bytesSent = min(least.commands, used.commands), min(least.bytesSent, used.bytesSent)
	}
	return least, quickest
}

func TestTheCostOfAFirstHitDoesNotDependOnTheNumberOfTags(t *testing.T) {
	aloneWhenFull(t)
	// Redis counts this test's own handshakes, and a subscription may or may not stand yet.
	const spareCommands, spareBytes = 10, 1024
	few, fewTime := newService(t, 1).firstHit(t)
	many, manyTime := newService(t, recentTags()).firstHit(t)
	t.Logf("1 tag: %d commands, %d bytes, %v; %d tags: %d commands, %d bytes, %v",
		few.commands, few.bytesSent, fewTime, recentTags(), many.commands, many.bytesSent, manyTime)
	if many.commands > few.commands+spareCommands || many.bytesSent > few.bytesSent+spareBytes {
		t.Error("the first hit costs more beside many tags")
	}
}
