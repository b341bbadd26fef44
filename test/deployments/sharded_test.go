package deployments

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/managed"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/testenv"
)

func TestConcurrentInvalidationsAreConfirmedBehindAShardedEndpoint(t *testing.T) {
	t.Parallel()
	fleet := testenv.NewSharded(t, managed.ShardedOptions{})
	instances := fleettest.New(t, fleet.URL(), levee.ClientOptions{})
	a, b := instances.Client(), instances.Client()
	worksAsAFleet(t, a, b)
	c := fleettest.Cache(t, a, "row", options{Load: fleettest.NewOrigin(rows).Load})
	var writers sync.WaitGroup
	for _, id := range allRows() {
		writers.Go(func() {
			for range 5 {
				if err := c.Invalidate(t.Context(), id); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if pending := a.Stats().PendingReplays; pending > 0 {
		t.Errorf("%d writes await a replay", pending)
	}
}

func TestAnEndpointThatIsGivenShardsLaterStillTakesWrites(t *testing.T) {
	t.Parallel()
	endpoint := testenv.NewSharded(t, managed.ShardedOptions{})
	endpoint.UseShards(1)
	fleet := fleettest.New(t, endpoint.URL(), levee.ClientOptions{})
	a, b := fleet.Client(), fleet.Client()
	awaitHealthy(t, a, b)
	endpoint.UseShards(3)
	for _, client := range []*levee.Client{a, b} {
		c := fleettest.Cache(t, client, "row", options{Load: fleettest.NewOrigin(rows).Load})
		fleettest.Eventually(t, "a batch of writes is confirmed", func() bool { return c.Invalidate(t.Context(), allRows()...) == nil })
	}
	worksAsAFleet(t, a, b)
}

// beforeSending is a Conn that shows each command to a function first.
type beforeSending struct {
	conn.Conn
	see func(conn.Command)
}

func (b beforeSending) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	for _, cmd := range cmds {
		b.see(cmd)
	}
	return b.Conn.Do(ctx, cmds)
}

func TestAKeyIsAnnouncedOnItsShardBeforeItsEntryIsDroppedOnAnother(t *testing.T) {
	t.Parallel()
	endpoint, origin := testenv.NewSharded(t, managed.ShardedOptions{}), fleettest.NewOrigin(rows)
	fleet := fleettest.New(t, endpoint.URL(), levee.ClientOptions{})
	fleettest.AwaitFilter(t, fleettest.Cache(t, fleet.Client(), "row", options{Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys}}))
	journal := fleet.Options.Prefix + ":row#keys"

	inner, err := conn.Open(endpoint.URL(), conn.Options{})
	testenv.Check(t, err)
	var lastDropWasAnnounced atomic.Bool
	writer, err := levee.NewInvalidator[int64](fleet.ClientOver(beforeSending{inner, func(cmd conn.Command) {
		if id, isEntry := strings.CutPrefix(cmd.Args[cmd.FirstKey], fleet.Options.Prefix+":row:"); isEntry {
			score, _ := endpoint.Nodes()[endpoint.ShardOf(journal)].Do("ZSCORE", journal, "+"+id)
			lastDropWasAnnounced.Store(score != "")
		}
	}}), "row")
	testenv.Check(t, err)
	for id := range int64(10) {
		lastDropWasAnnounced.Store(false)
		if testenv.Check(t, writer.Invalidate(t.Context(), id)); !lastDropWasAnnounced.Load() {
			t.Errorf("the entry of %d was dropped before the key was announced", id)
		}
	}
}

func TestADeadShardDegradesTheClientAndLeavesTheOthersInUse(t *testing.T) {
	t.Parallel()
	for dead := range 3 {
		t.Run(fmt.Sprint("shard ", dead), func(t *testing.T) {
			t.Parallel()
			endpoint, origin := testenv.NewSharded(t, managed.ShardedOptions{ScriptTime: true}), fleettest.NewOrigin(rows)
			fleet, awaitLog := logged(t, endpoint.URL())
			client := fleet.Client()
			c := fleettest.Cache(t, client, "row", options{LoadMany: origin.LoadMany, Local: levee.LocalOptions{MaxBytes: levee.Off, MaxAge: time.Hour}})
			readAll(t, c)
			endpoint.Nodes()[dead].Kill()
			awaitDegraded(t, client)
			awaitLog("a shard of Redis is down")

			readAll(t, c)
			for _, id := range allRows() {
				onDead := endpoint.ShardOf(fmt.Sprint(fleet.Options.Prefix, ":row:", id)) == dead
				if reloaded := origin.Loads(id) > 1; reloaded != onDead {
					t.Errorf("row %d is on the dead shard: %v, and was loaded again: %v", id, onDead, reloaded)
				}
			}
			testenv.Check(t, endpoint.Nodes()[dead].Restart())
			worksAsAFleet(t, client, fleet.Client())
		})
	}
}

func TestTheClocksOfTheShardsNeedNotAgree(t *testing.T) {
	t.Parallel()
	endpoint := testenv.NewSharded(t, managed.ShardedOptions{ScriptTime: true, Skew: time.Hour})
	origin, fleet := fleettest.NewOrigin(rows), fleettest.New(t, endpoint.URL(), levee.ClientOptions{})
	for _, c := range fleettest.Caches(fleet, 6, options{LoadMany: origin.LoadMany, TTL: 10 * time.Minute}) {
		for _, id := range allRows() {
			if entry, err := c.Lookup(t.Context(), id); err != nil || entry.Age > time.Minute || origin.Loads(id) != 1 {
				t.Fatalf("got %+v, %v after %d loads", entry, err, origin.Loads(id))
			}
		}
	}
}

func TestAnInstanceSaysSoIfMessagesStayOnTheirShard(t *testing.T) {
	t.Parallel()
	fleet, awaitLog := logged(t, testenv.NewSharded(t, managed.ShardedOptions{PublishStaysOnShard: true}).URL())
	client := fleet.Client()
	awaitLog("invalidations from some shards of Redis do not reach this instance")
	if client.Stats().Subscribed {
		t.Error("the client claims to hear the fleet's invalidations")
	}
}

func TestScanCoversEveryShardOrFails(t *testing.T) {
	t.Parallel()
	scan := func(endpoint *testenv.Sharded) (want, got []string, err error) {
		for i := range 2000 {
			want = append(want, fmt.Sprint("p:row:", i))
		}
		c, err := conn.Open(endpoint.URL(), conn.Options{})
		testenv.Check(t, err)
		s, err := store.Open(c, store.Config{Prefix: "p", Timeout: fleettest.Patience, Clock: mono.NewClock(), Logger: slog.New(slog.DiscardHandler), Listener: store.Deaf{}})
		testenv.Check(t, err)
		defer s.Close()
		fleettest.Eventually(t, "Redis is in use", s.Healthy)
		puts := []store.Op{store.Put("p:other:1", "v", time.Hour)}
		for _, key := range want {
			puts = append(puts, store.Put(key, "v", time.Hour))
		}
		testenv.Check(t, s.Do(puts))
		for keys, scanErr := range s.Scan("p:row:") {
			got, err = append(got, keys...), scanErr
		}
		slices.Sort(want)
		slices.Sort(got)
		return want, slices.Compact(got), err
	}

	endpoint := testenv.NewSharded(t, managed.ShardedOptions{})
	if want, got, err := scan(endpoint); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d of %d keys, %v", len(got), len(want), err)
	}
	fleettest.Eventually(t, "the scan has left no key of its own", func() bool {
		left, err := endpoint.DoAll("KEYS", "*tracer*")
		return err == nil && strings.Join(left, "") == ""
	})
	endpoint.Refuse(func(name string) string { return map[string]string{"SCAN": "ERR unknown command 'scan'"}[name] })
	if _, _, err := scan(endpoint); err == nil || !strings.Contains(err.Error(), "cannot be listed") {
		t.Errorf("without SCAN, got %v", err)
	}
	if _, _, err := scan(testenv.NewSharded(t, managed.ShardedOptions{ScanOneShard: true})); err == nil || !strings.Contains(err.Error(), "every shard") {
		t.Errorf("with a SCAN of one shard, got %v", err)
	}
}
