package store

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/testenv"
)

func TestSlotsAreRedis(t *testing.T) {
	redis := testenv.NewCluster(t, testenv.ClusterOptions{}).Nodes()[0]
	for _, key := range []string{"", "123456789", "levee:a:{b}c", "a{}{b}", "a{{b}}", "a{b", "商品", "\xff\x00"} {
		want, err := redis.Do("CLUSTER", "KEYSLOT", key)
		if got := strconv.Itoa(conn.Slot(key)); err != nil || got != want {
			t.Errorf("%q is in slot %s, want %s (%v)", key, got, want, err)
		}
	}
}

func TestOnlyMastersWithSlotsAreNodes(t *testing.T) {
	got := parseMasters(`a 127.0.0.1:7000@17000,host myself,master - 0 0 1 connected 0-99 200 [300->-b]
b 127.0.0.1:7001@17001 master - 0 0 2 connected 100-199 [300-<-a]
c 127.0.0.1:7002@17002 slave a 0 0 1 connected
d 127.0.0.1:7003@17003 master,fail - 0 0 3 disconnected
`)
	want := []master{{"127.0.0.1:7000", [][2]int{{0, 99}, {200, 200}}}, {"127.0.0.1:7001", [][2]int{{100, 199}}}}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
