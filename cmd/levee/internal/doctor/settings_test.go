package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/store"
)

func TestSkewNamesTheTwoClocksThatAreFarthestApart(t *testing.T) {
	now := time.Now()
	c := clocks([]store.NodeStatus{{Addr: "a", Time: now}, {Addr: "b", Time: now.Add(2 * time.Second)}, {Addr: "c", Time: now.Add(-time.Second)}})
	if c.Status != Warning || !strings.HasPrefix(c.Detail, "b is 3s ahead of c") {
		t.Errorf("got %+v", c)
	}
}

func TestAnEvictionPolicyThatIsNotKnownIsNotCalledSafe(t *testing.T) {
	c := eviction([]string{"maxmemory:1000\r\nmaxmemory_policy:tiered\r\n"}, nil)
	if c.Status != Unknown || c.Fix == "" || !strings.HasPrefix(c.Detail, "tiered") {
		t.Errorf("got %+v", c)
	}
}
