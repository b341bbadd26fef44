package loader

import "testing"

func TestACycleIsFoundThroughAnyLoaderOfAKey(t *testing.T) {
	// Each loader in turn waits for an id. The last one's wait is judged.
	type wait struct {
		loads []string
		id    string
	}
	a, b, c, bc := []string{"a"}, []string{"b"}, []string{"c"}, []string{"b", "c"}
	for name, test := range map[string]struct {
		waits []wait
		want  Cycle
	}{
		"a chain":                     {[]wait{{a, "b"}, {b, "c"}, {c, "d"}}, NoCycle},
		"a key that needs itself":     {[]wait{{a, "a"}}, TrueCycle},
		"through a batch":             {[]wait{{bc, "a"}, {a, "b"}}, MergedCycle},
		"through the earlier of two":  {[]wait{{a, "b"}, {b, "c"}, {b, "d"}, {c, "a"}}, TrueCycle},
		"through a key and its batch": {[]wait{{b, "a"}, {bc, "a"}, {a, "b"}}, TrueCycle},
	} {
		var (
			ns  nests
			got Cycle
		)
		for _, w := range test.waits {
			got = ns.Await(&Run{IDs: w.loads}, w.id)
		}
		if got != test.want {
			t.Errorf("%s: cycle %d, want %d", name, got, test.want)
		}
	}
}
