package levee

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// A loaderCall is a running loader, and its context.
type loaderCall struct {
	context.Context // has no deadline of its own, and so no timer
	cancel          context.CancelCauseFunc
	client          *Client
	slot            *gate.Slot
	ids             []string // that it loads
	leases          []store.Lease
	run             interface{ abandon() }

	place                    list.Node[*loaderCall]
	began, deadline, renewAt mono.Time
	ended                    atomic.Bool
	nesting
}

// Deadline is that of LoadTimeout.
func (l *loaderCall) Deadline() (time.Time, bool) {
	if l.deadline == mono.Never {
		return time.Time{}, false
	}
	return l.client.clock.Time(l.deadline), true
}

// Err is DeadlineExceeded after LoadTimeout.
func (l *loaderCall) Err() error {
	err := l.Context.Err()
	if err != nil && context.Cause(l.Context) == context.DeadlineExceeded { //nolint:errorlint // set by oversee
		return context.DeadlineExceeded
	}
	return err
}

// Value finds the call by its client.
func (l *loaderCall) Value(key any) any {
	if key == l.client {
		return l
	}
	return l.Context.Value(key)
}

// An overseer renews the leases of a client's running loaders, and abandons
// those that are out of time.
type overseer struct {
	running atomic.Int64
	_       [56]byte // every local hit reads running

	mu    sync.Mutex
	calls list.List[*loaderCall]
	alarm *mono.Alarm
}

func (c *Client) beginLoader(l *loaderCall, now mono.Time, timeout time.Duration) {
	l.Context, l.cancel = context.WithCancelCause(context.Background())
	l.client, l.place.Value = c, l
	l.began, l.deadline, l.renewAt = now, now.Add(timeout), now.Add(store.RenewEvery)
	o := &c.overseer
	o.running.Add(1)
	o.mu.Lock()
	o.calls.PushBack(&l.place)
	o.alarm.Set(min(l.deadline, l.renewAt))
	o.mu.Unlock()
	if c.closed() {
		c.oversee()
	}
}

// endLoader reports whether the loader has returned in time.
func (c *Client) endLoader(l *loaderCall) (inTime bool) {
	o := &c.overseer
	o.running.Add(-1)
	l.ended.Store(true)
	c.nests.leave(l)
	o.mu.Lock()
	inTime = l.place.Remove()
	o.mu.Unlock()
	l.cancel(nil)
	return inTime
}

func (c *Client) oversee() {
	var renewals []store.Op
	o := &c.overseer
	o.mu.Lock()
	now := o.alarm.Rang()
	for l := range o.calls.All() {
		if cause := context.Cause(c.ctx); cause != nil || now >= l.deadline {
			l.place.Remove()
			l.cancel(cmp.Or(cause, context.DeadlineExceeded))
			c.tasks.Go(l.run.abandon)
			continue
		}
		if now >= l.renewAt {
			for _, lease := range l.leases {
				renewals = append(renewals, lease.Renew())
			}
			l.renewAt = now.Add(store.RenewEvery)
		}
		o.alarm.Set(min(l.deadline, l.renewAt))
	}
	if c.closed() {
		o.alarm.Stop()
	}
	o.mu.Unlock()
	c.store.Send(renewals...)
}

// loaderOf returns the running loader that ctx comes from, or nil.
func (c *Client) loaderOf(ctx context.Context) *loaderCall {
	if c.overseer.running.Load() == 0 {
		return nil
	}
	return c.findLoader(ctx)
}

func (c *Client) findLoader(ctx context.Context) *loaderCall {
	if l, ok := ctx.Value(c).(*loaderCall); ok && !l.ended.Load() {
		return l
	}
	return nil
}
