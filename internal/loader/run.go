// Package loader calls users' loaders. It gives each call its context and timeout,
// turns panics into errors, tells a bad key from a failing origin, and finds
// loaders that wait for each other.
package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/list"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

var (
	// ErrLoadAgain is the error of a key that its call has not settled. The key's
	// next load is in a smaller batch.
	ErrLoadAgain = errors.New("the key has to be loaded again")
	// ErrTimeout is the error of a Run that is abandoned at LoadTimeout.
	ErrTimeout = fmt.Errorf("no answer within LoadTimeout: %w", context.DeadlineExceeded)

	errGoexit = errors.New("the loader ended its goroutine")
)

// A Loader calls the loader of one cache.
type Loader struct {
	*Runner
	// Load makes one call, and gives each key a row unless it fails.
	Load    func(ctx context.Context, keys []*cached.Key, rows []Row) error
	Timeout time.Duration
	Breaker *gate.Breaker
	Meters  *meter.Cache
	Warn    func(what string, err error)
	// Observe may be nil. It is levee.Observer's LoadStarted.
	Observe func(ctx context.Context, keys int, callers []context.Context) (context.Context, func(error))

	good   goodKeys
	bursts bursts
}

// A Row is what the origin said about one key: an error, or an entry with the
// value as the loader returned it.
type Row struct {
	Entry *cached.Entry
	Err   error
}

// A Run is the loading of one batch, in one slot and under one LoadTimeout. It is
// also the loader's context.
type Run struct {
	Keys   []*cached.Key
	IDs    []string // of the Keys
	Slot   *gate.Slot
	Began  mono.Time
	Leases []store.Lease // to renew
	// Callers are for Observe. Refreshes counts the keys that nobody waits for.
	Callers   []context.Context
	Refreshes int
	// Values, unless it is nil, has the values of the loader's context.
	Values context.Context

	loader *Loader
	owner  Owner
	rows   []Row // only the loader's goroutine has them
	oneRow [1]Row
	// abandoned makes the loader's late return wait until its timeout is handled.
	abandoned sync.Once

	// ctx is made when the loader first asks for it, since it costs a timer.
	ctx               atomic.Pointer[cancelable]
	place             list.Node[*Run]
	deadline, renewAt mono.Time
	ended             atomic.Bool
	nesting
}

// An Owner is told once how a Run has ended: with a row for each key, or with
// ErrTimeout or errs.ErrClosed.
type Owner interface {
	Loaded(rows []Row, err error)
}

// Run calls the loader on this goroutine, and releases the slot when it returns.
func (l *Loader) Run(r *Run, owner Owner) {
	if r.loader, r.owner, r.rows = l, owner, r.oneRow[:]; len(r.Keys) > 1 {
		r.rows = make([]Row, len(r.Keys))
	}
	l.Breaker.Began(r.IDs, r.Began)
	r.Slot.Begin(r.Began)
	l.begin(r)
	defer r.finish() // even if the loader ends the goroutine
	r.load()
}

// call makes one call of the loader, and counts it.
func (r *Run) call(keys []*cached.Key, rows []Row) (err error) {
	l, start := r.loader, r.loader.Clock.Now()
	l.Meters.Loads.Add(1)
	l.Meters.KeysLoaded.Add(uint64(len(keys)))
	l.watchBurst()
	l.Meters.Refreshes.Add(uint64(r.Refreshes))
	if len(keys) > 1 {
		l.Meters.MergedLoads.Add(uint64(len(keys)))
	}
	defer func() {
		if err != nil {
			clear(rows)
		}
	}()
	defer errs.Catch(&err) // of the Observer
	ctx, observed := context.Context(r), func(error) {}
	if l.Observe != nil {
		ctx, observed = l.Observe(r, len(keys), r.Callers)
	}
	defer func() {
		if l.Meters.LoadTimes.Observe(l.Clock.Now().Sub(start)); err != nil {
			l.Meters.LoadErrors.Add(1)
		}
		if observed != nil {
			observed(err)
		}
	}()
	defer errs.Catch(&err) // of the loader
	err = errGoexit        // stays if Load never returns
	return l.Load(ctx, keys, rows)
}

// finish ends a Run whose loader has returned.
func (r *Run) finish() {
	// A loader that watches its deadline can notice it before the Runner does.
	late := !r.loader.end(r) || r.expired()
	if late {
		r.abandon()
	} else if slices.Contains(r.rows, Row{}) {
		r.failRest(errGoexit)
		r.failedUnchecked(errGoexit)
	}
	r.loader.Breaker.Returned(r.IDs, late)
	if r.Slot.Release(); !late {
		r.owner.Loaded(r.rows, nil)
	}
}

// abandon tells the owner at LoadTimeout or Close. The slot stays taken: the
// origin is still busy until the loader returns.
func (r *Run) abandon() {
	r.abandoned.Do(func() {
		r.loader.Breaker.Abandoned(r.IDs)
		r.Slot.Abandon()
		err := errs.ErrClosed
		if r.loader.Ctx.Err() == nil {
			err = ErrTimeout
			r.failedUnchecked(err)
		}
		r.owner.Loaded(nil, err)
	})
}
