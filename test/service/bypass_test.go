package service_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveetest"
)

func TestBypassedReadsStoreNothingAndWritesGoOn(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, client, ctx := fleettest.NewOrigin(4), site.Fleet(t).Client(), t.Context()
		c := fleettest.Cache(t, client, "row", options{LoadMany: origin.LoadMany})
		stored(t, c, 1, 2)
		client.SetBypass(true)
		serves(ctx, t, c, origin.Write(1))
		calls := origin.Calls()
		rows, err := c.GetMany(ctx, []int64{1, 2, 3, 3, 9})
		if err != nil || len(rows) != 3 || origin.Calls() != calls+1 || origin.Loads(3) != 1 {
			t.Fatalf("GetMany gave %v, %v in %d calls", rows, err, origin.Calls()-calls)
		}
		changed := origin.Write(2)
		testenv.Check(t, c.Invalidate(ctx, 2))

		client.SetBypass(false)
		serves(ctx, t, c, fleettest.RowOf(1, 1))
		serves(ctx, t, c, changed)
		_, err = c.GetCached(ctx, 3)
		equal(t, "a row that was read in the bypass", err, levee.ErrNotCached)
		eachReadIsCountedOnce(t, c.Stats())
	})
}

func TestBypassGoesByNameAlsoForLaterCaches(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		client.SetBypass(true, "a")
		caches := map[string]*cache{}
		for _, name := range []string{"a", "b"} {
			caches[name] = fleettest.Cache(t, client.Client, name, options{Load: fleettest.NewOrigin(1).Load})
			stored(t, caches[name], 0)
		}
		bypassed := func(want string) {
			t.Helper()
			for name, c := range caches {
				entry, _ := c.Lookup(t.Context(), 0)
				equal(t, name, entry.Source == levee.SourceOrigin, strings.Contains(want, name))
			}
		}
		bypassed("a")
		client.SetBypass(true)
		bypassed("ab")
		client.SetBypass(false, "a")
		bypassed("b")
		client.SetBypass(false)
		bypassed("")
	})
}

func TestBypassedReadsKeepToTheSlotsAndShareNothing(t *testing.T) {
	inBubble(t, levee.ClientOptions{MaxLoads: 3}, func(t *testing.T, client *leveetest.Client) {
		const readers = 200
		origin := fleettest.NewOrigin(1)
		origin.SetHook(fleettest.Delay(time.Millisecond))
		c := fleettest.Cache(t, client.Client, "row", options{LoadMany: origin.LoadMany})
		client.SetBypass(true)
		var group sync.WaitGroup
		for range readers {
			group.Go(func() {
				if _, err := c.Get(t.Context(), 0); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		equal(t, "calls", origin.Calls(), readers)
		equal(t, "the most at once", origin.Peak(), 3)

		client.SetBypass(false)
		start := time.Now()
		serves(t.Context(), t, c, fleettest.RowOf(0, 1))
		equal(t, "the next load's time, which KeyLoadsPerSecond must not add to", time.Since(start), time.Millisecond)
	})
}

func TestABypassedReadEndsAsAnyOtherDoes(t *testing.T) {
	inBubble(t, levee.ClientOptions{MaxLoads: 1}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(1)
		blockLoads(origin)
		c := fleettest.Cache(t, client.Client, "row", options{Load: origin.Load})
		client.SetBypass(true)
		read := func(ctx context.Context) <-chan error {
			ended := make(chan error, 1)
			go func() {
				_, err := c.Get(ctx, 0)
				ended <- err
			}()
			synctest.Wait()
			return ended
		}
		ends := func(ended <-chan error, want error) {
			t.Helper()
			if err := <-ended; !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		running, cancelled, shed := read(t.Context()), read(ctx), read(t.Context())
		cancel()
		ends(cancelled, context.Canceled)
		equal(t, "queued", client.Stats().LoadsQueued, 1)
		ends(shed, levee.ErrOverloaded)
		ends(running, context.DeadlineExceeded)

		running, queued := read(t.Context()), read(t.Context())
		testenv.Check(t, client.Close())
		ends(running, levee.ErrClosed)
		ends(queued, levee.ErrClosed)
		ends(read(t.Context()), levee.ErrClosed)
	})
}

func TestInABypassABadKeyFailsNoOther(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(20)
		origin.SetHook(func(_ context.Context, ids []int64) error {
			if slices.Contains(ids, 7) {
				panic("bad key")
			}
			return nil
		})
		c := fleettest.Cache(t, client.Client, "row", options{LoadMany: origin.LoadMany})
		client.SetBypass(true)
		rows, err := c.GetMany(t.Context(), fleettest.SequenceIDs(0, 20))
		if failed, ok := errors.AsType[*levee.BatchError[int64]](err); !ok || len(rows) != 19 || failed.Errors[7] == nil {
			t.Fatalf("got %d rows and %v", len(rows), err)
		}
	})
}

func TestInABypassNestedLoadsBorrowTheSlotAndACycleIsAnError(t *testing.T) {
	inBubble(t, levee.ClientOptions{MaxLoads: 1}, func(t *testing.T, client *leveetest.Client) {
		parents := map[int64]int64{1: 2, 2: 3, 8: 9, 9: 8}
		var depths *levee.Cache[int64, int]
		depths = fleettest.Cache(t, client.Client, "depth", levee.Options[int64, int]{LoadMany: func(ctx context.Context, ids []int64) (map[int64]int, error) {
			found := map[int64]int{}
			for _, id := range ids {
				if found[id] = 0; parents[id] != 0 {
					depth, err := depths.Get(ctx, parents[id])
					if err != nil {
						return nil, err
					}
					found[id] = depth + 1
				}
			}
			return found, nil
		}})
		client.SetBypass(true)
		if found, err := depths.GetMany(t.Context(), []int64{1, 2}); err != nil || found[1] != 2 {
			t.Fatalf("got %v, %v", found, err)
		}
		if _, err := depths.Get(t.Context(), 8); err == nil || !strings.Contains(err.Error(), "cycle") {
			t.Fatalf("got %v, want a cycle", err)
		}
	})
}
