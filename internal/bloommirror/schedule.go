package bloommirror

import (
	"time"

	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// Scans that are not on schedule keep this far from the one before.
	rescanFullAfter    = time.Second
	rescanSuspectAfter = time.Minute

	minCapacity = 1024
	// A filter has room for inserts at the recent pace to go on for outlast times the
	// life of the one before. So steady inserts need ever fewer scans.
	outlast = 8
	// maxGrowthRoom bounds that room, or the table's own size does, since one burst
	// may be all there is.
	maxGrowthRoom = 1 << 20

	// A journal that is lost again within lossesCountFor puts the next scan off, by a
	// time that doubles. Its bound grows with the table, between two limits.
	lossesCountFor  = 5 * time.Minute
	firstLossPause  = 100 * time.Millisecond
	lossPausePerKey = 20 * time.Microsecond
	leastLossBound  = 2 * time.Second
)

// A reason is why the origin is scanned.
type reason uint8

const (
	noScan reason = iota
	noFilter
	// inDoubt says that the filter may hide rows.
	inDoubt
	// routine says that it is only old, or full.
	routine
)

// standing is what a filter's next scan depends on.
type standing struct {
	age                     time.Duration
	scanned, keys, capacity int
}

func (f *filter) standing(now mono.Time) standing {
	return standing{age: now.Sub(f.scannedAt), scanned: f.scanned, keys: int(f.keys.Load()), capacity: f.capacity}
}

func (s standing) scanDue(every time.Duration, suspect bool) reason {
	switch {
	case suspect && s.age >= min(rescanSuspectAfter, every):
		return inDoubt
	case s.age >= every, s.age >= rescanFullAfter && s.keys > s.capacity:
		return routine
	}
	return noScan
}

// capacityFor returns that of a filter of so many keys, given the one before.
func capacityFor(keys int, old standing, every time.Duration) int {
	lives := min(outlast, float64(every)/float64(max(old.age, 1)))
	growth := int(float64(old.keys-old.scanned) * lives)
	return max(minCapacity, keys+max(keys/4, min(growth, max(keys, maxGrowthRoom))))
}

// foldAfter returns after how many announcements a filter of that size is stored
// again. A new instance fetches them all, which should cost no more than the filter.
func foldAfter(filterBytes int) int {
	const bytesPerMark = 64
	return min(max(filterBytes/bytesPerMark, store.KeyCapacity/16), store.KeyCapacity/2)
}

// losses are the recent times that the journal was lost, as under eviction.
type losses struct {
	at, scanAt mono.Time
	pause      time.Duration
	keys       int // of the latest filter
}

func (l *losses) add(now mono.Time) {
	bound := min(max(time.Duration(l.keys)*lossPausePerKey, leastLossBound), longestScanRetry)
	if l.pause = min(max(2*l.pause, firstLossPause), bound); now.Sub(l.at) > lossesCountFor {
		l.pause = 0
	}
	l.at, l.scanAt = now, now.Add(tasks.Spread(l.pause))
}
