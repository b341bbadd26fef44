package browser_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/test/internal/browsertest"
)

// A snapshot is the body of stats.json.
type snapshot struct {
	Instance string
	Seconds  int
	levee.ClientStats
}

// A step changes an instance and its one cache as a second passes.
type step func(second int, instance *levee.ClientStats, cache *levee.Stats)

// minuteOf returns, as JSON, the snapshots of seconds 0 to 60.
func minuteOf(t *testing.T, step step) []byte {
	var history []snapshot
	instance, cache := levee.ClientStats{MaxLoads: 8}, levee.Stats{Name: "product"}
	for second := range 61 {
		step(second, &instance, &cache)
		instance.Caches = []levee.Stats{cache}
		history = append(history, snapshot{"a", second, instance})
	}
	text, err := json.Marshal(history)
	testenv.Check(t, err)
	return text
}

func failLoad(c *levee.Stats) {
	c.Loads++
	c.LoadTimes.Count++
	c.LoadErrors++
	c.Errors++
}

// The rules span more time than a test should wait, so they get made-up snapshots.
func TestRulesOverAMinute(t *testing.T) {
	t.Parallel()
	page := openDashboard(t, fleettest.New(t, "memory://", levee.ClientOptions{}).Client())
	for name, c := range map[string]struct {
		step step
		want []string // each status, from the second at which it appears
	}{
		"a lock sheds a read now and then": {func(second int, in *levee.ClientStats, c *levee.Stats) {
			switch {
			case second == 5:
				in.LoadsRunning, c.Loads = 8, 8
			case second == 30:
				in.LoadsRunning, c.LoadTimes.Count = 0, 8
			case second > 8 && second < 30 && second%5 == 0:
				c.Errors++
				c.Shed++
			}
		}, []string{"0 Healthy", "6 Load slots full", "8 Database slow", "10 Shedding load", "40 Database slow", "44 Healthy"}},
		"a breaker is left open when reads stop": {func(second int, _ *levee.ClientStats, c *levee.Stats) {
			if c.BreakerOpen = second >= 5; second >= 5 && second < 10 {
				failLoad(c)
			}
		}, []string{"0 Healthy", "5 Database failing", "24 No recent queries"}},
		"stale answers hide failing queries": {func(second int, _ *levee.ClientStats, c *levee.Stats) {
			if second%10 == 5 {
				failLoad(c)
				c.Errors--
			}
		}, []string{"0 Healthy", "5 Queries failing"}},
		"the fleet limits its loads": {func(second int, in *levee.ClientStats, _ *levee.Stats) {
			in.Fleet.Limiting = second >= 5 && second < 10
		}, []string{"0 Healthy", "5 Database overloaded", "24 Healthy"}},
		"callers time out": {func(_ int, _ *levee.ClientStats, c *levee.Stats) {
			c.Errors++
		}, []string{"0 Healthy", "3 Reads failing"}},
		"invalid keys, a burst and a caller who leaves": {func(second int, in *levee.ClientStats, c *levee.Stats) {
			c.Errors++
			c.InvalidKeys++
			c.LoadTimes.Count = c.Loads
			if in.LoadsRunning = 0; second == 20 {
				in.LoadsRunning, c.Loads = 8, 8
				c.Errors++
			}
		}, []string{"0 Healthy"}},
	} {
		got := browsertest.Eval[[]string](page, fmt.Sprintf(`import("./health.js").then(({findings}) => %s
			.map((_, i, all) => findings(all.slice(0, i + 1))[0]?.title ?? "Healthy")
			.flatMap((title, i, all) => title === all[i - 1] ? [] : [i + " " + title]))`, minuteOf(t, c.step)))
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}

	// After a million misses, one answer in four is a miss.
	for name, c := range map[string]struct{ every, answers, seconds int }{"heavy": {1, 400, 10}, "light": {1, 4, 20}, "sparse": {3, 1, 60}} {
		answered := 0
		history := minuteOf(t, func(second int, _ *levee.ClientStats, cache *levee.Stats) {
			if second%c.every == 0 {
				answered += c.answers
			}
			cache.Misses, cache.LocalHits = uint64(1e6+answered/4), uint64(answered-answered/4)
		})
		got := browsertest.Eval[map[string]float64](page, fmt.Sprintf(`import("./rates.js").then(({hitRatio}) => (h => hitRatio(h, h.at(-1)))(%s))`, history))
		if got["hits"] != 0.75 || got["seconds"] != float64(c.seconds) {
			t.Errorf("%s traffic: %v, want 0.75 over %d s", name, got, c.seconds)
		}
	}
}
