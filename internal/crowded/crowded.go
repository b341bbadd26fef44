// Package crowded models a database that slows down under concurrency, for the demo
// and for tests. It costs no processor time.
package crowded

import (
	"context"
	"sync"
	"time"
)

// A Database shares its cores among its queries. Past two queries a core,
// each more costs all of them 15% of their speed.
type Database struct {
	cores int

	mu sync.Mutex
	// progress is the work that a query running from the start would have had done.
	progress time.Duration
	at       time.Time
	running  map[chan struct{}]time.Duration // the progress at which each ends
	timer    *time.Timer
}

// New returns an idle Database.
func New(cores int) *Database {
	d := &Database{cores: cores, at: time.Now(), running: map[chan struct{}]time.Duration{}}
	d.timer = time.AfterFunc(time.Hour, func() { d.change(func() {}) })
	d.timer.Stop()
	return d
}

func (d *Database) slowdown() float64 {
	perCore := float64(len(d.running)) / float64(d.cores)
	return max(1, perCore) * (1 + 0.15*max(0, perCore-2))
}

// change applies a change to the running queries, and ends those that are done.
func (d *Database) change(apply func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	d.progress, d.at = d.progress+time.Duration(float64(now.Sub(d.at))/d.slowdown()), now
	apply()
	least := time.Hour
	for done, end := range d.running {
		if end <= d.progress {
			close(done)
			delete(d.running, done)
		} else {
			least = min(least, end-d.progress)
		}
	}
	if d.timer.Stop(); len(d.running) > 0 {
		d.timer.Reset(time.Duration(float64(least+time.Microsecond) * d.slowdown()))
	}
}

// Query returns when a query that takes work on an idle core is done, or ctx has ended.
func (d *Database) Query(ctx context.Context, work time.Duration) error {
	done := make(chan struct{})
	d.change(func() { d.running[done] = d.progress + work })
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		d.change(func() { delete(d.running, done) })
		return ctx.Err()
	}
}

// Queries returns how many are running.
func (d *Database) Queries() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.running)
}
