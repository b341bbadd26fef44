package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	row     = fleettest.Row
	cache   = levee.Cache[int64, row]
	options = levee.Options[int64, row]
)

const (
	instances = 4
	rows      = 400
	maxLoads  = 3
	// readers is more than maxLoads, so that it is levee that keeps the limit.
	readers  = 8
	loadTime = 5 * time.Millisecond
	// redisTimeout is the default, which a fleettest.Fleet would replace.
	redisTimeout = 250 * time.Millisecond
)

// errOf drops the first of two results.
func errOf[T any](_ T, err error) error { return err }

// An instance takes part in the traffic. The last has no local tier.
type instance struct {
	client *levee.Client
	rows   *cache
	// pinned keeps its values for an hour, unless it hears of a write.
	pinned *cache

	reads   atomic.Int64
	running atomic.Int32
	written [rows]atomic.Int64 // the versions that it has invalidated
}

// traffic is a fleet under steady reads and writes, each of which is checked.
type traffic struct {
	tb        testing.TB
	origin    *fleettest.Origin
	prefix    string
	instances [instances]*instance
	// rollsBack says that Redis may lose confirmed writes.
	rollsBack bool
	// moved, unless nil, reports that every instance has left a replaced master.
	moved func() bool
}

// startTraffic gives each instance one of the URLs, or else the last.
func startTraffic(tb testing.TB, rollsBack bool, urls ...string) *traffic {
	fleet := fleettest.New(tb, "", levee.ClientOptions{MaxLoads: maxLoads, QueueTimeout: fleettest.Patience, RedisTimeout: redisTimeout})
	tr := &traffic{tb: tb, origin: fleettest.NewOrigin(rows), prefix: fleet.Options.Prefix, rollsBack: rollsBack}
	tr.origin.SetHook(fleettest.Delay(loadTime))
	for i := range instances {
		in := &instance{client: fleet.ClientAt(urls[min(i, len(urls)-1)])}
		opts := options{Load: tr.loader(in), TTL: 3 * time.Second, Local: levee.LocalOptions{MaxAge: 500 * time.Millisecond}}
		if i == instances-1 {
			opts.Local.MaxBytes = levee.Off
		}
		in.rows = fleettest.Cache(tb, in.client, "row", opts)
		in.pinned = fleettest.Cache(tb, in.client, "pinned", options{Load: tr.loader(in), Local: levee.LocalOptions{MaxAge: time.Hour}})
		tr.instances[i] = in
	}

	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	every := func(d time.Duration, call func()) {
		callers.Go(func() {
			for ; ctx.Err() == nil && !tb.Failed(); time.Sleep(rand.N(2 * d)) {
				call()
			}
		})
	}
	for _, in := range tr.instances {
		for range readers {
			every(25*time.Millisecond, func() { tr.read(in) })
		}
		every(50*time.Millisecond, func() { tr.write(in) })
	}
	tb.Cleanup(func() { cancel(); callers.Wait() })
	return tr
}

func (tr *traffic) loader(in *instance) func(context.Context, int64) (row, error) {
	return func(ctx context.Context, id int64) (row, error) {
		if running := in.running.Add(1); running > maxLoads {
			tr.tb.Errorf("%d loads run at once in one instance; MaxLoads is %d", running, maxLoads)
		}
		defer in.running.Add(-1)
		return tr.origin.Load(ctx, id)
	}
}

func (tr *traffic) read(in *instance) {
	defer in.reads.Add(1)
	oldest := map[int64]int64{}
	pick := func() int64 {
		id := rand.Int64N(rows)
		oldest[id] = in.written[id].Load()
		return id
	}
	var (
		got = map[int64]row{}
		err error
	)
	if id := pick(); rand.N(8) == 0 {
		got, err = in.rows.GetMany(context.Background(), []int64{id, pick(), pick(), pick()})
	} else {
		got[id], err = in.rows.Get(context.Background(), id)
	}
	if err != nil {
		tr.tb.Errorf("a reader got an error: %v", err)
		return
	}
	for id, version := range oldest {
		if r := got[id]; !reflect.DeepEqual(r, fleettest.RowOf(id, r.Version)) || r.Version < version && !tr.rollsBack {
			tr.tb.Errorf("row %d was read as %+v after its instance had invalidated it at version %d", id, r, version)
		}
	}
}

func (tr *traffic) write(in *instance) {
	id := rand.Int64N(rows)
	version := tr.origin.Write(id).Version
	if err := in.rows.Invalidate(context.Background(), id); err != nil && !errors.Is(err, levee.ErrUnconfirmed) {
		tr.tb.Errorf("Invalidate: %v", err)
	}
	in.written[id].Store(version)
}

// await waits until a condition holds for each instance in turn.
func (tr *traffic) await(what string, condition func(*instance) bool) {
	tr.tb.Helper()
	for _, in := range tr.instances {
		fleettest.Eventually(tr.tb, what, func() bool { return tr.tb.Failed() || condition(in) })
	}
	if tr.tb.Failed() {
		tr.tb.FailNow()
	}
}

// flow lets each instance answer n more reads.
func (tr *traffic) flow(n int64) {
	tr.tb.Helper()
	goal := map[*instance]int64{}
	for _, in := range tr.instances {
		goal[in] = in.reads.Load() + n
	}
	tr.await("every instance has answered more reads", func(in *instance) bool { return in.reads.Load() >= goal[in] })
}

func (in *instance) degraded() bool { return in.client.Stats().Degraded }

// awaitRedisInUse returns when each instance has every node on its read path,
// and has found a value in Redis since the call.
func (tr *traffic) awaitRedisInUse() {
	tr.tb.Helper()
	if tr.moved != nil {
		fleettest.Eventually(tr.tb, "every instance listens to the new master", tr.moved)
	}
	before := map[*instance]uint64{}
	for _, in := range tr.instances {
		before[in] = in.rows.Stats().RedisHits
	}
	tr.await("Redis is in use", func(in *instance) bool { return !in.degraded() && in.rows.Stats().RedisHits > before[in] })
}

// awaitWhole returns when the instances are one fleet again: nothing is left to
// replay, and each one's invalidations reach the local tiers of all the others.
func (tr *traffic) awaitWhole() {
	tr.tb.Helper()
	ctx := tr.tb.Context()
	tr.await("the instance is subscribed and has replayed its writes", func(in *instance) bool {
		stats := in.client.Stats()
		return stats.Subscribed && stats.PendingReplays == 0
	})
	for i, writer := range tr.instances {
		id := int64(i)
		tr.await("the row is in the local tier", func(in *instance) bool {
			entry, err := in.pinned.Lookup(ctx, id)
			return err == nil && entry.Source == levee.SourceLocal
		})
		version := tr.origin.Write(id).Version
		fleettest.Eventually(tr.tb, "a write is confirmed", func() bool { return writer.pinned.Invalidate(ctx, id) == nil })
		tr.await("the invalidation is heard", func(in *instance) bool {
			r, err := in.pinned.Get(ctx, id)
			return err == nil && r.Version >= version
		})
	}
}

// ids returns n ids, from first on.
func ids(first, n int) []int64 {
	all := slices.Repeat([]int64{int64(first)}, n)
	for i := range all {
		all[i] += int64(i)
	}
	return all
}
