package deployments

import (
	"errors"
	"fmt"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func isMGET(cmd conn.Command) bool { return cmd.Args[0] == "MGET" }

// The replica is stopped with the old value, and the proxy begins to use it only
// then, which no check at the start could have seen.
func TestAConfirmedWriteHoldsThoughAProxyReadsFromALaggingReplica(t *testing.T) {
	t.Parallel()
	for _, every := range []int{1, 2, 7} {
		t.Run(fmt.Sprint("one read in ", every), func(t *testing.T) {
			t.Parallel()
			endpoint, origin := testenv.NewSplit(t), fleettest.NewOrigin(rows)
			endpoint.SendToReplica(0)
			fleet := fleettest.New(t, endpoint.URL(), levee.ClientOptions{})
			writer := fleettest.Cache(t, fleet.Client(), "row", options{Load: origin.Load})
			other := fleettest.Cache(t, fleet.Client(), "row", options{Load: origin.Load, Local: noLocal})
			readAll(t, writer)
			fleettest.Eventually(t, "the replica has the rows", func() bool {
				keys, err := endpoint.Replica.List("KEYS", "*:row:*")
				return err == nil && len(keys) == rows && do(t, endpoint.Replica, "GET "+keys[0]) == do(t, endpoint.Master, "GET "+keys[0])
			})
			endpoint.StopReplication()
			endpoint.SendToReplica(every)

			for _, id := range allRows() {
				want := origin.Write(id)
				testenv.Check(t, writer.Invalidate(t.Context(), id))
				for _, c := range []*cache{writer, other} {
					if got, err := c.Get(t.Context(), id); err != nil || got.Version != want.Version {
						t.Fatalf("got %+v, %v after the write of version %d", got, err, want.Version)
					}
				}
			}
			if calls, err := endpoint.Replica.Calls(); err != nil || calls["mget"] == 0 {
				t.Errorf("no read went to the replica: %v", err)
			}
			if hits := other.Stats().RedisHits; hits != rows {
				t.Errorf("the other instance found %d of %d rows in Redis", hits, rows)
			}
		})
	}
}

func TestOnceAReplicaHasAnsweredAReadTakesOneCommand(t *testing.T) {
	t.Parallel()
	client, tap := fleettest.New(t, testenv.NewSplit(t).URL(), levee.ClientOptions{}).TappedClient()
	awaitHealthy(t, client)
	c := fleettest.Cache(t, client, "row", options{Load: fleettest.NewOrigin(rows).Load, Local: noLocal})
	for _, id := range allRows() {
		if _, err := c.GetCached(t.Context(), id); !errors.Is(err, levee.ErrNotCached) { // a Get would ask for the lease too
			t.Fatal(err)
		}
	}
	if n := tap.Count(isMGET); n < 1 || n > 4 { // the fifth would come after half a minute
		t.Errorf("%d of %d reads were sent as MGET, want only the first and a few retrials", n, rows)
	}
}

func TestAPlainServerIsReadWithMGETAndAgainAfterAFlush(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, testenv.RedisOptions{})
	client, tap := fleettest.New(t, server.URL(), levee.ClientOptions{}).TappedClient()
	awaitHealthy(t, client)
	c := fleettest.Cache(t, client, "row", options{Load: fleettest.NewOrigin(rows).Load, Local: noLocal})
	hitsByMGET := func() bool {
		_, err := c.Get(t.Context(), 1)
		mgets, all := tap.Count(isMGET), tap.Sent(":row:1")
		_, err2 := c.Get(t.Context(), 1)
		testenv.Check(t, errors.Join(err, err2))
		return tap.Count(isMGET) == mgets+1 && tap.Sent(":row:1") == all+1
	}
	fleettest.Eventually(t, "a hit is one MGET", hitsByMGET)
	do(t, server, "FLUSHALL")
	fleettest.Eventually(t, "a hit is one MGET again", hitsByMGET)
}
