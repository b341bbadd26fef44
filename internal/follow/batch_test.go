package follow

import (
	"strings"
	"testing"

	"github.com/leveecache/levee/internal/writes"
)

func TestWhatARowDoesToACache(t *testing.T) {
	type effect struct {
		ids, tags      int
		clear, rebuild bool
	}
	keyed, tagged, neither := Rule{Key: []string{"a"}}, Rule{Tags: []string{"{a}"}}, Rule{}
	one, long := Value{Kind: Integer, Text: "1"}, Value{Kind: Text, Text: strings.Repeat("x", 2000)}
	for name, c := range map[string]struct {
		rules []Rule
		value Value
		isNew bool
		want  effect
	}{
		"a key":                        {[]Rule{keyed}, one, true, effect{ids: 1}},
		"a key too long to be cached":  {[]Rule{keyed}, long, true, effect{}},
		"an unknown old key":           {[]Rule{keyed}, Value{}, false, effect{clear: true}},
		"an unknown new key":           {[]Rule{keyed}, Value{}, true, effect{clear: true, rebuild: true}},
		"a long tag":                   {[]Rule{tagged}, long, true, effect{tags: 1}},
		"an unknown tag":               {[]Rule{tagged}, Value{}, true, effect{clear: true}},
		"an old row and no key":        {[]Rule{neither}, one, false, effect{clear: true}},
		"a new row and no key":         {[]Rule{neither}, one, true, effect{clear: true, rebuild: true}},
		"a new row and another's keys": {[]Rule{neither, keyed}, one, true, effect{clear: true}},
	} {
		for i := range c.rules {
			c.rules[i].Table, c.rules[i].Cache = "t", "c"
		}
		var (
			b     batch[int]
			cache writes.Namespace
		)
		b.apply(&compile(t, c.rules...).Tables[0].rules[0], &cache, []Value{c.value}, c.isNew)
		if got := b.caches[&cache]; (effect{len(got.ids), len(got.tags), got.clear, got.rebuild}) != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
