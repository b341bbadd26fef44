package journal

import (
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// spreadOver leaves part of the grace for the last reloads, and for a late check.
const spreadOver = store.TagGrace * 3 / 4

// A surplus is a store.Surplus, with the times of Since and of the latest write.
type surplus struct {
	store.Surplus
	since, latest mono.Time
}

// FreshUntil returns when a value with tags has to be loaded again, because the
// journal is about to forget a write after its stamp. That would invalidate all such
// values at once, so each key has its own time before then.
func (v *View) FreshUntil(stamp store.Stamp, key string) mono.Time {
	s := v.surplus
	if stamp.Sequence >= s.Newest {
		return mono.Never
	}
	// Names have become too many at about the pace at which they were written.
	after := time.Duration(max(stamp.Sequence, s.Oldest)-s.Oldest) * time.Microsecond
	share := float64(xxh3.HashString(key)) / math.MaxUint64
	return min(s.since.Add(after), s.latest).Add(time.Duration(share * float64(spreadOver)))
}
