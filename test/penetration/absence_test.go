package penetration_test

import (
	"strconv"
	"testing"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestWithoutAFilterAbsenceIsCachedForTheFleetUntilTheRowIsAnnounced(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(0), site.Fleet(t)
		caches := fleettest.Caches(fleet, 2, options{Load: origin.Load})
		if finds(t, caches[0], 7) || finds(t, caches[1], 7) || origin.Calls() != 1 {
			t.Fatalf("%d loads of an absent row, want 1", origin.Calls())
		}
		if left, _ := strconv.Atoi(site.Do(t, "PTTL", fleet.Options.Prefix+":row:7")); left <= 0 || left > 30_000 {
			t.Errorf("the marker has %d ms left, want at most NotFoundTTL", left)
		}
		origin.Write(7)
		testenv.Check(t, caches[0].Invalidate(t.Context(), 7))
		if !finds(t, caches[0], 7) {
			t.Error("the writer does not find its row")
		}
		fleettest.Eventually(t, "the other instance finds the row", func() bool { return finds(t, caches[1], 7) })
	})
}
