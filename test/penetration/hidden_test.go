package penetration_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestEveryKeyedWriteAnnouncesItsRow(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(0), site.Fleet(t)
		writer := join(t, fleet, filtered(origin))
		reader := writer
		if len(site.Masters) > 0 {
			reader = join(t, fleet, filtered(origin))
		}
		for i, announce := range []func(id int64) error{
			func(id int64) error { origin.Write(id); return writer.Invalidate(t.Context(), id) },
			func(id int64) error { origin.Write(id); return writer.MarkStale(t.Context(), id) },
			func(id int64) error { return writer.Set(t.Context(), id, origin.Write(id)) },
		} {
			id := int64(i)
			if finds(t, reader, id) || origin.Loads(id) > 0 {
				t.Fatalf("row %d is not rejected before it exists", id)
			}
			if testenv.Check(t, announce(id)); !finds(t, writer, id) {
				t.Errorf("row %d is hidden from its writer", id)
			}
			fleettest.Eventually(t, "the reader finds the row", func() bool { return finds(t, reader, id) })
		}
	})
}

func TestLosingAnyKeyOfTheFilterHidesNoRowAndTheFilterComesBack(t *testing.T) {
	for name, pattern := range map[string]string{"snapshot": "#bloom", "chunks": "#bloom:*", "journal": "#keys", "all": "*"} {
		for _, damage := range [][]string{{"DEL"}, {"SET", "not what levee wrote"}} {
			t.Run(name+"/"+damage[0], func(t *testing.T) {
				t.Parallel()
				sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
					origin, fleet := fleettest.NewOrigin(100), site.Fleet(t)
					opts := filtered(origin)
					opts.Local.MaxAge = 300 * time.Millisecond
					veteran := join(t, fleet, opts)
					testenv.Check(t, veteran.RebuildBloom(t.Context())) // which returns once it is stored
					origin.Write(100)
					testenv.Check(t, veteran.Invalidate(t.Context(), 100))
					for _, key := range site.DoAll(t, "KEYS", fleet.Options.Prefix+":row"+pattern) {
						site.Do(t, damage[0], key, damage[1:]...)
					}
					origin.Write(101)
					testenv.Check(t, veteran.Invalidate(t.Context(), 101))

					for _, c := range []*cache{join(t, fleet, opts), veteran} {
						absent := int64(1000)
						fleettest.Eventually(t, "absent rows are rejected", func() bool {
							absent += 1 + rand.Int64N(1000)
							return !finds(t, c, absent) && origin.Loads(absent) == 0
						})
						if !finds(t, c, 99) || !finds(t, c, 100) || !finds(t, c, 101) {
							t.Error("a row is hidden")
						}
					}
				})
			})
		}
	}
}

func TestAnInstanceThatCannotVerifyItsFilterStopsUsingIt(t *testing.T) {
	site, origin := sites.Standalone(t), fleettest.NewOrigin(1)
	link := testenv.NewProxy(t, site.Masters[0].Addr())
	fleet, opts := site.Fleet(t), filtered(origin)
	opts.Local.MaxAge = 200 * time.Millisecond
	writer, cutOff := join(t, fleet, opts), fleettest.Cache(t, fleet.ClientAt(link.URL()), "row", opts)
	fleettest.AwaitFilter(t, cutOff)

	link.Cut()
	origin.Write(1)
	testenv.Check(t, writer.Invalidate(t.Context(), 1))
	time.Sleep(opts.Local.MaxAge)
	if !finds(t, cutOff, 1) || cutOff.Stats().Bloom.Ready {
		t.Error("the filter is still trusted after Local.MaxAge")
	}

	origin.Write(2)
	if err := cutOff.Invalidate(t.Context(), 2); !errors.Is(err, levee.ErrUnconfirmed) {
		t.Fatalf("a write without Redis gave %v", err)
	}
	link.Heal()
	fleettest.AwaitFilter(t, cutOff)
	fleettest.Eventually(t, "the replay has announced the row", func() bool { return finds(t, writer, 2) })
}

func TestARollbackIsNoticedBehindManyLaterWrites(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(100), site.Fleet(t)
		client, tap := fleet.TappedClient()
		opts := filtered(origin)
		veteran := fleettest.Cache(t, client, "row", opts)
		testenv.Check(t, veteran.RebuildBloom(t.Context()))
		writer, err := levee.NewInvalidator[int64](fleet.Client(), "row")
		testenv.Check(t, err)

		journal := fleet.Options.Prefix + ":row#keys"
		saved := site.Do(t, "DUMP", journal)
		tap.Deaf.Store(true) // so that finding the row shows that the journal was read
		origin.Write(100)
		testenv.Check(t, writer.Invalidate(t.Context(), 100))
		fleettest.Eventually(t, "the announcement is known", func() bool { return finds(t, veteran, 100) })

		tap.Stall.Lock()
		site.Do(t, "RESTORE", journal, "0", saved, "REPLACE")
		for id := range int64(100) {
			err = errors.Join(err, writer.Invalidate(t.Context(), id))
		}
		tap.Stall.Unlock()
		testenv.Check(t, err)

		newcomer := join(t, fleet, opts)
		fleettest.Eventually(t, "a new instance finds the row", func() bool {
			return !finds(t, veteran, -1) && finds(t, newcomer, 100) // a journal is checked only while its filter rejects keys
		})
	})
}

// A storm inserts and announces rows while Redis loses things, and checks that
// each is found at once by its writer, and after Local.MaxAge by everyone.
type storm struct {
	t      *testing.T
	origin *fleettest.Origin
	caches []*cache
	taps   []*fleettest.Wiretap
	nextID atomic.Int64

	mu        sync.Mutex
	announced []announcement // in order of time
}

type announcement struct {
	id int64
	at time.Time
}

const stormMaxAge = 150 * time.Millisecond

func TestNoAnnouncedRowIsEverHidden(t *testing.T) {
	const rows = 300
	run := func(t *testing.T, site fleettest.Site, restart func() error) {
		s, fleet := &storm{t: t, origin: fleettest.NewOrigin(rows)}, site.Fleet(t)
		s.nextID.Store(rows)
		opts := filtered(s.origin)
		opts.Local.MaxAge = stormMaxAge
		for range 3 {
			client, tap := fleet.TappedClient()
			s.caches, s.taps = append(s.caches, fleettest.Cache(t, client, "row", opts)), append(s.taps, tap)
		}
		fleettest.AwaitFilter(t, s.caches...)

		ctx, calm := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		defer workers.Wait()
		defer calm()
		for _, c := range s.caches {
			workers.Go(func() { s.insert(ctx, c, 12*rows) })
			workers.Go(func() { s.check(ctx, c) })
		}
		evict := func(pattern string) func() {
			return func() {
				if keys := site.DoAll(t, "KEYS", fleet.Options.Prefix+":row"+pattern); len(keys) > 0 {
					site.Do(t, "DEL", pick(keys))
				}
			}
		}
		faults := []func(){
			evict("#keys"), evict("#bloom"), evict("#bloom:*"), evict("#tags"),
			func() { site.DoAll(t, "FLUSHALL") },
			func() { _ = pick(s.caches).RebuildBloom(ctx) }, // which may meet another fault
			func() { pick(s.taps).Deaf.Store(true) },
			func() { pick(s.taps).Deaf.Store(false) },
			func() { testenv.Check(t, restart()) },
		}
		for round := 0; (round < 2 || s.nextID.Load() < 10*rows) && !t.Failed(); round++ {
			for _, i := range rand.Perm(len(faults)) {
				faults[i]()
				time.Sleep(rand.N(stormMaxAge))
			}
			fleettest.AwaitFilter(t, s.caches...)
		}
		calm()
		workers.Wait()

		var rejections uint64
		for _, c := range s.caches {
			rejections += c.Stats().BloomRejections
		}
		t.Logf("%d rows grew to %d, with %d scans and %d rejections", rows, s.nextID.Load(), scans(s.caches...), rejections)
		if rejections == 0 {
			t.Error("the filter was never in use")
		}
		s.checkAll(fleet, opts)
	}
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		redis := testenv.NewRedis(t, testenv.RedisOptions{})
		run(t, fleettest.StandaloneSite(redis), redis.Restart)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		site := fleettest.ClusterSite(testenv.NewCluster(t, testenv.ClusterOptions{}))
		// All that a client sees of a restart, without the wait for the node to rejoin.
		run(t, site, func() (err error) {
			node := pick(site.Masters)
			for _, command := range []string{"FLUSHALL", "SCRIPT FLUSH", "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"} {
				_, failed := node.Do(strings.Fields(command)...)
				err = errors.Join(err, failed)
			}
			return err
		})
	})
}

func pick[T any](from []T) T { return from[rand.IntN(len(from))] }

func (s *storm) insert(ctx context.Context, c *cache, limit int64) {
	for ; ctx.Err() == nil && s.nextID.Load() < limit; time.Sleep(time.Millisecond) {
		id := s.nextID.Add(1) - 1
		row := s.origin.Write(id)
		var err error
		if id%4 == 0 {
			err = c.Set(ctx, id, row)
		} else {
			err = c.Invalidate(ctx, id)
		}
		if err == nil {
			s.mu.Lock()
			s.announced = append(s.announced, announcement{id, time.Now()})
			s.mu.Unlock()
		} else if !errors.Is(err, levee.ErrUnconfirmed) {
			s.t.Error(err)
		}
		s.expect(c, id, "its writer")
	}
}

// check reads the rows that have just reached Local.MaxAge, and one at random.
func (s *storm) check(ctx context.Context, c *cache) {
	for next := 0; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		all := s.announced
		s.mu.Unlock()
		for ; next < len(all) && time.Since(all[next].at) > stormMaxAge; next++ {
			s.expect(c, all[next].id, "another instance")
		}
		if next > 0 {
			s.expect(c, pick(all[:next]).id, "an instance, long after")
		}
		_, _ = c.GetCached(ctx, -1)
	}
}

// expect asks through GetCached, which tells a rejection from a miss and, since
// it loads nothing, leaves no copy that would spare the next read the filter.
func (s *storm) expect(c *cache, id int64, whom string) {
	if _, err := c.GetCached(context.Background(), id); err != nil && !errors.Is(err, levee.ErrNotCached) {
		s.t.Errorf("row %d, read by %s: %v", id, whom, err)
	}
}

func (s *storm) checkAll(fleet *fleettest.Fleet, opts options) {
	time.Sleep(stormMaxAge)
	ids := make([]int64, len(s.announced))
	for i, a := range s.announced {
		ids[i] = a.id
	}
	if rows, err := join(s.t, fleet, opts).GetMany(s.t.Context(), ids); len(rows) != len(ids) {
		s.t.Errorf("a new instance finds %d of %d rows: %v", len(rows), len(ids), err)
	}
}

// The first version's text of such a key was that of its bytes, one by one.
func TestAFilterOfAKeyTypesFormerTextsHidesNoRow(t *testing.T) {
	fleet := sites.Standalone(t).Fleet(t)
	fleettest.AwaitFilter(t, filteredBy(fleet, [16]uint16{15: 7}))
	c := filteredBy(fleet, [16]byte{15: 7})
	fleettest.AwaitFilter(t, c)
	if _, err := c.Get(t.Context(), [16]byte{15: 7}); err != nil {
		t.Error(err)
	}
}

// filteredBy opens an instance over a table with one row.
func filteredBy[K comparable](fleet *fleettest.Fleet, id K) *levee.Cache[K, bool] {
	return fleettest.Caches(fleet, 1, levee.Options[K, bool]{
		Load: func(context.Context, K) (bool, error) { return true, nil },
		Bloom: levee.BloomOptions[K]{
			Keys: fleettest.FirstKeys(1, func(int64) K { return id }), ChecksPerSecond: levee.Off,
		},
	})[0]
}
