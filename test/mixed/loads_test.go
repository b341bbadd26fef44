package mixed_test

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/internal/versions"
)

// join starts a read, and returns once it waits for another instance's lease. The
// function that it returns waits for the answer.
func (f *fleet) join(in versions.Instance, id int64) (answer func() driver.Row) {
	var found []driver.Row
	done := make(chan error, 1)
	go func() {
		var err error
		found, err = in.Read(cacheName, id)
		done <- err
	}()
	fleettest.Eventually(f, "the read waits for the lease", func() bool { return f.stats(in).LeaseWaits > 0 })
	return func() driver.Row {
		testenv.Check(f, <-done)
		return found[0]
	}
}

func TestTheVersionsShareALoadThatOutlastsItsLease(t *testing.T) {
	bothWays(t, func(f *fleet) {
		const pastTheLease = 2500 * time.Millisecond
		finish := f.holdLoad(f.open(f.a), 0)
		answer := f.join(f.open(f.b), 0)
		time.Sleep(pastTheLease)
		finish()
		if row := answer(); row.Version != 1 || f.origin.Loads(0) != 1 {
			f.Errorf("got %+v after %d loads, want one", row, f.origin.Loads(0))
		}
	})
}

func TestOneVersionTakesOverALoadWhenTheOtherIsKilled(t *testing.T) {
	bothWays(t, func(f *fleet) {
		defer f.holdLoad(f.open(f.a), 0)()
		answer := f.join(f.open(f.b), 0)
		f.a.Kill()
		if row := answer(); row.Version != 1 || f.origin.Loads(0) != 2 {
			f.Errorf("got %+v after %d loads, want two", row, f.origin.Loads(0))
		}
	})
}

// Versions that disagreed about a cache's epoch would go on clearing it for each other.
func TestTheVersionsKeepEachOthersEntriesBeforeAndAfterAClear(t *testing.T) {
	bothWays(t, func(f *fleet) {
		all := fleettest.SequenceIDs(0, rows)
		f.config.NoLocalTier = true
		a, b := f.open(f.a), f.open(f.b)
		eachWasLoaded := func(times int) {
			f.Helper()
			f.readFor(3*shortMaxAge, all, a, b)
			for _, id := range all {
				if got := f.origin.Loads(id); got != times {
					f.Fatalf("row %d was loaded %d times, want %d", id, got, times)
				}
			}
		}
		eachWasLoaded(1)
		f.update(a, driver.Clear, 0)
		time.Sleep(shortMaxAge) // until then b may store values under the old epoch
		eachWasLoaded(2)
	})
}
