package deployments

import (
	"flag"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestMain(m *testing.M) {
	// Most tests wait rather than compute. The command line can still override this.
	_ = flag.Set("test.parallel", "8")
	// The pool of a user's client that has failed to dial sleeps for a second between tries.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

const (
	rows     = 60
	password = "hunter2secret"
)

var noLocal = levee.LocalOptions{MaxBytes: levee.Off}

func do(t *testing.T, server *testenv.Redis, command string) string {
	t.Helper()
	reply, err := server.Do(strings.Fields(command)...)
	testenv.Check(t, err)
	return reply
}

func allRows() []int64 {
	ids := make([]int64, rows)
	for i := range ids {
		ids[i] = int64(i)
	}
	return ids
}

func readAll(t *testing.T, c *cache) map[int64]fleettest.Row {
	t.Helper()
	found, err := c.GetMany(t.Context(), allRows())
	if err != nil || len(found) != rows {
		t.Fatalf("got %d rows, %v", len(found), err)
	}
	return found
}

func awaitHealthy(t *testing.T, clients ...*levee.Client) {
	t.Helper()
	var stats levee.ClientStats
	defer func() {
		if t.Failed() {
			t.Logf("nodes %v, subscribed %v, %d pending replays", stats.Nodes, stats.Subscribed, stats.PendingReplays)
		}
	}()
	for _, client := range clients {
		fleettest.Eventually(t, "Redis is in use", func() bool {
			stats = client.Stats()
			return !stats.Degraded && stats.Subscribed && stats.PendingReplays == 0
		})
	}
}

func awaitDegraded(t *testing.T, client *levee.Client) {
	t.Helper()
	fleettest.Eventually(t, "the client is degraded", func() bool { return client.Stats().Degraded })
}

// worksAsAFleet checks that two instances share their loads and their writes, on
// keys of every shard.
func worksAsAFleet(t *testing.T, first, second *levee.Client) {
	t.Helper()
	awaitHealthy(t, first, second)
	origin := fleettest.NewOrigin(rows)
	opts := options{LoadMany: origin.LoadMany, Local: levee.LocalOptions{MaxAge: levee.Forever}}
	a, b := fleettest.Cache(t, first, "shared", opts), fleettest.Cache(t, second, "shared", opts)
	readAll(t, a)
	readAll(t, b)
	if hits := b.Stats().RedisHits; hits != rows {
		t.Fatalf("the second instance found %d of %d rows in Redis", hits, rows)
	}
	var written []fleettest.Row
	for _, id := range allRows() {
		written = append(written, origin.Write(id))
	}
	testenv.Check(t, a.Invalidate(t.Context(), allRows()...))
	for _, row := range written {
		fleettest.ComesToServe(t, b, row)
	}
}

// logged returns a fleet, and what waits for a text in its log.
func logged(t *testing.T, url string) (fleet *fleettest.Fleet, awaitLog func(text string)) {
	log := &fleettest.Logbook{}
	return fleettest.New(t, url, levee.ClientOptions{Logger: slog.New(slog.NewTextHandler(log, nil))}), func(text string) {
		t.Helper()
		fleettest.Eventually(t, "the log says "+text, func() bool { return strings.Contains(log.String(), text) })
	}
}
