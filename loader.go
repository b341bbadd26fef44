package levee

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/store"
)

// A run is the loading of one batch, in one slot and under one LoadTimeout.
type run[K comparable, V any] struct {
	loaderCall
	cache   *Cache[K, V]
	flights []*flight[K, V]
	rows    []row[V] // by flight; only the loader's goroutine has them
	// abandoned makes the loader's late return wait until its timeout is handled.
	abandoned sync.Once
}

// A row is what the origin said about one key.
type row[V any] struct {
	value    V
	found    bool
	answered bool
	// err is the key's own, or errLoadAgain.
	err error
}

// callLoader runs the loader on this goroutine, and commits what it returns.
func (c *Cache[K, V]) callLoader(flights []*flight[K, V], slot *gate.Slot) {
	r := &run[K, V]{cache: c, flights: flights, rows: make([]row[V], len(flights))}
	r.run, r.slot, r.ids = r, slot, make([]string, len(flights))
	for i, f := range flights {
		f.load.release = store.Unshared
		if r.ids[i] = f.id; f.load.leased {
			r.leases = append(r.leases, f.load.lease)
		}
	}
	began := flights[0].load.began
	c.breaker.Began(r.ids, began)
	c.client.beginLoader(&r.loaderCall, began, c.opts.LoadTimeout)
	defer r.finish() // even if the loader ends the goroutine
	r.load()
}

// call makes one call of a loader, and fills in the rows unless it fails.
func (r *run[K, V]) call(flights []*flight[K, V], rows []row[V]) (err error) {
	c := r.cache
	defer catch(&err) // of the Observer
	ctx, observed := c.observeLoad(&r.loaderCall, flights)
	err = errLoaderEnd
	defer func() { observed(err) }()
	defer catch(&err) // of the loader

	if len(flights) == 1 && c.opts.Load != nil {
		value, err := c.opts.Load(ctx, flights[0].key)
		if err != nil && !c.isNotFound(err) {
			return err
		}
		rows[0] = row[V]{value: value, found: err == nil, answered: true}
		return nil
	}
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	values, err := c.opts.LoadMany(ctx, keys)
	if errors.Is(err, ErrNotFound) { // callers must not take it for absence
		return fmt.Errorf("LoadMany must leave absent keys out, but failed with: %s", err.Error())
	}
	if err == nil {
		c.match(flights, values, rows)
	}
	return err
}

func (c *Cache[K, V]) isNotFound(err error) bool {
	if _, nested := errors.AsType[*failure](err); nested {
		return false
	}
	return errors.Is(err, ErrNotFound) || errors.Is(err, sql.ErrNoRows) || c.opts.IsNotFound != nil && c.opts.IsNotFound(err)
}

// finish ends a run whose loader has returned.
func (r *run[K, V]) finish() {
	c, now := r.cache, r.cache.clock.Now()
	// A loader that watches its deadline can notice it before the overseer does.
	if !c.client.endLoader(&r.loaderCall) || now >= r.deadline {
		r.abandon()
		c.breaker.Returned(r.ids, true)
		r.slot.Release()
		return
	}
	r.slot.Release()
	c.loadTime.Store(int64(now.Sub(r.flights[0].load.began)))
	for i, f := range r.flights {
		switch row := &r.rows[i]; {
		case !row.answered:
			f.load.err = c.loadError(errLoaderEnd)
			r.failedUnchecked(r.ids[i:i+1], errLoaderEnd)
		case row.err == errLoadAgain: //nolint:errorlint // never wrapped
			f.load.err, f.load.release = errLoadAgain, store.Untried
		case row.err != nil:
			f.load.err = c.loadError(row.err)
		default:
			f.load.accept(row.value, !row.found || c.codec.IsNil(row.value))
		}
	}
	c.breaker.Returned(r.ids, false)
	c.limitToReplicaLag(r.flights)
	c.commit(r.flights)
}

// abandon fails the waiters and gives up the leases, at LoadTimeout or Close.
// The slot stays taken: the origin is still busy until the loader returns.
func (r *run[K, V]) abandon() {
	r.abandoned.Do(func() {
		c := r.cache
		c.breaker.Abandoned(r.ids)
		err, outcome := ErrClosed, store.Untried
		if !c.client.closed() {
			cause := fmt.Errorf("no answer within LoadTimeout: %w", context.DeadlineExceeded)
			r.failedUnchecked(r.ids, cause)
			err, outcome = c.loadError(cause), store.TimedOut
		}
		for _, f := range r.flights {
			f.load.err, f.load.release = err, outcome
		}
		c.commit(r.flights)
	})
}

func (c *Cache[K, V]) loadError(err error) error {
	return &failure{cache: c.space.name, cause: err}
}
