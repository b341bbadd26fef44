package metrics_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/metrics"
)

// number gives each integer field under v a value of its own, and notes its path.
func number(v reflect.Value, path string, paths map[int64]string) {
	for field, value := range v.Fields() {
		n, path := int64(100+len(paths)), path+"."+field.Name
		if value.CanInt() || value.CanUint() {
			value.Set(reflect.ValueOf(n).Convert(field.Type))
			paths[n] = path
		} else if field.Type == reflect.TypeFor[levee.BloomStats]() || field.Type == reflect.TypeFor[levee.FleetStats]() {
			number(value, path, paths)
		}
	}
}

func TestEveryCountInStatsIsExportedOnce(t *testing.T) {
	stats := levee.ClientStats{Caches: []levee.Stats{{Bloom: levee.BloomStats{Enabled: true}}}}
	paths := map[int64]string{}
	number(reflect.ValueOf(&stats).Elem(), "ClientStats", paths)
	number(reflect.ValueOf(&stats.Caches[0]).Elem(), "Stats", paths)
	exports := map[int64][]string{}
	for _, m := range metrics.All {
		m.Read(&stats, func(value int64, _ ...string) { exports[value] = append(exports[value], m.Name) })
	}
	for n, path := range paths {
		// Only the client's sum of replays has those of its Invalidators too.
		if len(exports[n]) != 1 && path != "Stats.PendingReplays" {
			t.Errorf("%s is exported as %q", path, exports[n])
		}
	}
}

func TestWhatDoesNotApplyHasNoSeries(t *testing.T) {
	stats := levee.ClientStats{MaxLoads: levee.Off, Caches: []levee.Stats{{}}}
	var names []string
	for _, m := range metrics.All {
		m.Read(&stats, func(int64, ...string) { names = append(names, m.Name) })
	}
	for _, name := range []string{"levee.bloom.ready", "levee.redis.subscribed", "levee.load_slots.limit", "levee.fleet.limit"} {
		if slices.Contains(names, name) {
			t.Errorf("%s has a series", name)
		}
	}
}
