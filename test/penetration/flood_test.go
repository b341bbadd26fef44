package penetration_test

import (
	"errors"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// entryBytes returns the memory that Redis spends on the entries of a fleet.
func entryBytes(t *testing.T, site fleettest.Site, fleet *fleettest.Fleet) (total int) {
	const script = `local n = 0
		for _, key in ipairs(redis.call('KEYS', ARGV[1])) do n = n + (redis.call('MEMORY', 'USAGE', key) or 0) end
		return n`
	for _, reply := range site.DoAll(t, "EVAL", "#!lua flags=allow-cross-slot-keys\n"+script, "0", fleet.Options.Prefix+":row*") {
		n, err := strconv.Atoi(reply)
		testenv.Check(t, err)
		total += n
	}
	return total
}

func TestAFloodOfAbsentIDsReachesNeitherTheOriginNorRedis(t *testing.T) {
	const hot = 200
	rows, flood := fleettest.Sized(20_000, 1_000_000), fleettest.Sized(20_000, 100_000)
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet := fleettest.NewOrigin(int(rows)), site.Fleet(t)
		c := join(t, fleet, options{
			Load: origin.Load, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys},
			Local: levee.LocalOptions{MaxBytes: 1 << 20, MaxAge: time.Hour}, // markers of the flood would not fit
		})
		_, err := c.GetMany(t.Context(), fleettest.SequenceIDs(0, hot))
		testenv.Check(t, err)
		if len(site.Masters) > 0 {
			fleettest.Eventually(t, "the filter is stored", func() bool { return len(site.Do(t, "GET", fleet.Options.Prefix+":row#bloom")) > 64 })
		}
		bytes, start := entryBytes(t, site, fleet), time.Now()
		for id := rows; id < rows+flood; id++ {
			if finds(t, c, id) {
				t.Fatalf("found the absent row %d", id)
			}
		}
		took, loads := time.Since(start), origin.Calls()-hot
		bytes = entryBytes(t, site, fleet) - bytes
		t.Logf("%d rows, %d absent ids in %v: %d loads, %d bytes added to Redis", rows, flood, took, loads, bytes)
		// Spot checks go by the clock, so a longer flood is owed more of them.
		if limit := int(flood/500) + 10*(1+int(took.Seconds())); loads > limit || bytes > 100_000 {
			t.Errorf("%d loads and %d bytes, want at most %d and 100,000", loads, bytes, limit)
		}
		for id := range int64(hot) {
			e, err := c.Lookup(t.Context(), id)
			if err != nil || e.Source != levee.SourceLocal || !reflect.DeepEqual(e.Value, fleettest.RowOf(id, 1)) {
				t.Fatalf("after the flood, row %d is %+v, %v", id, e, err)
			}
		}
	})
}

func TestARejectionSendsNothingToRedis(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(100)
		client, tap := site.Fleet(t).TappedClient()
		opts := filtered(origin)
		opts.Local.MaxAge = time.Hour
		c := fleettest.Cache(t, client, "row", opts)
		fleettest.AwaitFilter(t, c)

		tap.Stall.Lock() // a read that asked Redis would time out, and then load
		defer tap.Stall.Unlock()
		_, getErr := c.Get(t.Context(), 100)
		_, lookupErr := c.Lookup(t.Context(), 101)
		_, cachedErr := c.GetCached(t.Context(), 102)
		for _, err := range []error{getErr, lookupErr, cachedErr} {
			if !errors.Is(err, levee.ErrNotFound) {
				t.Errorf("got %v, want ErrNotFound", err)
			}
		}
		if rows, err := c.GetMany(t.Context(), fleettest.SequenceIDs(200, 300)); len(rows) > 0 || err != nil {
			t.Errorf("GetMany gave %v, %v", rows, err)
		}
		if n := c.Stats().BloomRejections; n != 103 || origin.Calls() > 0 {
			t.Errorf("%d rejections and %d loads, want 103 and none", n, origin.Calls())
		}
	})
}
