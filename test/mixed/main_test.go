// Package mixed_test checks a fleet in the middle of an upgrade, in which instances
// of the working tree run beside those of the last release. It builds that release
// from the repository's history.
package mixed_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/internal/versions"
)

var (
	sites    = fleettest.NewSites()
	programs = testenv.Shared[*versions.Programs]{Start: versions.Build}
)

func TestMain(m *testing.M) {
	fleettest.RunManyAtOnce()
	sites.Main(m, programs.Close)
}

const (
	rows      = 20
	cacheName = "row"
	// shortMaxAge is Local.MaxAge where a test waits for it to pass.
	shortMaxAge = 500 * time.Millisecond
)

var methods = []driver.Method{driver.Invalidate, driver.Set, driver.MarkStale, driver.InvalidateTags, driver.Clear}

// A fleet has a process of each version. Each test runs with either as a.
type fleet struct {
	*testing.T
	origin *fleettest.Origin
	a, b   *versions.Process
	// config is that of the instances that are opened from now on.
	config driver.Config
	// lossy, if not nil, is the proxy in which every message is lost.
	lossy *proxy.Proxy
}

// bothWays runs a test with each version as a: on standalone Redis, on a Cluster, and
// with every message lost.
func bothWays(t *testing.T, test func(*fleet)) {
	t.Parallel()
	redis, built := sites.Redis(t), programs.Get(t)
	for _, pair := range [][2]versions.Program{{built.Released, built.Current}, {built.Current, built.Released}} {
		for _, site := range []string{"standalone", "cluster", "messages lost"} {
			t.Run("a is "+pair[0].Version+"/"+site, func(t *testing.T) {
				t.Parallel()
				f := &fleet{T: t, origin: fleettest.NewOrigin(rows), config: driver.Config{
					URL: redis.URL(), Prefix: "t" + rand.Text()[:8], RedisTimeout: fleettest.Patience,
					Caches: []string{cacheName}, MaxAge: shortMaxAge,
				}}
				switch site {
				case "cluster":
					f.config.URL = sites.Cluster(t).URL()
				case "messages lost":
					f.lossy = testenv.NewProxy(t, redis.Addr())
					f.lossy.LoseMessages(f.config.Prefix + ":events")
					f.config.URL = f.lossy.URL()
				}
				f.a, f.b = f.start(pair[0]), f.start(pair[1])
				test(f)
			})
		}
	}
}

func (f *fleet) start(program versions.Program) *versions.Process {
	p, err := program.Start(f.origin)
	testenv.Check(f, err)
	f.Cleanup(p.Kill)
	return p
}

// open returns an instance that has subscribed.
func (f *fleet) open(p *versions.Process) versions.Instance {
	f.Helper()
	in, err := p.Open(f.config)
	testenv.Check(f, err)
	fleettest.Eventually(f, "the instance has subscribed", func() bool { return f.stats(in).Subscribed })
	return in
}

func (f *fleet) stats(in versions.Instance) driver.Stats {
	f.Helper()
	stats, err := in.Stats()
	testenv.Check(f, err)
	return stats
}

// version reads a row, and returns 0 if it is absent.
func (f *fleet) version(in versions.Instance, id int64) int64 {
	f.Helper()
	found, err := in.Read(cacheName, id)
	testenv.Check(f, err)
	return found[0].Version
}

func (f *fleet) serves(who string, in versions.Instance, want fleettest.Row) {
	f.Helper()
	if got := f.version(in, want.ID); got != want.Version {
		f.Errorf("%s serves version %d of row %d, want %d", who, got, want.ID, want.Version)
	}
}

// newcomersServe checks what is in Redis, through a new instance of each version.
func (f *fleet) newcomersServe(after string, want fleettest.Row) {
	f.Helper()
	for name, p := range map[string]*versions.Process{"a": f.a, "b": f.b} {
		in := f.open(p)
		f.serves("after "+after+", a new instance of "+name, in, want)
		testenv.Check(f, in.Close())
	}
}

// update changes or inserts a row, and has an instance report that.
func (f *fleet) update(in versions.Instance, method driver.Method, id int64) fleettest.Row {
	f.Helper()
	row := f.origin.Write(id)
	testenv.Check(f, in.Write(cacheName, method, row))
	return row
}

// readFor keeps instances reading rows, as a service would.
func (f *fleet) readFor(d time.Duration, ids []int64, instances ...versions.Instance) {
	f.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(25 * time.Millisecond) {
		for _, in := range instances {
			_, err := in.Read(cacheName, ids...)
			testenv.Check(f, err)
		}
	}
}

func (f *fleet) holdLoad(in versions.Instance, id int64) (finish func()) {
	return f.origin.HoldLoad(f, func() { _, _ = in.Read(cacheName, id) }) // its process may be killed
}
