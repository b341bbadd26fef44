package fleet_test

import (
	"slices"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestUnrelatedTagsReloadNothing(t *testing.T) {
	aloneWhenFull(t)
	const rows = 200
	origin := fleettest.NewOrigin(rows)
	fleet, opts := newFleet(t, newRedis(t).URL()), tagged(origin)
	opts.Local.MaxAge = maxAge()
	caches := fleettest.Caches(fleet, 2, opts)
	for _, c := range caches {
		fill(t, c, firstIDs(rows)...)
	}
	invalidateUnusedTags(t, caches[0], fleettest.Sized(70_000, 100_000))
	caches = append(caches, fleettest.Caches(fleet, 1, opts)...)
	repeatFor(maxAge(), func() {
		for _, c := range caches {
			read(t, c, firstIDs(rows)...)
		}
	})
	if loads := origin.KeysLoaded() - rows; loads != 0 {
		t.Errorf("%d of %d rows were loaded again", loads, rows)
	}
}

func TestPastTheLimitOnTagsReloadsAreSpreadOutAndNothingIsRevived(t *testing.T) {
	onlyWhenFull(t)
	const (
		rows, tagLimit, beyond = 1000, 1 << 20, 50_000
		spread                 = time.Minute
		// An even spread would reload a sixtieth of the rows each second.
		mostInASecond = rows / 10
	)
	origin := fleettest.NewOrigin(rows + 1)
	fleet := newFleet(t, newRedis(t).URL())
	caches := fleettest.Caches(fleet, 2, tagged(origin))
	writer, reader := caches[0], caches[1]
	fill(t, reader, firstIDs(rows+1)...)
	changed := origin.Write(rows)
	testenv.Check(t, invalidateTags.call(t.Context(), writer, changed))
	invalidateUnusedTags(t, writer, tagLimit+beyond)

	if got := read(t, fleettest.Caches(fleet, 1, tagged(origin))[0], rows)[rows]; got.Version != changed.Version {
		t.Errorf("a new instance got %+v, whose tag was the first to be invalidated", got)
	}
	var loads []int
	for end := time.Now().Add(spread + 2*defaultMaxAge); time.Now().Before(end); {
		before := origin.KeysLoaded()
		read(t, reader, firstIDs(rows)...)
		time.Sleep(time.Second) // some reloads are in the background
		loads = append(loads, origin.KeysLoaded()-before)
	}
	t.Logf("reloads of %d rows in each second: %v", rows, loads)
	if most := slices.Max(loads); most > mostInASecond {
		t.Errorf("%d in one second, want at most %d", most, mostInASecond)
	}
}
