package loader

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// A Runner has the running loaders of one instance. With one alarm for them all, it
// renews their leases and abandons those that are out of time.
type Runner struct {
	// Ctx ends when the client is closed.
	Ctx   context.Context
	Clock mono.Clock
	store *store.Store
	tasks *tasks.Group

	_       [64]byte // every local hit reads running, so it has its own cache line
	running atomic.Int64
	_       [56]byte

	mu    sync.Mutex
	runs  list.List[*Run]
	alarm *mono.Alarm
	nests
}

// NewRunner returns a Runner that works until ctx ends.
func NewRunner(ctx context.Context, s *store.Store, tasks *tasks.Group) *Runner {
	rr := &Runner{Ctx: ctx, Clock: s.Clock, store: s, tasks: tasks}
	rr.alarm = s.Clock.NewAlarm(rr.Review)
	return rr
}

func (rr *Runner) begin(r *Run) {
	r.place.Value, r.deadline, r.renewAt = r, r.Began.Add(r.loader.Timeout), r.Began.Add(store.RenewEvery)
	rr.running.Add(1)
	rr.mu.Lock()
	rr.runs.PushBack(&r.place)
	rr.alarm.Set(min(r.deadline, r.renewAt))
	rr.mu.Unlock()
	if rr.Ctx.Err() != nil {
		rr.Review()
	}
}

// end reports whether the loader has returned before it was abandoned.
func (rr *Runner) end(r *Run) (inTime bool) {
	rr.running.Add(-1)
	r.ended.Store(true)
	rr.leave(r)
	rr.mu.Lock()
	inTime = r.place.Remove()
	rr.mu.Unlock()
	if made := r.ctx.Load(); made != nil && inTime { // else its own timer ends it, with the right error
		made.cancel()
	}
	return inTime
}

// Review does what is due for each Run. Once Ctx has ended, it abandons them all.
func (rr *Runner) Review() {
	var renewals []store.Op
	rr.mu.Lock()
	now, closed := rr.alarm.Rang(), rr.Ctx.Err() != nil
	for r := range rr.runs.All() {
		if closed || now >= r.deadline {
			r.place.Remove()
			rr.tasks.Go(r.abandon)
			continue
		}
		if now >= r.renewAt {
			for _, lease := range r.Leases {
				renewals = append(renewals, lease.Renew())
			}
			r.renewAt = now.Add(store.RenewEvery)
		}
		rr.alarm.Set(min(r.deadline, r.renewAt))
	}
	if closed {
		rr.alarm.Stop()
	}
	rr.mu.Unlock()
	rr.store.Send(renewals...)
}

// RunOf returns the running loader that ctx comes from, or nil.
func (rr *Runner) RunOf(ctx context.Context) *Run {
	if rr.running.Load() == 0 {
		return nil
	}
	return rr.find(ctx)
}

func (rr *Runner) find(ctx context.Context) *Run {
	if r, ok := ctx.Value(rr).(*Run); ok && !r.ended.Load() {
		return r
	}
	return nil
}
