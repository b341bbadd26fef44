package contract_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/store"
)

// A herd is a thousand callers that run each job together.
type herd []chan func(caller int)

func newHerd(w *world) herd {
	h := make(herd, 1000)
	for caller := range h {
		h[caller] = make(chan func(int), 1)
		go func() {
			for job := range h[caller] {
				job(caller)
			}
		}()
	}
	w.Cleanup(func() {
		for _, jobs := range h {
			close(jobs)
		}
	})
	return h
}

// stampede has the callers, spread over the instances, read one key at once.
func (h herd) stampede(w *world, caches []*rowCache, id int64, right func(result) bool) {
	var round sync.WaitGroup
	round.Add(len(h))
	ctx := w.Context()
	read := func(caller int) {
		defer round.Done()
		if r := (path{id: id, many: caller%25 == 0}).read(ctx, caches[caller%len(caches)]); !right(r) {
			w.Errorf("a caller got %+v", r)
		}
	}
	for _, jobs := range h {
		jobs <- read
	}
	if round.Wait(); w.Failed() {
		w.FailNow()
	}
}

func (w *world) stampedeRounds() int64 {
	if w.name == standalone.name && !w.noLocal && !w.loadMany && !w.onMiniredis() {
		return 200
	}
	return 2
}

func TestContractAColdKeyIsLoadedOnce(t *testing.T) {
	contractAlone(t, everywhere, func(w *world) {
		herd := newHerd(w)
		for name, mode := range modes {
			w.step(name, func(w *world) {
				origin, caches := w.caches(4, rowOptions{OnExpiry: mode})
				origin.SetHook(fleettest.Delay(time.Millisecond))
				ids := append(span(0, w.stampedeRounds()), missing)
				for _, id := range ids {
					herd.stampede(w, caches, id, func(r result) bool {
						if id == missing {
							return errors.Is(r.err, levee.ErrNotFound)
						}
						return r.err == nil && r.row.ID == id && r.row.Version == 1
					})
				}
				for _, id := range ids {
					equal(w, "loads of a key", origin.Loads(id), 1)
				}
			})
		}
	})
}

func TestContractAnExpiredKeyIsLoadedOnce(t *testing.T) {
	contractAlone(t, everywhere, func(w *world) {
		herd := newHerd(w)
		for name, mode := range modes {
			w.step(name, func(w *world) {
				// Version 0 lives for a millisecond, and the origin's for an hour.
				origin, caches := w.caches(4, rowOptions{OnExpiry: mode, TTLFor: func(_ int64, r row) time.Duration {
					return time.Millisecond + time.Duration(r.Version)*time.Hour
				}})
				origin.SetHook(fleettest.Delay(time.Millisecond))
				ids := span(0, w.stampedeRounds())
				for _, id := range ids {
					w.ok(caches[id%4].Set(w.Context(), id, fleettest.RowOf(id, 0)))
					time.Sleep(time.Millisecond)
					herd.stampede(w, caches, id, func(r result) bool {
						return r.err == nil && r.row.ID == id && (r.row.Version == 1 || mode != levee.Wait)
					})
				}
				for _, c := range caches {
					w.eventually("every row is refreshed", func() bool {
						rows, err := c.GetMany(w.Context(), ids)
						for _, r := range rows {
							if r.Version != 1 {
								return false
							}
						}
						return err == nil
					})
				}
				for _, id := range ids {
					equal(w, "loads of a key", origin.Loads(id), 1)
				}
			})
		}
	})
}

func TestContractALoadThatOutlastsItsLeaseIsStillTheOnlyOne(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		origin, a, b := w.pair(rowOptions{LoadTimeout: time.Minute})
		refreshed, c, d := w.pair(rowOptions{LoadTimeout: time.Minute, OnExpiry: levee.RefreshInBackground})
		refresh := w.holdRefresh(refreshed, c)
		first, load := w.holdLoad(origin, a, byGet)
		reads := append(w.join(b, byGetMany, 5), first)
		for start := time.Now(); time.Since(start) < store.LeaseLife*5/4; time.Sleep(100 * time.Millisecond) {
			w.is(w.get(d, hot), 1)
		}
		load <- nil
		refresh <- nil
		for _, read := range reads {
			w.is(w.await(read), 1)
		}
		equal(w, "loads", origin.Calls(), 1)
		equal(w, "the first load and its refresh", refreshed.Calls(), 2)
	})
}

func TestContractAllWhoWaitedGetAValueThatIsBornExpired(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		var taps []*tap
		if w.client(0); !w.alone() {
			taps = []*tap{w.tapped(0), w.tapped(0)}
		}
		w.eachPath(func(w *world, p path) {
			const ttl = 20 * time.Millisecond
			origin, caches := w.caches(3, rowOptions{TTL: ttl})
			for round := 1; round <= 2; round++ { // the second finds the first's value, which is the same
				first, load := w.holdLoad(origin, caches[0], p)
				reads := []<-chan result{first}
				for _, c := range caches {
					reads = append(reads, w.join(c, p, 3)...)
				}
				for _, tap := range taps { // a poll shows that they came before the value
					polls := tap.count(readCommand)
					w.eventually("the instance has polled", func() bool { return tap.count(readCommand) > polls+2 })
				}
				time.Sleep(2 * ttl)
				load <- nil
				for _, read := range reads {
					w.is(w.await(read), p.version)
				}
				equal(w, "loads", origin.Calls(), round)
			}
		})
	})
}

func TestContractACallerWhoArrivesAsAFlightEndsStartsNoLoad(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		// Callers that walk the same keys at their own pace meet each flight at
		// every stage, its end included.
		origin, a, b := w.pair(rowOptions{})
		ids := span(tableRows-100, tableRows+20)
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				for _, id := range ids {
					time.Sleep(rand.N(200 * time.Microsecond))
					path{id: id, many: i < 2}.read(w.Context(), []*rowCache{a, b}[i%2])
				}
			})
		}
		callers.Wait()
		for _, id := range ids {
			equal(w, "loads of a key", origin.Loads(id), 1)
		}
	})
}

func TestContractAMissThatIsOutOfDateStartsNoLoad(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		w.eachPath(func(w *world, p path) {
			origin, a, b := w.pair(rowOptions{})
			miss := tap.holdReply(readCommand)
			read := p.begin(w.Context(), a)
			receive(w, "the miss", miss.reached)
			w.is(p.read(w.Context(), b), p.version)
			close(miss.release)
			w.is(w.await(read), p.version)
			equal(w, "loads", origin.Calls(), 1)
		})
	})
}

func TestContractAThousandWaitersPollAsOne(t *testing.T) {
	contractAlone(t, onRedis, func(w *world) {
		w.client(0)
		tap := w.tapped(0)
		tap.wire.Deaf.Store(true) // so it is a poll that finds the value
		origin, a, b := w.pair(rowOptions{LoadTimeout: time.Minute})
		_, load := w.holdLoad(origin, a, byGet)
		start := time.Now()
		reads := w.join(b, byGet, 1000)
		time.Sleep(500 * time.Millisecond)
		load <- nil
		for _, read := range reads {
			w.is(w.await(read), 1)
		}
		// The pause between polls grows to 50 ms within about 45 polls.
		if polls, most := tap.count(readCommand), 50+int(time.Since(start)/(50*time.Millisecond)); polls > most {
			w.Errorf("the waiters made %d reads, want at most %d", polls, most)
		}
		equal(w, "lease requests of the waiters", tap.count(takeCommand), 0)
	})
}

// leaseAs gives the lease of the hot key to an instance that does not exist.
func (w *world) leaseAs(token uint64, c *rowCache) {
	const version, restOfHead = 1, 8
	head := binary.BigEndian.AppendUint64([]byte{version}, token)
	until := binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(store.LeaseLife).UnixMilli()))
	w.ok(w.redis("SET", w.entryKey(c, hot), slices.Concat(head, until[2:], make([]byte, restOfHead))).Err())
}

// holdLease renews such a lease until a condition holds.
func (w *world) holdLease(token uint64, c *rowCache, what string, condition func() bool) {
	renewal := rate.Sometimes{Interval: store.RenewEvery}
	w.eventually(what, func() bool {
		renewal.Do(func() { w.leaseAs(token, c) })
		return condition()
	})
}

// A saturated instance gives back the lease that came with its read, and so does a
// batch that is split. In a large fleet a waiter sees many of those.
func TestContractLeasesThatAreGivenBackUnusedMakeNoWaiterLoad(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		origin, c := w.one(rowOptions{LoadTimeout: time.Hour})
		w.leaseAs(0, c)
		read := path{id: hot}.begin(w.Context(), c)
		for token := range uint64(8) {
			w.holdLease(token, c, "the waiter sees the lease", func() bool { return c.Stats().LeaseWaits > token || origin.Calls() > 0 })
		}
		equal(w, "loads while others hold the lease", origin.Calls(), 0)
		w.ok(w.redis("DEL", w.entryKey(c, hot)).Err())
		w.is(w.await(read), 1)
	})
}

func TestContractAWaiterLoadsOnceWritesHaveUndoneSeveralLeases(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		origin, c := w.one(rowOptions{LoadTimeout: time.Hour})
		key := w.entryKey(c, hot)
		w.leaseAs(0, c)
		read := path{id: hot}.begin(w.Context(), c)
		for token := uint64(0); origin.Calls() == 0; token++ {
			if token == 100 {
				w.Fatal("the waiter starves")
			}
			w.holdLease(token, c, "the waiter sees the lease", func() bool { return c.Stats().LeaseWaits > token || origin.Calls() > 0 })
			w.ok(w.redis("PUBLISH", w.fleet.Options.Prefix+":events", fmt.Sprintf("drop - %d:%s", len(key), key)).Err())
		}
		w.is(w.await(read), 1)
	})
}

func TestContractAWaiterAsksToBeToldWhenTheLeaseEnds(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		const watchedByte = 15
		_, c := w.one(rowOptions{LoadTimeout: time.Hour})
		w.leaseAs(0, c)
		read := path{id: hot}.begin(w.Context(), c)
		token, succession := uint64(0), rate.Sometimes{Interval: store.RenewEvery}
		w.eventually("the lease is watched", func() bool {
			succession.Do(func() { token++; w.leaseAs(token, c) })
			entry, _ := w.redis("GET", w.entryKey(c, hot)).Text()
			return len(entry) > watchedByte && entry[watchedByte] == 1
		})
		w.ok(w.redis("DEL", w.entryKey(c, hot)).Err())
		w.is(w.await(read), 1)
	})
}

func TestContractASkewedTraceLoadsEachKeyOnce(t *testing.T) {
	contractAlone(t, withLoadMany, func(w *world) {
		const callers, readsEach, keys = 256, 12, 20_000
		origin := fleettest.NewOrigin(keys)
		origin.SetHook(fleettest.Delay(2 * time.Millisecond))
		w.fleet.Options.QueueTimeout = fleettest.Patience
		// With two slots an instance, keys merge however slowly the callers run.
		caches := cachesOf(w, 4, rowOptions{LoadMany: origin.LoadMany, MaxLoads: 2})

		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 8, keys-1)
		distinct := map[int64]bool{}
		var replay sync.WaitGroup
		for caller := range callers {
			trace := make([]int64, readsEach)
			for i := range trace {
				trace[i] = int64(zipf.Uint64())
				distinct[trace[i]] = true
			}
			replay.Go(func() {
				for _, id := range trace {
					if r := w.get(caches[caller%4], id); r.err != nil || r.row.ID != id {
						w.Errorf("key %d: got %+v", id, r)
					}
				}
			})
		}
		replay.Wait()
		for id := range distinct {
			equal(w, "loads of a key", origin.Loads(id), 1)
		}
		if calls := origin.Calls(); calls > len(distinct)/5 {
			w.Errorf("%d keys took %d calls, want at most a fifth as many", len(distinct), calls)
		}
	})
}

func TestContractAResultThatCannotBeStoredIsNotLoadedInTurn(t *testing.T) {
	cases := map[string]struct {
		opts rowOptions
		path path
		err  error
	}{
		"TTLFor":        {opts: rowOptions{TTLFor: func(int64, row) time.Duration { return 0 }}, path: byGet},
		"MaxValueBytes": {opts: rowOptions{MaxValueBytes: 2}, path: byGetMany},
		"NotFoundTTL":   {opts: rowOptions{NotFoundTTL: levee.Off}, path: notFound},
		"failure":       {path: byGet, err: errOrigin},
	}
	contract(t, onRedis, func(w *world) {
		for name, c := range cases {
			w.step(name, func(w *world) {
				origin, caches := w.caches(3, c.opts)
				first, load := w.holdLoad(origin, caches[0], c.path)
				reads := []<-chan result{first}
				for _, cache := range caches {
					reads = append(reads, w.join(cache, c.path, 3)...)
				}
				next := w.holdLoads(origin)
				load <- c.err
				for _, load := range []heldLoad{next(), next()} { // both are running
					load <- c.err
				}
				origin.SetHook(nil)
				for _, read := range reads {
					if r := w.await(read); c.err != nil {
						w.fails(r.err, c.err)
					} else {
						w.is(r, c.path.version)
					}
				}
				equal(w, "loads", origin.Calls(), 3)
				w.is(c.path.read(w.Context(), caches[0]), c.path.version)
				equal(w, "loads after another read", origin.Calls(), 4)
			})
		}
	})
}
