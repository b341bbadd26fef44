package flight

import (
	"cmp"
	"context"
	"slices"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/writes"
)

// A direct read is one under SetBypass, or of what a deferred write covers. It waits
// for a load slot as a flight does, but its load is its caller's alone, takes no lease
// and stores nothing.

// cover returns how a request differs because of SetBypass and deferred writes. e is
// the local tier's entry, or nil.
func (t *Table) cover(ctx context.Context, id []byte, e *cached.Entry) Want {
	var tags []string
	if e != nil && t.holds(e) {
		tags = e.Tags
	}
	switch cover := t.Cover(ctx, string(id), tags); {
	case cover == writes.Covered:
		return Direct
	case cover == writes.DependsOnTags && t.Tagged:
		return directIfTagged
	}
	return 0
}

// fetchDiverted is fetch for a Caller that may have direct requests.
func (t *Table) fetchDiverted(ctx context.Context, c *Caller) {
	t.fetchUncovered(ctx, c)
	var direct []*waiter
	for i := range c.waiters {
		switch w := &c.waiters[i]; {
		case w.Want&Direct == 0:
		case w.Want&CachedOnly != 0:
			w.Answer = Answer{Err: errs.ErrNotCached}
		default:
			direct = append(direct, w)
		}
	}
	if len(direct) > 0 {
		t.fetchDirect(ctx, t.WithDeferralOf(cmp.Or(c.values, context.Background()), ctx), direct)
	}
}

// fetchUncovered answers the requests that are not direct. One that depends on its
// value's tags becomes direct, unless a fresh value is cached that has no held tag.
func (t *Table) fetchUncovered(ctx context.Context, c *Caller) {
	var uncovered *Caller
	for i := range c.waiters {
		if r := c.waiters[i].Request; r.Want&Direct == 0 {
			if r.Index = int32(i); r.Want&directIfTagged != 0 {
				r.Want |= CachedOnly
			}
			uncovered = t.Add(uncovered, r)
		}
	}
	if uncovered == nil {
		return
	}
	defer t.Release(uncovered)
	uncovered.values = c.values
	t.fetch(ctx, uncovered)
	for i := range uncovered.Len() {
		r, a := uncovered.At(i)
		w := &c.waiters[r.Index]
		if w.Answer = *a; w.Want&directIfTagged == 0 || ctx.Err() != nil {
			continue
		}
		if a.Entry == nil || a.Stale && w.Want&CachedOnly == 0 || t.Cover(ctx, w.Key.ID, a.Entry.Tags) == writes.Covered {
			w.Want |= Direct
		}
	}
}

// fetchDirect answers waiters by loads whose context has the given values.
func (t *Table) fetchDirect(ctx, values context.Context, waiters []*waiter) {
	nested, size := waiters[0].Loader, t.MaxBatch
	if nested != nil {
		nested.Slot.Idle(1)
		defer nested.Slot.Idle(-1)
	}
	var keys []*cached.Key
	answers := make(map[string]Answer, len(waiters))
	for _, w := range waiters {
		if _, again := answers[w.Key.ID]; again {
			continue
		}
		cycle := t.Loader.Await(nested, w.Key.ID)
		defer t.Loader.StopAwaiting(nested, w.Key.ID)
		if answers[w.Key.ID] = (Answer{Err: errCycle}); cycle != loader.TrueCycle {
			keys = append(keys, w.Key)
		}
		if cycle == loader.MergedCycle { // only loads of single keys show whether it is true
			size = 1
		}
	}
	for ; len(keys) > 0; size = (size + 1) / 2 {
		size = min(size, len(keys))
		var loads []*directLoad
		for keys := range slices.Chunk(keys, size) {
			loads = append(loads, t.startDirect(ctx, values, keys, nested))
		}
		keys = nil
		for _, d := range loads {
			keys = append(keys, d.await(ctx, answers)...)
		}
	}
	for _, w := range waiters {
		w.Answer = answers[w.Key.ID]
	}
}

// A directLoad is one call of the loader for one caller.
type directLoad struct {
	table  *Table
	ticket *gate.Ticket[*flight]
	run    loader.Run
	done   chan struct{}
	// Once it is done, it has rows or an error.
	rows []loader.Row
	err  error
}

func (t *Table) startDirect(ctx, values context.Context, keys []*cached.Key, nested *loader.Run) *directLoad {
	d := &directLoad{table: t, done: make(chan struct{})}
	d.run.Keys, d.run.Values, d.run.Callers = keys, values, []context.Context{ctx}
	for _, key := range keys {
		d.run.IDs = append(d.run.IDs, key.ID)
	}
	// The cache has one queue, of flights. This one only stands for d there.
	d.ticket = &gate.Ticket[*flight]{Job: &flight{load: &load{direct: d}}, MaxBatch: 1, Urgent: true}
	if nested != nil {
		t.queue.Promote(d.ticket, nested.Slot)
	}
	switch {
	case ctx.Err() != nil:
	case t.Overload.Load():
		d.shed(gate.ErrQueueFull)
	default:
		t.queue.Push(d.ticket)
	}
	return d
}

func (d *directLoad) load(slot *gate.Slot) {
	d.run.Slot, d.run.Began = slot, d.table.clock.Now()
	d.table.directLoader.Run(&d.run, d)
}

// Loaded implements [loader.Owner].
func (d *directLoad) Loaded(rows []loader.Row, err error) {
	if d.rows = rows; err != nil {
		d.err = &errs.Failure{Cache: d.table.Name, Cause: err}
	}
	close(d.done)
}

func (d *directLoad) shed(cause error) {
	d.table.meters.Refused.Add(uint64(len(d.run.Keys)))
	d.err = &errs.Failure{Cache: d.table.Name, Cause: cause, Overloaded: true}
	close(d.done)
}

// await adds the load's answers. It returns the keys to load again in smaller batches.
func (d *directLoad) await(ctx context.Context, answers map[string]Answer) (again []*cached.Key) {
	t := d.table
	var err error
	select {
	case <-d.done:
		err = d.err
	case <-ctx.Done():
		t.queue.Cancel(d.ticket)
		err = ctx.Err()
	}
	if t.Closed() {
		err = errs.ErrClosed
	}
	for i, key := range d.run.Keys {
		switch {
		case err != nil:
			answers[key.ID] = Answer{Err: err}
		case d.rows[i].Err == loader.ErrLoadAgain: //nolint:errorlint // it comes unwrapped
			again = append(again, key)
		default:
			answers[key.ID] = d.answer(d.rows[i])
		}
	}
	return again
}

// answer gives a row the form that every tier would.
func (d *directLoad) answer(row loader.Row) Answer {
	r := result{began: d.run.Began}
	if row.Err != nil {
		r.reject(row.Err, d.table.Name)
	} else {
		_ = d.table.encode(&r, row.Entry) // what fails the read is in the result
	}
	if r.err != nil {
		return Answer{Err: r.err}
	}
	return Answer{Entry: r.entry, Row: r.entry.Row, Source: FromOrigin}
}
