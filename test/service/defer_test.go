package service_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveetest"
)

func TestEveryKindOfWriteIsHeldAndCoversItsContextsReads(t *testing.T) {
	writes := map[string]func(context.Context, *cache, *levee.Invalidator[int64]) error{
		"Invalidate": func(ctx context.Context, c *cache, _ *levee.Invalidator[int64]) error { return c.Invalidate(ctx, 1) },
		"MarkStale":  func(ctx context.Context, c *cache, _ *levee.Invalidator[int64]) error { return c.MarkStale(ctx, 1) },
		"Set": func(ctx context.Context, c *cache, _ *levee.Invalidator[int64]) error {
			return c.Set(ctx, 1, fleettest.RowOf(1, 99))
		},
		"tags": func(ctx context.Context, c *cache, _ *levee.Invalidator[int64]) error {
			return c.InvalidateTags(ctx, "odd")
		},
		"Clear":       func(ctx context.Context, c *cache, _ *levee.Invalidator[int64]) error { return c.Clear(ctx) },
		"Invalidator": func(ctx context.Context, _ *cache, w *levee.Invalidator[int64]) error { return w.Invalidate(ctx, 1) },
	}
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		for name, write := range writes {
			for _, localBytes := range []int64{0, levee.Off} {
				t.Run(fmt.Sprint(name, localBytes), func(t *testing.T) {
					origin, client := fleettest.NewOrigin(3), site.Fleet(t).Client()
					opts := tagged(origin)
					opts.Local.MaxBytes = localBytes
					c := fleettest.Cache(t, client, "row", opts)
					writer, err := levee.NewInvalidator[int64](client, "row")
					testenv.Check(t, err)
					stored(t, c, 1, 2)

					ctx, flush := client.Defer(t.Context())
					testenv.Check(t, write(ctx, c, writer))
					changed := origin.Write(1)
					serves(ctx, t, c, changed)
					entry, err := c.Lookup(ctx, 1)
					equal(t, fmt.Sprint("Lookup's source, with the error ", err), entry.Source, levee.SourceOrigin)
					rows, err := c.GetMany(ctx, []int64{1, 2, 1})
					if err != nil || len(rows) != 2 || rows[1].Version != changed.Version {
						t.Fatalf("GetMany: %v, %v", rows, err)
					}
					_, err = c.GetCached(ctx, 1)
					equal(t, "GetCached", err, levee.ErrNotCached)
					equal(t, "loads of the covered row", origin.Loads(1), 4)
					equal(t, "the other row was loaded again", origin.Loads(2) > 1, name == "Clear")
					serves(t.Context(), t, c, fleettest.RowOf(1, 1))
					equal(t, "writes before the flush", c.Stats().Writes, 0)

					testenv.Check(t, flush())
					serves(t.Context(), t, c, changed)
					serves(ctx, t, c, changed)
					equal(t, "loads after the flush", origin.Loads(1), 5)
					eachReadIsCountedOnce(t, c.Stats())
				})
			}
		}
	})
}

func TestAFlushedMarkStaleKeepsTheOldValueUnlessTheKeyWasAlsoInvalidated(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(4)
		c := fleettest.Cache(t, client.Client, "row", options{Load: origin.Load, OnExpiry: levee.RefreshInBackground})
		stored(t, c, 1, 2, 3)
		ctx, flush := client.Defer(t.Context())
		testenv.Check(t, errors.Join(c.Invalidate(ctx, 2), c.MarkStale(ctx, 1, 2, 3), c.Invalidate(ctx, 3), flush()))
		for id, want := range map[int64]bool{1: true, 2: false, 3: false} {
			entry, err := c.Lookup(ctx, id)
			equal(t, fmt.Sprint("stale ", id, err), entry.Stale, want)
		}
	})
}

func TestAnInnerDeferJoinsAndAWriteAfterTheFlushGoesOut(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(3)
		c := fleettest.Cache(t, client.Client, "row", options{Load: origin.Load})
		outer, flushOuter := client.Defer(t.Context())
		inner, flushInner := client.Defer(outer)
		testenv.Check(t, errors.Join(c.Invalidate(inner, 1), flushInner()))
		equal(t, "writes after the inner flush", c.Stats().Writes, 0)
		testenv.Check(t, errors.Join(flushOuter(), flushOuter()))
		equal(t, "writes after the outer flush", c.Stats().Writes, 1)

		testenv.Check(t, c.Set(inner, 2, fleettest.RowOf(2, 7)))
		serves(inner, t, c, fleettest.RowOf(2, 7))

		again, flush := client.Defer(outer)
		testenv.Check(t, c.Invalidate(again, 2))
		serves(outer, t, c, fleettest.RowOf(2, 7))
		testenv.Check(t, flush())
		serves(outer, t, c, fleettest.RowOf(2, 1))
	})
}

// A request starts a transaction on another goroutine, and ends before that commits.
func TestAnInnerDeferThatOutlivesTheOuterSendsItsWritesAgain(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(3)
		c := fleettest.Cache(t, client.Client, "row", options{Load: origin.Load})
		request, flushRequest := client.Defer(t.Context())
		tx, flushTx := client.Defer(request)
		testenv.Check(t, errors.Join(c.Invalidate(tx, 1), flushRequest(), c.Invalidate(tx, 2)))
		stored(t, c, 1, 2)
		first, second := origin.Write(1), origin.Write(2)
		testenv.Check(t, flushTx())
		serves(t.Context(), t, c, first)
		serves(t.Context(), t, c, second)
	})
}

func TestADeferHoldsOnlyItsOwnClientsWrites(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		c := fleettest.Cache(t, client.Client, "row", options{Load: fleettest.NewOrigin(1).Load})
		_, flushOwn := client.Defer(t.Context())
		ctx, flush := leveetest.New(t, levee.ClientOptions{}).Defer(t.Context())
		testenv.Check(t, c.Invalidate(ctx, 0))
		equal(t, "writes", c.Stats().Writes, 1)
		testenv.Check(t, errors.Join(flush(), flushOwn()))
	})
}

func TestNoWriteIsLostThatRacesWithTheFlush(t *testing.T) {
	const writers, each = 8, 50
	origin, client := fleettest.NewOrigin(writers*each), sites.Standalone(t).Fleet(t).Client()
	c := fleettest.Cache(t, client, "row", options{LoadMany: origin.LoadMany})
	stored(t, c, fleettest.SequenceIDs(0, writers*each)...)
	ctx, flush := client.Defer(t.Context())
	var group sync.WaitGroup
	for w := range int64(writers) {
		group.Go(func() {
			for id := w * each; id < (w+1)*each; id++ {
				want := origin.Write(id)
				err := c.Invalidate(ctx, id)
				if id%each == each/2 {
					err = errors.Join(err, flush())
				}
				if got, readErr := c.Get(ctx, id); err != nil || got.Version != want.Version {
					t.Errorf("got %+v, %v, %v; want %+v", got, err, readErr, want)
				}
			}
		})
	}
	group.Wait()
	equal(t, "writes", c.Stats().Writes, writers*each)
}

func TestHeldKeysAndTagsAreCopied(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		loads := map[string]int{}
		c := fleettest.Cache(t, client.Client, "row", levee.Options[string, int]{
			Load: func(_ context.Context, key string) (int, error) { loads[key]++; return loads[key], nil },
			Tags: func(key string, _ int) []string { return []string{key} },
		})
		read := func(want int) {
			for _, key := range []string{"a", "b"} {
				got, err := c.Get(t.Context(), key)
				equal(t, fmt.Sprint(key, err), got, want)
			}
		}
		read(1)
		request, cancel := context.WithCancel(t.Context())
		ctx, flush := client.Defer(request)
		buffer := []byte("ab")
		testenv.Check(t, errors.Join(c.Invalidate(ctx, unsafe.String(&buffer[0], 1)), c.InvalidateTags(ctx, unsafe.String(&buffer[1], 1))))
		copy(buffer, "xy")
		cancel()
		testenv.Check(t, flush())
		read(2)
	})
}

func TestTooManyHeldWritesBecomeAClearThatHidesNoRow(t *testing.T) {
	const many = 100_010
	origin, client := fleettest.NewOrigin(1), sites.Standalone(t).Fleet(t).Client()
	c := fleettest.Cache(t, client, "row", options{Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off}})
	fleettest.AwaitFilter(t, c)
	stored(t, c, 0)
	ctx, flush := client.Defer(t.Context())
	testenv.Check(t, c.Invalidate(ctx, fleettest.SequenceIDs(0, many)...))
	rows := []row{origin.Write(0), origin.Write(5), origin.Write(many - 1)}
	testenv.Check(t, flush())
	equal(t, "writes", c.Stats().Writes, 1)
	for _, want := range rows {
		serves(t.Context(), t, c, want)
	}
}

func TestACoveredReadPassesTheBloomFilter(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(1)
		c := fleettest.Cache(t, client.Client, "row", options{Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off}})
		fleettest.AwaitFilter(t, c)
		ctx, flush := client.Defer(t.Context())
		testenv.Check(t, c.Invalidate(ctx, 7))
		inserted := origin.Write(7)
		serves(ctx, t, c, inserted)
		testenv.Check(t, flush())
		serves(t.Context(), t, c, inserted)
	})
}

func TestOnlyTheLoaderOfACoveredReadSeesTheDefer(t *testing.T) {
	inBubble(t, levee.ClientOptions{MaxLoads: 1}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(3)
		inner := fleettest.Cache(t, client.Client, "inner", options{Load: origin.Load})
		outer := fleettest.Cache(t, client.Client, "outer", options{Load: inner.Get, LoadContext: func(ctx context.Context) context.Context { return ctx }})
		stored(t, inner, 1, 2)
		ctx, flush := client.Defer(t.Context())
		testenv.Check(t, errors.Join(inner.Invalidate(ctx, 1, 2), outer.Invalidate(ctx, 1)))
		changed := origin.Write(1)
		origin.Write(2)
		serves(ctx, t, outer, changed)
		serves(ctx, t, outer, fleettest.RowOf(2, 1))
		testenv.Check(t, flush())
	})
}

func TestAFlushThatFailsTakesEffectHereAndIsReplayed(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(3)
		var caches []*cache
		for _, name := range []string{"a", "b", "c"} {
			caches = append(caches, fleettest.Cache(t, client.Client, name, tagged(origin)))
			stored(t, caches[len(caches)-1], 1)
		}
		client.SetOutage(true)
		ctx, flush := client.Defer(t.Context())
		testenv.Check(t, errors.Join(caches[0].Invalidate(ctx, 1), caches[1].InvalidateTags(ctx, "odd"), caches[2].Clear(ctx)))
		changed := origin.Write(1)
		for range 2 {
			equal(t, "flush is unconfirmed", errors.Is(flush(), levee.ErrUnconfirmed), true)
		}
		equal(t, "replays", client.Stats().PendingReplays, 3)
		for _, c := range caches {
			serves(t.Context(), t, c, changed)
		}
		client.SetOutage(false)
		time.Sleep(time.Second)
		equal(t, "replays", client.Stats().PendingReplays, 0)

		ctx, flush = client.Defer(t.Context())
		testenv.Check(t, errors.Join(caches[0].Invalidate(ctx, 1), client.Close()))
		equal(t, "a write after Close", errors.Is(caches[0].Invalidate(ctx, 2), levee.ErrClosed), true)
		equal(t, "a flush after Close", errors.Is(flush(), levee.ErrClosed), true)
	})
}

// A tripLog notes the commands of each round trip.
type tripLog struct {
	conn.Conn
	mu    sync.Mutex
	trips []string
}

func (l *tripLog) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	l.mu.Lock()
	l.trips = append(l.trips, fmt.Sprint(cmds))
	l.mu.Unlock()
	return l.Conn.Do(ctx, cmds)
}

func TestAFlushOfKeysOfEightCachesIsOneRoundTrip(t *testing.T) {
	fleet, origin := sites.Standalone(t).Fleet(t), fleettest.NewOrigin(1)
	inner, err := conn.Open(fleet.URL, conn.Options{})
	testenv.Check(t, err)
	log := &tripLog{Conn: inner}
	client := fleet.ClientOver(log)
	ctx, flush := client.Defer(t.Context())
	for i := range 8 {
		c := fleettest.Cache(t, client, fmt.Sprint("cache", i), options{Load: origin.Load})
		testenv.Check(t, errors.Join(c.Invalidate(t.Context(), 0), c.MarkStale(t.Context(), 0))) // Redis learns the scripts
		testenv.Check(t, errors.Join(c.Invalidate(ctx, -7771), c.MarkStale(ctx, -7772), c.Set(ctx, -7773, row{})))
	}
	testenv.Check(t, flush())
	log.mu.Lock()
	defer log.mu.Unlock()
	trips := slices.DeleteFunc(slices.Clone(log.trips), func(trip string) bool { return !strings.Contains(trip, "-777") })
	equal(t, "round trips", len(trips), 1)
	equal(t, "keys and their announcements", strings.Count(trips[0], "-777"), 2*8*3)
}

// BenchmarkFlush gives the time of writes to eight caches, in round trips of 20 ms.
func BenchmarkFlush(b *testing.B) {
	link := testenv.NewProxy(b, sites.Redis(b).Addr())
	client := sites.Standalone(b).Fleet(b).ClientAt(link.URL())
	var caches []*cache
	for i := range 8 {
		caches = append(caches, fleettest.Cache(b, client, fmt.Sprint("cache", i), tagged(fleettest.NewOrigin(1))))
		testenv.Check(b, caches[i].Clear(b.Context()))
	}
	link.SetDelay(10 * time.Millisecond)
	for name, write := range map[string]func(context.Context, *cache) error{
		"keys": func(ctx context.Context, c *cache) error { return c.Invalidate(ctx, 1) },
		"keys and tags": func(ctx context.Context, c *cache) error {
			return errors.Join(c.Invalidate(ctx, 1), c.InvalidateTags(ctx, "odd"))
		},
		"Clear": func(ctx context.Context, c *cache) error { return c.Clear(ctx) },
	} {
		b.Run(name, func(b *testing.B) {
			var one, all time.Duration
			for b.Loop() {
				start := time.Now()
				testenv.Check(b, caches[0].Invalidate(b.Context(), 1))
				one += time.Since(start)
				ctx, flush := client.Defer(b.Context())
				for _, c := range caches {
					testenv.Check(b, write(ctx, c))
				}
				start = time.Now()
				testenv.Check(b, flush())
				all += time.Since(start)
			}
			b.ReportMetric(float64(all)/float64(one), "trips")
		})
	}
}
