package contract_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

func TestContractStatsCountEachReadOnce(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		origin, c := w.one(rowOptions{StaleIfError: time.Hour, MaxWait: levee.NoWait, ValidateKey: func(id int64) error {
			if id == 13 {
				return errors.New("unlucky")
			}
			return nil
		}})
		first, load := w.holdLoad(origin, c, byGet)
		w.fails(w.get(c, hot).err, levee.ErrOverloaded)
		load <- nil
		w.is(w.await(first), 1)
		w.is(w.get(c, missing), absent)
		w.getMany(c, []int64{hot, missing, 13})
		w.fails(w.getCached(c, 2).err, levee.ErrNotCached)
		origin.SetHook(failing)
		w.fails(w.get(c, 2).err, errOrigin)
		w.ok(c.MarkStale(w.Context(), hot))
		w.is(w.get(c, hot), 1)

		got := c.Stats()
		equal(w, "timed loads", got.LoadTimes.Count, 4)
		equal(w, "hits", got.LocalHits+got.RedisHits, 3)
		if w.noLocal && got.LocalHits+uint64(got.LocalEntries) > 0 || w.alone() && got.RedisHits > 0 || !w.noLocal && got.LocalHits < 2 {
			w.Errorf("the hits are in the wrong tier: %+v", got)
		}
		equal(w, "Stats", got, levee.Stats{
			Name: "row1", Reads: 9, Misses: 2, NotCached: 1, Errors: 3, Shed: 1, InvalidKeys: 1, StaleAnswers: 1, Joined: 1,
			Loads: 4, LoadErrors: 2, KeysLoaded: 4, Writes: 1,

			LocalHits: got.LocalHits, RedisHits: got.RedisHits, LocalEntries: got.LocalEntries, LocalBytes: got.LocalBytes,
			WaitTimes: got.WaitTimes, LoadTimes: got.LoadTimes, HotKeys: got.HotKeys, BigKeys: got.BigKeys,
		})
	})
}

func TestContractClientStatsDescribeTheInstance(t *testing.T) {
	contract(t, withLoad, func(w *world) {
		origin, c := w.one(rowOptions{})
		w.one(rowOptions{})
		w.holdLoad(origin, c, byGet)
		nodes := map[string]int{inMemory.name: 0, standalone.name: 1, cluster.name: 3, sentinel.name: 1, sharded.name: 1, split.name: 1, goRedisStandalone.name: 1}
		s := w.client(0).Stats()
		equal(w, "nodes", len(s.Nodes), nodes[w.name])
		equal(w, "Degraded, Subscribed and any RoundTrips", []bool{s.Degraded, s.Subscribed, s.RoundTrips > 0}, []bool{false, !w.alone(), !w.alone()})
		equal(w, "LoadsRunning and MaxLoads", []int{s.LoadsRunning, s.MaxLoads}, []int{1, 32})
		equal(w, "the caches", []string{s.Caches[0].Name, s.Caches[1].Name}, []string{"row1", "row2"})
	})
}

func TestContractStatsTimeLoadsAndCountRefreshes(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		origin, c, _ := w.expired(rowOptions{OnExpiry: levee.RefreshInBackground})
		origin.SetHook(fleettest.Delay(time.Second))
		w.is(w.get(c, hot), 1)
		time.Sleep(2 * time.Second)
		s := c.Stats()
		equal(w, "Refreshes and StaleAnswers", []uint64{s.Refreshes, s.StaleAnswers}, []uint64{1, 1})
		equal(w, "seconds of loads and of waits", []float64{s.LoadTimes.Seconds, s.WaitTimes.Seconds}, []float64{1, 0})
		for _, b := range s.LoadTimes.Buckets {
			equal(w, fmt.Sprint("loads of up to ", b.UpTo), b.Count, 1+uint64(min(b.UpTo/time.Second, 1)))
		}
	})
}

func TestContractStatsNameHotAndBigKeys(t *testing.T) {
	inBubble(t, withLoad, func(w *world) {
		c := cachesOf(w, 1, levee.Options[int, string]{MaxValueBytes: 500, Load: func(_ context.Context, size int) (string, error) {
			return strings.Repeat("x", size), nil
		}})[0]
		for i := range 20_000 {
			_, err := c.Get(w.Context(), []int{7, 7, 7, i / 4 % 100}[i%4])
			w.ok(err)
		}
		_, err := c.Get(w.Context(), 1000)
		w.ok(err)
		time.Sleep(time.Second)
		s := c.Stats()
		if len(s.HotKeys) == 0 || s.HotKeys[0].Key != "7" || s.HotKeys[0].ReadsPerSecond < 7500 || s.HotKeys[0].ReadsPerSecond > 30_000 {
			w.Errorf("HotKeys are %+v, want 7 first, at about 15,000 a second", s.HotKeys)
		}
		if len(s.BigKeys) == 0 || len(s.BigKeys) > 20 || s.BigKeys[0].Key != "99" || s.BigKeys[0].Bytes < 99 {
			w.Errorf("BigKeys are %+v, want a short list with 99 first", s.BigKeys)
		}
		equal(w, "Oversize", s.Oversize, 1)
		time.Sleep(time.Minute)
		equal(w, "HotKeys a minute later", c.Stats().HotKeys, nil)
	})
}

type traceKey struct{}

// A recorder is an Observer that writes down what it is told.
type recorder chan string

func (r recorder) LoadStarted(ctx context.Context, load levee.LoadInfo) (context.Context, func(error)) {
	var callers []any
	for _, caller := range load.Callers {
		callers = append(callers, caller.Value(traceKey{}))
	}
	r <- fmt.Sprint("load ", load.Cache, " ", load.Keys, " ", callers)
	return context.WithValue(ctx, traceKey{}, "span"), func(err error) { r <- fmt.Sprint("loaded ", err) }
}

func (r recorder) ReadFinished(ctx context.Context, read levee.ReadInfo) {
	r <- fmt.Sprintln("read", ctx.Value(traceKey{}), read.Cache, read.Keys, read.Duration, read.Source, read.Stale, errors.Is(read.Err, errOrigin))
}

func (r recorder) told(w *world, want ...string) {
	w.Helper()
	synctest.Wait()
	var got []string
	for len(r) > 0 {
		got = append(got, strings.TrimSpace(<-r))
	}
	equal(w, "the Observer was told", got, want)
}

func TestContractAnObserverIsToldOfLoadsAndOfReadsThatWait(t *testing.T) {
	inBubble(t, withLoadMany, func(w *world) {
		observer := make(recorder, 100)
		w.fleet.Options.Observer = observer
		origin, c := w.one(rowOptions{StaleIfError: time.Hour})
		origin.SetHook(func(ctx context.Context, _ []int64) error {
			time.Sleep(time.Second)
			if ctx.Value(traceKey{}) != "span" {
				return errors.New("the loader lacks the Observer's context")
			}
			return nil
		})
		ctx := context.WithValue(w.Context(), traceKey{}, "request")
		_, err := c.GetMany(ctx, []int64{hot, 2, missing})
		w.ok(err)
		observer.told(w, "load row1 3 [request]", "loaded <nil>", "read request row1 3 1s origin false false")
		w.is(byGet.read(ctx, c), 1)
		observer.told(w)

		origin.SetHook(failing)
		w.ok(c.MarkStale(ctx, hot))
		w.is(byGet.read(ctx, c), 1)
		observer.told(w, "load row1 1 [request]", "loaded "+errOrigin.Error(), "read request row1 1 0s local true false")
		w.fails(path{id: 3}.read(ctx, c).err, errOrigin)
		observer.told(w, "load row1 1 [request]", "loaded "+errOrigin.Error(), "read request row1 1 0s none false true")
	})
}
