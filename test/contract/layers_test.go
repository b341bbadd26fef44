package contract_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

// These are faults that take two mechanisms, each of them sound alone.

func TestContractALoadThatQueuedForTheRateLimitIsStillShared(t *testing.T) {
	contract(t, func(s setup) bool { return onRedisLocal(s) && withLoad(s) }, func(w *world) {
		// The last keys queue for longer than RedisTimeout.
		w.fleet.Options.RedisTimeout, w.fleet.Options.QueueTimeout = fleettest.Patience/5, levee.Off
		w.fleet.Options.LoadsPerSecond = 10
		origin, caches := w.caches(2, rowOptions{})
		for _, c := range caches {
			_, err := c.GetMany(w.Context(), span(0, 30))
			w.ok(err)
		}
		equal(w, "loads", origin.Calls(), 30)
	})
}

func TestContractAnInnerFailureIsNotAnOuterAbsence(t *testing.T) {
	contract(t, withLoad, func(w *world) {
		inner := cachesOf(w, 1, rowOptions{LoadMany: func(context.Context, []int64) (map[int64]row, error) {
			return nil, fmt.Errorf("reading the exchange rate: %w", sql.ErrNoRows)
		}})[0]
		outer := cachesOf(w, 1, rowOptions{Load: inner.Get})[0]
		_, err := outer.Get(w.Context(), 1)
		w.fails(err, sql.ErrNoRows)
		equal(w, "taken for absent", errors.Is(err, levee.ErrNotFound), false)
	})
}

func TestContractTheBloomFilterAnswersNeitherLoadersNorAfterClose(t *testing.T) {
	contract(t, onRedis, func(w *world) {
		origin := fleettest.NewOrigin(1)
		inner := cachesOf(w, 1, rowOptions{
			Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off},
		})[0]
		outer := cachesOf(w, 1, rowOptions{Load: inner.Get})[0]
		w.ok(inner.RebuildBloom(w.Context()))

		inserted := origin.Write(7) // as if its announcement were still on the way
		w.fails(w.get(inner, 7).err, levee.ErrNotFound)
		w.is(w.get(outer, 7), inserted.Version)

		w.ok(w.client(0).Close())
		w.fails(w.get(inner, 8).err, levee.ErrClosed)
	})
}

type panickingObserver struct{}

func (panickingObserver) ReadFinished(context.Context, levee.ReadInfo) {}

func (panickingObserver) LoadStarted(context.Context, levee.LoadInfo) (context.Context, func(error)) {
	panic("no tracer")
}

func TestContractAnObserverThatPanicsFailsOnlyItsLoad(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		w.fleet.Options.Observer = panickingObserver{}
		_, c := w.one(rowOptions{})
		w.mentions(w.get(c, 1).err, "no tracer")
	})
}
