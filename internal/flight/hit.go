package flight

import (
	"context"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/writes"
)

// A HitCheck is the part of a Table that a local hit needs. It is one call, since the
// compiler does not inline this module's methods into a user's generic code.
type HitCheck struct {
	Clock  mono.Clock
	tags   *journal.Ledger
	runner *loader.Runner
	cache  *writes.Namespace
	hits   *meter.Counter
}

// HitCheck returns the Table's.
func (t *Table) HitCheck() HitCheck {
	return HitCheck{t.clock, t.Tags, t.Loader.Runner, t.Namespace, &t.meters.LocalHits}
}

// Hit reports whether an entry of the local tier is all that a read needs. If so it
// counts the read, and now and then asks for a sample of its key.
func (h *HitCheck) Hit(ctx context.Context, e *cached.Entry) (hit, sample bool) {
	if int64(h.Clock.Now()) >= e.HitUntil.Load() || e.Checked.Load() != h.tags.Version() || h.runner.RunOf(ctx) != nil ||
		h.cache.Diversions.MayCover(e) && h.cache.Cover(ctx, e.Key.ID, e.Tags) == writes.Covered {
		return false, false
	}
	return true, h.hits.Add(1)
}
