package contract_test

import (
	"io"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
)

var trustForAnHour = levee.LocalOptions{MaxAge: time.Hour}

// inBackground starts a write, and returns a function that waits for it.
func (w *world) inBackground(write func() error) (wait func()) {
	done := make(chan error, 1)
	go func() { done <- write() }()
	return func() { w.Helper(); w.ok(receive(w, "a write to return", done)) }
}

func TestContractAReadBetweenTheHalvesOfAWriteDoesNotKeepTheOldValue(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		w.eachWriteAndPath(func(w *world, write write, p path) {
			origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
			w.is(p.read(w.Context(), b), p.version)
			// Else a's first visit to its tags, which a read waits for, could share
			// the round trip that is held.
			w.is(w.get(a, tableRows-1), 1)
			drop, changed := tap.holdRequest(dropCommand), origin.Write(p.id)
			written := w.inBackground(func() error { return write(w.Context(), a, changed) })
			receive(w, "the write", drop.reached)
			w.is(p.read(w.Context(), a), p.version)
			close(drop.release)
			written()
			w.is(p.read(w.Context(), a), 2)
		})
	})
}

func TestContractAReplyFromBeforeAWriteIsNotKeptOrShared(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		w.eachPath(func(w *world, p path) {
			for _, lateCaller := range []bool{false, true} {
				origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
				w.is(p.read(w.Context(), b), p.version)
				reply := tap.holdReply(readCommand)
				early := p.begin(w.Context(), a)
				receive(w, "the read", reply.reached)
				w.ok(invalidate(w.Context(), a, origin.Write(p.id)))
				var late []<-chan result
				if lateCaller {
					late = w.join(a, p, 1)
				}
				close(reply.release)
				w.isEither(w.await(early), p.version)
				for _, read := range late {
					w.is(w.await(read), 2)
				}
				w.is(p.read(w.Context(), a), 2)
			}
		})
	})
}

func TestContractWithoutALocalTierAWriteHoldsInTheWholeFleet(t *testing.T) {
	contract(t, onRedisNoLocal, func(w *world) {
		tap := w.tapped(0)
		tap.wire.Deaf.Store(true) // it must not depend on a message
		w.eachWriteAndPath(func(w *world, write write, p path) {
			overtake := func(origin *fleettest.Origin, a, b *rowCache, resume func()) {
				w.ok(write(w.Context(), b, origin.Write(p.id)))
				late := w.join(a, p, 1)[0]
				resume()
				w.is(w.await(late), 2)
			}
			// During a read.
			origin, a, b := w.pair(rowOptions{})
			w.is(p.read(w.Context(), b), p.version)
			reply := tap.holdReply(readCommand)
			p.begin(w.Context(), a)
			receive(w, "the read", reply.reached)
			overtake(origin, a, b, func() { close(reply.release) })

			// During a load.
			origin, a, b = w.pair(rowOptions{})
			_, load := w.holdLoad(origin, a, p)
			overtake(origin, a, b, func() { load <- nil })

			// During the reply to a commit.
			origin, a, b = w.pair(rowOptions{})
			reply = tap.holdReply(finishCommand)
			p.begin(w.Context(), a)
			receive(w, "the commit", reply.reached)
			overtake(origin, a, b, func() { close(reply.release) })
		})
	})
}

func TestContractAFencedLoadIsNotKeptEvenIfTheMessageIsLost(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		w.tapped(0).wire.Deaf.Store(true)
		w.eachWriteAndPath(func(w *world, write write, p path) {
			origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
			early, load := w.holdLoad(origin, a, p)
			w.ok(write(w.Context(), b, origin.Write(p.id)))
			late := w.join(a, p, 1)[0]
			load <- nil
			w.isEither(w.await(early), p.version)
			w.is(w.await(late), 2)
			w.is(p.read(w.Context(), a), 2)
		})
	})
}

func TestContractMaxAgeBoundsStalenessWhenMessagesAreLost(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		const maxAge = 100 * time.Millisecond
		w.tapped(0).wire.Deaf.Store(true)
		for name, mode := range modes {
			w.step(name, func(w *world) {
				origin, a, b := w.pair(rowOptions{OnExpiry: mode, StaleIfError: time.Hour, Local: levee.LocalOptions{MaxAge: maxAge}})
				w.is(w.get(a, hot), 1)
				w.is(w.get(a, missing), absent)
				origin.Write(hot)
				origin.Write(missing)
				w.ok(b.Invalidate(w.Context(), hot, missing))
				time.Sleep(maxAge)
				w.is(byGetMany.read(w.Context(), a), 2)
				w.is(w.get(a, missing), 3)
			})
		}
	})
}

func TestContractAWriteThatRedisDoesNotTakeIsReportedAndReplayed(t *testing.T) {
	causes := map[string]error{"refused": conn.ServerError("MISCONF errors writing to disk"), "dropped": io.ErrUnexpectedEOF}
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		for name, cause := range causes {
			w.step(name, func(w *world) {
				w.eachWrite(func(w *world, write write) {
					origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
					w.awaitRedis(w.client(0))
					for _, c := range []*rowCache{b, a} {
						w.is(w.get(c, hot), 1)
						w.is(w.get(c, missing), absent)
					}
					tap.reject(dropCommand, cause)
					w.fails(write(w.Context(), a, origin.Write(hot)), levee.ErrUnconfirmed)
					w.fails(write(w.Context(), a, origin.Write(missing)), levee.ErrUnconfirmed)
					equal(w, "PendingReplays", a.Stats().PendingReplays, 2)
					w.is(byGetMany.read(w.Context(), a), 2)
					w.is(w.get(a, missing), 3)
					w.is(w.get(b, hot), 1)

					tap.heal()
					w.eventually("the writes are replayed", func() bool { return w.client(0).Stats().PendingReplays == 0 })
					w.reaches(b, hot, 2)
					w.reaches(b, missing, 3)
				})
			})
		}
	})
}

func TestContractASetThatArrivesLateCannotUndoALaterWrite(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
		commit, changed := tap.holdRequest(finishCommand), origin.Write(hot)
		written := w.inBackground(func() error { return set(w.Context(), a, changed) })
		receive(w, "the value of the Set", commit.reached)
		w.ok(invalidate(w.Context(), b, origin.Write(hot)))
		close(commit.release)
		written()
		w.is(w.get(a, hot), 3)
		w.is(w.get(b, hot), 3)
	})
}

func TestContractALeaseWhoseReplyIsLostIsNeverRenewed(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		for _, asking := range []command{acquireCommand, takeCommand} {
			w.awaitRedis(w.client(0))
			origin, a, b := w.pair(rowOptions{LoadTimeout: time.Minute, StaleIfError: time.Hour})
			if asking == takeCommand { // only a missing key is leased with its read
				w.ok(a.Set(w.Context(), hot, fleettest.RowOf(hot, 1)))
				w.ok(a.MarkStale(w.Context(), hot))
			}
			tap.loseReply(asking)
			early, load := w.holdLoad(origin, a, byGet)
			origin.Write(hot)
			w.is(w.await(byGet.begin(w.Context(), b)), 2) // while the first load still runs
			equal(w, "renewals", tap.count(renewCommand), 0)
			load <- nil
			w.isEither(w.await(early), 1)
			w.is(w.get(w.sibling(origin, 2, a), hot), 2)
		}
	})
}

// sibling opens the cache c in one more instance.
func (w *world) sibling(origin *fleettest.Origin, instance int, c *rowCache) *rowCache {
	return fleettest.Cache(w, w.client(instance), c.Stats().Name, rowOptions{Load: origin.Load})
}

func TestContractALostCommitStillAnswersAndFreesTheKey(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{})
		tap.reject(finishCommand, io.ErrUnexpectedEOF)
		w.is(w.get(a, hot), 1)
		w.is(w.await(byGet.begin(w.Context(), b)), 1)
		equal(w, "loads", origin.Calls(), 2)
	})
}

func TestContractAWallClockThatIsFifteenMinutesOffHasNoEffect(t *testing.T) {
	for _, skew := range []time.Duration{15 * time.Minute, -15 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			contract(t, onRedis, func(w *world) {
				// The instances share this process's wall clock, so it is Redis's
				// that moves. Any use of theirs would be off by the skew.
				w.tapped(skew)
				w.tapped(skew)
				origin, a, b := w.pair(rowOptions{TTL: 5 * time.Minute})
				first, load := w.holdLoad(origin, a, byGet)
				second := w.join(b, byGet, 1)[0] // the lease stands
				load <- nil
				w.is(w.await(first), 1)
				w.is(w.await(second), 1)
				if e := w.lookup(b); e.Stale || e.Age > time.Minute || origin.Calls() != 1 {
					w.Errorf("got %+v after %d loads, want a young value from one", e, origin.Calls())
				}

				const ttl = 300 * time.Millisecond
				origin, a, b = w.pair(rowOptions{TTL: ttl, StaleIfError: time.Hour})
				w.is(w.get(a, hot), 1)
				origin.Write(hot)
				time.Sleep(ttl)
				w.is(w.get(b, hot), 2)
			})
		})
	}
}
