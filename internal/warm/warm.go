// Package warm preloads a stream of keys, in batches and at a limited rate.
package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/flight"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/writes"
)

const (
	// retryAfter is the pause before keys that live traffic crowded out try again.
	retryAfter = 100 * time.Millisecond
	// batchesPerSecond spreads a second's keys evenly enough.
	batchesPerSecond = 20
	// passShare is the time between passes of Keep, as a share of the shortest life
	// that jitter leaves a value: by default, a quarter of the TTL.
	passShare = 0.25 / 0.8
)

// A Key is one of the stream, or why it is invalid.
type Key struct {
	*cached.Key
	Err error
}

// Result is levee.WarmResult.
type Result struct{ Keys, Loaded, Fresh, Absent, Failed int }

// Options are levee.WarmOptions, with their defaults filled in.
type Options struct {
	KeysPerSecond float64
	MaxKeys       int
	Progress      func(Result)
	// freshFor is how long a value must have left not to be reloaded.
	freshFor time.Duration
}

// Keep makes a pass over the keys, again and again, until ctx ends.
func Keep(ctx context.Context, t *flight.Table, keys func() iter.Seq2[Key, error], opts Options) error {
	every := time.Duration(min(float64(t.TTL)*(1-t.Jitter)*passShare, float64(time.Minute)))
	opts.freshFor = every + every/2 // a pass may be late
	for {
		next := time.After(every)
		if _, err := Run(ctx, t, keys(), opts); err != nil && ctx.Err() == nil {
			t.Warn("a pass of KeepWarm has failed", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-next:
		}
	}
}

type pass struct {
	Options
	table   *flight.Table
	limiter *rate.Limiter
	result  Result
	failure error // the first
}

// Run makes one pass over the keys.
func Run(ctx context.Context, t *flight.Table, keys iter.Seq2[Key, error], opts Options) (Result, error) {
	size := int(min(max(opts.KeysPerSecond/batchesPerSecond, 1), writes.Window))
	p := &pass{Options: opts, table: t, limiter: rate.NewLimiter(rate.Limit(opts.KeysPerSecond), size)}

	var streamErr error
	batch := make([]Key, 0, size)
	for key, err := range keys {
		if streamErr = err; err != nil || ctx.Err() != nil {
			break
		}
		if batch = append(batch, key); p.result.Keys+len(batch) == opts.MaxKeys {
			break
		}
		if len(batch) == size {
			if err := p.warm(ctx, batch); err != nil {
				return p.result, err
			}
			batch = batch[:0]
		}
	}
	err := p.warm(ctx, batch)
	if err == nil && streamErr != nil {
		err = fmt.Errorf("levee: Warm: reading the keys: %w", streamErr)
	}
	return p.result, cmp.Or(err, p.failure)
}

// warm warms one batch, and returns an error if the pass has to stop.
func (p *pass) warm(ctx context.Context, keys []Key) error {
	if len(keys) == 0 {
		return context.Cause(ctx)
	}
	t, pause := p.table, p.limiter.ReserveN(time.Now(), len(keys)).Delay()
	requests := p.requestsFor(ctx, keys)
	failedBefore, tried := p.result.Failed, len(requests)
	caughtUp := t.Store.Clock.Now().Add(pause + t.ReplicaLag)
	for ; len(requests) > 0; pause = retryAfter {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			requests = p.fetch(ctx, requests, caughtUp)
		}
		if ctx.Err() != nil || t.Closed() {
			return cmp.Or(context.Cause(ctx), errs.ErrClosed)
		}
	}
	if p.Progress != nil {
		p.Progress(p.result)
	}
	if tried > 1 && p.result.Failed-failedBefore == tried || errors.Is(p.failure, gate.ErrOpen) {
		return p.failure
	}
	return nil
}

func (p *pass) requestsFor(ctx context.Context, keys []Key) (requests []flight.Request) {
	now := p.table.Store.Clock.Now()
	for _, key := range keys {
		if key.Err != nil {
			p.count(&flight.Answer{Err: key.Err})
			continue
		}
		r := flight.Request{Key: key.Key, Want: flight.FreshOnly | flight.Warming}
		if p.table.Bloom != nil && p.table.BloomRejects(ctx, []byte(key.ID), now) {
			r.Want |= flight.SpotCheck
		}
		requests = append(requests, r)
	}
	return requests
}

// fetch returns the requests to try again: those that found no slot, and until
// the replica has caught up, those whose values will not be kept.
func (p *pass) fetch(ctx context.Context, requests []flight.Request, caughtUp mono.Time) (again []flight.Request) {
	var caller *flight.Caller
	now := p.table.Store.Clock.Now()
	for _, r := range requests {
		r.ArrivedAt, r.FreshAt = now, now.Add(p.freshFor)
		caller = p.table.Add(caller, r)
	}
	defer p.table.Release(caller)
	p.table.Fetch(ctx, caller)
	for i, r := range requests {
		switch _, a := caller.At(i); {
		case a.Err != nil && ctx.Err() != nil:
		case errors.Is(a.Err, gate.ErrQueueTimeout), errors.Is(a.Err, gate.ErrQueueFull),
			a.Err == nil && a.Entry.Provisional && now < caughtUp:
			again = append(again, r)
		default:
			p.count(a)
		}
	}
	return again
}

func (p *pass) count(a *flight.Answer) {
	p.result.Keys++
	switch {
	case a.Err != nil:
		p.result.Failed++
		p.failure = cmp.Or(p.failure, a.Err)
	case a.Entry.Absent:
		p.result.Absent++
	case a.Source == flight.FromOrigin:
		p.result.Loaded++
	default:
		p.result.Fresh++
	}
}
