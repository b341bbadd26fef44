package flight

import (
	"strings"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/writes"
)

func (t *Table) followJournals() {
	if t.ReplicaLag > 0 {
		t.written = journal.NewLedger(t.Store, t.Names.Keys, t.Tasks)
	}
	if !t.Fleet.Shared() {
		return
	}
	every := journal.VerifyEvery(t.MaxAge)
	if t.written != nil {
		t.written.Follow(t.Ctx, every, nil)
	}
	t.Tags.Follow(t.Ctx, every, func(epoch uint64) {
		if t.endless.Load() { // Redis would keep for ever what a Clear has made invalid
			t.Tasks.Go(func() {
				if err := t.Store.Sweep(t.Ctx, t.Names, epoch); err != nil {
					t.Warn("cleared entries were not all deleted", err)
				}
			})
		}
	})
}

// ApplyEvent implements [writes.Reader].
func (t *Table) ApplyEvent(event store.Event, id string) {
	switch {
	case id == t.Names.Tags:
		t.Tags.Sync()
	case !strings.HasPrefix(id, t.Names.Entries):
	case event == store.Released:
		s := t.shardOf(id)
		t.locked(s, func(fx *effects) {
			if f := s.loads[id]; f != nil {
				f.leaseEnded(fx)
			}
		})
	case event == writes.Announced:
		t.noteWritten(id)
	case event == store.Dropped, event == store.MarkedStale:
		t.applyWrite(id, event == store.MarkedStale, func() {})
	}
}

// noteWritten tells the mirrors of the journal of written keys, ahead of Redis.
func (t *Table) noteWritten(id string) {
	if t.Bloom != nil {
		t.Bloom.Add(bloom.HashString(t.KeyText(id)))
	}
	if t.written != nil {
		t.written.Note(strings.Clone(t.KeyText(id)))
	}
}

// applyWrite takes the key's value out of the local tier, or if soft only ends its
// freshness, and keeps its flights from putting an older one there. Then it calls
// then, under the same lock.
func (t *Table) applyWrite(id string, soft bool, then func()) {
	t.noteWritten(id)
	t.Loader.Breaker.Written(id)
	s := t.shardOf(id)
	t.locked(s, func(fx *effects) {
		s.written = s.tick()
		if e := t.findLocal(id); e != nil && soft {
			expired := t.Values.CopyEntry(e)
			expired.FreshUntil = min(e.FreshUntil, t.clock.Now())
			expired.Checked.Store(e.Checked.Load())
			t.Local.Put(expired)
		} else if e != nil {
			t.Local.Remove(id)
		}
		if !soft {
			for w := range s.fallbacks[id] {
				w.fallback.Entry = nil
			}
		}
		for _, f := range [...]*flight{s.reads[id], s.loads[id]} {
			if f != nil {
				f.noteWrite(soft, fx)
			}
		}
		then()
	})
}

// DropLocalState implements [writes.Reader].
func (t *Table) DropLocalState() {
	t.Tags.DropLocalState()
	if t.Tags.Sync(); t.Bloom != nil {
		t.Bloom.Verify()
	}
}

// BloomRejects reports whether the filter is sure that there is no such row. It
// cannot be for a key whose announcement is still to be replayed.
func (t *Table) BloomRejects(id []byte, now mono.Time) bool {
	// In this order, because a replay adds its key and then leaves the queue.
	return t.Bloom != nil && (t.PendingReplays() == 0 || !t.Distrusts(string(id))) &&
		t.Bloom.Rejects(bloom.Hash(id[len(t.Names.Entries):]), now) && !t.Closed()
}

// announceHidden adds to the filter a row that it had rejected.
func (t *Table) announceHidden(id string, fx *effects) {
	t.meters.Unannounced.Add(1)
	fx.sends = append(fx.sends, store.Announce(t.Names.Keys, []string{t.KeyText(id)}))
	t.Bloom.Add(bloom.HashString(t.KeyText(id)))
	t.Bloom.Suspect()
}
