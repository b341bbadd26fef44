package browser_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/dashboard"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/test/internal/browsertest"
)

type rowCache = levee.Cache[int64, fleettest.Row]

func newRowCache(t *testing.T, client *levee.Client, name string, origin *fleettest.Origin) *rowCache {
	return fleettest.Cache(t, client, name, levee.Options[int64, fleettest.Row]{
		Load: origin.Load, LoadTimeout: fleettest.Patience,
		ValidateKey: func(id int64) error {
			if id < 0 {
				return errors.New("negative")
			}
			return nil
		},
	})
}

func openDashboard(t *testing.T, client *levee.Client) *browsertest.Page {
	server := httptest.NewServer(dashboard.New(client))
	t.Cleanup(server.Close)
	page := browsertest.Open(t, server.URL)
	page.Wait(shows("status", `Healthy`))
	return page
}

func read(t *testing.T, cache *rowCache, ids ...int64) {
	t.Helper()
	for _, id := range ids {
		_, err := cache.Get(t.Context(), id)
		testenv.Check(t, err)
	}
}

// staysFor fails the test unless an expression is true until the page has polled so often.
func staysFor(t *testing.T, page *browsertest.Page, polls int, expression string) {
	t.Helper()
	const polled = `performance.getEntriesByName(new URL("stats.json", location).href).length`
	page.Wait(fmt.Sprintf("!(%s) || %s >= %d", expression, polled, browsertest.Eval[int](page, polled)+polls))
	want(t, page, expression)
}

func TestSparseTrafficHasASteadyHitRatio(t *testing.T) {
	t.Parallel()
	client, origin := fleettest.New(t, "memory://", levee.ClientOptions{}).Client(), fleettest.NewOrigin(10)
	products, users := newRowCache(t, client, "product", origin), newRowCache(t, client, "user", origin)
	page := openDashboard(t, client)

	read(t, products, 1, 1, 1, 1)
	read(t, users, 1, 2, 3, 3)
	for range 5 {
		if _, err := users.Get(t.Context(), -1); !errors.Is(err, levee.ErrInvalidKey) {
			t.Fatal(err)
		}
	}
	steady := shows("hits", `^50%$`) + " && " + shows("caches", `product.*75%.*user.*25%`) + " && " + shows("tiers", `Local tier50%`)
	page.Wait(steady)
	staysFor(t, page, 3, steady+" && "+shows("status", `Healthy`)+" && "+shows("errors", `^0$`))

	t.Log("with enough answers the ratio is that of a window")
	read(t, products, 1, 1)
	page.Wait(shows("hits", `^60%$`) + " && " + shows("hits-period", `last \d+ s`))
	lookAtBothWidths(t, page, "sparse")

	t.Log("a tap shows a figure with its time, and not for good")
	page.Resize(390, 800)
	page.Tap("#traffic .u-over")
	page.Wait(shows("traffic", `at \d\d:\d\d:\d\d`))
	page.Screenshot("tapped-390")
	page.Wait("!" + shows("traffic", `at \d`))
	if errs := page.Errors(); len(errs) > 0 {
		t.Errorf("the console has errors: %q", errs)
	}
}

func TestHangingDatabaseGivesAWarningThatStays(t *testing.T) {
	t.Parallel()
	const slots = 4
	client, origin := fleettest.New(t, "memory://", levee.ClientOptions{MaxLoads: slots}).Client(), fleettest.NewOrigin(10)
	products := newRowCache(t, client, "product", origin)
	page := openDashboard(t, client)

	hanging, release := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer release()
	origin.SetHook(func(context.Context, []int64) error { <-hanging.Done(); return nil })
	for id := range int64(slots) {
		readers.Go(func() { _, _ = products.Get(t.Context(), id) }) // only the page is judged
	}
	page.Wait(shows("findings", `Load slots full`) + " && " + shows("health", `4 of 4`))
	staysFor(t, page, 3, "!"+shows("status", `Healthy`))
	page.Wait(shows("status", `Database slow`) + " && " + shows("findings", `Database slow: product`))
	lookAtBothWidths(t, page, "hanging")

	release()
	page.Wait(shows("health", `0 of 4`))
	want(t, page, shows("status", `Database slow`))
}

func TestTheFleetsFiguresAreShown(t *testing.T) {
	t.Parallel()
	client := fleettest.New(t, "memory://", levee.ClientOptions{FleetMaxLoads: 12}).Client()
	products, page := newRowCache(t, client, "product", fleettest.NewOrigin(10)), openDashboard(t, client)
	busy, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop()
	reader.Go(func() {
		for id := int64(0); tasks.Sleep(busy, 20*time.Millisecond); id++ {
			_, _ = products.Get(busy, id) // only the page is judged
		}
	})
	page.Wait(shows("health", `load limit12 at onceInstances with loads1Query time against baseline.*s against .*s`))
	stop()
	page.Wait(shows("health", `baseline– against .*s`))
}

func TestClusterShowsWhichMasterIsDown(t *testing.T) {
	t.Parallel()
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{})
	client := fleettest.New(t, cluster.URL(), levee.ClientOptions{}).Client()
	products := newRowCache(t, client, "product", fleettest.NewOrigin(1<<20))
	read(t, products, 1, 2, 3, 1)
	page := openDashboard(t, client)
	page.Wait(shows("health", `Redis masters3 of 3 up.*subscribed`))

	lost := cluster.Nodes()[1]
	lost.Kill()
	next := int64(3)
	fleettest.Eventually(t, "a read to find the master gone", func() bool {
		next++
		read(t, products, next)
		return client.Stats().Degraded
	})
	page.Wait(shows("status", `Redis degraded`) + " && " + shows("health", `of 3 up.*`+regexp.QuoteMeta(lost.Addr())+`down`))
	lookAtBothWidths(t, page, "cluster")

	testenv.Check(t, lost.Restart())
	testenv.Check(t, cluster.WaitHealthy())
	page.Wait(shows("health", `3 of 3 upInvalidationssubscribed`) + " && " + shows("status", `Healthy`))
	if errs := page.Errors(); len(errs) > 0 {
		t.Errorf("the console has errors: %q", errs)
	}
}
