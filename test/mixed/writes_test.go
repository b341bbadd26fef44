package mixed_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestAWriteWinsOverALoadOfTheOtherVersion(t *testing.T) {
	bothWays(t, func(f *fleet) {
		writer, loader := f.open(f.a), f.open(f.b)
		for id, method := range methods {
			finish := f.holdLoad(loader, int64(id))
			row := f.update(writer, method, int64(id))
			finish()
			time.Sleep(shortMaxAge)
			f.newcomersServe(string(method), row)
			f.serves("after "+string(method)+", the writer", writer, row)
			f.serves("after "+string(method)+", the loader", loader, row)
		}
	})
}

func TestAWriterForgetsAValueThatTheOtherVersionStored(t *testing.T) {
	bothWays(t, func(f *fleet) {
		f.config.MaxAge = time.Hour
		writer := f.open(f.a)
		f.config.NoLocalTier = true
		other := f.open(f.b)
		for i, method := range methods {
			old := fleettest.RowOf(int64(i), 1)
			f.serves("the other", other, old)
			f.serves("the writer", writer, old)
			if loads := f.origin.Loads(old.ID); loads != 1 {
				f.Errorf("row %d was loaded %d times, so the writer did not read the other's entry", old.ID, loads)
			}
			f.serves("after "+string(method)+", the writer", writer, f.update(writer, method, old.ID))
		}
	})
}

func TestWithoutALocalTierAWriteHoldsAtOnceInTheOtherVersion(t *testing.T) {
	bothWays(t, func(f *fleet) {
		f.config.MaxAge, f.config.NoLocalTier = time.Hour, true
		writer, other := f.open(f.a), f.open(f.b)
		for _, method := range []driver.Method{driver.Invalidate, driver.Set} {
			f.version(other, 0)
			f.serves("after "+string(method)+", the other", other, f.update(writer, method, 0))
		}
	})
}

// With messages, Local.MaxAge is too long to help. Without them it is the bound.
func TestTheOtherVersionFollowsAWrite(t *testing.T) {
	for _, kind := range []string{"tags", "no tags", "Invalidator"} {
		t.Run(kind, func(t *testing.T) { bothWays(t, func(f *fleet) { followsEachWrite(f, kind) }) })
	}
}

func followsEachWrite(f *fleet, kind string) {
	if f.lossy == nil {
		f.config.MaxAge = time.Hour
	}
	f.config.NoTags, f.config.WriteOnly = kind == "no tags", kind == "Invalidator"
	writer := f.open(f.a)
	f.config.WriteOnly = false
	other := f.open(f.b)
	for _, method := range methods {
		if kind == "no tags" && method == driver.InvalidateTags || kind == "Invalidator" && method == driver.Set {
			continue
		}
		f.version(other, 0)
		row := f.update(writer, method, 0)
		if f.lossy == nil {
			fleettest.Eventually(f, fmt.Sprint("the other follows ", method), func() bool { return f.version(other, 0) == row.Version })
		} else {
			f.readFor(shortMaxAge, []int64{0}, other)
			f.serves("Local.MaxAge after "+string(method)+", the other", other, row)
		}
		f.newcomersServe(string(method), row)
	}
	if f.lossy != nil && f.lossy.LostMessages() == 0 {
		f.Error("no message was lost")
	}
}

func TestAWriteHoldsThoughNoInstanceOfTheOtherVersionRunsAtTheTime(t *testing.T) {
	bothWays(t, func(f *fleet) {
		f.config.NoLocalTier = true
		for id, method := range methods {
			reader := f.open(f.b)
			f.version(reader, int64(id))
			testenv.Check(f, reader.Close())
			writer := f.open(f.a)
			row := f.update(writer, method, int64(id))
			testenv.Check(f, writer.Close())
			reader = f.open(f.b)
			f.serves("after "+string(method)+", the reader", reader, row)
			testenv.Check(f, reader.Close())
		}
	})
}

// The release keeps fewer tags than the working tree, and trims a journal as it writes.
func TestATagStaysInvalidatedWhenTheOtherVersionTrimsTheJournal(t *testing.T) {
	bothWays(t, func(f *fleet) {
		const keptByTheRelease = 65536
		if !fleettest.Full() && f.lossy == nil {
			f.Skip("without -full this runs only with the messages lost")
		}
		f.config.NoLocalTier = true
		writer, other := f.open(f.a), f.open(f.b)
		f.version(other, 0)
		row := f.update(writer, driver.InvalidateTags, 0)
		testenv.Check(f, writer.InvalidateTags(cacheName, fleettest.UnusedTags(0, keptByTheRelease)))
		testenv.Check(f, other.InvalidateTags(cacheName, fleettest.UnusedTags(keptByTheRelease, 1)))
		time.Sleep(shortMaxAge)
		f.serves("the other", other, row)
		f.newcomersServe("the trim", row)
	})
}
