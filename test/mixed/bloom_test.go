package mixed_test

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/versions"
)

// rejects reports whether the instance's filter turns a row away.
func (f *fleet) rejects(in versions.Instance, id int64) bool {
	f.Helper()
	before := f.stats(in).BloomRejections
	return f.version(in, id) == 0 && f.stats(in).BloomRejections > before
}

func (f *fleet) openWithFilter(p *versions.Process) versions.Instance {
	f.Helper()
	f.config.Bloom = true
	in := f.open(p)
	fleettest.Eventually(f, "the filter is in use", func() bool { return f.stats(in).FiltersReady == 1 })
	return in
}

func TestOneVersionUsesTheFilterThatTheOtherBuilt(t *testing.T) {
	bothWays(t, func(f *fleet) {
		a, b := f.openWithFilter(f.a), f.openWithFilter(f.b)
		f.readFor(3*shortMaxAge, []int64{-1, 0}, a, b)
		if byA, byB := f.stats(a).Scans, f.stats(b).Scans; byA != 1 || byB != 0 {
			f.Errorf("a scanned %d times and b %d times, want 1 and 0", byA, byB)
		}
		if !f.rejects(b, -2) {
			f.Error("b let an absent row through")
		}
		for id := range int64(rows) {
			f.serves("b", b, fleettest.RowOf(id, 1))
		}
	})
}

func TestAnInsertPassesTheFilterOfTheOtherVersion(t *testing.T) {
	bothWays(t, func(f *fleet) {
		if f.lossy == nil {
			f.config.MaxAge = time.Hour
		}
		// The Invalidator starts before there is any sign of a filter.
		f.config.WriteOnly = true
		invalidator := f.open(f.a)
		f.config.WriteOnly = false
		other := f.openWithFilter(f.b)
		cache := f.openWithFilter(f.a)
		for i, insert := range []struct {
			by     versions.Instance
			method driver.Method
		}{{invalidator, driver.Invalidate}, {cache, driver.Invalidate}, {cache, driver.Set}} {
			id := int64(rows + i)
			fleettest.Eventually(f, "the filter rejects the row before its insert", func() bool { return f.rejects(other, id) })
			row := f.update(insert.by, insert.method, id)
			if insert.by == cache {
				f.serves("the writer", cache, row)
			}
			if f.lossy == nil {
				fleettest.Eventually(f, "the other serves the row", func() bool { return f.version(other, id) == row.Version })
			} else {
				f.readFor(shortMaxAge, []int64{id}, other)
				f.serves("Local.MaxAge after the insert, the other", other, row)
			}
			for _, p := range []*versions.Process{f.a, f.b} {
				f.serves("a new instance", f.openWithFilter(p), row)
			}
		}
	})
}
