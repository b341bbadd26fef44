package service_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveetest"
)

type textCache = levee.Cache[int64, string]

// newTexts makes a cache of an endless table, whose values have so many bytes.
func newTexts(tb testing.TB, client *levee.Client, name string, bytes int, local levee.LocalOptions) *textCache {
	text := strings.Repeat("x", bytes)
	return fleettest.Cache(tb, client, name, levee.Options[int64, string]{Local: local, LoadMany: func(_ context.Context, ids []int64) (map[int64]string, error) {
		rows := make(map[int64]string, len(ids))
		for _, id := range ids {
			rows[id] = text
		}
		return rows, nil
	}})
}

func readRange(tb testing.TB, c *textCache, first, end int64) {
	for ; first < end; first += 100 {
		_, err := c.GetMany(tb.Context(), fleettest.SequenceIDs(first, min(first+100, end)))
		testenv.Check(tb, err)
	}
}

func localBytes(client *levee.Client) (bytes int64) {
	for _, s := range client.Stats().Caches {
		bytes += s.LocalBytes
	}
	return bytes
}

func TestSixtyCachesShareLocalMaxBytes(t *testing.T) {
	const budget = 2 << 20
	inBubble(t, levee.ClientOptions{LocalMaxBytes: budget}, func(t *testing.T, client *leveetest.Client) {
		for i := range 60 {
			readRange(t, newTexts(t, client.Client, fmt.Sprint("cache", i), 900, levee.LocalOptions{}), 0, 100)
			if bytes := localBytes(client.Client); bytes > budget || i > 30 && bytes < budget*3/4 {
				t.Fatalf("%d caches hold %d bytes of %d", i+1, bytes, budget)
			}
		}
	})
}

func TestAnIdleCachesMemoryGoesToABusyOne(t *testing.T) {
	const budget, rows = 1 << 20, 600 // which take about three quarters of it
	inBubble(t, levee.ClientOptions{LocalMaxBytes: budget}, func(t *testing.T, client *leveetest.Client) {
		own := newTexts(t, client.Client, "own", 900, levee.LocalOptions{MaxBytes: budget})
		small := newTexts(t, client.Client, "small", 900, levee.LocalOptions{})
		caches := []*textCache{newTexts(t, client.Client, "a", 900, levee.LocalOptions{}), newTexts(t, client.Client, "b", 900, levee.LocalOptions{})}
		readRange(t, own, 0, rows)
		readRange(t, small, 0, 5)
		for turn := range 3 {
			busy, idle := caches[turn%2], caches[1-turn%2]
			for range 5 {
				readRange(t, busy, 0, rows)
			}
			equal(t, "the busy cache's entries", busy.Stats().LocalEntries, rows)
			equal(t, "the idle cache has less than a third", idle.Stats().LocalBytes < budget/3, true)
		}
		equal(t, "entries of the cache with a budget of its own", own.Stats().LocalEntries, rows)
		equal(t, "entries of the small cache", small.Stats().LocalEntries, 5)
	})
}

func TestValuesThatCannotBeServedAreFreed(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		opts := tagged(fleettest.NewOrigin(1000))
		opts.TTL, opts.StaleIfError = time.Minute, time.Hour
		c := fleettest.Cache(t, client.Client, "row", opts)
		stored(t, c, fleettest.SequenceIDs(0, 1000)...)
		testenv.Check(t, c.InvalidateTags(t.Context(), "odd"))
		time.Sleep(30 * time.Minute)
		equal(t, "entries that may yet be served stale", c.Stats().LocalEntries, 500)
		time.Sleep(2 * time.Hour)
		equal(t, "entries", c.Stats().LocalEntries, 0)
	})
}

func TestLocalMaxBytesOffLeavesOnlyBudgetsOfTheirOwn(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		client := fleettest.New(t, site.URL, levee.ClientOptions{LocalMaxBytes: levee.Off}).Client()
		for maxBytes, wantLocal := range map[int64]bool{0: site.URL == "memory://", 1 << 20: true} {
			c := fleettest.Cache(t, client, fmt.Sprint(maxBytes), options{Load: fleettest.NewOrigin(1).Load, Local: levee.LocalOptions{MaxBytes: maxBytes}})
			stored(t, c, 0)
			equal(t, fmt.Sprint("a local tier with MaxBytes ", maxBytes), c.Stats().LocalEntries == 1, wantLocal)
		}
	})
}

// BenchmarkSixtyCaches gives the most heap that a client has, as a multiple of
// LocalMaxBytes. Its caches are filled all together, or each alone with all the budget.
func BenchmarkSixtyCaches(b *testing.B) {
	const budget = 64 << 20
	for _, c := range []struct {
		name        string
		bytes       int
		turns, rows int64
	}{{"together/8B", 8, 8, 1000}, {"together/1kB", 1000, 4, 500}, {"one by one/8B", 8, 1, 30_000}, {"one by one/10kB", 10_000, 1, 7000}} {
		b.Run(c.name, func(b *testing.B) {
			var most, held int64
			for b.Loop() {
				time.Sleep(300 * time.Millisecond) // the timers of the previous client keep it alive
				before := testenv.LiveHeap()
				client := fleettest.New(b, "memory://", levee.ClientOptions{LocalMaxBytes: budget}).Client()
				caches := make([]*textCache, 60)
				for i := range caches {
					caches[i] = newTexts(b, client, fmt.Sprint("cache", i), c.bytes, levee.LocalOptions{})
				}
				for step := range c.turns * 60 {
					first := step / 60 * c.rows
					if readRange(b, caches[step%60], first, first+c.rows); (step+1)%(c.turns*10) == 0 {
						most = max(most, testenv.LiveHeap()-before)
					}
				}
				held = localBytes(client)
			}
			b.ReportMetric(float64(most)/budget, "heap/budget")
			b.ReportMetric(float64(held)/budget, "values/budget")
		})
	}
}
