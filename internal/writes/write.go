package writes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/leveecache/levee/internal/store"
)

// Write makes a write, or leaves it to the Deferral of ctx. A Clear is also one of the
// cache's indexes, which may have any key cached as absent.
func (n *Namespace) Write(ctx context.Context, kind Kind, names ...string) (err error) {
	switch {
	case n.Hold(ctx, kind, names...):
	case kind == Invalidate:
		err = n.Invalidate(names)
	case kind == MarkStale:
		err = n.writeTogether(map[*Namespace]writeSet{n: {stale: names}})
	case kind == InvalidateTags:
		err = n.invalidateTags(names)
	default:
		err = n.clear(false)
	}
	if kind == Clear {
		for _, index := range *n.indexes.Load() {
			err = cmp.Or(err, index.Write(ctx, Clear))
		}
	}
	return err
}

// writeTogether makes the writes of several caches at once. One that fails keeps no
// other from being made.
func (r *Registry) writeTogether(all map[*Namespace]writeSet) error {
	if len(all) == 0 {
		return nil
	}
	var (
		keys     []keyWrite
		journals sync.WaitGroup
		failures = make([]error, 1+len(all))
		i        int
	)
	for n, w := range all {
		i++
		failure := &failures[i]
		if w.clear { // which covers the tags; the keys still have to be announced
			journals.Go(func() { *failure = n.clear(w.collapsed) })
		} else if len(w.tags) > 0 {
			journals.Go(func() { *failure = n.invalidateTags(w.tags) })
		}
		n.awaitCommits(w.stale)
		keys = append(keys, n.keyWrite(w.ids, store.Drop, store.Dropped), n.keyWrite(w.stale, n.Store.MarkStale, store.MarkedStale))
	}
	failures[0] = r.run(func() error { return r.writeKeys(keys...) })
	journals.Wait()
	if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) == 1 {
		return failures[0]
	}
	return errors.Join(failures...)
}

// awaitCommits comes before a MarkStale. A value that a caller has just been given is
// to stay as the old one, so it must be stored first.
func (n *Namespace) awaitCommits(ids []string) {
	if r := n.Reader(); r != nil {
		for _, id := range ids {
			r.AwaitCommit(id)
		}
	}
}

// A keyWrite is one kind of write to some entries of one cache.
type keyWrite struct {
	cache     *Namespace
	ids       []string
	op        func(id string) store.Op
	applyHere func(id string)

	// failed are the ids for which the outcome is in doubt, in their order, and err is why.
	failed []string
	err    error
}

func (n *Namespace) keyWrite(ids []string, op func(id string) store.Op, event store.Event) keyWrite {
	return keyWrite{cache: n, ids: ids, op: op, applyHere: func(id string) { n.tell(event, id) }}
}

// writeKeys changes entries in Redis, and then in this instance. The order is what
// keeps the old value out of the local tier:
//
//  1. The write is sent.
//  2. A read overtakes it, finds the old value, and keeps it or is about to.
//  3. The write is confirmed, or fails; then Redis is not trusted for the key.
//  4. The local value goes, and reads under way may no longer keep theirs.
func (r *Registry) writeKeys(all ...keyWrite) error {
	if !slices.ContainsFunc(all, func(w keyWrite) bool { return len(w.ids) > Window }) {
		return r.writeAlternateWindows(all, 0)
	}
	other := make(chan error, 1) // Redis works on one window while the instance works on another
	go func() { other <- r.writeAlternateWindows(all, Window) }()
	return cmp.Or(r.writeAlternateWindows(all, 0), <-other)
}

func (r *Registry) writeAlternateWindows(all []keyWrite, done int) (cause error) {
	for ; ; done += 2 * Window {
		var window []keyWrite
		for _, w := range all {
			if len(w.ids) > done {
				w.ids = w.ids[done:min(done+Window, len(w.ids))]
				w.cache.Writes.Add(uint64(len(w.ids)))
				window = append(window, w)
			}
		}
		if len(window) == 0 {
			return cause
		}
		r.Fleet.sendKeys(window)
		for _, w := range window {
			cause = cmp.Or(cause, w.err)
			w.cache.queueReplay(writeSet{ids: w.failed})
			for _, id := range w.ids {
				w.applyHere(id)
			}
		}
	}
}
