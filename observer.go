package levee

import (
	"context"
	"slices"
	"time"
)

// maxObservedCallers bounds LoadInfo.Callers.
const maxObservedCallers = 64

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

// observeLoad counts a call of the loader, and tells the Observer.
func (c *Cache[K, V]) observeLoad(ctx context.Context, flights []*flight[K, V]) (context.Context, func(error)) {
	observer, start := c.client.opts.Observer, c.clock.Now()
	info := LoadInfo{Cache: c.space.name, Keys: len(flights)}
	var callers []*caller[K, V]
	refreshes := 0
	for _, f := range flights {
		f.shard.Lock()
		if f.waiters.Len() == 0 {
			refreshes++
		}
		for w := range f.waiters.All() {
			if observer == nil || len(info.Callers) == maxObservedCallers {
				break
			}
			if !slices.Contains(callers, w.caller) {
				callers, info.Callers = append(callers, w.caller), append(info.Callers, w.caller.ctx)
			}
		}
		f.shard.Unlock()
	}
	c.meters.countLoad(len(flights), refreshes)
	var finished func(error)
	if observer != nil {
		ctx, finished = observer.LoadStarted(ctx, info)
	}
	return ctx, func(err error) {
		c.meters.loadTimes.Observe(c.clock.Now().Sub(start))
		if err != nil {
			c.meters.loadErrors.Add(1)
		}
		if finished != nil {
			finished(err)
		}
	}
}

// observeRead counts and times a read that had to wait, and tells the Observer.
func (c *Cache[K, V]) observeRead(ctx context.Context, waiters []waiter[K, V]) {
	info := ReadInfo{Cache: c.space.name, Keys: len(waiters), Duration: c.clock.Now().Sub(waiters[0].arrivedAt)}
	c.meters.waitTimes.Observe(info.Duration)
	for i := range waiters {
		a := &waiters[i].answer
		c.meters.countAnswer(a.source, a.stale, a.err)
		info.Source, info.Stale = max(info.Source, a.source), info.Stale || a.stale
		if a.err != nil {
			info.Err = a.err
		}
	}
	if observer := c.client.opts.Observer; observer != nil {
		observer.ReadFinished(ctx, info)
	}
}
