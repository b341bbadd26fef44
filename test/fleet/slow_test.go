package fleet_test

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// It changes GOMAXPROCS, so it runs before the parallel tests.
func TestAnInstanceThatIsShortOfProcessorTimeLoadsNothing(t *testing.T) {
	const rows, busy, readers = 100, 16, 32
	origin := fleettest.NewOrigin(rows)
	fleet := fleettest.New(t, newRedis(t).URL(), levee.ClientOptions{})
	fill(t, fleettest.Caches(fleet, 1, plain(origin))[0], firstIDs(rows)...)
	fleet.Options.RedisTimeout = defaultRedisTimeout
	opts := plain(origin)
	opts.Local.MaxAge = defaultMaxAge
	c := fleettest.Caches(fleet, 1, opts)[0]

	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	end := time.Now().Add(fleettest.Timed(1500*time.Millisecond, 2*defaultMaxAge))
	var reads, writes, unconfirmed atomic.Int64
	var running sync.WaitGroup
	repeat := func(f func()) {
		running.Go(func() {
			for f(); time.Now().Before(end); {
				f()
			}
		})
	}
	for range busy {
		repeat(func() {})
	}
	for range readers {
		repeat(func() { read(t, c, reads.Add(1)%rows) })
	}
	repeat(func() {
		if c.Invalidate(t.Context(), rows+writes.Add(1)) != nil {
			unconfirmed.Add(1)
		}
	})
	running.Wait()
	loads := origin.KeysLoaded() - rows
	t.Logf("%d of %d reads loaded, and %d of %d writes were unconfirmed", loads, reads.Load(), unconfirmed.Load(), writes.Load())
	if loads != 0 || unconfirmed.Load() != 0 {
		t.Error("want none of either")
	}
}

// Package faults has this at a size for every run.
func TestFiftyValuesOfAMebibyteAreReadAtAGigabitWithoutALoad(t *testing.T) {
	onlyWhenFull(t)
	const rows, gigabit = 50, 1_000_000_000 / 8
	redis, loads := newRedis(t), new(atomic.Int64)
	fleet := fleettest.New(t, redis.URL(), levee.ClientOptions{})
	opts := levee.Options[int64, []byte]{Local: levee.LocalOptions{MaxBytes: levee.Off}, Load: func(context.Context, int64) ([]byte, error) {
		loads.Add(1)
		value := make([]byte, 1<<20)
		_, err := rand.Read(value)
		return value, err
	}}
	link := testenv.NewProxy(t, redis.Addr())
	link.SetRate(gigabit)
	readAll := func(client *levee.Client) {
		t.Helper()
		values, err := fleettest.Cache(t, client, "row", opts).GetMany(t.Context(), firstIDs(rows))
		if err != nil || len(values) != rows || loads.Load() != rows {
			t.Fatalf("got %d values after %d loads, want %d of each: %v", len(values), loads.Load(), rows, err)
		}
	}
	readAll(fleet.Client())
	fleet.Options.RedisTimeout = defaultRedisTimeout
	readAll(fleet.ClientAt(link.URL()))
}

func TestInstancesFarFromRedisLoadEachKeyOnce(t *testing.T) {
	t.Parallel()
	const instances, rows = 4, 40
	// Every time is stretched alike, which leaves a busy machine more room.
	stretched := func(d time.Duration) time.Duration { return fleettest.Timed(3*d, d) }
	origin, link := fleettest.NewOrigin(rows+1), testenv.NewProxy(t, newRedis(t).Addr())
	origin.SetHook(fleettest.Delay(stretched(20 * time.Millisecond)))
	fleet := fleettest.New(t, link.URL(), levee.ClientOptions{RedisTimeout: stretched(defaultRedisTimeout), QueueTimeout: fleettest.Patience})
	caches := fleettest.Caches(fleet, instances, options{Load: origin.Load})
	for _, c := range caches {
		fill(t, c, rows)
	}
	link.SetDelay(stretched(70 * time.Millisecond))
	loaded := origin.KeysLoaded()
	together(instances*rows, instances*rows, func(i int64) { read(t, caches[i%instances], i/instances) })
	if loads := origin.KeysLoaded() - loaded; loads != rows {
		t.Errorf("%d loads, want %d", loads, rows)
	}
}

func TestWritesDoNotWaitForARedisThatIsKnownToBeFrozen(t *testing.T) {
	t.Parallel()
	const writes = 8
	timeout := fleettest.Timed(time.Second, defaultRedisTimeout)
	redis, origin := newRedis(t), fleettest.NewOrigin(writes)
	fleet := fleettest.New(t, redis.URL(), levee.ClientOptions{RedisTimeout: timeout})
	client := fleet.Client()
	c := fleettest.Cache(t, client, "row", tagged(origin))
	fill(t, c, firstIDs(writes)...)
	testenv.Check(t, redis.Freeze())
	fleettest.Eventually(t, "the instance is degraded", func() bool { return client.Stats().Degraded })

	var written []fleettest.Row
	start := time.Now()
	for id := range int64(writes) {
		written = append(written, origin.Write(id))
		if err := methods[id%int64(len(methods))].call(t.Context(), c, written[id]); !errors.Is(err, levee.ErrUnconfirmed) {
			t.Errorf("got %v, want ErrUnconfirmed", err)
		}
	}
	if took := time.Since(start); took >= timeout {
		t.Errorf("%d writes took %v, so some waited for RedisTimeout, %v", writes, took, timeout)
	}

	testenv.Check(t, redis.Thaw())
	fleettest.Eventually(t, "the writes are replayed", func() bool { return client.Stats().PendingReplays == 0 })
	other := fleettest.Caches(fleet, 1, tagged(origin))[0]
	for _, want := range written {
		if got := read(t, other, want.ID)[want.ID]; got.Version != want.Version {
			t.Errorf("another instance got %+v, want %+v", got, want)
		}
	}
}
