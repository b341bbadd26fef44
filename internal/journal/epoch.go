package journal

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// A new epoch of the tag journal clears its cache. So that losing one key or one
// master does not, the epoch has copies, and a journal that is lost is made again
// with the epoch that it had. It has then forgotten every tag, which is safe.
//
// Other languages clear a cache by deleting that journal and saying so in a message.
// It is the message that tells their Clear from an eviction.

const (
	// copyEvery is how often a cache that is read restores the copies that are lost.
	copyEvery = 10 * time.Second
	// fleetAnswersIn is the time that others get to repair a journal.
	fleetAnswersIn = 200 * time.Millisecond
	// messageFollowsIn is the longest time from a foreign deletion to its message.
	messageFollowsIn = time.Minute
)

// epochs is the part of a Feed that keeps a tag journal's epoch.
type epochs struct {
	copies []string // nil for a journal of keys
	// copied is the highest epoch that has been found in a copy.
	copied uint64
	// kept is what the copies were given at keptAt.
	kept   store.EpochCopy
	keptAt mono.Time
	// keyJournal says that the cache has a journal of keys, which the copies also tell.
	keyJournal bool

	// When the journal was last read, messages were last missed, a foreign one was last
	// heard, and this instance last repaired the journal.
	seenAt, missedAt, foreignAt, repairedAt mono.Time
	// clearDue says that a repair has undone a foreign Clear.
	clearDue bool
}

// A lossCase is what is known when a tag journal is found missing.
type lossCase struct {
	// own is the epoch that the instance knew, and copied the highest in a copy.
	own, copied uint64
	// These say what the instance has heard since it last read the journal: a foreign
	// message about it, or every message.
	foreign, listened bool
	// neighbour says that the copy in the journal's own slot is still there.
	neighbour bool
	// asked says that the fleet has had its time to repair it.
	asked bool
}

// decideLoss returns the epoch for a missing journal, or zero for a new one. With
// ask, an instance that has listened may know better.
func decideLoss(c lossCase) (epoch uint64, ask bool) {
	switch {
	case c.foreign:
		return 0, false
	case c.listened:
		return max(c.own, c.copied), false
	case c.neighbour: // an eviction and a Clear look the same
		return 0, !c.asked
	case c.copied != 0: // the node has lost more than the journal
		return max(c.own, c.copied), false
	}
	return 0, false
}

// Missed says that messages may have been lost.
func (f *Feed) Missed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.missedAt = f.store.Clock.Now()
}

func (e *epochs) noteForeignWrite(now mono.Time) {
	if e.foreignAt = now; now.Sub(e.repairedAt) < messageFollowsIn {
		e.clearDue, e.repairedAt = true, 0
	}
}

// visit makes an exchange. If a tag journal is missing it makes that again, and if
// it is out of reach, has the copies confirm the epoch.
func (f *Feed) visit(x store.Exchange) (store.Page, error) {
	copies := sync.OnceValue(func() []store.Op { return f.mergeCopies(f.copies, 0) })
	if x.Mode == store.Look && x.Epoch == 0 && len(x.Names) == 0 { // which saves a new cache a round trip
		f.tasks.Go(func() { copies() })
	}
	page, err := f.store.Exchange(f.key, x)
	for asked := false; err == nil && page.Stamp.Epoch == 0; asked = true {
		var ask bool
		if x, ask = f.repairOf(x, copies(), asked); ask {
			f.store.Send(store.Publish(f.key))
			time.Sleep(fleetAnswersIn)
		}
		page, err = f.store.Exchange(f.key, x)
	}
	if err != nil && x.Mode == store.Look && len(x.Names) == 0 {
		f.confirmByCopies()
	}
	return page, err
}

// repairOf returns the exchange that makes a missing journal, unless it is to ask first.
func (f *Feed) repairOf(x store.Exchange, copies []store.Op, asked bool) (_ store.Exchange, ask bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	epoch, ask := decideLoss(lossCase{
		own: f.head.Epoch, copied: f.copied, neighbour: copies[0].Err != nil || copies[0].EpochCopy().Epoch != 0, asked: asked,
		foreign: f.foreignAt > f.seenAt, listened: f.follower.Apply != nil && f.missedAt < f.seenAt && f.store.Subscribed(),
	})
	if ask {
		return x, true
	}
	if f.keptAt = 0; epoch != 0 {
		f.repairedAt = f.store.Clock.Now()
	}
	x.Mode, x.Epoch, x.Known = store.Make, epoch, max(x.Known, x.Epoch, f.copied)
	return x, false
}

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
// waits for them only after a reset, which holds unless they have a higher epoch. They
// have that of a reset already, unless another write has reached the journal first.
func (f *Feed) copyEpoch(x store.Exchange, epoch uint64) (holds bool, err error) {
	reset := x.Mode == store.Reset
	f.mu.Lock()
	now, current := f.store.Clock.Now(), store.EpochCopy{Epoch: epoch, KeyJournal: f.keyJournal}
	due := f.copies != nil && (reset || len(x.Names) == 0 && (current != f.kept || now.Sub(f.keptAt) >= copyEvery))
	if due {
		f.kept, f.keptAt = current, now
	}
	f.mu.Unlock()
	judge := func(copies []store.Op) (holds bool, err error) {
		return !slices.ContainsFunc(copies, func(op store.Op) bool { return op.EpochCopy().Epoch > epoch }), errorOfAll(copies[1:])
	}
	switch {
	case reset && epoch == x.Epoch+1:
		return judge(f.noteCopies(x.Copies))
	case reset:
		return judge(f.mergeCopies(f.copies, epoch))
	case due:
		f.tasks.Go(func() {
			if holds, _ := judge(f.mergeCopies(f.copies, epoch)); !holds { // the journal may have lost a Clear
				f.Sync()
			}
		})
	}
	return true, nil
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
