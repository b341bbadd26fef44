package rueidisconn

import (
	"context"
	"sync"
	"sync/atomic"
)

// A lazy holds a value that takes I/O to make. One attempt runs at a time,
// detached from the callers who wait for it, and a failure is not remembered.
type lazy[T comparable] struct {
	scope  *scope
	create func() (T, error)

	made    atomic.Pointer[attempt[T]]
	mu      sync.Mutex
	running *attempt[T]
}

type attempt[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func (l *lazy[T]) init(s *scope, create func() (T, error)) {
	l.scope, l.create = s, create
}

func (l *lazy[T]) get(ctx context.Context) (value T, err error) {
	if a := l.made.Load(); a != nil {
		return a.value, nil
	}
	a := l.join()
	if a == nil {
		return value, errClosed
	}
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// join returns the attempt to wait for, or nil once the scope is closed.
func (l *lazy[T]) join() *attempt[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.made.Load(); a != nil {
		return a
	}
	if l.running == nil {
		a := &attempt[T]{done: make(chan struct{})}
		if l.scope.spawn(func() { l.run(a) }) {
			l.running = a
		}
	}
	return l.running
}

func (l *lazy[T]) run(a *attempt[T]) {
	a.value, a.err = l.create()
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.err == nil {
		l.made.Store(a)
	}
	l.running = nil
	close(a.done)
}

// forget makes the next get start anew, unless value has been replaced already.
func (l *lazy[T]) forget(value T) {
	if a := l.made.Load(); a != nil && a.value == value {
		l.made.CompareAndSwap(a, nil)
	}
}
