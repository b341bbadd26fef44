package fleettest

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee"
)

// A Row is what an Origin holds. Version grows with each Write.
type Row struct {
	ID      int64
	Version int64
	Labels  []string
}

// An Origin is a table in memory that counts its loads.
type Origin struct {
	mu            sync.Mutex
	versions      map[int64]int64
	version       int64
	hook          Hook
	calls         int
	loads         map[int64]int
	running, peak int
}

// A Hook runs in each loader call, after the rows have been read. It can block
// to hold the call, and its error fails the call.
type Hook func(ctx context.Context, ids []int64) error

// NewOrigin returns an Origin with the rows 0 to rows-1, at version 1.
func NewOrigin(rows int) *Origin {
	o := &Origin{versions: make(map[int64]int64, rows), version: 1, loads: map[int64]int{}}
	for id := range int64(rows) {
		o.versions[id] = 1
	}
	return o
}

// RowOf returns a row as it is at a version.
func RowOf(id, version int64) Row {
	return Row{ID: id, Version: version, Labels: []string{fmt.Sprintf("%d@%d", id, version)}}
}

// Write inserts or updates a row, and returns it.
func (o *Origin) Write(id int64) Row {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.version++
	o.versions[id] = o.version
	return RowOf(id, o.version)
}

// Delete removes a row.
func (o *Origin) Delete(id int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.versions, id)
}

// SetHook replaces the hook. It may be nil.
func (o *Origin) SetHook(hook Hook) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hook = hook
}

// HoldLoad starts a read, and holds its load after the row has been read. The
// function that it returns lets the load go, and waits for the read.
func (o *Origin) HoldLoad(tb testing.TB, read func()) (finish func()) {
	tb.Helper()
	loading, resume := make(chan struct{}), make(chan struct{})
	o.SetHook(func(ctx context.Context, _ []int64) error {
		o.SetHook(nil)
		close(loading)
		select {
		case <-resume:
		case <-ctx.Done():
		}
		return nil
	})
	var reading sync.WaitGroup
	reading.Go(read)
	select {
	case <-loading:
	case <-time.After(Patience):
		tb.Fatal("the read loaded nothing")
	}
	return func() {
		close(resume)
		reading.Wait()
	}
}

// Delay is a Hook that makes each call take d.
func Delay(d time.Duration) Hook {
	return func(ctx context.Context, _ []int64) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Load is a loader of one row.
func (o *Origin) Load(ctx context.Context, id int64) (Row, error) {
	rows, err := o.LoadMany(ctx, []int64{id})
	if row, ok := rows[id]; ok || err != nil {
		return row, err
	}
	return Row{}, levee.ErrNotFound
}

// LoadMany is a loader of many rows.
func (o *Origin) LoadMany(ctx context.Context, ids []int64) (map[int64]Row, error) {
	rows := make(map[int64]Row, len(ids))
	o.mu.Lock()
	o.calls++
	o.running++
	o.peak = max(o.peak, o.running)
	for _, id := range ids {
		o.loads[id]++
		if version, ok := o.versions[id]; ok {
			rows[id] = RowOf(id, version)
		}
	}
	hook := o.hook
	o.mu.Unlock()
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.running--
	}()
	if hook != nil {
		if err := hook(ctx, ids); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Keys yields the ids that exist when it is called.
func (o *Origin) Keys(context.Context) iter.Seq2[int64, error] {
	o.mu.Lock()
	defer o.mu.Unlock()
	return Stream(slices.Collect(maps.Keys(o.versions))...)
}

// Calls returns the number of loader calls so far.
func (o *Origin) Calls() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.calls
}

// Loads returns how often a row has been asked for.
func (o *Origin) Loads(id int64) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.loads[id]
}

// KeysLoaded returns how often any row has been asked for.
func (o *Origin) KeysLoaded() (total int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range o.loads {
		total += n
	}
	return total
}

// Peak returns the most loader calls that have run at once.
func (o *Origin) Peak() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.peak
}
