package leveeprom_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveeprom"
	"github.com/leveecache/levee/leveetest"
)

func register(client *levee.Client) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(leveeprom.NewCollector(client))
	return registry
}

func scrape(t *testing.T, registry *prometheus.Registry, wantLines ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.Code != http.StatusOK {
		t.Fatal(w.Body)
	}
	for _, line := range wantLines {
		if !strings.Contains(w.Body.String(), "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	return w.Body.String()
}

// everything returns a registry in which every metric has a series.
func everything(t *testing.T) *prometheus.Registry {
	client := fleettest.New(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL(), levee.ClientOptions{}).Client()
	fleettest.Eventually(t, "a node", func() bool { return len(client.Stats().Nodes) > 0 })
	origin := fleettest.NewOrigin(1)
	fleettest.Cache(t, client, "row", levee.Options[int64, fleettest.Row]{Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys}})
	return register(client)
}

func TestScrapeTellsWhatHappenedAndNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := leveetest.New(t, levee.ClientOptions{MaxLoads: 5})
		registry := register(client.Client)
		cache := fleettest.Cache(t, client.Client, "user", levee.Options[string, string]{
			Load: func(context.Context, string) (string, error) {
				time.Sleep(3 * time.Millisecond)
				return "value", nil
			},
		})
		for range 1000 {
			_, _ = cache.Get(t.Context(), "private")
		}
		client.SetOverload(true)
		client.SetOutage(true)
		_, _ = cache.Get(t.Context(), "private too")
		_ = cache.Invalidate(t.Context(), "private")

		text := scrape(t, registry,
			`levee_reads_total{cache="user"} 1001`,
			`levee_answers_total{cache="user",result="local"} 999`,
			`levee_answers_total{cache="user",result="origin"} 1`,
			`levee_answers_total{cache="user",result="error"} 1`,
			`levee_shed_reads_total{cache="user"} 1`,
			`levee_load_duration_seconds_bucket{cache="user",le="0.002048"} 0`,
			`levee_load_duration_seconds_bucket{cache="user",le="0.004096"} 1`,
			`levee_load_duration_seconds_sum{cache="user"} 0.003`,
			`levee_wait_duration_seconds_count{cache="user"} 2`,
			`levee_degraded 1`,
			`levee_pending_replays 1`,
			`levee_load_slots_limit 5`,
		)
		if t.Failed() || strings.Contains(text, "private") {
			t.Errorf("the scrape:\n%s", text)
		}
	})
}

func TestClientsShareARegistryWhateverTheirCachesAreCalled(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"a", "b"} {
		client := leveetest.New(t, levee.ClientOptions{}).Client
		fleettest.Cache(t, client, "\"商\xff", levee.Options[int64, fleettest.Row]{Load: fleettest.NewOrigin(0).Load})
		prometheus.WrapRegistererWith(prometheus.Labels{"client": name}, registry).MustRegister(leveeprom.NewCollector(client))
	}
	scrape(t, registry, `levee_degraded{client="a"} 0`, "levee_loads_total{cache=\"\\\"商\uFFFD\",client=\"b\"} 0")
}

func TestNamesAreConventional(t *testing.T) {
	if problems, err := testutil.GatherAndLint(everything(t)); err != nil || len(problems) > 0 {
		t.Errorf("%v %+v", err, problems)
	}
}

func TestDocsAndAlertRulesNameExactlyTheMetricsThatExist(t *testing.T) {
	page, err := os.ReadFile("../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	docs, text := string(page), scrape(t, everything(t))
	if !strings.Contains(docs, "- alert:") {
		t.Error("the page has no alert rules")
	}
	for _, name := range regexp.MustCompile(`\blevee_\w+`).FindAllString(docs, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `\b`).MatchString(text) {
			t.Errorf("the page names %s, which does not exist", name)
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(docs, "`"+family[1]+"`") {
			t.Errorf("the page leaves out %s", family[1])
		}
	}
}
