package history

import (
	"flag"
	"testing"

	"go.uber.org/goleak"

	"github.com/leveecache/levee"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of each test's first history")
	soak      = flag.Int("soak", 0, "make histories until each test has checked this many operations")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onEachDeployment runs a test on standalone Redis and on a Cluster.
func onEachDeployment(t *testing.T, test func(*testing.T, deployment)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) deployment{"standalone": standalone, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// explore makes and judges one history, or as many as -soak asks for.
func explore(t *testing.T, d deployment, p plan, judge func(*history, terms)) {
	if *soak > 0 {
		p.calls *= 4
	}
	operations, replayed, sources := 0, 0, map[levee.Source]int{}
	for seed := *firstSeed; operations <= *soak; seed++ {
		h, terms := p.run(t, d, seed)
		if judge(h, terms); t.Failed() {
			t.Fatalf("with -seed %d", seed)
		}
		operations += h.operations
		for _, b := range h.rollbacks {
			t.Logf("seed %d: %s", seed, terms.describe(h, b))
		}
		for _, r := range h.reads {
			sources[r.source]++
		}
		for _, writes := range h.writes {
			for _, w := range writes {
				if w.confirmed != w.ret {
					replayed++
				}
			}
		}
	}
	t.Logf("%d operations; %d keys written unconfirmed; reads by source: %v", operations, replayed, sources)
}

func keepsGuarantees(t *testing.T) func(*history, terms) {
	return func(h *history, terms terms) {
		violations := terms.check(h)
		for _, v := range violations[:min(len(violations), 3)] {
			t.Errorf("one of %d violations: %v", len(violations), v)
		}
	}
}

func TestHistoriesKeepTheGuarantees(t *testing.T) {
	type options = levee.Options[int64, row]
	plans := []struct {
		name string
		plan plan
	}{
		{"healthy", plan{calls: 300}},
		{"faults", plan{calls: 700, faults: true}},
		{"faults and background refresh", plan{calls: 400, faults: true, tune: func(o *options) {
			o.OnExpiry = levee.RefreshInBackground
		}}},
		{"faults and a failing origin", plan{calls: 400, faults: true, tune: func(o *options) {
			o.OnExpiry, o.StaleIfError, o.SoftTimeout = levee.RefreshInline, maxAge, maxAge/20
		}}},
		{"faults and a Bloom filter", plan{calls: 400, faults: true, bloom: true}},
	}
	onEachDeployment(t, func(t *testing.T, d deployment) {
		for _, p := range plans {
			t.Run(p.name, func(t *testing.T) { explore(t, d, p.plan, keepsGuarantees(t)) })
		}
	})
}

func TestHistoriesKeepTheGuaranteesBehindSentinelsAndProxies(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) deployment{"sentinel": sentinel, "sharded": sharded, "split": split} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			explore(t, start(t), plan{calls: 400, faults: true, bloom: name == "sharded"}, keepsGuarantees(t))
		})
	}
}
