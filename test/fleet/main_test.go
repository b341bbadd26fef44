// Package fleet_test checks that levee itself sends no avalanche to the origin or to
// Redis: with many instances, many caches and long journals, and when Redis loses some
// of what it holds. With -full it runs at the sizes that the docs report:
//
//	go test ./test/fleet -v -full
package fleet_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

var sites = fleettest.NewSites()

func TestMain(m *testing.M) {
	fleettest.RunManyAtOnce()
	sites.Main(m)
}

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

const (
	defaultRedisTimeout = 250 * time.Millisecond
	defaultMaxAge       = 10 * time.Second
	// repairTime is how long after Redis's return a rollback may still show.
	repairTime = 3 * time.Second
)

// maxAge is Local.MaxAge for a test that has to outlast it.
func maxAge() time.Duration { return fleettest.Timed(time.Second, defaultMaxAge) }

// aloneWhenFull is t.Parallel for a test that needs the processors to itself at -full.
func aloneWhenFull(t *testing.T) {
	if !fleettest.Full() {
		t.Parallel()
	}
}

func onlyWhenFull(t *testing.T) {
	if !fleettest.Full() {
		t.Skip("this runs only with -full")
	}
}

// newFleet has the default RedisTimeout at -full. Otherwise a busy machine must not
// pass for an outage.
func newFleet(t *testing.T, url string) *fleettest.Fleet {
	return fleettest.New(t, url, levee.ClientOptions{RedisTimeout: fleettest.Timed(fleettest.Patience, defaultRedisTimeout)})
}

func newRedis(t *testing.T) *testenv.Redis { return testenv.NewRedis(t, testenv.RedisOptions{}) }

// plain are the options of a cache without tags, which reads Redis every time.
func plain(origin *fleettest.Origin) options {
	return options{LoadMany: origin.LoadMany, Local: levee.LocalOptions{MaxBytes: levee.Off, MaxAge: maxAge()}}
}

// tagged gives each row a tag of its own, and leaves all else at its default.
func tagged(origin *fleettest.Origin) options {
	return options{LoadMany: origin.LoadMany, Tags: func(id int64, _ fleettest.Row) []string { return []string{tagOf(id)} }}
}

func tagOf(id int64) string { return fmt.Sprint("row:", id) }

func firstIDs(n int64) []int64 { return fleettest.SequenceIDs(0, n) }

// entryKey returns the Redis key of a row.
func entryKey(f *fleettest.Fleet, cache string, id int64) string {
	return fmt.Sprint(f.Options.Prefix, ":", cache, ":", id)
}

func tagJournal(f *fleettest.Fleet, cache string) string {
	return f.Options.Prefix + ":" + cache + "#tags"
}

// manyCaches makes n caches in one instance.
func manyCaches(t *testing.T, client *levee.Client, n int64, opts options) []*cache {
	caches := make([]*cache, n)
	for i := range caches {
		caches[i] = fleettest.Cache(t, client, cacheName(i), opts)
	}
	return caches
}

func cacheName(i int) string { return fmt.Sprint("row", i) }

// read returns rows, all of which must exist.
func read(t *testing.T, c *cache, ids ...int64) map[int64]fleettest.Row {
	t.Helper()
	rows, err := c.GetMany(t.Context(), ids)
	if err != nil || len(rows) != len(ids) {
		t.Errorf("got %d of %d rows: %v", len(rows), len(ids), err)
	}
	return rows
}

// fill returns once Redis has the rows.
func fill(t *testing.T, c *cache, ids ...int64) {
	t.Helper()
	read(t, c, ids...)
	fleettest.AwaitStored(t, c, ids...)
}

// repeatFor calls f several times a second, and once more when d has passed.
func repeatFor(d time.Duration, f func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(200*time.Millisecond, time.Until(end))) {
		f()
	}
	f()
}

// together calls f with each index below n, at most limit at a time.
func together(n, limit int64, f func(i int64)) {
	var calls sync.WaitGroup
	for first := range limit {
		calls.Go(func() {
			for i := first; i < n; i += limit {
				f(i)
			}
		})
	}
	calls.Wait()
}

// invalidateUnusedTags invalidates n tags that no row has.
func invalidateUnusedTags(t *testing.T, c *cache, n int64) {
	t.Helper()
	const batch = 1000
	for first := int64(0); first < n; first += batch {
		testenv.Check(t, c.InvalidateTags(t.Context(), fleettest.UnusedTags(first, min(batch, n-first))...))
	}
}

func do(t *testing.T, redis *testenv.Redis, args ...string) string {
	t.Helper()
	reply, err := redis.Do(args...)
	testenv.Check(t, err)
	return reply
}

func count(t *testing.T, redis *testenv.Redis, field string) int64 {
	t.Helper()
	n, err := redis.Count("everything", field)
	testenv.Check(t, err)
	return n
}

// A usage is the work that Redis has done. Its commands include those in scripts.
type usage struct{ commands, scripts, bytesSent int64 }

func usageDuring(t *testing.T, redis *testenv.Redis, f func()) usage {
	t.Helper()
	do(t, redis, "CONFIG", "RESETSTAT")
	f()
	bytesSent := count(t, redis, "total_net_output_bytes")
	calls, err := redis.Calls()
	testenv.Check(t, err)
	return usage{commands: int64(calls.Total()), scripts: int64(calls["eval"] + calls["evalsha"]), bytesSent: bytesSent}
}
