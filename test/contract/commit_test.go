package contract_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
)

// A caller of a cold key is answered before its value is in Redis. These tests
// hold that commit.

// holdCommit reads the hot row, and returns while its commit is held.
func (w *world) holdCommit(tap *tap, c *rowCache) halt {
	w.Helper()
	w.is(w.get(c, missing), absent) // so that the cache's first visit to its tags is over
	fleettest.AwaitStored(w, c, missing)
	commit := tap.holdRequest(finishCommand)
	w.is(w.await(byGet.begin(w.Context(), c)), 1)
	receive(w, "the commit", commit.reached)
	return commit
}

func TestContractAColdMissWaitsForOneReadAndNotForItsCommit(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{})
		before := tap.count(readCommand)
		commit := w.holdCommit(tap, a)
		equal(w, "reads of the two keys", tap.count(readCommand)-before, 2)
		equal(w, "requests for a lease of their own", tap.count(takeCommand), 0)
		other := w.join(b, byGet, 1)[0]
		close(commit.release)
		w.is(w.await(other), 1)
		equal(w, "loads", origin.Loads(hot), 1)
	})
}

func TestContractReadsOfACacheThatHitsAskForNoLease(t *testing.T) {
	contract(t, onRedisNoLocal, func(w *world) {
		tap := w.tapped(0)
		_, c := w.one(rowOptions{})
		for range 10 {
			w.getsAll(c, span(0, 100))
		}
		asked := tap.count(acquireCommand)
		w.getsAll(c, span(0, 100))
		equal(w, "reads that ask for a lease", tap.count(acquireCommand), asked)
	})
}

func TestContractWhoComesDuringACommitGetsItsValue(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		origin, c := w.one(rowOptions{MaxWait: levee.NoWait})
		commit, reads := w.holdCommit(tap, c), c.Stats().Reads
		again, cached := byGet.begin(w.Context(), c), make(chan result, 1)
		go func() { cached <- w.getCached(c, hot) }()
		w.eventually("both have come", func() bool { return c.Stats().Reads == reads+2 })
		close(commit.release)
		w.is(w.await(again), 1)
		w.is(w.await(cached), 1)
		equal(w, "loads", origin.Loads(hot), 1)
	})
}

func TestContractAValueThatExpiresDuringItsCommitIsNotGivenToALaterCaller(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		const ttl = 50 * time.Millisecond
		tap := w.tapped(0)
		origin, c := w.one(rowOptions{TTL: ttl, NotFoundTTL: time.Hour})
		commit, reads := w.holdCommit(tap, c), c.Stats().Reads
		origin.Write(hot)
		time.Sleep(ttl)
		late := byGet.begin(w.Context(), c)
		w.eventually("it has come", func() bool { return c.Stats().Reads > reads })
		close(commit.release)
		w.is(w.await(late), 2)
	})
}

func TestContractAWriteDuringACommitWins(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		tap.wire.Deaf.Store(true)
		for writer := range 2 {
			origin, caches := w.caches(2, rowOptions{Local: trustForAnHour})
			commit := w.holdCommit(tap, caches[0])
			w.ok(invalidate(w.Context(), caches[writer], origin.Write(hot)))
			late := byGet.begin(w.Context(), caches[0])
			close(commit.release)
			w.is(w.await(late), 2)
			w.is(w.get(caches[1], hot), 2)
		}
	})
}

func TestContractASetWhoseReplyIsLateKeepsNothingThatAWriteHasRemoved(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		origin, c := w.one(rowOptions{Local: trustForAnHour})
		first, reply := origin.Write(hot), tap.holdReply(finishCommand)
		wait := w.inBackground(func() error { return set(w.Context(), c, first) })
		receive(w, "the commit", reply.reached)
		second := origin.Write(hot)
		w.ok(invalidate(w.Context(), c, second))
		close(reply.release)
		wait()
		w.is(w.get(c, hot), second.Version)
	})
}

// waitsFor checks that a step does not return while a round trip is held.
func (w *world) waitsFor(held halt, step func() error) {
	w.Helper()
	done := make(chan error, 1)
	go func() { done <- step() }()
	select {
	case err := <-done:
		w.Fatalf("it returned %v too early", err)
	case <-time.After(50 * time.Millisecond):
	}
	close(held.release)
	w.ok(receive(w, "it to return", done))
}

func TestContractMarkStaleWarmAndCloseWaitForACommit(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{StaleIfError: time.Hour})
		w.waitsFor(w.holdCommit(tap, a), func() error { return a.MarkStale(w.Context(), hot) })
		origin.SetHook(failing)
		w.servesStale(b)

		_, a, b = w.pair(rowOptions{})
		w.waitsFor(tap.holdRequest(finishCommand), func() error {
			_, err := a.Warm(w.Context(), fleettest.Stream(hot), levee.WarmOptions{})
			return err
		})
		w.is(w.getCached(b, hot), 1)

		_, a, b = w.pair(rowOptions{})
		w.waitsFor(w.holdCommit(tap, a), w.client(0).Close)
		w.is(w.getCached(b, hot), 1)
	})
}

func TestContractClearFreesAValueThatWasOnItsWayToRedisForEver(t *testing.T) {
	contract(t, func(s setup) bool { return onRedisLocal(s) && withLoad(s) }, func(w *world) {
		tap := w.tapped(0)
		_, c := w.one(rowOptions{TTL: levee.Forever})
		commit := w.holdCommit(tap, c)
		w.ok(c.Clear(w.Context()))
		exists := func(id int64) bool { return w.redis("EXISTS", w.entryKey(c, id)).Val() == int64(1) }
		w.eventually("the sweep has been", func() bool { return !exists(missing) })
		close(commit.release)
		w.eventually("the entry is gone", func() bool { return !exists(hot) })
		w.eventually("the load is counted as fenced", func() bool { return c.Stats().FencedLoads == 1 })
	})
}

func TestContractALeaseThatCameWithAReadIsGivenUpIfNoSlotComesFree(t *testing.T) {
	contract(t, func(s setup) bool { return onRedis(s) && withLoad(s) }, func(w *world) {
		w.fleet.Options.MaxLoads, w.fleet.Options.QueueTimeout = 1, time.Minute
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{})
		slow, other := w.one(rowOptions{})
		for _, c := range []*rowCache{a, other} { // so that the reply that is held is only for the lease
			w.is(w.get(c, missing), absent)
			fleettest.AwaitStored(w, c, missing)
		}
		reply := tap.holdReply(acquireCommand)
		queued := byGet.begin(w.Context(), a)
		receive(w, "the lease", reply.reached)
		_, load := w.holdLoad(slow, other, byGet)
		finishes := tap.count(finishCommand)
		close(reply.release)
		w.eventually("the lease is given up", func() bool { return tap.count(finishCommand) > finishes })
		w.is(w.get(b, hot), 1)
		fleettest.AwaitStored(w, b, hot)
		load <- nil
		w.is(w.await(queued), 1)
		equal(w, "loads", origin.Loads(hot), 1)
	})
}

func TestContractCloseReplaysAWriteThatFailsWhileItWaits(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
		w.is(w.get(b, hot), 1)
		fleettest.AwaitStored(w, b, hot)
		drop := tap.holdAndReject(dropCommand, conn.ServerError("MISCONF errors writing to disk"))
		written := make(chan error, 1)
		go func() { written <- invalidate(w.Context(), a, origin.Write(hot)) }()
		receive(w, "the write", drop.reached)
		w.waitsFor(drop, w.client(0).Close)
		w.fails(<-written, levee.ErrUnconfirmed)
		w.reaches(b, hot, 2)
	})
}

func TestContractAFailedLoadWhoseCallerHasLeftIsNotLoggedAsARefresh(t *testing.T) {
	inBubble(t, everywhere, func(w *world) {
		var log bytes.Buffer
		w.fleet.Options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		origin, c := w.one(rowOptions{})
		origin.SetHook(func(context.Context, []int64) error { time.Sleep(time.Second); return errOrigin })
		ctx, cancel := context.WithTimeout(w.Context(), time.Millisecond)
		defer cancel()
		w.fails(byGet.read(ctx, c).err, context.DeadlineExceeded)
		time.Sleep(2 * time.Second)
		w.ok(w.client(0).Close())
		equal(w, "a refresh is logged", strings.Contains(log.String(), "refresh"), false)
	})
}

func TestContractALoadThatAnUnconfirmedWriteHasOvertakenIsNotStored(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{})
		read, load := w.holdLoad(origin, a, byGet)
		tap.reject(dropCommand, conn.ServerError("MISCONF errors writing to disk"))
		w.fails(invalidate(w.Context(), a, origin.Write(hot)), levee.ErrUnconfirmed)
		load <- nil
		w.isEither(w.await(read), 1)
		w.is(w.get(b, hot), 2)
	})
}

func TestContractAReplyFromBeforeAnUnconfirmedWriteOfATagIsNotKept(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		origin, a, b := w.pair(rowOptions{Local: trustForAnHour, Tags: func(int64, row) []string { return []string{"all"} }})
		w.is(w.get(a, missing), absent)
		fleettest.AwaitStored(w, a, missing)
		w.is(w.get(b, hot), 1)
		fleettest.AwaitStored(w, b, hot)
		reply := tap.holdReply(readCommand)
		read := byGet.begin(w.Context(), a)
		receive(w, "the reply", reply.reached)
		tap.reject(journalCommand, conn.ServerError("MISCONF errors writing to disk"))
		origin.Write(hot)
		w.fails(a.InvalidateTags(w.Context(), "all"), levee.ErrUnconfirmed)
		close(reply.release)
		w.isEither(w.await(read), 1)
		w.is(w.get(a, hot), 2)
	})
}

func TestContractWhoReplacesAnOldValueIsAnsweredOnlyOnceThatIsGone(t *testing.T) {
	contract(t, onRedisLocal, func(w *world) {
		tap := w.tapped(0)
		_, c, _ := w.expired(rowOptions{OnExpiry: levee.RefreshInline})
		commit := tap.holdRequest(finishCommand)
		read := byGet.begin(w.Context(), c)
		receive(w, "the commit", commit.reached)
		w.waitsFor(commit, func() error { return (<-read).err })
		w.is(w.get(c, hot), 2)
	})
}
