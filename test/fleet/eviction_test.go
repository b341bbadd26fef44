package fleet_test

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

const paddingBytes = 2048

// padded makes entries big enough to be most of what Redis holds.
func padded(origin *fleettest.Origin) options {
	opts := plain(origin)
	opts.LoadMany = func(ctx context.Context, ids []int64) (map[int64]fleettest.Row, error) {
		rows, err := origin.LoadMany(ctx, ids)
		for id, row := range rows {
			padding := make([]byte, paddingBytes)
			_, _ = rand.Read(padding) // it never fails
			row.Labels = []string{string(padding)}
			rows[id] = row
		}
		return rows, err
	}
	return opts
}

// storedKeys returns the keys that Redis has, without touching any.
func storedKeys(t *testing.T, redis *testenv.Redis) []string {
	return strings.Fields(do(t, redis, "KEYS", "*"))
}

// storedIDs returns the rows below n of which a cache has an entry among keys.
func storedIDs(keys []string, f *fleettest.Fleet, cache string, n int64) []int64 {
	return slices.DeleteFunc(firstIDs(n), func(id int64) bool { return !slices.Contains(keys, entryKey(f, cache, id)) })
}

// Pressure comes in rounds, so that the test knows which entries each has left.
func TestUnderMemoryPressureOnlyEvictedEntriesAreLoaded(t *testing.T) {
	t.Parallel()
	const caches, rows, mostRounds = 12, 25, 20
	for _, policy := range []string{"allkeys-lfu", "allkeys-random"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			// With a factor of 0, a few reads make an entry as hot as thousands would.
			redis := testenv.NewRedis(t, testenv.RedisOptions{Config: []string{"maxmemory-policy " + policy, "lfu-log-factor 0"}})
			origin, fleet := fleettest.NewOrigin(rows), newFleet(t, redis.URL())
			opts := padded(origin)
			opts.Local.MaxAge = fleettest.Timed(time.Second, 2*time.Second)
			running := manyCaches(t, fleet.Client(), caches, opts)

			sharedKeysEvicted, end := 0, time.Now().Add(fleettest.Timed(2*time.Second, 20*time.Second))
			for round := 0; sharedKeysEvicted == 0 || time.Now().Before(end); round++ {
				if round == mostRounds {
					t.Fatal("Redis evicts nothing but entries")
				}
				for _, c := range slices.Repeat(running, 20) {
					read(t, c, firstIDs(rows)...)
				}
				before := storedKeys(t, redis)
				left := evict(t, redis, caches*rows*paddingBytes/3)
				for _, key := range before {
					if name := strings.TrimPrefix(key, fleet.Options.Prefix+":"); strings.Index(name, "#") > 0 && !slices.Contains(left, key) {
						sharedKeysEvicted++
					}
				}

				loaded := origin.KeysLoaded()
				readWhatIsLeft := func(caches []*cache) {
					for i, c := range caches {
						read(t, c, storedIDs(left, fleet, cacheName(i), rows)...)
					}
				}
				repeatFor(opts.Local.MaxAge, func() { readWhatIsLeft(running) })
				newcomer := fleet.Client()
				readWhatIsLeft(manyCaches(t, newcomer, caches, opts))
				testenv.Check(t, newcomer.Close())
				if loads := origin.KeysLoaded() - loaded; loads != 0 {
					t.Fatalf("round %d: %d loads of entries that Redis had kept", round, loads)
				}
			}
			t.Logf("%d keys that belong to a whole cache were evicted", sharedKeysEvicted)
		})
	}
}

// evict has Redis free so many bytes, and returns the keys that are left.
func evict(t *testing.T, redis *testenv.Redis, bytes int64) []string {
	do(t, redis, "CONFIG", "SET", "maxmemory", strconv.FormatInt(count(t, redis, "used_memory")-bytes, 10))
	do(t, redis, "CONFIG", "SET", "maxmemory", "0")
	return storedKeys(t, redis)
}

func TestEmptyingTheMasterOfTheTagJournalReloadsOnlyItsEntries(t *testing.T) {
	t.Parallel()
	rows := fleettest.Sized(300, 3000)
	for name, empty := range map[string]func(*testenv.Redis) error{
		"flushed":   func(r *testenv.Redis) error { _, err := r.Do("FLUSHALL"); return err },
		"restarted": (*testenv.Redis).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, origin := testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute}), fleettest.NewOrigin(int(rows))
			fleet := newFleet(t, cluster.URL())
			client := fleet.Client()
			c := fleettest.Cache(t, client, "row", plain(origin))
			fill(t, c, firstIDs(rows)...)
			master, err := cluster.MasterOf(tagJournal(fleet, "row"))
			testenv.Check(t, err)
			held, others := splitByMaster(t, master, fleet, rows)

			testenv.Check(t, empty(master))
			testenv.Check(t, cluster.WaitHealthy())
			repeatFor(max(repairTime, maxAge()), func() { read(t, c, others...) })
			awaitWhole(t, client)
			for _, c := range append(fleettest.Caches(fleet, 1, plain(origin)), c) {
				read(t, c, firstIDs(rows)...)
			}
			if loads := origin.KeysLoaded() - int(rows); loads != len(held) {
				t.Errorf("%d of %d rows were loaded again, and the master held %d", loads, rows, len(held))
			}
		})
	}
}

// splitByMaster tells the rows of the cache "row" that a master holds from the others.
func splitByMaster(t *testing.T, master *testenv.Redis, f *fleettest.Fleet, rows int64) (held, others []int64) {
	held = storedIDs(storedKeys(t, master), f, "row", rows)
	others = slices.DeleteFunc(firstIDs(rows), func(id int64) bool { return slices.Contains(held, id) })
	if len(held) == 0 || len(others) == 0 {
		t.Fatalf("the master holds %d of %d rows", len(held), rows)
	}
	return held, others
}

func awaitWhole(t *testing.T, client *levee.Client) {
	t.Helper()
	fleettest.Eventually(t, "all of Redis is in use", func() bool { s := client.Stats(); return !s.Degraded && s.Subscribed })
}
