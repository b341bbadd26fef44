package follow

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
)

// These run once, whatever b.N is: give them -benchtime 1x.

// steadyFor is how long a steady load lasts.
const steadyFor = 10 * time.Second

// newBench has a follower in a process of its own, and another instance with a local tier.
// The rows from 0 to rows are there, and -1, for probes.
func newBench(b *testing.B, d database, rows int, filtered bool) (*world, *process) {
	w := newWorld(b, d)
	execute(b, w.db, "CREATE TABLE digits (n bigint PRIMARY KEY)", "INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
		"CREATE TABLE thousand (n bigint PRIMARY KEY)", "INSERT INTO thousand SELECT a.n * 100 + b.n * 10 + c.n FROM digits a, digits b, digits c",
		"INSERT INTO items VALUES (-1, -1, 0)", insertion(0, rows))
	follower := startFollower(b, w.config)
	follower.catchUp(b)
	if w.addReader(levee.LocalOptions{}, filtered); filtered {
		await(b, "the Bloom filter is in use", func() bool { return w.readers[0].items.Stats().Bloom.Ready })
	}
	return w, follower
}

// insertion adds up to ten million rows, a thousand to a family.
func insertion(first, rows int) string {
	return fmt.Sprintf("INSERT INTO items SELECT %[1]d + t.n * 1000 + u.n, %[1]d + t.n, 0 "+
		"FROM (SELECT a.n * 1000 + b.n AS n FROM digits a, thousand b WHERE a.n * 1000 + b.n < %[2]d) t, thousand u", first, rows/1000)
}

// probe updates a cached row, and returns for how long the reader still served it, from the
// sending of the statement and from its answer.
func (w *world) probe() (sinceSent, sinceCommit time.Duration) {
	ctx, cache := w.tb.Context(), w.readers[0].items
	old, err := cache.Get(ctx, -1)
	check(w.tb, err)
	sent := time.Now()
	execute(w.tb, w.db, "UPDATE items SET version = version + 1 WHERE id = -1")
	committed := time.Now()
	for {
		if row, err := cache.GetCached(ctx, -1); err != nil || row != old {
			return time.Since(sent), time.Since(committed)
		}
		time.Sleep(max(50*time.Microsecond, time.Since(committed)/100))
	}
}

// underLoad commits updates of so many rows at a rate, probes 100 times a second, and reports.
func (w *world) underLoad(b *testing.B, commitsPerSecond, rowsEach, rows int) {
	const writers = 8
	var (
		all        sync.WaitGroup
		next, done atomic.Int64
	)
	began := time.Now()
	for range writers {
		all.Go(func() {
			for time.Since(began) < steadyFor {
				n := int(next.Add(1))
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / time.Duration(commitsPerSecond))))
				first := n * rowsEach % rows
				if _, err := w.db.Exec(fmt.Sprintf("UPDATE items SET version = version + 1 WHERE id BETWEEN %d AND %d", first, first+rowsEach-1)); err != nil {
					b.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	var sinceSent, sinceCommit []time.Duration
	for turn := time.Tick(10 * time.Millisecond); time.Since(began) < steadyFor; <-turn {
		sent, committed := w.probe()
		sinceSent, sinceCommit = append(sinceSent, sent), append(sinceCommit, committed)
	}
	all.Wait()
	b.ReportMetric(float64(int(done.Load())*rowsEach)/time.Since(began).Seconds(), "rows/s")
	b.ReportMetric(float64(len(sinceSent)), "probes")
	for _, percent := range []int{50, 99} {
		for unit, delays := range map[string][]time.Duration{"ms": sinceCommit, "ms-since-sent": sinceSent} {
			slices.Sort(delays)
			b.ReportMetric(delays[len(delays)*percent/100].Seconds()*1000, fmt.Sprintf("p%d-%s", percent, unit))
		}
	}
}

func onEach(b *testing.B, run func(*testing.B, database)) {
	for _, d := range databases {
		b.Run(d.name, func(b *testing.B) {
			run(b, d)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkDelay has 1,000 commits a second, of one row each.
func BenchmarkDelay(b *testing.B) {
	onEach(b, func(b *testing.B, d database) {
		const rows = 10_000
		w, _ := newBench(b, d, rows, true)
		w.underLoad(b, 1000, 1, rows)
	})
}

// BenchmarkSteadyRows has 100,000 rows a second. The delay stays short if the follower keeps up.
func BenchmarkSteadyRows(b *testing.B) {
	onEach(b, func(b *testing.B, d database) {
		const rows = 100_000
		w, _ := newBench(b, d, rows, false)
		w.underLoad(b, 100, 1000, rows)
	})
}

// BenchmarkBacklog has the follower start behind 500 commits of 1,000 rows.
func BenchmarkBacklog(b *testing.B) {
	for name, filtered := range map[string]bool{"plain": false, "filtered": true} {
		b.Run(name, func(b *testing.B) {
			onEach(b, func(b *testing.B, d database) {
				const rows, rounds = 100_000, 5
				w, follower := newBench(b, d, rows, filtered)
				follower.stop()
				for first := 0; first < rounds*rows; first += 1000 {
					execute(b, w.db, fmt.Sprintf("UPDATE items SET version = version + 1 WHERE id BETWEEN %d AND %d", first%rows, first%rows+999))
				}
				follower = startFollower(b, w.config)
				took, _ := w.probe()
				b.ReportMetric(rounds*rows/took.Seconds(), "rows/s")
				follower.wantEveryRow(b, rounds*rows)
			})
		})
	}
}

// BenchmarkLargeTransaction inserts 500,000 rows in one, and then five million in another.
func BenchmarkLargeTransaction(b *testing.B) {
	onEach(b, func(b *testing.B, d database) {
		w, follower := newBench(b, d, 0, false)
		total := 0
		for _, rows := range []int{500_000, 5_000_000} {
			execute(b, w.db, insertion(total, rows))
			took, _ := w.probe()
			total += rows
			follower.wantEveryRow(b, total)
			b.ReportMetric(float64(rows)/took.Seconds(), fmt.Sprint("rows/s-of-", rows))
			b.ReportMetric(float64(follower.status().Heap)/(1<<20), fmt.Sprint("heap-MiB-after-", rows))
			b.ReportMetric(float64(follower.status().Mapped)/(1<<20), fmt.Sprint("mapped-MiB-after-", rows))
		}
	})
}

func (p *process) wantEveryRow(b *testing.B, rows int) {
	if p.catchUp(b); p.status().Rows < uint64(rows) || p.status().Resets > uint64(len(itemRules)) {
		b.Errorf("the follower has not gone through %d rows: %+v", rows, p.status())
	}
}
