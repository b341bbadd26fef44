package faults

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// noise does not compress.
func noise(size int) string {
	bytes := make([]byte, size)
	rand.Read(bytes)
	return string(bytes)
}

func TestAReplyThatTakesManyTimesRedisTimeoutToArriveIsWaitedFor(t *testing.T) {
	t.Parallel()
	const keys, timeout = 16, 500 * time.Millisecond
	redis, loads := testenv.NewRedis(t, testenv.RedisOptions{}), new(atomic.Int64)
	fleet := fleettest.New(t, redis.URL(), levee.ClientOptions{})
	opts := levee.Options[int64, string]{Load: func(context.Context, int64) (string, error) {
		loads.Add(1)
		return noise(256 << 10), nil
	}}
	near := fleettest.Caches(fleet, 1, opts)[0]
	testenv.Check(t, errOf(near.GetMany(t.Context(), ids(0, keys))))
	fleettest.AwaitStored(t, near, ids(0, keys)...)

	link := testenv.NewProxy(t, redis.Addr())
	fleet.Options.RedisTimeout = timeout
	far := fleettest.Cache(t, fleet.ClientAt(link.URL()+"?write_timeout=1s"), "row", opts)
	link.SetRate(2 << 20) // so the reply takes two seconds
	took := timed(func() { testenv.Check(t, errOf(far.GetMany(t.Context(), ids(0, keys)))) })
	if took < 3*timeout || loads.Load() != keys {
		t.Errorf("after %v there were %d loads, want %d", took, loads.Load(), keys)
	}
}
