package stage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/origin"
)

// Figures are what callers got from a fleet, and what that cost the database.
type Figures struct {
	Requests int `json:"requests"`
	origin.Counts
	P50    Milliseconds `json:"p50_ms"`
	P99    Milliseconds `json:"p99_ms"`
	Stale  int          `json:"stale"`
	Errors int          `json:"errors"`
	Wrong  int          `json:"wrong"`
}

// Milliseconds are a caller's wait.
type Milliseconds float64

// A Tally counts reads of a Fleet. It is safe for concurrent use.
type Tally struct {
	fleet *Fleet

	mu       sync.Mutex
	waits    []time.Duration
	verdicts [origin.Wrong + 1]int
}

// NewTally starts counting, and forgets the fleet's earlier queries.
func (f *Fleet) NewTally() *Tally {
	f.Origin.Take()
	return &Tally{fleet: f}
}

// Read is [Fleet.Read], counted.
func (t *Tally) Read(ctx context.Context, caller int, id int64) {
	verdict, took := t.fleet.Read(ctx, caller, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waits = append(t.waits, took)
	t.verdicts[verdict]++
}

// Take returns the figures, and starts them anew.
func (t *Tally) Take() Figures {
	t.mu.Lock()
	waits, verdicts := t.waits, t.verdicts
	t.waits = nil
	clear(t.verdicts[:])
	t.mu.Unlock()

	slices.Sort(waits)
	return Figures{
		Requests: len(waits), Counts: t.fleet.Origin.Take(), P50: percentile(waits, 50), P99: percentile(waits, 99),
		Stale: verdicts[origin.Stale], Errors: verdicts[origin.Failed], Wrong: verdicts[origin.Wrong],
	}
}

func percentile(sorted []time.Duration, percent int) Milliseconds {
	if len(sorted) == 0 {
		return 0
	}
	rank := (int64(len(sorted))*int64(percent) + 99) / 100
	return Milliseconds(sorted[rank-1]) / Milliseconds(time.Millisecond)
}

// Add takes in a later stretch of time. Peaks and waits become the worse of the two.
func (f *Figures) Add(g Figures) {
	f.Requests += g.Requests
	f.Queries += g.Queries
	f.Keys += g.Keys
	f.Stale += g.Stale
	f.Errors += g.Errors
	f.Wrong += g.Wrong
	f.Peak, f.MostLoads = max(f.Peak, g.Peak), max(f.MostLoads, g.MostLoads)
	f.P50, f.P99 = max(f.P50, g.P50), max(f.P99, g.P99)
}
