package invalidation_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestMarkStaleIsAnExpiry(t *testing.T) {
	errOrigin := errors.New("the origin is down")
	for name, tc := range map[string]struct {
		opts      options
		originErr error
		wantOld   bool
	}{
		"Wait":                {},
		"RefreshInline":       {opts: options{OnExpiry: levee.RefreshInline}},
		"RefreshInBackground": {opts: options{OnExpiry: levee.RefreshInBackground}, wantOld: true},
		"StaleIfError":        {opts: options{StaleIfError: time.Hour}, originErr: errOrigin, wantOld: true},
	} {
		for tier, local := range map[string]levee.LocalOptions{"local tier": {}, "no local tier": noLocalTier} {
			t.Run(name+"/"+tier, func(t *testing.T) {
				sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
					origin, opts := fleettest.NewOrigin(1), tc.opts
					opts.Load, opts.Local = origin.Load, local
					writer, other := pair(site.Fleet(t), opts)
					serves(t, other, get(t, writer, 0))
					row := origin.Write(0)
					origin.SetHook(func(context.Context, []int64) error { return tc.originErr })
					testenv.Check(t, writer.MarkStale(t.Context(), 0))

					e, err := writer.Lookup(t.Context(), 0)
					if err != nil || e.Stale != tc.wantOld || (e.Value.Version == 1) != tc.wantOld {
						t.Fatalf("got %+v, %v", e, err)
					}
					origin.SetHook(nil)
					fleettest.ComesToServe(t, other, row)
					fleettest.ComesToServe(t, writer, row)
					if n := origin.Loads(0); tc.originErr == nil && n != 2 {
						t.Errorf("%d loads, want 2", n)
					}
				})
			})
		}
	}
}

func TestMarkStaleFencesALoadAndEndsAnAbsence(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin := fleettest.NewOrigin(1)
		writer, other := pair(site.Fleet(t), options{Load: origin.Load, OnExpiry: levee.RefreshInBackground})
		finish := holdLoad(t, origin, other, 0)
		row := origin.Write(0)
		testenv.Check(t, writer.MarkStale(t.Context(), 0))
		finish()
		serves(t, writer, row)
		fleettest.ComesToServe(t, other, row)

		if _, err := writer.Get(t.Context(), 1); !errors.Is(err, levee.ErrNotFound) {
			t.Fatal(err)
		}
		row = origin.Write(1)
		testenv.Check(t, writer.MarkStale(t.Context(), 1))
		serves(t, writer, row)
	})
}

func TestAHardWriteLeavesNoOldValueToFallBackOn(t *testing.T) {
	errOrigin := errors.New("the origin is down")
	eachBulkWrite(t, sites.Everywhere, func(t *testing.T, site fleettest.Site, write func(*cache)) {
		origin := fleettest.NewOrigin(2)
		opts := tagged(origin)
		opts.OnExpiry, opts.StaleIfError = levee.RefreshInBackground, time.Hour
		c := fleettest.Caches(site.Fleet(t), 1, opts)[0]
		get(t, c, 0)
		get(t, c, 1)
		origin.SetHook(func(context.Context, []int64) error { return errOrigin })
		testenv.Check(t, errors.Join(c.MarkStale(t.Context(), 0, 1), c.Invalidate(t.Context(), 1)))
		write(c)
		for id := range int64(2) {
			if row, err := c.Get(t.Context(), id); !errors.Is(err, errOrigin) {
				t.Errorf("got %+v, %v", row, err)
			}
		}
	})
}

func TestAnInvalidatorReachesLocalTiersTagsAndTheFilter(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet, ctx := fleettest.NewOrigin(1), site.Fleet(t), t.Context()
		opts := tagged(origin)
		opts.Local.MaxAge = time.Hour
		opts.Bloom = levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off}
		client := fleet.Client()
		reader := fleettest.Cache(t, client, "row", opts)
		testenv.Check(t, reader.RebuildBloom(ctx))
		if len(site.Masters) > 0 {
			client = fleet.Client()
		}
		writer, err := levee.NewInvalidator[int64](client, "row")
		testenv.Check(t, err)
		byText, err := levee.NewInvalidator[string](client, "row")
		testenv.Check(t, err)

		get(t, reader, 0)
		for _, write := range []func() error{
			func() error { return writer.Invalidate(ctx, 0) },
			func() error { return byText.Invalidate(ctx, "0") },
			func() error { return writer.MarkStale(ctx, 0) },
			func() error { return writer.InvalidateTags(ctx, "even") },
			func() error { return writer.Clear(ctx) },
		} {
			row := origin.Write(0)
			testenv.Check(t, write())
			fleettest.ComesToServe(t, reader, row)
		}

		row := origin.Write(2)
		testenv.Check(t, errors.Join(writer.InvalidateTags(ctx, "even"), writer.Clear(ctx)))
		if _, err := reader.Get(ctx, 2); !errors.Is(err, levee.ErrNotFound) || origin.Loads(2) > 0 {
			t.Fatalf("a tag or a Clear names no key, and should leave the filter as it is: %v", err)
		}
		testenv.Check(t, writer.Invalidate(ctx, 2))
		fleettest.ComesToServe(t, reader, row)
	})
}

func TestOneInvalidateTakesKeysOfManySlotsAndWindows(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin, ids := fleettest.NewOrigin(1100), fleettest.SequenceIDs(0, 1100)
		writer, other := pair(site.Fleet(t), options{LoadMany: origin.LoadMany, Local: levee.LocalOptions{MaxAge: time.Hour}})
		_, err := other.GetMany(t.Context(), ids)
		testenv.Check(t, err)
		var rows []fleettest.Row
		for _, id := range ids {
			rows = append(rows, origin.Write(id))
		}
		testenv.Check(t, writer.Invalidate(t.Context(), ids...))
		_, err = writer.GetMany(t.Context(), ids)
		testenv.Check(t, err)
		for _, row := range rows {
			fleettest.ComesToServe(t, other, row)
		}
	})
}

// widerRow is fleettest.Row as the next deploy has it.
type widerRow struct {
	ID, Version int64
	Labels      []string
	Title       string
}

func TestTwoVersionsOfAValueServeTheSameKeysSideBySide(t *testing.T) {
	const rows = 20
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		origin, fleet, ctx := fleettest.NewOrigin(rows), site.Fleet(t), t.Context()
		old := fleettest.Caches(fleet, 1, options{
			Load: origin.Load, Local: noLocalTier, Tags: func(int64, fleettest.Row) []string { return []string{"all"} },
		})[0]
		wider := func(row fleettest.Row) widerRow {
			return widerRow{row.ID, row.Version, row.Labels, fmt.Sprint("title ", row.Version)}
		}
		next := fleettest.Caches(fleet, 1, levee.Options[int64, widerRow]{
			Load: func(ctx context.Context, id int64) (widerRow, error) {
				row, err := origin.Load(ctx, id)
				return wider(row), err
			},
			Local: noLocalTier, Tags: func(int64, widerRow) []string { return []string{"all"} },
		})[0]

		ids, done := fleettest.SequenceIDs(0, rows+1), make(chan error) // the last is absent
		for range 10 {
			go func() { _, err := old.GetMany(ctx, ids); done <- err }()
			got, err := next.GetMany(ctx, ids)
			testenv.Check(t, errors.Join(err, <-done))
			for id := range int64(rows) {
				if got[id].Title != "title 1" {
					t.Fatalf("the new version got %+v", got[id])
				}
			}
		}
		if n := origin.Calls(); n != 2*len(ids) {
			t.Errorf("%d loads of %d keys by two versions", n, len(ids))
		}

		for _, write := range []func(fleettest.Row) error{
			func(fleettest.Row) error { return old.Invalidate(ctx, 0) },
			func(fleettest.Row) error { return next.Invalidate(ctx, 0) },
			func(row fleettest.Row) error { return old.Set(ctx, 0, row) },
			func(row fleettest.Row) error { return next.Set(ctx, 0, wider(row)) },
			func(fleettest.Row) error { return old.MarkStale(ctx, 0) },
			func(fleettest.Row) error { return next.InvalidateTags(ctx, "all") },
			func(fleettest.Row) error { return old.Clear(ctx) },
		} {
			row, loads := origin.Write(0), origin.Loads(0)
			testenv.Check(t, write(row))
			fleettest.ComesToServe(t, old, row)
			fleettest.Eventually(t, "the new version has the row", func() bool { return get(t, next, 0).Title == wider(row).Title })
			if serves(t, old, row); origin.Loads(0) > loads+2 {
				t.Errorf("one write caused %d loads", origin.Loads(0)-loads)
			}
		}
	})
}

func TestVersionsThatDisagreeOnWhetherARowExistsDoNotEvictEachOther(t *testing.T) {
	origin, filtered, fleet := fleettest.NewOrigin(1), fleettest.NewOrigin(0), sites.Standalone(t).Fleet(t)
	old := fleettest.Caches(fleet, 1, options{Load: origin.Load, Local: noLocalTier})[0]
	next := fleettest.Caches(fleet, 1, options{Load: filtered.Load, Local: noLocalTier, Version: "hides archived rows"})[0]
	for range 10 {
		get(t, old, 0)
		if _, err := next.Get(t.Context(), 0); !errors.Is(err, levee.ErrNotFound) {
			t.Fatal(err)
		}
	}
	if n := origin.Calls() + filtered.Calls(); n != 2 {
		t.Errorf("%d loads, want 2", n)
	}
}

func TestAValueOfAnotherVersionIsAMiss(t *testing.T) {
	fleet := sites.Standalone(t).Fleet(t)
	for version, price := range map[string]int{"dollars": 3, "cents": 300} {
		c := fleettest.Caches(fleet, 1, levee.Options[int64, int]{
			Version: version, Load: func(context.Context, int64) (int, error) { return price, nil },
		})[0]
		if got := get(t, c, 0); got != price {
			t.Errorf("got %d %s", got, version)
		}
	}
}

func TestAVersionThatHasMissedAClearLearnsOfItFromTheOthersValue(t *testing.T) {
	origin, fleet := fleettest.NewOrigin(1), sites.Standalone(t).Fleet(t)
	client, tap := fleet.TappedClient()
	old := fleettest.Caches(fleet, 1, options{Load: origin.Load, Local: noLocalTier})[0]
	next := fleettest.Cache(t, client, "row", options{Load: origin.Load, Local: noLocalTier, Version: "next"})
	get(t, next, 0)
	tap.Deaf.Store(true)
	testenv.Check(t, old.Clear(t.Context()))
	for range 5 {
		get(t, old, 0)
		get(t, next, 0)
	}
	if n := origin.Loads(0); n != 3 {
		t.Errorf("%d loads, want one before the Clear and one for each version after it", n)
	}
}
