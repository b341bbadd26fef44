package invalidation_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func connect(t *testing.T, server *testenv.Postgres) *sql.DB {
	db, err := sql.Open("pgx", server.DSN())
	testenv.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestNoOldRowFromAReplicaIsServedOnceReplicaLagHasPassed(t *testing.T) {
	const window = time.Second
	t.Parallel()
	server := testenv.NewPostgres(t)
	primary := connect(t, server)
	_, err := primary.Exec(`CREATE TABLE prices (id bigint PRIMARY KEY, price int); INSERT INTO prices SELECT generate_series(1, 99), 1`)
	testenv.Check(t, err)
	replica := connect(t, server.NewReplica(t, window/2))
	load := func(ctx context.Context, id int64) (price int, err error) {
		err = replica.QueryRowContext(ctx, `SELECT price FROM prices WHERE id = $1`, id).Scan(&price)
		return price, err
	}

	type invalidator = levee.Invalidator[int64]
	byKey := func(w *invalidator, id int64) error { return w.Invalidate(t.Context(), id) }
	cases := map[string]struct {
		lag   time.Duration
		first int64 // of the ids that it may use
		write func(*invalidator, int64) error
	}{
		"Invalidate":         {window, 1, byKey},
		"an insert":          {window, 100, byKey},
		"MarkStale":          {window, 1, func(w *invalidator, id int64) error { return w.MarkStale(t.Context(), id) }},
		"InvalidateTags":     {window, 1, func(w *invalidator, _ int64) error { return w.InvalidateTags(t.Context(), "all") }},
		"Clear":              {window, 1, func(w *invalidator, _ int64) error { return w.Clear(t.Context()) }},
		"without ReplicaLag": {0, 1, byKey},
	}
	var used atomic.Int64
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		var running sync.WaitGroup // the cases only sleep, so they all run at once
		defer running.Wait()
		for name, tc := range cases {
			running.Go(func() {
				t.Run(name, func(t *testing.T) {
					fleettest.Attempt(t, "see the replica lag and catch up within the window", func() bool {
						fleet, id := site.Fleet(t), tc.first+used.Add(1)
						opts := levee.Options[int64, int]{
							Load: load, ReplicaLag: tc.lag, OnExpiry: levee.RefreshInBackground,
							Tags: func(int64, int) []string { return []string{"all"} },
						}
						caches := fleettest.Caches(fleet, 2, opts)
						writer, err := levee.NewInvalidator[int64](fleet.Client(), "row")
						testenv.Check(t, err)
						read := func(c *levee.Cache[int64, int]) int {
							price, err := c.Get(t.Context(), id)
							if !errors.Is(err, levee.ErrNotFound) {
								testenv.Check(t, err)
							}
							return price
						}
						time.Sleep(window) // a new journal counts as a write of every key, which would hide a fault

						start := time.Now()
						_, err = primary.Exec(`INSERT INTO prices VALUES ($1, 2) ON CONFLICT (id) DO UPDATE SET price = 2`, id)
						testenv.Check(t, errors.Join(err, tc.write(writer, id)))
						written, sawOld, caughtUp := time.Now(), false, false
						for ; time.Since(written) < window; time.Sleep(10 * time.Millisecond) {
							sawOld = read(caches[0]) != 2 || sawOld
							read(caches[1])
							price, _ := load(t.Context(), id)
							caughtUp = caughtUp || price == 2 && time.Since(start) < window
						}
						if !sawOld || !caughtUp {
							return false
						}
						for _, c := range append(caches, fleettest.Caches(fleet, 1, opts)...) {
							if price := read(c); (price == 2) != (tc.lag > 0) {
								t.Errorf("after the window the price is %d", price)
							}
						}
						if loads := caches[0].Stats().Loads + caches[1].Stats().Loads; loads > 6 {
							t.Errorf("%d loads for one write", loads)
						}
						return true
					})
				})
			})
		}
	})
}

func TestALoadFromAReplicaThatOutlastsTheWindowIsNotKept(t *testing.T) {
	const window = 100 * time.Millisecond
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		fleettest.Attempt(t, "begin a load within the window", func() bool {
			replica := fleettest.NewOrigin(1)
			writer, other := pair(site.Fleet(t), options{Load: replica.Load, ReplicaLag: window})
			time.Sleep(window)
			start := time.Now()
			testenv.Check(t, writer.Invalidate(t.Context(), 0))
			finish := holdLoad(t, replica, other, 0)
			inWindow := time.Since(start) < window
			row := replica.Write(0)
			time.Sleep(window)
			if finish(); !inWindow {
				return false
			}
			serves(t, other, row)
			serves(t, writer, row)
			return true
		})
	})
}
