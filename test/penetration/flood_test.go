package penetration_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// entryBytes returns the memory that Redis spends on the entries of a fleet.
func entryBytes(t *testing.T, site fleettest.Site, fleet *fleettest.Fleet) (total int) {
	const script = `local n = 0
		for _, key in ipairs(redis.call('KEYS', ARGV[1])) do n = n + (redis.call('MEMORY', 'USAGE', key) or 0) end
		return n`
	for _, reply := range site.DoAll(t, "EVAL", "#!lua flags=allow-cross-slot-keys\n"+script, "0", fleet.Options.Prefix+":row*") {
		n, err := strconv.Atoi(reply)
		must(t, err)
		total += n
	}
	return total
}

func TestAFloodOfAbsentIDsReachesNeitherTheOriginNorRedis(t *testing.T) {
	const hot = 200
	rows, flood := sized(20_000, 1_000_000), sized(20_000, 100_000)
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(int(rows)), site.Fleet(t)
		c := join(t, fleet, options{
			Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys},
			Local: levee.LocalOptions{MaxBytes: 1 << 20, MaxAge: time.Hour}, // markers of the flood would not fit
		})
		_, err := c.GetMany(t.Context(), fleettest.SequenceIDs(0, hot))
		must(t, err)
		if len(site.Masters) > 0 {
			fleettest.Eventually(t, "the filter is stored", func() bool { return len(site.Do(t, "GET", fleet.Options.Prefix+":row#bloom")) > 64 })
		}
		bytes, start := entryBytes(t, site, fleet), time.Now()
		for id := rows; id < rows+flood; id++ {
			if finds(t, c, id) {
				t.Fatalf("found the absent row %d", id)
			}
		}
		took, loads := time.Since(start), origin.Calls()-hot
		bytes = entryBytes(t, site, fleet) - bytes
		t.Logf("%d rows, %d absent ids in %v: %d loads, %d bytes added to Redis", rows, flood, took, loads, bytes)
		// Spot checks go by the clock, so a slow machine is owed more of them.
		if limit := int(flood/500) + 10*(1+int(took.Seconds())); loads > limit || bytes > 100_000 {
			t.Errorf("%d loads and %d bytes, want at most %d and 100,000", loads, bytes, limit)
		}
		for id := range int64(hot) {
			e, err := c.Lookup(t.Context(), id)
			if err != nil || e.Source != levee.SourceLocal || !reflect.DeepEqual(e.Value, fleettest.RowOf(id, 1)) {
				t.Fatalf("after the flood, row %d is %+v, %v", id, e, err)
			}
		}
	})
}

func TestARejectionSendsNothingToRedis(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(100)
		client, tap := site.Fleet(t).TappedClient()
		opts := filtered(origin)
		opts.Local.MaxAge = time.Hour
		c := fleettest.Cache(t, client, "row", opts)
		awaitFilter(t, c)

		tap.Stall.Lock() // a read that asked Redis would time out, and then load
		defer tap.Stall.Unlock()
		_, getErr := c.Get(t.Context(), 100)
		_, lookupErr := c.Lookup(t.Context(), 101)
		_, cachedErr := c.GetCached(t.Context(), 102)
		for _, err := range []error{getErr, lookupErr, cachedErr} {
			if !errors.Is(err, levee.ErrNotFound) {
				t.Errorf("got %v, want ErrNotFound", err)
			}
		}
		if rows, err := c.GetMany(t.Context(), fleettest.SequenceIDs(200, 300)); len(rows) > 0 || err != nil {
			t.Errorf("GetMany gave %v, %v", rows, err)
		}
		if n := c.Stats().BloomRejections; n != 103 || origin.Calls() > 0 {
			t.Errorf("%d rejections and %d loads, want 103 and none", n, origin.Calls())
		}
	})
}

func TestWithoutAFilterAbsenceIsCachedForTheFleetUntilTheRowIsAnnounced(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(0), site.Fleet(t)
		caches := fleettest.Caches(fleet, 2, options{Load: origin.Load})
		if finds(t, caches[0], 7) || finds(t, caches[1], 7) || origin.Calls() != 1 {
			t.Fatalf("%d loads of an absent row, want 1", origin.Calls())
		}
		if left, _ := strconv.Atoi(site.Do(t, "PTTL", fleet.Options.Prefix+":row:7")); left <= 0 || left > 30_000 {
			t.Errorf("the marker has %d ms left, want at most NotFoundTTL", left)
		}
		origin.Write(7)
		must(t, caches[0].Invalidate(t.Context(), 7))
		if !finds(t, caches[0], 7) {
			t.Error("the writer does not find its row")
		}
		fleettest.Eventually(t, "the other instance finds the row", func() bool { return finds(t, caches[1], 7) })
	})
}

// keysOf yields the keys of the numbers below n.
func keysOf[K comparable](n int64, key func(int64) K) func(context.Context) iter.Seq2[K, error] {
	return func(context.Context) iter.Seq2[K, error] {
		return func(yield func(K, error) bool) {
			for i := int64(0); i < n && yield(key(i), nil); i++ {
			}
		}
	}
}

func same(i int64) int64 { return i }

func TestTheFilterIsSmallAndKeepsToItsRate(t *testing.T) {
	t.Run("integers", func(t *testing.T) { checkSizeAndRate(t, same) })
	t.Run("UUIDs", func(t *testing.T) {
		checkSizeAndRate(t, func(i int64) uuid.UUID { return uuid.NewMD5(uuid.NameSpaceOID, strconv.AppendInt(nil, i, 10)) })
	})
}

func checkSizeAndRate[K comparable](t *testing.T, key func(int64) K) {
	rows, probes := sized(20_000, 1_000_000), sized(40_000, 1_000_000)
	var loads atomic.Int64
	c := fleettest.Caches(sites.Standalone(t).Fleet(t), 1, levee.Options[K, bool]{
		Load:  func(context.Context, K) (bool, error) { loads.Add(1); return false, levee.ErrNotFound },
		Bloom: levee.BloomOptions[K]{Keys: keysOf(rows, key), ChecksPerSecond: levee.Off},
	})[0]
	awaitFilter(t, c)
	for i := range probes {
		if _, err := c.Get(t.Context(), key(rows+i)); !errors.Is(err, levee.ErrNotFound) {
			t.Fatal(err)
		}
	}
	size, rate := float64(c.Stats().Bloom.Bytes)/float64(rows), float64(loads.Load())/float64(probes)
	t.Logf("%d keys: %.2f bytes a key, %.5f false positives", rows, size, rate)
	if size > 3 || rate > 0.0015 {
		t.Error("want at most 3 bytes a key and a rate of 0.0015")
	}
}

// BenchmarkBuild reports the slowest Redis command of a build and of a second
// instance's download.
func BenchmarkBuild(b *testing.B) {
	for _, rows := range []int64{1e6, 2e6, 5e6, 10e6} {
		b.Run(strconv.FormatInt(rows, 10), func(b *testing.B) {
			site := fleettest.StandaloneSite(testenv.NewRedis(b, testenv.RedisOptions{
				Config: []string{"slowlog-log-slower-than 50", "slowlog-max-len 100000"},
			}))
			fleet := site.Fleet(b)
			opts := levee.Options[int64, int64]{LoadMany: fleettest.Squares, Bloom: levee.BloomOptions[int64]{Keys: keysOf(rows, same)}}
			c := fleettest.Caches(fleet, 1, opts)[0]
			must(b, c.RebuildBloom(b.Context()))
			b.ReportAllocs()
			for b.Loop() {
				must(b, c.RebuildBloom(b.Context()))
			}
			start := time.Now()
			newcomer := fleettest.Caches(fleet, 1, opts)[0]
			awaitFilter(b, newcomer)
			b.ReportMetric(time.Since(start).Seconds()*1000, "join-ms")
			if scans := newcomer.Stats().Bloom.Scans; scans > 0 {
				b.Errorf("the new instance scanned %d times", scans)
			}
			b.ReportMetric(float64(c.Stats().Bloom.Bytes), "filter-B")
			b.ReportMetric(slowestCommand(b, site), "slowest-µs")
		})
	}
}

// slowestCommand reads SLOWLOG, in whose flattened form a duration follows the
// Unix time at which its command ran.
func slowestCommand(b *testing.B, site fleettest.Site) (microseconds float64) {
	log := site.DoAll(b, "SLOWLOG", "GET", "-1")
	for i := 1; i+1 < len(log); i++ {
		at, _ := strconv.ParseInt(log[i], 10, 64)
		if took, err := strconv.ParseFloat(log[i+1], 64); err == nil && time.Since(time.Unix(at, 0)).Abs() < time.Hour {
			microseconds = max(microseconds, took)
		}
	}
	return microseconds
}

func BenchmarkRejection(b *testing.B) {
	const rows = 1_000_000
	c := fleettest.Caches(sites.Standalone(b).Fleet(b), 1, levee.Options[int64, int64]{
		Load: func(_ context.Context, id int64) (int64, error) {
			if id >= rows {
				return 0, levee.ErrNotFound
			}
			return id, nil
		},
		Bloom: levee.BloomOptions[int64]{Keys: keysOf(rows, same)},
		Local: levee.LocalOptions{MaxAge: time.Hour},
	})[0]
	awaitFilter(b, c)
	for _, keys := range []int64{1 << 10, 1 << 16} {
		b.Run(strconv.FormatInt(keys, 10)+" keys", func(b *testing.B) {
			ctx := b.Context()
			read := func(first int64, want error) func(int64) {
				for n := range keys { // caches the real rows, and the filter's false positives
					_, _ = c.Get(ctx, first+n)
				}
				return func(n int64) {
					if _, err := c.Get(ctx, first+n&(keys-1)); err != want { //nolint:errorlint // errors.Is would be timed too
						b.Fatal(err)
					}
				}
			}
			fleettest.TimeInTurns(b, map[string]func(int64){"hit": read(0, nil), "rejection": read(rows, levee.ErrNotFound)})
		})
	}
}

func TestBadKeysAreRefusedBeforeAnyIO(t *testing.T) {
	errUpperCase := errors.New("slugs are in lower case")
	fleet := sites.Standalone(t).Fleet(t)
	client, tap := fleet.TappedClient()
	c := fleettest.Cache(t, client, "slug", levee.Options[string, int]{
		Load: func(_ context.Context, slug string) (int, error) { return len(slug), nil },
		ValidateKey: func(slug string) error {
			if slug != strings.ToLower(slug) {
				return errUpperCase
			}
			return nil
		},
	})
	ctx, longest := t.Context(), strings.Repeat("k", 1024)
	for key, cause := range map[string]error{"KETTLE": errUpperCase, longest + "k": levee.ErrInvalidKey} {
		for name, call := range map[string]func() error{
			"Get":       func() error { _, err := c.Get(ctx, key); return err },
			"GetCached": func() error { _, err := c.GetCached(ctx, key); return err },
			"Lookup":    func() error { _, err := c.Lookup(ctx, key); return err },
			"GetMany":   func() error { _, err := c.GetMany(ctx, []string{key}); return err },
			"Set":       func() error { return c.Set(ctx, key, 1) },
			"Warm": func() error {
				_, err := c.Warm(ctx, keysOf(1, func(int64) string { return key })(ctx), levee.WarmOptions{})
				return err
			},
		} {
			if err := call(); !errors.Is(err, levee.ErrInvalidKey) || !errors.Is(err, cause) || len(err.Error()) > 300 {
				t.Errorf("%s(%.10q) gave %v", name, key, err)
			}
		}
	}
	if sent, loads := tap.Sent(":slug:"), c.Stats().Loads; sent > 0 || loads > 0 {
		t.Errorf("%d commands and %d loads, want none", sent, loads)
	}

	rows, err := c.GetMany(ctx, []string{longest, "KETTLE"})
	failed, _ := errors.AsType[*levee.BatchError[string]](err)
	if rows[longest] != 1024 || failed == nil || len(failed.Errors) != 1 || failed.Errors["KETTLE"] == nil {
		t.Errorf("a good key beside a bad one: %d rows, %v", len(rows), err)
	}
	must(t, c.Set(ctx, "kettle", 99))
	if err := c.Invalidate(ctx, longest+"k", "kettle"); !errors.Is(err, levee.ErrInvalidKey) {
		t.Errorf("invalidating a key that is too long gave %v", err)
	}
	if n, err := c.Get(ctx, "kettle"); n != len("kettle") {
		t.Errorf("the good key beside it was not invalidated: %d, %v", n, err)
	}
}
