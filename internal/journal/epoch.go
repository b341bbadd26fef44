package journal

import (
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
