package levee

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/mono"
)

const (
	// warmRetry is the pause before keys that live traffic crowded out try again.
	warmRetry = 100 * time.Millisecond
	// passShare is the time between passes of KeepWarm, as a share of the shortest
	// life that jitter leaves a value: by default, a quarter of the TTL.
	passShare = 0.25 / 0.8
)

// WarmOptions limit a warm-up.
type WarmOptions struct {
	// KeysPerSecond is the most keys taken from the stream in a second. The
	// default is 10,000.
	KeysPerSecond float64
	// MaxKeys ends the warm-up after this many keys.
	MaxKeys int
	// Progress is told the totals after each batch.
	Progress func(WarmResult)
}

// A WarmResult counts the keys of a warm-up. Each key is in Keys and in one of
// the other fields.
type WarmResult struct {
	Keys int
	// Loaded came from the origin through this instance.
	Loaded int
	// Fresh were already cached, or were loaded by another instance.
	Fresh int
	// Absent have no row.
	Absent int
	Failed int
}

// Warm preloads the keys that are not fresh. It uses at most half of the load
// slots, and none that a caller is waiting for. Instances that warm at the same
// time share the work, and each key is loaded once.
//
// It carries on past keys that fail, unless a whole batch does, and returns the
// first error. The result is valid in any case.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq2[K, error], opts WarmOptions) (WarmResult, error) {
	return c.warm(ctx, keys, opts, 0)
}

// KeepWarm keeps a set of keys fresh whether or not anyone reads them. About four
// times in each TTL, and at least once a minute, it asks for the keys and reloads
// those that would expire before it is back. A pass that fails is logged, and the next one is made.
//
// It returns when ctx ends or the client is closed.
func (c *Cache[K, V]) KeepWarm(ctx context.Context, keys func(context.Context) iter.Seq2[K, error], opts WarmOptions) error {
	if err := opts.resolve(keys != nil); err != nil {
		return fmt.Errorf("levee: KeepWarm: %w", err)
	}
	ctx, cancel := c.client.bind(ctx)
	defer cancel()
	shortestLife := float64(c.opts.TTL) * (1 - c.opts.Jitter)
	every := time.Duration(min(shortestLife*passShare, float64(time.Minute)))
	for {
		next := time.After(every)
		if _, err := c.warm(ctx, keys(ctx), opts, every*3/2); err != nil && ctx.Err() == nil {
			c.logTrouble("a pass of KeepWarm has failed", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-next:
		}
	}
}

func (o *WarmOptions) resolve(hasKeys bool) error {
	var c checker
	c.require(hasKeys, "keys is nil")
	resolve(&c, "KeysPerSecond", &o.KeysPerSecond, 10_000, float64(rate.Inf))
	resolve(&c, "MaxKeys", &o.MaxKeys, math.MaxInt, math.MaxInt)
	return c.err()
}

// A warmUp is one pass over a stream of keys.
type warmUp[K comparable, V any] struct {
	cache    *Cache[K, V]
	opts     WarmOptions
	limiter  *rate.Limiter
	freshFor time.Duration // a value with less left than this is reloaded
	result   WarmResult
	failure  error // the first
}

func (c *Cache[K, V]) warm(ctx context.Context, keys iter.Seq2[K, error], opts WarmOptions, freshFor time.Duration) (WarmResult, error) {
	if err := opts.resolve(keys != nil); err != nil {
		return WarmResult{}, fmt.Errorf("levee: Warm: %w", err)
	}
	ctx, cancel := c.client.bind(ctx)
	defer cancel()
	size := int(min(max(opts.KeysPerSecond/20, 1), window))
	w := &warmUp[K, V]{cache: c, opts: opts, freshFor: freshFor, limiter: rate.NewLimiter(rate.Limit(opts.KeysPerSecond), size)}

	var streamErr error
	batch := make([]K, 0, size)
	for key, err := range keys {
		if streamErr = err; err != nil || ctx.Err() != nil {
			break
		}
		batch = append(batch, c.writer.keys.Own(key, "")) // the stream may reuse its bytes
		if w.result.Keys+len(batch) == opts.MaxKeys {
			break
		}
		if len(batch) == size {
			if err := w.run(ctx, batch); err != nil {
				return w.result, err
			}
			batch = batch[:0]
		}
	}
	err := w.run(ctx, batch)
	if err == nil && streamErr != nil {
		err = fmt.Errorf("levee: Warm: reading the keys: %w", streamErr)
	}
	return w.result, cmp.Or(err, w.failure)
}

// run warms one batch, and returns an error if the warm-up has to stop.
func (w *warmUp[K, V]) run(ctx context.Context, keys []K) error {
	c := w.cache
	if len(keys) == 0 {
		return context.Cause(ctx)
	}
	pause := w.limiter.ReserveN(time.Now(), len(keys)).Delay()
	var targets []target[K]
	for _, key := range keys {
		var scratch keyScratch
		id, err := c.identify(scratch[:0], key)
		if err != nil {
			w.count(answer[K, V]{err: err})
			continue
		}
		t := target[K]{key: key, id: string(id), want: freshOnly | warming}
		if c.bloomRejects(id, c.clock.Now()) {
			t.want |= spotCheck
		}
		targets = append(targets, t)
	}
	failedBefore, tried := w.result.Failed, len(targets)
	caughtUp := c.clock.Now().Add(pause + c.opts.ReplicaLag)
	for ; len(targets) > 0; pause = warmRetry {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			targets = w.fetch(ctx, targets, caughtUp)
		}
		if ctx.Err() != nil || c.client.closed() {
			return cmp.Or(context.Cause(ctx), ErrClosed)
		}
	}
	if w.opts.Progress != nil {
		w.opts.Progress(w.result)
	}
	if tried > 1 && w.result.Failed-failedBefore == tried || errors.Is(w.failure, gate.ErrOpen) {
		return w.failure
	}
	return nil
}

// fetch returns the targets to try again: those that found no slot, and until
// the replica has caught up, those whose values will not be kept.
func (w *warmUp[K, V]) fetch(ctx context.Context, targets []target[K], caughtUp mono.Time) (again []target[K]) {
	now := w.cache.clock.Now()
	me := w.cache.callers.get()
	defer w.cache.release(me)
	for _, t := range targets {
		t.arrivedAt, t.freshAt = now, now.Add(w.freshFor)
		me.add(t)
	}
	w.cache.fetch(ctx, me)
	waiters := me.waiters
	for i := range waiters {
		switch err := waiters[i].err; {
		case err != nil && ctx.Err() != nil:
		case errors.Is(err, gate.ErrQueueTimeout), errors.Is(err, gate.ErrQueueFull),
			err == nil && waiters[i].entry.provisional && now < caughtUp:
			again = append(again, targets[i])
		default:
			w.count(waiters[i].answer)
		}
	}
	return again
}

func (w *warmUp[K, V]) count(a answer[K, V]) {
	w.result.Keys++
	switch {
	case a.err != nil:
		w.result.Failed++
		w.failure = cmp.Or(w.failure, a.err)
	case a.entry.absent:
		w.result.Absent++
	case a.source == SourceOrigin:
		w.result.Loaded++
	default:
		w.result.Fresh++
	}
}
