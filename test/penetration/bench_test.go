package penetration_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// BenchmarkBuild reports the slowest Redis command of a build and of a second
// instance's download.
func BenchmarkBuild(b *testing.B) {
	for _, rows := range []int64{1e6, 2e6, 5e6, 10e6} {
		b.Run(strconv.FormatInt(rows, 10), func(b *testing.B) {
			site := fleettest.StandaloneSite(testenv.NewRedis(b, testenv.RedisOptions{
				Config: []string{"slowlog-log-slower-than 50", "slowlog-max-len 100000"},
			}))
			fleet := site.Fleet(b)
			opts := levee.Options[int64, int64]{LoadMany: fleettest.Squares, Bloom: levee.BloomOptions[int64]{Keys: fleettest.FirstIDs(rows)}}
			c := fleettest.Caches(fleet, 1, opts)[0]
			testenv.Check(b, c.RebuildBloom(b.Context()))
			b.ReportAllocs()
			for b.Loop() {
				testenv.Check(b, c.RebuildBloom(b.Context()))
			}
			start := time.Now()
			newcomer := fleettest.Caches(fleet, 1, opts)[0]
			fleettest.AwaitFilter(b, newcomer)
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
		Bloom: levee.BloomOptions[int64]{Keys: fleettest.FirstIDs(rows)},
		Local: levee.LocalOptions{MaxAge: time.Hour},
	})[0]
	fleettest.AwaitFilter(b, c)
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
