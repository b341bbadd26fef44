package contract_test

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/embedredis"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/leveegoredis"
)

type (
	row        = fleettest.Row
	rowCache   = levee.Cache[int64, row]
	rowOptions = levee.Options[int64, row]
)

// A setup is a deployment, and the choices that change the read path.
type setup struct {
	deployment
	noLocal, loadMany bool
}

// setups has every combination on standalone, and each choice on the others.
var setups = []setup{
	{deployment: inMemory},
	{deployment: inMemory, loadMany: true},
	{deployment: standalone},
	{deployment: standalone, loadMany: true},
	{deployment: standalone, noLocal: true},
	{deployment: standalone, noLocal: true, loadMany: true},
	{deployment: cluster},
	{deployment: cluster, noLocal: true, loadMany: true},
	{deployment: sentinel},
	{deployment: sharded},
	{deployment: sharded, noLocal: true, loadMany: true},
	{deployment: split, loadMany: true},
	{deployment: split, noLocal: true},
	{deployment: goRedisStandalone, noLocal: true},
	{deployment: goRedisCluster, loadMany: true},
}

func (s setup) String() string {
	name := s.name
	if s.noLocal {
		name += ",no-local"
	}
	if s.loadMany {
		name += ",LoadMany"
	}
	return name
}

func (s setup) alone() bool { return s.name == inMemory.name }

// These choose the setups that a test applies to.
func everywhere(setup) bool       { return true }
func onRedis(s setup) bool        { return !s.alone() }
func onRedisLocal(s setup) bool   { return !s.alone() && !s.noLocal }
func onRedisNoLocal(s setup) bool { return s.noLocal }
func withLoad(s setup) bool       { return !s.loadMany }
func withLoadMany(s setup) bool   { return s.loadMany }

// A world is one test's fleet, in one setup and under a prefix of its own.
type world struct {
	*testing.T
	setup
	fleet   *fleettest.Fleet
	clients *[]*levee.Client
	owner   *testing.T // whose end closes the clients
	names   *int
}

func newWorld(t *testing.T, s setup, url string) *world {
	var opts levee.ClientOptions
	if !s.alone() { // on a busy machine, loads that take turns with round trips outlast the default
		opts.QueueTimeout = fleettest.Patience
	}
	return &world{T: t, owner: t, setup: s, fleet: fleettest.New(t, url, opts), clients: new([]*levee.Client), names: new(int)}
}

// contract runs body in each setup that applies, and checks for leaks after it.
func contract(t *testing.T, applies func(setup) bool, body func(*world)) {
	t.Parallel()
	inSetups(t, len(setups), applies, body)
}

// contractAlone is contract while no other test runs, for a body that keeps the cores
// busy. With all setups at once, one could wait for a core until its leases ran out.
func contractAlone(t *testing.T, applies func(setup) bool, body func(*world)) {
	inSetups(t, runtime.GOMAXPROCS(0), applies, body)
}

func inSetups(t *testing.T, atOnce int, applies func(setup) bool, body func(*world)) {
	watch, turns := checkLeaks(t), make(chan struct{}, atOnce)
	for _, s := range setups {
		if !applies(s) {
			continue
		}
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			turns <- struct{}{}
			t.Cleanup(func() { <-turns })
			url := s.url(t) // a shared server outlives the test
			watch()
			body(newWorld(t, s, url))
		})
	}
}

// ownServer returns the world of a parallel test that starts a server itself,
// or needs none.
func ownServer(t *testing.T) *world {
	t.Parallel()
	checkLeaks(t)()
	return newWorld(t, setup{deployment: inMemory}, "memory://")
}

// inBubble runs body on memory:// and a fake clock, with each kind of loader.
// The bubble is its own leak check.
func inBubble(t *testing.T, applies func(setup) bool, body func(*world)) {
	for _, s := range setups {
		if s.alone() && applies(s) {
			t.Run(s.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { body(newWorld(t, s, s.url(t))) })
			})
		}
	}
}

// onMiniredis reports whether the stand-in has taken the place of Redis.
func (w *world) onMiniredis() bool {
	if w.name != standalone.name && w.name != goRedisStandalone.name {
		return false
	}
	_, standIn := sharedStandalone.Get(w).(*embedredis.Server)
	return standIn
}

// step runs a part of a test as a subtest, on the same instances.
func (w *world) step(name string, body func(*world)) {
	w.Run(name, func(t *testing.T) {
		sub := *w
		sub.T = t
		body(&sub)
	})
}

// client returns the i'th instance. Without Redis there is only one.
func (w *world) client(i int) *levee.Client {
	if w.alone() {
		i = 0
	}
	for len(*w.clients) <= i {
		*w.clients = append(*w.clients, w.open())
	}
	return (*w.clients)[i]
}

func (w *world) open() (client *levee.Client) {
	var err error
	if w.goRedis == nil {
		client, err = levee.Open(w.fleet.URL, w.fleet.Options)
	} else {
		client, err = leveegoredis.Open(w.goRedisClient(), w.fleet.Options)
	}
	w.ok(err)
	w.owner.Cleanup(func() { _ = client.Close() }) // a test that cares closes it first
	w.awaitRedis(client)
	return client
}

// awaitRedis covers for an Open that gave up waiting, and started without Redis.
func (w *world) awaitRedis(client *levee.Client) {
	w.Helper()
	w.eventually("Redis is in use", func() bool {
		s := client.Stats()
		return w.alone() || !s.Degraded && s.Subscribed
	})
}

func (w *world) goRedisClient() redis.UniversalClient {
	rdb, err := w.goRedis(w.fleet.URL)
	w.ok(err)
	w.owner.Cleanup(func() { rdb.Close() })
	return rdb
}

// cachesOf makes a cache of a new name in each of n instances.
func cachesOf[K comparable, V any](w *world, n int, opts levee.Options[K, V]) []*levee.Cache[K, V] {
	w.Helper()
	if w.noLocal {
		opts.Local.MaxBytes = levee.Off
	}
	*w.names++
	caches := make([]*levee.Cache[K, V], n)
	for i := range caches {
		if i > 0 && w.alone() {
			caches[i] = caches[0]
		} else {
			caches[i] = fleettest.Cache(w, w.client(i), fmt.Sprint("row", *w.names), opts)
		}
	}
	return caches
}

// tableRows is the number of rows in a test's origin.
const tableRows = 1000

// caches is cachesOf in front of a new origin.
func (w *world) caches(n int, opts rowOptions) (*fleettest.Origin, []*rowCache) {
	w.Helper()
	origin := fleettest.NewOrigin(tableRows)
	if w.loadMany {
		opts.LoadMany = origin.LoadMany
	} else {
		opts.Load = origin.Load
	}
	return origin, cachesOf(w, n, opts)
}

func (w *world) one(opts rowOptions) (*fleettest.Origin, *rowCache) {
	w.Helper()
	origin, caches := w.caches(1, opts)
	return origin, caches[0]
}

// pair returns a cache in two instances, which without Redis are the same.
func (w *world) pair(opts rowOptions) (origin *fleettest.Origin, a, b *rowCache) {
	w.Helper()
	origin, caches := w.caches(2, opts)
	return origin, caches[0], caches[1]
}

// entryKey returns the Redis key of a row.
func (w *world) entryKey(c *rowCache, id int64) string {
	return fmt.Sprintf("%s:%s:%d", w.fleet.Options.Prefix, c.Stats().Name, id)
}

// redis runs a command on the server that has its first key.
func (w *world) redis(args ...any) *redis.Cmd {
	admin := *w
	switch w.name {
	case cluster.name:
		admin.goRedis = goRedisCluster.goRedis
	case standalone.name, sharded.name:
		admin.goRedis = goRedisStandalone.goRedis
	case split.name:
		admin.goRedis = func(string) (redis.UniversalClient, error) {
			return goRedisStandalone.goRedis(sharedSplit.Get(w).Master.URL())
		}
	case sentinel.name:
		master, err := sharedSentinel.Get(w).Master()
		w.ok(err)
		admin.goRedis = func(string) (redis.UniversalClient, error) { return goRedisStandalone.goRedis(master.URL()) }
	}
	cmd := admin.goRedisClient().Do(w.Context(), args...)
	w.ok(cmd.Err())
	return cmd
}
