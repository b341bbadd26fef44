package browser_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/dashboard"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/test/internal/browsertest"
)

const markup = `<img src=x onerror=alert(1)>`

// A scene is a client under steady traffic, and a server of its dashboard.
type scene struct {
	url     string
	redis   *proxy.Proxy
	origin  *fleettest.Origin
	handler atomic.Pointer[http.Handler]
}

func newScene(t *testing.T) *scene {
	redis := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	s := &scene{redis: redis, origin: fleettest.NewOrigin(1 << 10)}
	s.origin.SetHook(fleettest.Delay(2 * time.Millisecond))
	client := fleettest.New(t, redis.URL(), levee.ClientOptions{}).Client()
	products := fleettest.Cache(t, client, "product", levee.Options[int64, fleettest.Row]{TTL: time.Second, Load: s.origin.Load})
	pages := fleettest.Cache(t, client, "page", levee.Options[string, string]{
		Local: levee.LocalOptions{MaxBytes: levee.Off},
		Load:  func(_ context.Context, key string) (string, error) { return strings.Repeat(key, 3), nil },
	})

	var traffic sync.WaitGroup
	t.Cleanup(traffic.Wait)
	traffic.Go(func() { // errors are part of the scene
		ctx, keys := t.Context(), []string{markup, "\xff\x00", "/search?q=" + strings.Repeat("long", 100), "/首页"}
		for i := 0; i < 100_000 && ctx.Err() == nil; i++ {
			for range 20 {
				_, _ = products.Get(ctx, rand.Int64N(1+rand.Int64N(8)))
			}
			_, _ = products.Get(ctx, rand.Int64N(1<<10))
			for _, key := range keys {
				_, _ = pages.Get(ctx, key)
			}
			_ = products.Invalidate(ctx, 1<<20)
			time.Sleep(5 * time.Millisecond)
		}
	})

	fleettest.Eventually(t, "the pages to be loaded", func() bool { return pages.Stats().Misses >= 4 })
	s.serve(dashboard.New(client))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*s.handler.Load()).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/debug/levee"
	return s
}

func (s *scene) serve(h http.Handler) { s.handler.Store(&h) }

// shows is an expression for whether the text of an element matches a pattern.
func shows(id, pattern string) string {
	return fmt.Sprintf("/%s/.test(document.getElementById(%q).textContent)", pattern, id)
}

// want fails the test unless an expression is true now.
func want(t *testing.T, page *browsertest.Page, expression string) {
	t.Helper()
	if !browsertest.Eval[bool](page, expression) {
		t.Errorf("%s is false, and the page shows %q", expression, browsertest.Eval[string](page, `document.body.innerText`))
	}
}

// nothingIsCut is true if the page fits the screen, and each figure of a table is
// on one line within its cell.
const nothingIsCut = `document.documentElement.scrollWidth <= innerWidth &&
	[...document.querySelectorAll(".figures td + td, .keys td:last-child")].every((cell) => {
		const text = document.createRange();
		text.selectNodeContents(cell);
		return text.getBoundingClientRect().right <= Math.min(innerWidth, cell.getBoundingClientRect().right + 1) &&
			(cell.children.length > 0 || text.getClientRects().length === 1);
	})`

// lookAtBothWidths checks the layout on a phone and on a desktop, and saves both.
func lookAtBothWidths(t *testing.T, page *browsertest.Page, name string) {
	t.Helper()
	for _, width := range []int64{390, 1280} {
		page.Resize(width, 800)
		page.Wait(`document.documentElement.scrollWidth <= innerWidth`)
		want(t, page, nothingIsCut)
		page.Screenshot(fmt.Sprintf("%s-%d", name, width))
	}
}

func TestPageFollowsAnIncident(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	page := browsertest.Open(t, s.url)

	t.Log("traffic is charted")
	page.Wait(shows("traffic", `Requests[1-9].*Database queries[1-9]`))
	page.Wait(shows("tiers", `Local tier[1-9].*Redis[1-9]`))
	page.Wait(shows("latency", `Query, p99[\d.]+ m?s`))
	page.Wait(shows("health", `Redisup.*subscribed.*closed.*of 32`))
	page.Wait(shows("status", `Healthy`))
	page.Wait(shows("hot", `0product`))

	t.Log("keys are text")
	keys := browsertest.Eval[[]string](page, `[...document.querySelectorAll("#big code")].map(c => c.textContent)`)
	if !slices.Contains(keys, markup) || browsertest.Eval[bool](page, `!!document.querySelector("main img")`) {
		t.Errorf("big keys are %q, want the markup as text", keys)
	}

	t.Log("nothing overflows")
	for name, width := range map[string]int64{"phone": 360, "desktop": 1280} {
		page.Resize(width, 800)
		page.Wait(`document.documentElement.scrollWidth <= innerWidth`)
		for _, scheme := range []string{"dark", "light"} {
			page.SetColorScheme(scheme)
			page.Screenshot("dashboard-" + name + "-" + scheme)
		}
	}
	page.Resize(1280, 800)

	t.Log("one cache can be chosen")
	browsertest.Eval[bool](page, `(s => (s.value = "page", s.dispatchEvent(new Event("change"))))(document.getElementById("cache"))`)
	if !browsertest.Eval[bool](page, shows("big", `\\xff\\x00`)+" && !"+shows("caches", "product")+" && "+shows("loads", "^0$")) {
		t.Errorf("the page shows %q", browsertest.Eval[string](page, `document.body.innerText`))
	}

	t.Log("Redis goes, and then the origin")
	s.redis.Cut()
	page.Wait(shows("status", `Redis degraded`))
	page.Wait(shows("health", `Redisdown.*Pending replays[1-9]`))
	s.origin.SetHook(func(context.Context, []int64) error { return errors.New("down") })
	page.Wait(shows("status", `Database failing`))
	page.Wait(shows("health", `breakers1 open`))
	page.Screenshot("dashboard-incident")
	if errs := page.Errors(); len(errs) > 0 {
		t.Errorf("the console has errors: %q", errs)
	}

	t.Log("the server hangs, and another instance takes its place")
	first := *s.handler.Load()
	s.serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	page.Wait(shows("banner", `not answering.*figures below are from`))
	page.Wait(shows("reads", `^–$`))
	page.Screenshot("dashboard-offline")
	s.serve(dashboard.New(fleettest.New(t, "memory://", levee.ClientOptions{}).Client()))
	page.Wait(shows("status", `Healthy`) + " && " + shows("health", `Redisnot used`) + " && " + shows("caches", `no caches`))
	want(t, page, `document.getElementById("banner").hidden`)

	t.Log("the first instance answers again, as only a load balancer would have it")
	s.serve(first)
	page.Wait(shows("banner", `load balancer`))

	t.Log("rates are differences of counts")
	got := browsertest.Eval[map[string]float64](page, `import("./rates.js").then(({rates}) => {
		const times = (n) => ({Count: 100 * n, Buckets: [{UpTo: 1e9, Count: 0}, {UpTo: 2e9, Count: 100 * n}]});
		const at = (n) => ({Instance: "a", Seconds: 2 * n, Caches: [{
			Reads: 100 * n, LocalHits: 50 * n, RedisHits: 20 * n, BloomRejections: 10 * n, Misses: 12 * n, Errors: 8 * n,
			NotCached: 0, Shed: 0, Loads: 6 * n, WaitTimes: times(n), LoadTimes: times(n)}]});
		return rates(at(3), at(4));
	})`)
	for name, want := range map[string]float64{"reads": 50, "loads": 3, "errors": 4, "hits": 0.8, "origin": 0.12, "waitMedian": 1.5, "loadTail": 1.99} {
		if got[name] != want {
			t.Errorf("%s = %v, want %v", name, got[name], want)
		}
	}
}
