package deployments

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/testenv"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the damage to a Cluster")
	rounds = flag.Int("rounds", 4, "how often that Cluster is damaged and repaired")
)

// A damage harms one master of a Cluster.
type damage struct {
	name string
	do   func(*testenv.Cluster, *testenv.Redis) error
}

var damages = []damage{
	{"killed", func(_ *testenv.Cluster, master *testenv.Redis) error { master.Kill(); return nil }},
	{"restarted empty", func(_ *testenv.Cluster, master *testenv.Redis) error { return master.Restart() }},
	{"restarted without nodes.conf", (*testenv.Cluster).Wipe},
	{"forgotten", func(c *testenv.Cluster, master *testenv.Redis) error {
		return errors.Join(c.Wipe(master), c.Forget(master))
	}},
}

// A reader is one instance under load. None of the damages brings old data back, so
// it must never read a version that it has invalidated.
type reader struct {
	client  *levee.Client
	rows    *cache
	reads   atomic.Int64
	written [rows]atomic.Int64
}

func (r *reader) read(t *testing.T, id int64) {
	oldest := r.written[id].Load()
	ctx, cancel := context.WithTimeout(context.Background(), fleettest.Patience)
	defer cancel()
	got, err := r.rows.Get(ctx, id)
	if err != nil || got.Version < oldest || !reflect.DeepEqual(got, fleettest.RowOf(id, got.Version)) {
		t.Errorf("row %d was read as %+v, %v after its instance had invalidated it at version %d", id, got, err, oldest)
	}
	r.reads.Add(1)
}

func (r *reader) write(t *testing.T, origin *fleettest.Origin, id int64) {
	version := origin.Write(id).Version
	if err := r.rows.Invalidate(context.Background(), id); err != nil && !errors.Is(err, levee.ErrUnconfirmed) {
		t.Errorf("Invalidate: %v", err)
	}
	r.written[id].Store(version)
}

// startLoad has each reader make some hundred calls a second, for a minute a round
// at most, until stop is called.
func startLoad(t *testing.T, origin *fleettest.Origin, readers []*reader) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(*rounds)*time.Minute)
	var callers sync.WaitGroup
	for i, r := range readers {
		for caller := range 4 {
			rng := rand.New(rand.NewPCG(*seed, uint64(1+4*i+caller)))
			callers.Go(func() {
				for !t.Failed() && tasks.Sleep(ctx, 10*time.Millisecond) {
					if id := rng.Int64N(rows); caller == 0 {
						r.write(t, origin, id)
					} else {
						r.read(t, id)
					}
				}
			})
		}
	}
	return func() { cancel(); callers.Wait() }
}

func TestReadsStayRightWhileAClusterIsDamagedAndRepairedAtRandom(t *testing.T) {
	t.Parallel()
	cluster, origin := testenv.NewCluster(t, testenv.ClusterOptions{}), fleettest.NewOrigin(rows)
	fleet := fleettest.New(t, cluster.URL(), levee.ClientOptions{RedisTimeout: 250 * time.Millisecond})
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	var readers []*reader
	for i, open := range []func() *levee.Client{fleet.Client, fleet.Client, func() *levee.Client { return overClusterClient(t, fleet) }} {
		fleet.Options.Logger = log.With("instance", i)
		r := &reader{client: open()}
		readers = append(readers, r)
		opts := options{Load: origin.Load, KeyLoadsPerSecond: levee.Off}
		if i > 0 {
			opts.Local = noLocal
		}
		r.rows = fleettest.Cache(t, r.client, "row", opts)
	}
	stop := startLoad(t, origin, readers)
	defer stop()
	defer func() {
		if t.Failed() {
			views, _ := cluster.DoAll("CLUSTER", "NODES")
			t.Logf("the nodes see:\n%s", strings.Join(views, "\n"))
		}
	}()
	flow := func() {
		for _, r := range readers {
			goal := r.reads.Load() + 30
			fleettest.Eventually(t, "reads are answered", func() bool { return t.Failed() || r.reads.Load() >= goal })
		}
	}

	rng := rand.New(rand.NewPCG(*seed, 0))
	var order []int // every kind of damage comes once before any comes again
	for round := 0; round < *rounds && !t.Failed(); round++ {
		keys := []string{fleet.Options.Prefix + ":row#tags", fleet.Options.Prefix + ":row#keys"}
		for range 5 {
			keys = append(keys, fmt.Sprint(fleet.Options.Prefix, ":row:", rng.IntN(rows)))
		}
		testenv.Check(t, errors.Join(cluster.WaitAgreed(), cluster.Reshard(keys[rng.IntN(3):]...)))
		flow()
		for _, master := range rng.Perm(3)[:1+rng.IntN(2)] {
			if len(order) == 0 {
				order = rng.Perm(len(damages))
			}
			d := damages[order[0]]
			order = order[1:]
			t.Logf("-seed %d, round %d: master %d is %s", *seed, round, master, d.name)
			testenv.Check(t, d.do(cluster, cluster.Nodes()[master]))
			flow()
		}
		testenv.Check(t, cluster.Repair())
		for _, r := range readers {
			awaitHealthy(t, r.client)
			hits := r.rows.Stats().RedisHits
			fleettest.Eventually(t, "rows are found in Redis again", func() bool { return t.Failed() || r.rows.Stats().RedisHits > hits })
		}
	}

	// Every write has been replayed, so each instance comes to serve the latest row.
	stop()
	for _, r := range readers {
		awaitHealthy(t, r.client)
	}
	for _, id := range allRows() {
		latest, err := origin.Load(t.Context(), id)
		testenv.Check(t, err)
		for _, r := range readers[1:] {
			if got, err := r.rows.Get(t.Context(), id); err != nil || got.Version != latest.Version {
				t.Errorf("row %d is at version %d, and was read as %+v, %v", id, latest.Version, got, err)
			}
		}
	}
}
