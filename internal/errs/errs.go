// Package errs has the errors that several parts of the engine return. Package
// levee exports and documents those that users test for.
package errs

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// See package levee.
var (
	ErrNotFound    = errors.New("levee: not found")
	ErrInvalidKey  = errors.New("levee: invalid key")
	ErrNotCached   = errors.New("levee: not cached")
	ErrOverloaded  = errors.New("levee: overloaded")
	ErrUnconfirmed = errors.New("levee: write not confirmed by Redis")
	ErrClosed      = errors.New("levee: client is closed")
)

// A Failure is a read's error that wraps a loader's. If an outer loader passes
// it on, it is still a failure, even with sql.ErrNoRows somewhere inside.
//
// Its message is made when it is asked for, since that runs the user's code and
// a Failure can be made under a lock.
type Failure struct {
	Cache      string
	Cause      error
	Overloaded bool
}

func (f *Failure) Error() string {
	if f.Overloaded {
		return fmt.Sprintf("%v: cache %q: %v", ErrOverloaded, f.Cache, f.Cause)
	}
	return fmt.Sprintf("levee: cache %q: load: %v", f.Cache, f.Cause)
}

// Is finds ErrOverloaded.
func (f *Failure) Is(target error) bool { return f.Overloaded && target == ErrOverloaded }

func (f *Failure) Unwrap() error { return f.Cause }

// Catch turns a panic in a user's function into an error. It must be deferred.
// The error wraps nothing, so that a panic is never taken for a missing row.
func Catch(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v\n\n%s", r, debug.Stack())
	}
}
