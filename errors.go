package levee

import (
	"fmt"
	"maps"
	"slices"

	"github.com/leveecache/levee/internal/errs"
)

var (
	// ErrNotFound says that the origin has no such row. A loader returns it, and
	// so does a read, unless [Options.NotFoundError] is set.
	ErrNotFound = errs.ErrNotFound
	// ErrInvalidKey says that a key was refused before any I/O, for its length,
	// for a NaN in it, or by ValidateKey.
	ErrInvalidKey = errs.ErrInvalidKey
	// ErrNotCached says that GetCached found no value that it may serve.
	ErrNotCached = errs.ErrNotCached
	// ErrOverloaded says that a read was turned away to protect the origin, or
	// would have waited longer than MaxWait.
	ErrOverloaded = errs.ErrOverloaded
	// ErrUnconfirmed says that so far only this instance knows of a write. It
	// keeps trying to tell Redis.
	ErrUnconfirmed = errs.ErrUnconfirmed
	// ErrClosed says that the client has been closed.
	ErrClosed = errs.ErrClosed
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
