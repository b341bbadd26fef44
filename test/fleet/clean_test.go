package fleet_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// cleanIncidents start a deployment. Each returns its URL, and a function that takes it
// away and back without the loss of a write.
var cleanIncidents = map[string]func(*testing.T) (url string, incident func() error){
	"restart": func(t *testing.T) (string, func() error) {
		redis := newRedis(t)
		return redis.URL(), redis.RestartCleanly
	},
	"freeze": func(t *testing.T) (string, func() error) {
		redis := newRedis(t)
		return redis.URL(), func() error {
			err := redis.Freeze()
			time.Sleep(2 * time.Second)
			return errors.Join(err, redis.Thaw())
		}
	},
	"Sentinel failover": func(t *testing.T) (string, func() error) {
		sentinel := testenv.NewSentinel(t, testenv.RedisOptions{})
		return sentinel.URL(), func() error {
			master := sentinel.Nodes()[0]
			_, syncErr := sentinel.SyncedReplica(master)
			master.Kill()
			_, err := sentinel.WaitFailover()
			return errors.Join(syncErr, err)
		}
	},
	"Cluster failover": func(t *testing.T) (string, func() error) {
		cluster := testenv.NewCluster(t, testenv.ClusterOptions{Replicas: true})
		return cluster.URL(), func() error {
			const someKey = "key"
			master, err := cluster.MasterOf(someKey)
			if err != nil {
				return err
			}
			_, syncErr := cluster.SyncedReplica(master)
			master.Kill()
			_, err = cluster.WaitFailover(someKey)
			return errors.Join(syncErr, err)
		}
	},
}

// Every row has been written and loaded again, so a replay of old writes would show.
func TestAnIncidentThatLosesNoWriteReloadsNextToNothing(t *testing.T) {
	t.Parallel()
	const lastWrites = 3
	rows := fleettest.Sized(60, 1000)
	for name, start := range cleanIncidents {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, incident := start(t)
			origin, fleet := fleettest.NewOrigin(int(rows)), newFleet(t, url)
			fleet.Options.RedisTimeout = fleettest.Timed(time.Second, defaultRedisTimeout)
			writer, bystander := fleet.Client(), fleet.Client()
			caches := manyCaches(t, writer, int64(len(methods)), tagged(origin))
			heard := manyCaches(t, bystander, int64(len(methods)), tagged(origin))
			for i, m := range methods {
				for _, row := range read(t, caches[i], firstIDs(rows)...) {
					testenv.Check(t, m.call(t.Context(), caches[i], row))
				}
				fill(t, caches[i], firstIDs(rows)...)
			}
			// Only the writes of the last second may be replayed, and a stamp is a second old at most.
			time.Sleep(2500 * time.Millisecond)
			testenv.Check(t, caches[0].Invalidate(t.Context(), firstIDs(lastWrites)...))
			fill(t, caches[0], firstIDs(lastWrites)...)

			loaded := origin.KeysLoaded()
			testenv.Check(t, incident())
			time.Sleep(repairTime)
			awaitWhole(t, writer)
			awaitWhole(t, bystander)
			for _, c := range slices.Concat(manyCaches(t, fleet.Client(), int64(len(methods)), tagged(origin)), heard, caches) {
				read(t, c, firstIDs(rows)...)
			}
			loads := origin.KeysLoaded() - loaded
			t.Logf("%d of %d entries were loaded again", loads, int(rows)*len(methods))
			if loads > lastWrites {
				t.Errorf("want at most the %d that were written last", lastWrites)
			}
		})
	}
}
