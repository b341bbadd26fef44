// Package format_test holds docs/format.md and the stored format to each other.
package format_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

var sites = fleettest.NewSites()

func TestMain(m *testing.M) { sites.Main(m) }

type (
	cache   = levee.Cache[int64, fleettest.Row]
	options = levee.Options[int64, fleettest.Row]
)

// commands returns the first shell block under a heading of the page.
func commands(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../docs/format.md")
	testenv.Check(t, err)
	block := regexp.MustCompile("(?s)# " + heading + "\n.*?```sh\n(.*?)```").FindStringSubmatch(strings.ReplaceAll(string(page), "\r\n", "\n"))
	if block == nil {
		t.Fatalf("the page has no commands under %q", heading)
	}
	return block[1]
}

// runOn runs the commands under a heading, with redis-cli pointed at a node.
func runOn(t *testing.T, node *testenv.Redis, heading string) {
	t.Helper()
	const point = `shopt -s expand_aliases; alias redis-cli='"$CLI" -e -c -h "$HOST" -p "$PORT"'` + "\n"
	host, port, _ := net.SplitHostPort(node.Addr())
	script := point + commands(t, "Writing from another language") + commands(t, heading)
	shell := exec.CommandContext(t.Context(), testenv.Program(t, "bash", "bash"), "-ec", script)
	shell.Env = []string{"CLI=" + testenv.Program(t, "redis-tools", "redis-cli"), "HOST=" + host, "PORT=" + port}
	if out, err := shell.CombinedOutput(); err != nil || strings.Contains(string(out), "ERR") {
		t.Fatalf("%s: %v\n%s", heading, err, out)
	}
}

func run(t *testing.T, site fleettest.Site, heading string) {
	t.Helper()
	runOn(t, site.Masters[0], heading)
}

// pageFleet returns a fleet with the page's prefix, on an empty Redis.
func pageFleet(t *testing.T, site fleettest.Site) *fleettest.Fleet {
	site.DoAll(t, "FLUSHALL")
	return fleettest.New(t, site.URL, levee.ClientOptions{Prefix: "levee"})
}

// products opens an instance whose local tier only a message or a journal can empty.
func products(t *testing.T, fleet *fleettest.Fleet, origin *fleettest.Origin) *cache {
	c := fleettest.Cache(t, fleet.Client(), "product", options{
		Load: origin.Load, Local: levee.LocalOptions{MaxAge: time.Hour},
		Tags:  func(id int64, _ fleettest.Row) []string { return []string{fmt.Sprint("category:", id/6)} },
		Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off},
	})
	fleettest.AwaitFilter(t, c)
	return c
}

func version(t *testing.T, c *cache, id int64) int64 {
	t.Helper()
	row, err := c.Get(t.Context(), id)
	if !errors.Is(err, levee.ErrNotFound) {
		testenv.Check(t, err)
	}
	return row.Version
}

func TestThePagesCommandsInvalidateWhatTheySayAndNoMore(t *testing.T) {
	for heading, loadsOfAnother := range map[string]int{"Invalidate a key": 1, "Invalidate a tag": 1, "Clear a cache": 2} {
		t.Run(heading, func(t *testing.T) {
			sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
				origin, fleet := fleettest.NewOrigin(50), pageFleet(t, site)
				run(t, site, heading) // before there is any journal
				c := products(t, fleet, origin)
				version(t, c, 1)
				version(t, c, 42)
				for range 2 {
					row := origin.Write(42)
					run(t, site, heading)
					fleettest.ComesToServe(t, c, row)
				}
				if version(t, products(t, fleet, origin), 1); origin.Loads(1) != loadsOfAnother || origin.Loads(42) != 3 || c.Stats().Bloom.Scans != 1 {
					t.Errorf("%d loads of the row, %d of another, %d scans", origin.Loads(42), origin.Loads(1), c.Stats().Bloom.Scans)
				}
			})
		})
	}
}

func TestThePagesCommandsAnnounceARowToPresentAndFutureInstances(t *testing.T) {
	for _, heading := range []string{"Invalidate a key", "Announce a key"} {
		t.Run(heading, func(t *testing.T) {
			sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
				origin, fleet := fleettest.NewOrigin(10), pageFleet(t, site)
				c := products(t, fleet, origin)
				row := origin.Write(42)
				if version(t, c, 42) != 0 {
					t.Fatal("the filter lets the row through before it is announced")
				}
				run(t, site, heading)
				fleettest.ComesToServe(t, c, row)
				if newcomer := products(t, fleet, origin); version(t, newcomer, 42) != row.Version || newcomer.Stats().Bloom.Scans > 0 {
					t.Error("a new instance does not learn of the row from the journal")
				}
			})
		})
	}
}

func TestThePagesClearWorksWhileNoInstanceRuns(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(1), pageFleet(t, site)
		client := fleet.Client()
		version(t, fleettest.Cache(t, client, "product", options{Load: origin.Load}), 0)
		fleettest.Eventually(t, "the epoch has its copies", func() bool { return len(site.DoAll(t, "KEYS", "levee:product#epoch:*")) == 3 })
		testenv.Check(t, client.Close())
		row := origin.Write(0)
		run(t, site, "Clear a cache")
		if got := version(t, fleettest.Cache(t, fleet.Client(), "product", options{Load: origin.Load}), 0); got != row.Version {
			t.Errorf("got version %d, want %d", got, row.Version)
		}
	})
}

func TestThePagesClearWorksIfTheJournalIsRepairedBeforeItsMessage(t *testing.T) {
	site, origin := sites.Standalone(t), fleettest.NewOrigin(1)
	c := fleettest.Cache(t, pageFleet(t, site).Client(), "product", options{Load: origin.Load, Local: levee.LocalOptions{MaxAge: 100 * time.Millisecond}})
	version(t, c, 0)
	fleettest.AwaitStored(t, c, 0)
	row := origin.Write(0)
	site.Do(t, "UNLINK", "levee:product#tags")
	fleettest.Eventually(t, "the journal is repaired", func() bool { return version(t, c, 0) == 1 && site.Do(t, "EXISTS", "levee:product#tags") == "1" })
	site.DoAll(t, "PUBLISH", "levee:events", "drop - 18:levee:product#tags")
	fleettest.ComesToServe(t, c, row)
}

func TestThePagesScriptKeepsAJournalWithinItsBounds(t *testing.T) {
	const journal = "levee:product#keys"
	site := sites.Standalone(t)
	c := fleettest.Cache(t, pageFleet(t, site).Client(), "product", options{Load: fleettest.NewOrigin(1).Load, ReplicaLag: time.Millisecond})
	version(t, c, 0)
	testenv.Check(t, c.Invalidate(t.Context(), fleettest.SequenceIDs(100, 100+65_536)...))
	before, oldest := strings.Fields(site.Do(t, "ZRANGE", journal, "0", "0")), site.Do(t, "ZSCORE", journal, site.Do(t, "ZRANGE", journal, "1", "1"))

	run(t, site, "Announce a key")
	want := slices.Concat([]string{before[0], oldest, site.Do(t, "ZSCORE", journal, "+42")}, before[2:2+63])
	if got := strings.Fields(site.Do(t, "ZRANGE", journal, "0", "0")); !slices.Equal(got, want) || site.Do(t, "ZCARD", journal) != "65537" {
		t.Errorf("%s members, and the first is\n%v, want\n%v", site.Do(t, "ZCARD", journal), got, want)
	}
	if version(t, c, 1); !strings.HasPrefix(site.Do(t, "ZRANGE", journal, "0", "0"), before[0]) {
		t.Error("levee took the script's write for a rollback")
	}
}

func TestThePagesUserHasEveryRightThatLeveeUses(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		for _, node := range site.Masters {
			runOn(t, node, "Rights")
		}
		site.DoAll(t, "SCRIPT", "FLUSH")
		site.URL = strings.Replace(site.URL, "://", "://levee:a-long-password@", 1)
		origin, fleet, ctx := fleettest.NewOrigin(10), pageFleet(t, site), t.Context()
		opts := options{Load: origin.Load, TTL: levee.Forever, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys}}
		client := fleet.Client()
		c := fleettest.Cache(t, client, "product", opts)
		testenv.Check(t, errors.Join(c.RebuildBloom(ctx), c.Set(ctx, 1, origin.Write(1)), c.MarkStale(ctx, 1), c.Invalidate(ctx, 2), c.InvalidateTags(ctx, "a")))
		version(t, c, 1)
		testenv.Check(t, c.Clear(ctx))
		fleettest.Eventually(t, "the entry is swept", func() bool { return site.Do(t, "EXISTS", "levee:product:1") == "0" })
		if stats := client.Stats(); stats.Degraded || !stats.Subscribed {
			t.Errorf("the client is in trouble: %+v", stats)
		}
		if refused := site.DoAll(t, "ACL", "LOG"); len(refused) > 0 {
			t.Errorf("Redis refused: %v", refused)
		}
	})
}
