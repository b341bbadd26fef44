package levee

import (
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
	// ctx is made when the loader first asks for it, since it costs a timer.
	ctx    atomic.Pointer[cancelable]
	client *Client
	slot   *gate.Slot
	ids    []string // that it loads
	leases []store.Lease
	run    interface{ abandon() }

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

// Done is closed at LoadTimeout, at Close, and when the loader has returned.
func (l *loaderCall) Done() <-chan struct{} { return l.context().Done() }

// Err is DeadlineExceeded after LoadTimeout.
func (l *loaderCall) Err() error { return l.context().Err() }

// Value finds the call by its client.
func (l *loaderCall) Value(key any) any {
	if key == l.client {
		return l
	}
	return l.context().Value(key)
}

type cancelable struct {
	context.Context
	cancel context.CancelFunc
}

func (l *loaderCall) context() context.Context {
	if made := l.ctx.Load(); made != nil {
		return made.Context
	}
	var made cancelable
	if deadline, ok := l.Deadline(); ok {
		made.Context, made.cancel = context.WithDeadline(l.client.ctx, deadline)
	} else {
		made.Context, made.cancel = context.WithCancel(l.client.ctx)
	}
	if !l.ctx.CompareAndSwap(nil, &made) || l.ended.Load() {
		made.cancel()
	}
	return l.ctx.Load().Context
}

// expired reports whether the overseer has given up on the call, or is about to.
func (l *loaderCall) expired() bool { return l.client.closed() || l.client.clock.Now() >= l.deadline }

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
	if made := l.ctx.Load(); made != nil && inTime { // else its own timer ends it, with the right error
		made.cancel()
	}
	return inTime
}

func (c *Client) oversee() {
	var renewals []store.Op
	o := &c.overseer
	o.mu.Lock()
	now := o.alarm.Rang()
	for l := range o.calls.All() {
		if c.closed() || now >= l.deadline {
			l.place.Remove()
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
