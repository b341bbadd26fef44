package conn

import (
	"reflect"
	"testing"
)

func TestMastersHaveDistinctAddressesAndNoneIsWithout(t *testing.T) {
	node := func(host any, port int64) []any { return []any{host, port, "id"} }
	entry := func(first, last int64, nodes ...any) []any { return append([]any{first, last}, nodes...) }
	top := &topology{ranges: parseSlots([]any{
		entry(200, 299, node("10.0.0.1", 7000)), // another node id at a known address
		entry(0, 99, node("10.0.0.1", 7000), node("", 0), node("10.0.0.2", 7000)),
		entry(100, 149, node("", 0)),
		entry(150, 199, node("?", 7003)),
		entry(300, 399, node(nil, 7001)),
		entry(400, 499, node("::1", 7002)),
		entry(500, Slots, node("10.0.0.3", 7000)),
		entry(600, 699),
	}, "seed")}
	want := []Master{
		{"10.0.0.1:7000", [][2]int{{0, 99}, {200, 299}}},
		{"seed:7001", [][2]int{{300, 399}}},
		{"[::1]:7002", [][2]int{{400, 499}}},
	}
	if got := top.masters(); !reflect.DeepEqual(got, want) || top.served() != 400 {
		t.Errorf("got %v, with %d slots", got, top.served())
	}
	if got := top.withHost(":7002"); got != "[::1]:7002" {
		t.Errorf("the port 7002 is at %s", got)
	}
}
