package fleet_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// A rollbackSite is a deployment with a master that can lose writes.
type rollbackSite struct {
	url     string
	prepare func() (testenv.Rollback, error)
	// holds reports whether a key is on that master.
	holds func(key string) bool
}

func holdsAll(string) bool { return true }

var rollbackSites = map[string]func(*testing.T) rollbackSite{
	"restart": func(t *testing.T) rollbackSite {
		redis := newRedis(t)
		return rollbackSite{redis.URL(), redis.PrepareRestart, holdsAll}
	},
	"Sentinel failover": func(t *testing.T) rollbackSite {
		sentinel := testenv.NewSentinel(t, testenv.RedisOptions{})
		return rollbackSite{sentinel.URL(), sentinel.PrepareFailover, holdsAll}
	},
	"Cluster restart": func(t *testing.T) rollbackSite {
		return onCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute}, (*testenv.Cluster).PrepareRestart)
	},
	"Cluster failover": func(t *testing.T) rollbackSite {
		return onCluster(t, testenv.ClusterOptions{Replicas: true}, (*testenv.Cluster).PrepareFailover)
	},
}

func onCluster(t *testing.T, opts testenv.ClusterOptions, prepare func(*testenv.Cluster, string) (testenv.Rollback, error)) rollbackSite {
	const someKey = "key"
	cluster := testenv.NewCluster(t, opts)
	holds, err := cluster.SameMasterAs(someKey)
	testenv.Check(t, err)
	return rollbackSite{
		url:     cluster.URL(),
		prepare: func() (testenv.Rollback, error) { return prepare(cluster, someKey) },
		holds:   holds,
	}
}

// A witness is the one instance that runs from a write until after it is lost.
type witness struct {
	name string
	// A witness that is not the writer only hears of the write.
	isWriter      bool
	afterSnapshot bool
	// withoutCaches says that it has none of the caches that are written.
	withoutCaches bool
}

var witnesses = []witness{
	{name: "the writer", isWriter: true},
	{name: "a writer that started after the snapshot", isWriter: true, afterSnapshot: true},
	{name: "a bystander"},
	{name: "a bystander that started after the snapshot", afterSnapshot: true},
	{name: "a bystander with other caches", withoutCaches: true},
}

// A lostWrite has a cache to itself, so that no other write makes up for it.
type lostWrite struct {
	method
	cacheName string
	origin    *fleettest.Origin
	options   options
	row       fleettest.Row
}

// A rollbackFleet is a witness and the writes that it sees, under a prefix of their own.
type rollbackFleet struct {
	witness
	t      *testing.T
	fleet  *fleettest.Fleet
	writes []*lostWrite
	// marker is written last, and shows that the witness has heard the other writes.
	marker  *lostWrite
	running instance
}

// An instance is the caches of one client, by name.
type instance map[string]*cache

const rollbackRows = 100

// newRollbackFleet returns once Redis has the old rows.
func newRollbackFleet(t *testing.T, site rollbackSite, w witness) *rollbackFleet {
	f := &rollbackFleet{witness: w, t: t, fleet: newFleet(t, site.url)}
	f.marker = f.plan(site, invalidate, "marker", tagged)
	for _, m := range methods {
		f.writes = append(f.writes, f.plan(site, m, m.name, tagged))
	}
	withoutTags := func(origin *fleettest.Origin) options { return options{LoadMany: origin.LoadMany} }
	insert := f.plan(site, invalidate, "insert", withFilter)
	insert.origin.Delete(insert.row.ID)
	insert.options.Bloom.ChecksPerSecond = levee.Off // a spot check would find a hidden row
	f.writes = append(f.writes, f.plan(site, clearAll, "ClearWithoutTags", withoutTags), insert)

	client, first := f.open(f.writes)
	for _, w := range f.writes {
		if w == insert {
			fleettest.AwaitFilter(t, first[w.cacheName])
		} else {
			fill(t, first[w.cacheName], w.row.ID)
		}
	}
	testenv.Check(t, client.Close())
	if !w.afterSnapshot {
		f.startWitness()
	}
	return f
}

// plan chooses a cache and a row so that the master loses both the entry and the journal.
func (f *rollbackFleet) plan(site rollbackSite, m method, name string, optionsOf func(*fleettest.Origin) options) *lostWrite {
	w := &lostWrite{method: m, origin: fleettest.NewOrigin(rollbackRows)}
	w.options = optionsOf(w.origin)
	journal := "#tags"
	if w.options.Bloom.Keys != nil {
		journal = "#keys"
	}
	w.cacheName = fmt.Sprint(name, firstThat(f.t, func(i int64) bool {
		return site.holds(fmt.Sprint(f.fleet.Options.Prefix, ":", name, i, journal))
	}))
	w.row.ID = firstThat(f.t, func(id int64) bool { return site.holds(entryKey(f.fleet, w.cacheName, id)) })
	return w
}

func firstThat(t *testing.T, fits func(int64) bool) int64 {
	i := slices.IndexFunc(firstIDs(rollbackRows), fits)
	if i < 0 {
		t.Fatal("found no key on the master")
	}
	return int64(i)
}

func (f *rollbackFleet) open(writes []*lostWrite) (*levee.Client, instance) {
	client, in := f.fleet.Client(), instance{}
	for _, w := range append([]*lostWrite{f.marker}, writes...) {
		in[w.cacheName] = fleettest.Cache(f.t, client, w.cacheName, w.options)
	}
	return client, in
}

func (f *rollbackFleet) startWitness() {
	var client *levee.Client
	if f.withoutCaches {
		client, f.running = f.open(nil)
	} else {
		client, f.running = f.open(f.writes)
	}
	awaitWhole(f.t, client)
	fill(f.t, f.running[f.marker.cacheName], f.marker.row.ID)
}

func (f *rollbackFleet) write() {
	if f.afterSnapshot {
		f.startWitness()
	}
	writer := f.running
	if !f.isWriter {
		var client *levee.Client
		client, writer = f.open(f.writes)
		defer func() { testenv.Check(f.t, client.Close()) }()
	}
	for _, w := range append(slices.Clone(f.writes), f.marker) {
		w.row = w.origin.Write(w.row.ID)
		testenv.Check(f.t, w.call(f.t.Context(), writer[w.cacheName], w.row))
	}
	fleettest.ComesToServe(f.t, f.running[f.marker.cacheName], f.marker.row)
}

// undone returns the caches in which an instance serves a row from before the write.
func (f *rollbackFleet) undone(in instance) (caches []string) {
	for _, w := range f.writes {
		if c, has := in[w.cacheName]; has {
			rows, err := c.GetMany(f.t.Context(), []int64{w.row.ID})
			testenv.Check(f.t, err)
			if rows[w.row.ID].Version != w.row.Version {
				caches = append(caches, w.cacheName)
			}
		}
	}
	return caches
}

// pauses are from the writes to their loss. Within a second no instance need have probed
// Redis since the snapshot. Later each has.
var pauses = map[string]time.Duration{"at once": 0, "seconds later": 2500 * time.Millisecond}

func TestAWriteThatRedisLosesHoldsAgainSoonAfterItsReturn(t *testing.T) {
	t.Parallel()
	for name, start := range rollbackSites {
		for when, pause := range pauses {
			t.Run(name+" "+when, func(t *testing.T) {
				t.Parallel()
				loseWrites(t, start(t), pause)
			})
		}
	}
}

func loseWrites(t *testing.T, site rollbackSite, pause time.Duration) {
	var fleets []*rollbackFleet
	for _, w := range witnesses {
		fleets = append(fleets, newRollbackFleet(t, site, w))
	}
	rollBack, err := site.prepare()
	testenv.Check(t, err)
	for _, f := range fleets {
		f.write()
	}
	time.Sleep(pause)
	testenv.Check(t, rollBack())
	returned := time.Now()
	together(int64(len(fleets)), int64(len(fleets)), func(i int64) { fleets[i].checkRepair(returned) })
}

// checkRepair reads nothing through the witness until the time is up, so that the repair
// cannot depend on that. Meanwhile a new instance fills its local tier with old rows.
func (f *rollbackFleet) checkRepair(returned time.Time) {
	_, early := f.open(f.writes)
	var lastOld time.Duration
	for time.Since(returned) < repairTime {
		if at := time.Since(returned); len(f.undone(early)) > 0 {
			lastOld = at
		}
		time.Sleep(50 * time.Millisecond)
	}
	readers := map[string]instance{"an instance that started at the return": early, "the witness": f.running}
	_, late := f.open(f.writes)
	readers["a new instance"] = late
	for _, c := range late {
		if c.Stats().Bloom.Enabled {
			fleettest.AwaitFilter(f.t, c) // until then it lets every key through
		}
	}
	for _, who := range slices.Sorted(maps.Keys(readers)) {
		if caches := f.undone(readers[who]); len(caches) > 0 {
			f.t.Errorf("with %s running, %s still serves old rows of %v", f.name, who, caches)
		}
	}
	f.t.Logf("with %s running, the last old row was read %v after the return", f.name, lastOld.Round(time.Millisecond))
}

// An instance remembers a bounded number of writes, so it may have forgotten the first.
func TestALostWriteHoldsAgainThoughManyMoreWereLostAfterIt(t *testing.T) {
	onlyWhenFull(t)
	const laterWrites = 200_000
	for when, pause := range pauses {
		t.Run(when, func(t *testing.T) {
			site := rollbackSites["restart"](t)
			f := newRollbackFleet(t, site, witnesses[0])
			rollBack, err := site.prepare()
			testenv.Check(t, err)
			f.write()
			for keys := range slices.Chunk(fleettest.SequenceIDs(rollbackRows, rollbackRows+laterWrites), 1000) {
				testenv.Check(t, f.running[f.marker.cacheName].Invalidate(t.Context(), keys...))
			}
			time.Sleep(pause)
			testenv.Check(t, rollBack())
			f.checkRepair(time.Now())
		})
	}
}
