package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// Three delays at which Redis still answers in time, one at which it does not,
// and that of a client library that never returns.
var delays = []time.Duration{redisTimeout * 2 / 5, redisTimeout * 3 / 5, redisTimeout * 19 / 20, redisTimeout * 2, time.Hour}

// waitFor is the longest that Redis may hold a call of so many round trips.
func waitFor(trips int, delay time.Duration) time.Duration {
	if delay > redisTimeout {
		return redisTimeout
	}
	return time.Duration(trips) * delay
}

// slowdown has a call made every 10 ms for a second, from the moment at which
// Redis slows down, and fails the test if one takes longer than so many round
// trips and loads, or if a Redis that answers is given up.
func slowdown(t *testing.T, opts options, trips, loads int, call func(c *cache, i int) error) {
	for _, delay := range delays {
		t.Run(delay.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, b *bridge) {
				origin := fleettest.NewOrigin(rows)
				origin.SetHook(fleettest.Delay(loadTime))
				opts.Load, opts.Tags, opts.KeyLoadsPerSecond = origin.Load, tagByID, levee.Off
				b.fleet.Options.MaxLoads = levee.Off
				c := b.cache(t, opts)
				testenv.Check(t, errOf(c.Get(t.Context(), rows-1)))
				b.setDelay(delay)

				var (
					calls   sync.WaitGroup
					mu      sync.Mutex
					longest time.Duration
				)
				for i := range 100 {
					calls.Go(func() {
						took := timed(func() {
							if err := call(c, i); err != nil && (delay < redisTimeout || !errors.Is(err, levee.ErrUnconfirmed)) {
								t.Error(err)
							}
						})
						mu.Lock()
						defer mu.Unlock()
						longest = max(longest, took)
					})
					time.Sleep(10 * time.Millisecond)
				}
				calls.Wait()
				if limit := waitFor(trips, delay) + time.Duration(loads)*loadTime; longest > limit {
					t.Errorf("a call took %v; the limit is %v", longest, limit)
				}
			})
		})
	}
}

func TestAReadWaitsForASlowRedisAndForASilentOneOnlyRedisTimeout(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	reads := map[string]func(*cache, int) error{
		"a key each":  func(c *cache, i int) error { return errOf(c.Get(ctx, int64(i))) },
		"one hot key": func(c *cache, _ int) error { return errOf(c.Get(ctx, 0)) },
		"GetMany":     func(c *cache, i int) error { return errOf(c.GetMany(ctx, ids(2*i, 4))) },
	}
	for name, read := range reads {
		for _, local := range []int64{0, levee.Off} {
			t.Run(fmt.Sprintf("%s, local tier %t", name, local == 0), func(t *testing.T) {
				// A caller who arrives during a load may need the next one too.
				slowdown(t, options{Local: levee.LocalOptions{MaxBytes: local}}, 4, 2, read)
			})
		}
	}
}

func TestAWriteWaitsForASlowRedisAndForASilentOneOnlyRedisTimeout(t *testing.T) {
	t.Parallel()
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			// A Set makes two round trips. Each may queue, and the first may share
			// its trip with a script that Redis has yet to learn.
			slowdown(t, options{}, 5, 0, func(c *cache, i int) error {
				return write(context.Background(), c, fleettest.RowOf(int64(i), 1))
			})
		})
	}
}

func TestOnceRedisIsKnownToBeSilentReadsDoNotWaitForIt(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bridge) {
		origin := fleettest.NewOrigin(rows)
		origin.SetHook(fleettest.Delay(loadTime))
		c := b.cache(t, options{Load: origin.Load})
		b.setDelay(time.Hour)
		testenv.Check(t, errOf(c.Get(t.Context(), 0)))
		for id := int64(1); id < rows; id++ {
			if took := timed(func() { testenv.Check(t, errOf(c.Get(t.Context(), id))) }); took != loadTime {
				t.Fatalf("read %d took %v, and its loader %v", id, took, loadTime)
			}
		}
	})
}

// The origin could take six times these reads, were its slots not kept waiting
// for Redis.
func TestASlowRedisDoesNotUseUpTheLoadSlots(t *testing.T) {
	t.Parallel()
	for _, delay := range delays {
		t.Run(delay.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, b *bridge) {
				const rate, seconds = 100, 5
				origin := fleettest.NewOrigin(rate * seconds)
				origin.SetHook(fleettest.Delay(loadTime))
				b.fleet.Options.MaxLoads = maxLoads
				c := b.cache(t, options{Load: origin.Load})
				b.setDelay(delay)
				took, errs := make([]time.Duration, rate*seconds), make([]error, rate*seconds)
				offer(rate, upTo(len(took)), func(i int) {
					took[i] = timed(func() { _, errs[i] = c.Get(t.Context(), int64(i)) })
				})
				if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(errs) > 0 {
					t.Errorf("%d of %d reads failed, among them: %v", len(errs), len(took), errs[0])
				}
				// The reads that Redis has held are let go together, and share the slots.
				if longest, limit := slices.Max(took), waitFor(5, delay)+10*loadTime; longest > limit {
					t.Errorf("a read took %v; the limit is %v", longest, limit)
				}
			})
		})
	}
}

func TestAMissAnInvalidateAndAClearWaitForOneRoundTrip(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bridge) {
		const delay = 20 * time.Millisecond
		origin := fleettest.NewOrigin(rows)
		origin.SetHook(fleettest.Delay(loadTime))
		c := b.cache(t, options{Load: origin.Load})
		testenv.Check(t, errors.Join(errOf(c.Get(t.Context(), 0)), c.Invalidate(t.Context(), 0), c.Clear(t.Context()))) // Redis learns the scripts
		b.setDelay(delay)
		for id := range int64(20) {
			if took := timed(func() { testenv.Check(t, errOf(c.Get(t.Context(), id))) }); took != delay+loadTime {
				t.Errorf("a miss took %v, want a round trip of %v and a load of %v", took, delay, loadTime)
			}
			if took := timed(func() { testenv.Check(t, c.Invalidate(t.Context(), id)) }); took != delay {
				t.Errorf("Invalidate took %v, want a round trip of %v", took, delay)
			}
			if took := timed(func() { testenv.Check(t, c.Clear(t.Context())) }); took != delay {
				t.Errorf("Clear took %v, want a round trip of %v", took, delay)
			}
		}
	})
}
