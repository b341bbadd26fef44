package levee

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
)

var (
	// ErrNotFound says that the origin has no such row. A loader returns it, and
	// so does a read.
	ErrNotFound = errors.New("levee: not found")
	// ErrInvalidKey says that a key was refused before any I/O, for its length,
	// for a NaN in it, or by ValidateKey.
	ErrInvalidKey = errors.New("levee: invalid key")
	// ErrNotCached says that GetCached found no value that it may serve.
	ErrNotCached = errors.New("levee: not cached")
	// ErrOverloaded says that a read was turned away to protect the origin, or
	// would have waited longer than MaxWait.
	ErrOverloaded = errors.New("levee: overloaded")
	// ErrUnconfirmed says that so far only this instance knows of a write. It
	// keeps trying to tell Redis.
	ErrUnconfirmed = errors.New("levee: write not confirmed by Redis")
	// ErrClosed says that the client has been closed.
	ErrClosed = errors.New("levee: client is closed")
)

var (
	errMaxWait   = fmt.Errorf("%w: another caller's load outlasted MaxWait", ErrOverloaded)
	errCycle     = errors.New("levee: loaders wait for each other in a cycle")
	errLoaderEnd = errors.New("the loader ended its goroutine")
	// errLoadAgain ends the load of a key that its call has not settled. It
	// reaches no caller.
	errLoadAgain = errors.New("the key is loaded again, in a smaller batch")
)

// A BatchError names the keys that GetMany could not answer. [errors.Is] finds
// the error of any of them.
type BatchError[K comparable] struct {
	Errors map[K]error
}

// Error gives the number of keys, and one of them with its error.
func (e *BatchError[K]) Error() string {
	for key, err := range e.Errors {
		return fmt.Sprintf("levee: %d of the keys failed, among them %.100q: %v", len(e.Errors), fmt.Sprint(key), err)
	}
	return "levee: no key failed"
}

// Unwrap returns the error of each key.
func (e *BatchError[K]) Unwrap() []error { return slices.Collect(maps.Values(e.Errors)) }

// catch turns a panic in a user's function into an error. It must be deferred.
func catch(err *error) {
	if r := recover(); r != nil {
		cause, ok := r.(error)
		if !ok {
			cause = fmt.Errorf("%v", r)
		}
		*err = &panicError{cause: cause, stack: debug.Stack()}
	}
}

type panicError struct {
	cause error
	stack []byte
}

// Error includes the stack. There is no Unwrap, so that a panic can never be
// taken for a missing row.
func (e *panicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.cause, e.stack) }

// A failure is a read's error that wraps a loader's. If an outer loader passes
// it on, it is still a failure, even with sql.ErrNoRows somewhere inside.
//
// Its message is made when it is asked for, since that runs the user's code and
// a failure can be made under a lock.
type failure struct {
	cache      string
	cause      error
	overloaded bool
}

func (f *failure) Error() string {
	if f.overloaded {
		return fmt.Sprintf("%v: cache %q: %v", ErrOverloaded, f.cache, f.cause)
	}
	return fmt.Sprintf("levee: cache %q: load: %v", f.cache, f.cause)
}

func (f *failure) Is(target error) bool { return f.overloaded && target == ErrOverloaded }

func (f *failure) Unwrap() error { return f.cause }
