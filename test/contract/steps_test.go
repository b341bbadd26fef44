package contract_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

var errOrigin = errors.New("the origin is down")

const (
	// hot is the key that most tests are about, and missing has no row.
	hot     int64 = 1
	missing int64 = -1
	// absent stands for "not found" where a version is expected.
	absent int64 = -1
)

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fails(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got the error %v, want %v", err, want)
	}
}

func (w *world) mentions(err error, word string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), word) {
		w.Fatalf("got the error %v, want one that mentions %q", err, word)
	}
}

func equal[T any](w *world, what string, got, want T) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (w *world) eventually(what string, condition func() bool) {
	w.Helper()
	fleettest.Eventually(w, what, condition)
}

func receive[T any](w *world, what string, from <-chan T) T {
	w.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(3 * fleettest.Patience):
		w.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// A result is what a read returned.
type result struct {
	id  int64
	row row
	err error
}

// is checks that a read gave its row at a version, or absent.
func (w *world) is(r result, version int64) {
	w.Helper()
	if version == absent {
		w.fails(r.err, levee.ErrNotFound)
		return
	}
	w.ok(r.err)
	equal(w, "the row", r.row, fleettest.RowOf(r.id, version))
}

// isEither checks a read that overlapped the write of version 2, and so may see
// it or not.
func (w *world) isEither(r result, before int64) {
	w.Helper()
	if r.row.Version == 2 {
		before = 2
	}
	w.is(r, before)
}

// A path is a way to read a row, which is at first at a version or absent.
type path struct {
	name        string
	id, version int64
	many        bool
}

var (
	byGet     = path{name: "Get", id: hot, version: 1}
	byGetMany = path{name: "GetMany", id: hot, version: 1, many: true}
	notFound  = path{name: "not-found", id: missing, version: absent}
)

func (p path) read(ctx context.Context, c *rowCache) result {
	if !p.many {
		value, err := c.Get(ctx, p.id)
		return result{p.id, value, err}
	}
	values, err := c.GetMany(ctx, []int64{p.id})
	value, found := values[p.id]
	if err == nil && !found {
		err = levee.ErrNotFound
	}
	return result{p.id, value, err}
}

func (w *world) eachPath(body func(*world, path)) {
	for _, p := range []path{byGet, byGetMany, notFound} {
		w.step(p.name, func(w *world) { body(w, p) })
	}
}

func (w *world) get(c *rowCache, id int64) result { return path{id: id}.read(w.Context(), c) }

func (w *world) getCached(c *rowCache, id int64) result {
	value, err := c.GetCached(w.Context(), id)
	return result{id, value, err}
}

func (w *world) lookup(c *rowCache) levee.Entry[row] {
	w.Helper()
	entry, err := c.Lookup(w.Context(), hot)
	w.ok(err)
	return entry
}

// reaches waits until a cache serves a row at a version.
func (w *world) reaches(c *rowCache, id, version int64) {
	w.Helper()
	w.eventually("the instance has the new row", func() bool { return w.get(c, id).row.Version == version })
}

// begin starts a read in the background.
func (p path) begin(ctx context.Context, c *rowCache) <-chan result {
	done := make(chan result, 1)
	go func() { done <- p.read(ctx, c) }()
	return done
}

func (w *world) await(read <-chan result) result {
	w.Helper()
	return receive(w, "a read to return", read)
}

// join starts n reads of a cold key, and returns once all of them wait for the
// load that is under way, in this instance or another.
func (w *world) join(c *rowCache, p path, n int) (reads []<-chan result) {
	w.Helper()
	waiting := func() int { s := c.Stats(); return int(s.Joined + s.LeaseWaits) }
	before := waiting()
	for _, upTo := range []int{1, n} { // the first finds the lease, and the rest find the first
		for len(reads) < upTo {
			reads = append(reads, p.begin(w.Context(), c))
		}
		w.eventually("the callers wait", func() bool { return waiting() >= before+upTo })
	}
	return reads
}

// A heldLoad is a loader call that has read its rows. It returns what it is sent.
type heldLoad chan<- error

// holdLoads holds each call of an origin, until its hook is replaced. The
// function that it returns waits for the next call.
func (w *world) holdLoads(origin *fleettest.Origin) (next func() heldLoad) {
	calls := make(chan heldLoad, tableRows)
	origin.SetHook(func(ctx context.Context, _ []int64) error {
		outcome := make(chan error, 1)
		calls <- outcome
		select {
		case err := <-outcome:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return func() heldLoad { w.Helper(); return receive(w, "a load to begin", calls) }
}

// holdLoad starts a read and holds its load. Later loads are not held.
func (w *world) holdLoad(origin *fleettest.Origin, c *rowCache, p path) (<-chan result, heldLoad) {
	w.Helper()
	next := w.holdLoads(origin)
	read := p.begin(w.Context(), c)
	load := next()
	origin.SetHook(nil)
	return read, load
}

// holdRefresh caches the hot row, marks it stale, and holds its refresh. The
// cache must be in the mode RefreshInBackground.
func (w *world) holdRefresh(origin *fleettest.Origin, c *rowCache) heldLoad {
	w.Helper()
	w.is(w.get(c, hot), 1)
	w.ok(c.MarkStale(w.Context(), hot))
	read, load := w.holdLoad(origin, c, byGet)
	w.is(w.await(read), 1)
	return load
}

func failing(context.Context, []int64) error { return errOrigin }

// span returns the ids from first up to end.
func span(first, end int64) (ids []int64) {
	for id := first; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}

var modes = map[string]levee.ExpiryMode{
	"Wait": levee.Wait, "RefreshInline": levee.RefreshInline, "RefreshInBackground": levee.RefreshInBackground,
}
