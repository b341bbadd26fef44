package flight

import (
	"context"
	"strings"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/writes"
)

func (t *Table) followJournals() {
	if t.ReplicaLag > 0 {
		t.written = journal.NewLedger(t.NewKeyFeed())
	}
	if !t.Fleet.Shared() {
		return
	}
	if t.written != nil {
		t.written.Follow(0, nil)
	}
	t.Tags.Follow(t.tagsNeededFor(), func(epoch uint64) {
		if t.endless.Load() { // Redis would keep for ever what a Clear has made invalid
			t.Tasks.Go(func() {
				if err := t.Store.Sweep(t.Ctx, t.Names, epoch); err != nil {
					t.Warn("cleared entries were not all deleted", err)
				}
			})
		}
	})
}

// tagsNeededFor returns the age at which an invalidated tag concerns no value that
// is left, or zero if there is none. It is doubled for a deploy that raises the TTL.
func (t *Table) tagsNeededFor() time.Duration {
	const year = 365 * 24 * time.Hour
	if t.VariesTTL || max(t.TTL, t.Policy.KeepFor(), t.Loader.Timeout) > year {
		return 0
	}
	return 2 * (t.TTL + t.Policy.KeepFor() + t.Loader.Timeout + t.ReplicaLag)
}

// ApplyEvent implements [writes.Reader].
func (t *Table) ApplyEvent(event store.Event, id string) {
	switch {
	case t.Bloom != nil && id == t.Bloom.Names.Bloom:
		t.Bloom.Maintain()
	case t.Bloom != nil && event == writes.Unannounced:
		t.Bloom.Discard()
	case !strings.HasPrefix(id, t.Names.Entries):
	case event == store.Released:
		key := cached.KeyFor(id)
		s := t.shardOf(&key)
		t.locked(s, func(fx *effects) {
			if f := s.loads.find(&key); f != nil {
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
		t.written.Note(t.KeyText(id))
	}
}

// applyWrite takes the key's value out of the local tier, or if soft only ends its
// freshness, and keeps its flights from putting an older one there. Then it calls
// then, under the same lock.
func (t *Table) applyWrite(id string, soft bool, then func()) {
	t.noteWritten(id)
	t.Loader.Breaker.Written(id)
	key := cached.KeyFor(id)
	s := t.shardOf(&key)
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
		for _, f := range [...]*flight{s.reads.find(&key), s.loads.find(&key)} {
			if f != nil {
				f.noteWrite(soft, fx)
			}
		}
		then()
	})
}

// BloomRejects reports whether the filter is sure that there is no such row. It
// cannot be for a key whose announcement is still to be replayed.
func (t *Table) BloomRejects(ctx context.Context, id []byte, now mono.Time) bool {
	// In this order, because a replay adds its key and then leaves the queue.
	return t.Bloom != nil && (t.PendingReplays() == 0 || !t.Distrusts(string(id))) &&
		t.Bloom.Rejects(ctx, bloom.Hash(id[len(t.Names.Entries):]), now) && !t.Closed()
}

// announceHidden adds to the filter a row that it had rejected.
func (t *Table) announceHidden(id string, fx *effects) {
	t.meters.Unannounced.Add(1)
	fx.sends = append(fx.sends, store.Announce(t.Names.Keys, []string{t.KeyText(id)}))
	t.Bloom.Add(bloom.HashString(t.KeyText(id)))
	t.Bloom.Suspect()
}
