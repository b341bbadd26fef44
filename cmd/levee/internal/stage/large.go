package stage

import (
	"context"
	"fmt"
	"time"

	"github.com/leveecache/levee/internal/crowded"
)

const (
	// LargeInstances is the size of a LargeFleet.
	LargeInstances = 40

	// The reads a second are two and a half times what the modelled database can answer.
	largeRate     = 1000
	largeCores    = 8
	largeQuery    = 20 * time.Millisecond
	largePatience = 2 * time.Second
)

// A LargeFleet is the traffic of many instances that lose Redis, in front of a modelled
// database that slows down under concurrency.
type LargeFleet struct {
	ids, before, after []int64
}

// NewLargeFleet reads ids for a time before the outage, and for a time in it.
func NewLargeFleet(ids []int64, before, after time.Duration) LargeFleet {
	reads, lead := Uniform(ids, int((before+after)*largeRate/time.Second)), before*largeRate/time.Second
	return LargeFleet{ids, reads[:lead], reads[lead:]}
}

func (LargeFleet) String() string {
	return fmt.Sprintf("%d instances get %d reads a second, most of them from Redis, until it drops every connection. "+
		"The database is a model that answers %d queries a second at best, and fewer the more run at once. Callers give up after %v.",
		LargeInstances, largeRate, largeCores*time.Second/largeQuery, largePatience)
}

// Reads returns how many Play makes.
func (l LargeFleet) Reads() int { return len(l.after) }

// Prepare caches most of the products, gives a Fleet the modelled database, and
// plays the time before the outage.
func (l LargeFleet) Prepare(ctx context.Context, f *Fleet) error {
	if err := f.Fill(ctx, l.ids[:len(l.ids)*7/8]); err != nil {
		return err
	}
	db := crowded.New(largeCores)
	f.Origin.Before = func(ctx context.Context) error { return db.Query(ctx, largeQuery) }
	readLarge(ctx, &Tally{fleet: f}, l.before) // its queries still count as setting the scene
	return nil
}

// Play makes the reads of the outage.
func (l LargeFleet) Play(ctx context.Context, tally *Tally) { readLarge(ctx, tally, l.after) }

func readLarge(ctx context.Context, tally *Tally, ids []int64) {
	Steadily(ctx, len(ids), largeRate, func(i int) {
		ctx, cancel := context.WithTimeout(ctx, largePatience)
		defer cancel()
		tally.Read(ctx, i, ids[i])
	})
}
