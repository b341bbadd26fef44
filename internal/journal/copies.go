package journal

import (
	"cmp"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// copyEvery is how often a cache that is read restores the copies that are lost.
	copyEvery = 10 * time.Second
	// copyRetry is the pause before copies that were out of reach are sent a Clear again.
	copyRetry = 500 * time.Millisecond
)

// mergeCopies gives some copies an epoch, unless that is zero, and notes what they had.
func (f *Feed) mergeCopies(keys []string, epoch uint64) []store.Op {
	f.mu.Lock()
	ops := f.copyOps(keys, epoch)
	f.mu.Unlock()
	_ = f.store.Do(ops) // each has its own error
	return f.noteCopies(ops)
}

// copyOps needs the Feed's lock.
func (e *epochs) copyOps(keys []string, epoch uint64) []store.Op {
	ops := make([]store.Op, len(keys))
	for i, key := range keys {
		ops[i] = store.MergeEpoch(key, store.EpochCopy{Epoch: epoch, KeyJournal: e.keyJournal})
	}
	return ops
}

func (f *Feed) noteCopies(ops []store.Op) []store.Op {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range ops {
		found := ops[i].EpochCopy()
		f.copied, f.keyJournal = max(f.copied, found.Epoch), f.keyJournal || found.KeyJournal
	}
	return ops
}

// errorOfAll returns nil if any of the copies has answered.
func errorOfAll(copies []store.Op) (err error) {
	for i := range copies {
		if copies[i].Err == nil {
			return nil
		}
		err = cmp.Or(err, copies[i].Err)
	}
	return err
}

func (f *Feed) reachesCopy() bool { return slices.ContainsFunc(f.copies, f.store.Up) }

// confirmByCopies keeps the values that have no tags in use while the journal is away.
// It leaves the first copy alone, whose absence will show that the node was emptied.
func (f *Feed) confirmByCopies() {
	f.mu.Lock()
	far, epoch, askedAt := f.copies[1:], f.head.Epoch, f.store.Clock.Now()
	f.mu.Unlock()
	if errorOfAll(f.mergeCopies(far, epoch)) != nil {
		return
	}
	f.mu.Lock()
	if max(f.head.Epoch, f.copied) == 0 { // the cache is new; its journal takes this epoch over
		f.mu.Unlock()
		epoch = max(f.store.Sequence(far[0]), f.store.Sequence(far[1]))
		if errorOfAll(f.mergeCopies(far, epoch)) != nil {
			return
		}
		f.mu.Lock()
		f.copied = cmp.Or(f.copied, epoch)
	}
	defer f.mu.Unlock()
	u := Update{Stamp: f.head, AskedAt: askedAt}
	if f.copied > f.head.Epoch {
		u.Stamp, u.Anew = store.Stamp{Epoch: f.copied, Sequence: f.copied}, true
	}
	f.apply(u)
}

// copyEpoch brings the copies up to date with the journal's epoch, if that is due. It
// reports false for a reset that has to be made again.
func (f *Feed) copyEpoch(x store.Exchange, epoch uint64) (holds bool) {
	reset := x.Mode == store.Reset
	f.mu.Lock()
	now, current := f.store.Clock.Now(), store.EpochCopy{Epoch: epoch, KeyJournal: f.keyJournal}
	due := f.copies != nil && (reset || len(x.Names) == 0 && (current != f.kept || now.Sub(f.keptAt) >= copyEvery))
	if due {
		f.kept, f.keptAt = current, now
	}
	f.mu.Unlock()
	if reset {
		return f.copyReset(x, epoch)
	}
	if due {
		f.tasks.Go(func() {
			if highest(f.mergeCopies(f.copies, epoch)) > epoch { // the journal may have lost a Clear
				f.Sync()
			}
		})
	}
	return true
}

// copyReset reports whether the epoch of a reset is new. A reset that failed may have left
// it, or a higher one, in the copies, and values may have been loaded under that.
func (f *Feed) copyReset(x store.Exchange, epoch uint64) (isNew bool) {
	copies := f.noteCopies(x.Copies)
	if highest(copies) >= epoch {
		return false
	}
	if epoch != x.Epoch+1 { // the journal was past the one that they were sent
		copies = f.mergeCopies(f.copies, epoch)
	}
	if errorOfAll(copies[1:]) != nil {
		f.tasks.Go(func() { f.copyLater(epoch) })
	}
	return highest(copies) <= epoch
}

// copyLater ends when a far copy has the epoch of a reset, or there is a later one.
func (f *Feed) copyLater(epoch uint64) {
	for f.tasks.Sleep(tasks.Spread(copyRetry)) {
		f.mu.Lock()
		latest := f.kept.Epoch
		f.mu.Unlock()
		if latest != epoch {
			return
		}
		copies := f.mergeCopies(f.copies[1:], epoch)
		if highest(copies) > epoch {
			f.Reset()
		}
		if errorOfAll(copies) == nil {
			return
		}
	}
}

func highest(copies []store.Op) (epoch uint64) {
	for i := range copies {
		epoch = max(epoch, copies[i].EpochCopy().Epoch)
	}
	return epoch
}

// NoteKeyJournal has the copies tell that the cache has a journal of keys. It comes
// before Follow.
func (f *Feed) NoteKeyJournal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keyJournal = true
}

// LacksKeyJournal reports whether the copies show that no instance of the cache
// has a journal of keys.
func (f *Feed) LacksKeyJournal() bool {
	f.mergeCopies(f.copies, 0)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.copied != 0 && !f.keyJournal
}
