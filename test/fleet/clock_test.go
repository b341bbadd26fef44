package fleet_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// A shiftedClock is a Conn on which Redis's clock reads some seconds off.
type shiftedClock struct {
	conn.Conn
	seconds, shifted *atomic.Int64
}

func (c shiftedClock) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	replies := c.Conn.Do(ctx, cmds)
	for i, cmd := range cmds {
		if shift := c.seconds.Load(); shift != 0 && cmd.Args[0] == "TIME" && replies[i].Err == nil {
			seconds, err := strconv.ParseInt(replies[i].Values[0], 10, 64)
			replies[i].Values[0], replies[i].Err = strconv.FormatInt(seconds+shift, 10), err
			c.shifted.Add(1)
		}
	}
	return replies
}

func TestAValueExpiresThoughTheClockOfRedisStepsBack(t *testing.T) {
	t.Parallel()
	const ttl, step = 2 * time.Second, time.Minute
	redis, origin := newRedis(t), fleettest.NewOrigin(3)
	fleet := newFleet(t, redis.URL())
	var seconds, shifted atomic.Int64
	open := func(localBytes int64) *cache {
		inner, err := conn.Open(redis.URL(), conn.Options{})
		testenv.Check(t, err)
		return fleettest.Cache(t, fleet.ClientOver(shiftedClock{inner, &seconds, &shifted}), "row",
			options{LoadMany: origin.LoadMany, TTL: ttl, Local: levee.LocalOptions{MaxBytes: localBytes}})
	}
	// Each instance has a row to itself, so that no other's load replaces it.
	caches := []*cache{open(0), open(levee.Off)}
	fill(t, caches[0], firstIDs(3)...)
	var changed []fleettest.Row
	for id := range int64(3) {
		// A real step also puts off the expiry of the key.
		do(t, redis, "PEXPIRE", entryKey(fleet, "row", id), strconv.FormatInt((ttl+step).Milliseconds(), 10))
		changed = append(changed, origin.Write(id))
	}
	seconds.Store(-int64(step.Seconds()))

	time.Sleep(2 * ttl)
	if shifted.Load() == 0 {
		t.Fatal("no instance has sent TIME, so none has seen the step")
	}
	caches = append(caches, open(0))
	for id, name := range []string{"with a local tier", "without one", "that started after the step"} {
		want := changed[id]
		if got := read(t, caches[id], want.ID)[want.ID]; got.Version != want.Version {
			t.Errorf("after twice the TTL, the instance %s serves %+v", name, got)
		}
	}
	loaded := origin.KeysLoaded()
	if e, err := caches[1].Lookup(t.Context(), 1); err != nil || origin.KeysLoaded() != loaded {
		t.Errorf("a value from after the step was not kept: %+v, %v", e, err)
	}
}
