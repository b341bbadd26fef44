package loader

import (
	"context"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// Deadline is that of LoadTimeout.
func (r *Run) Deadline() (time.Time, bool) {
	if r.deadline == mono.Never {
		return time.Time{}, false
	}
	return r.loader.Clock.Time(r.deadline), true
}

// Done is closed at LoadTimeout, at Close, and when the loader has returned.
func (r *Run) Done() <-chan struct{} { return r.context().Done() }

// Err is DeadlineExceeded after LoadTimeout.
func (r *Run) Err() error { return r.context().Err() }

// Value finds the Run by its Runner. Values comes last, since package context finds
// a context's cancellation by a value.
func (r *Run) Value(key any) any {
	if key == r.loader.Runner {
		return r
	}
	if value := r.context().Value(key); value != nil || r.Values == nil {
		return value
	}
	return r.Values.Value(key)
}

type cancelable struct {
	context.Context
	cancel context.CancelFunc
}

func (r *Run) context() context.Context {
	if made := r.ctx.Load(); made != nil {
		return made.Context
	}
	var made cancelable
	if deadline, ok := r.Deadline(); ok {
		made.Context, made.cancel = context.WithDeadline(r.loader.Ctx, deadline)
	} else {
		made.Context, made.cancel = context.WithCancel(r.loader.Ctx)
	}
	if !r.ctx.CompareAndSwap(nil, &made) || r.ended.Load() {
		made.cancel()
	}
	return r.ctx.Load().Context
}

// expired reports whether the Runner has given up on the Run, or is about to.
func (r *Run) expired() bool { return r.loader.Ctx.Err() != nil || r.loader.Clock.Now() >= r.deadline }
