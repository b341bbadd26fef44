package levee

import (
	"cmp"
	"context"
	"time"

	"github.com/leveecache/levee/internal/flight"
)

// An Observer is told of loads, and of reads that leave the process. Local hits
// are only counted, in [Stats]. Its methods must be quick and safe for
// concurrent use.
type Observer interface {
	// LoadStarted is called before each call of a loader, which gets the context
	// that it returns. That must be derived from ctx. The function is called when
	// the loader has returned, with nil if it found its rows or found none.
	LoadStarted(ctx context.Context, load LoadInfo) (context.Context, func(error))
	// ReadFinished is called with the caller's context, on its goroutine.
	ReadFinished(ctx context.Context, read ReadInfo)
}

// LoadInfo describes one call of a loader.
type LoadInfo struct {
	Cache string
	Keys  int
	// Callers are the contexts of up to 64 reads that wait for the load as it
	// begins. A background refresh has none.
	Callers []context.Context
}

// ReadInfo describes the part of a read that waited for Redis or the origin.
type ReadInfo struct {
	Cache    string
	Keys     int
	Duration time.Duration
	// Source is the farthest that any of the keys came from.
	Source Source
	Stale  bool
	// Err is the error of one of the keys. An absent row is not an error.
	Err error
}

// observeLoads returns what tells the Observer of a cache's loads, or nil.
func observeLoads(o Observer, cache string) func(context.Context, int, []context.Context) (context.Context, func(error)) {
	if o == nil {
		return nil
	}
	return func(ctx context.Context, keys int, callers []context.Context) (context.Context, func(error)) {
		return o.LoadStarted(ctx, LoadInfo{Cache: cache, Keys: keys, Callers: callers})
	}
}

// fetch waits for a caller's answers, counts them, and tells the Observer.
func (c *Client) fetch(ctx context.Context, t *flight.Table, caller *flight.Caller) {
	t.Fetch(ctx, caller)
	first, _ := caller.At(0)
	info := ReadInfo{Cache: t.Name, Keys: caller.Len(), Duration: c.store.Clock.Now().Sub(first.ArrivedAt)}
	t.Loader.Meters.WaitTimes.Observe(info.Duration)
	for i := range caller.Len() {
		_, a := caller.At(i)
		t.Count(a)
		info.Source, info.Stale, info.Err = max(info.Source, Source(a.Source)), info.Stale || a.Stale, cmp.Or(a.Err, info.Err)
	}
	if c.opts.Observer != nil {
		c.opts.Observer.ReadFinished(ctx, info)
	}
}
