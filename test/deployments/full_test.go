package deployments

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/metrics"
	"github.com/leveecache/levee/internal/testenv"
)

func TestAFullRedisSetsOffADocumentedAlert(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	testenv.Check(t, err)
	rule := regexp.MustCompile(`alert: LeveeRedisRefuses\s+expr: rate\((\w+)_total\[\w+\]\) > 0\s`).FindSubmatch(page)
	if rule == nil {
		t.Fatal("the page has no such alert on the rate of a counter")
	}
	i := slices.IndexFunc(metrics.All, func(m metrics.Metric) bool { return strings.ReplaceAll(m.Name, ".", "_") == string(rule[1]) })
	if i < 0 {
		t.Fatalf("there is no metric %s", rule[1])
	}

	server := testenv.NewRedis(t, testenv.RedisOptions{})
	client := fleettest.New(t, server.URL(), levee.ClientOptions{}).Client()
	c := fleettest.Cache(t, client, "row", options{Load: fleettest.NewOrigin(rows).Load, Local: noLocal})
	risesWithARead := func(id int64) bool {
		var values []int64
		sample := func() {
			metrics.All[i].Read(new(client.Stats()), func(v int64, _ ...string) { values = append(values, v) })
		}
		sample()
		_, err := c.Get(t.Context(), id)
		testenv.Check(t, err)
		sample()
		return values[1] > values[0]
	}
	if risesWithARead(0) {
		t.Error("the alert fires while Redis has room")
	}
	do(t, server, "CONFIG SET maxmemory 1")
	for range 10 {
		if !risesWithARead(1) {
			t.Fatal("the alert does not fire while Redis is full")
		}
	}
	if risesWithARead(0); c.Stats().RedisHits != 1 {
		t.Error("a full Redis does not serve what it has")
	}
}
