package standin

import (
	"testing"

	"github.com/leveecache/levee/internal/embedredis"
	"github.com/leveecache/levee/internal/testenv"
)

func TestMiniredisStandsInUnlessServersAreRequired(t *testing.T) {
	t.Setenv("LEVEE_REDIS_SERVER", "no-such-redis-server")
	t.Setenv("LEVEE_REQUIRE_SERVERS", "")
	d, err := StartRedis()
	testenv.Check(t, err)
	defer d.Close()
	if _, ok := d.(*embedredis.Server); !ok {
		t.Fatalf("got a %T", d)
	}
	t.Setenv("LEVEE_REQUIRE_SERVERS", "1")
	if _, err := StartRedis(); err == nil {
		t.Fatal("miniredis stood in for a required server")
	}
}
