package follow

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/follow"
	"github.com/leveecache/levee/internal/testenv"
)

// Writers and readers work on a window of ids that moves on as they write. So no later write
// repairs what a lost invalidation has left behind.
const (
	window       = 24
	writesPerID  = 3
	idsPerFamily = 8
)

var itemRules = []follow.Rule{
	{Table: "items", Cache: "item", Key: []string{"id"}},
	{Table: "items", Cache: "family", Tags: []string{"family:{family}"}},
}

type item struct{ ID, Family, Version int64 }

// A world is a database whose writers know nothing of levee, and the instances that read it.
type world struct {
	tb      testing.TB
	server  server
	db      *sql.DB
	redis   *testenv.Redis
	fleet   *fleettest.Fleet
	config  followerConfig
	readers []reader
	// attempts moves the window, and commits counts those that succeeded.
	attempts, commits atomic.Int64
}

type reader struct {
	items    *levee.Cache[int64, item]
	families *levee.Cache[int64, []item]
}

func newWorld(tb testing.TB, d database) *world {
	w := &world{tb: tb, server: d.start(tb), redis: testenv.NewRedis(tb, testenv.RedisOptions{})}
	w.db = d.open(tb, w.server)
	execute(tb, w.db, "CREATE TABLE items (id bigint PRIMARY KEY, family bigint NOT NULL, version bigint NOT NULL)")
	_, err := d.setup(tb.Context(), w.server.DSN(), itemRules, follow.Options{})
	check(tb, err)
	w.fleet = fleettest.New(tb, w.redis.URL(), levee.ClientOptions{RedisTimeout: time.Second, FleetMaxLoads: levee.Off})
	w.config = followerConfig{Database: d.name, DSN: w.server.DSN(), Redis: w.redis.URL(), Prefix: w.fleet.Options.Prefix, Rules: itemRules}
	return w
}

func (w *world) addReader(local levee.LocalOptions, filtered bool) {
	client, items := w.fleet.Client(), levee.Options[int64, item]{Load: w.loadItem, NotFoundTTL: time.Hour, KeyLoadsPerSecond: levee.Off, Local: local}
	if filtered {
		items.Bloom = levee.BloomOptions[int64]{Keys: w.ids, ChecksPerSecond: levee.Off}
	}
	w.readers = append(w.readers, reader{
		fleettest.Cache(w.tb, client, "item", items),
		fleettest.Cache(w.tb, client, "family", levee.Options[int64, []item]{
			Load: w.loadFamily, Local: local, Tags: func(family int64, _ []item) []string { return []string{fmt.Sprint("family:", family)} },
		}),
	})
}

func (w *world) query(ctx context.Context, condition string) (items []item, err error) {
	rows, err := w.db.QueryContext(ctx, "SELECT id, family, version FROM items WHERE "+condition+" ORDER BY id")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var i item
		if err := rows.Scan(&i.ID, &i.Family, &i.Version); err != nil {
			return nil, err
		}
		items = append(items, i)
	}
	return items, rows.Err()
}

func (w *world) loadItem(ctx context.Context, id int64) (item, error) {
	items, err := w.query(ctx, fmt.Sprint("id = ", id))
	if len(items) == 0 {
		return item{}, cmp.Or(err, levee.ErrNotFound)
	}
	return items[0], nil
}

func (w *world) loadFamily(ctx context.Context, family int64) ([]item, error) {
	return w.query(ctx, fmt.Sprint("family = ", family))
}

func (w *world) ids(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		items, err := w.query(ctx, "1 = 1")
		if err != nil {
			yield(0, err)
		}
		for _, i := range items {
			if !yield(i.ID, nil) {
				return
			}
		}
	}
}

func (w *world) someID() int64 { return w.attempts.Load()/writesPerID + rand.Int64N(window) }

func (w *world) someFamily() int64 { return w.someID() / idsPerFamily }

func (w *world) someStatement() string {
	switch id := w.someID(); rand.IntN(8) {
	case 0, 1, 2:
		return fmt.Sprintf("INSERT INTO items VALUES (%d, %d, %d)", id, w.someFamily(), rand.Int32())
	case 3:
		return fmt.Sprintf("UPDATE items SET version = version + 1 WHERE id = %d", id)
	case 4:
		return fmt.Sprintf("UPDATE items SET version = version + 1 WHERE id BETWEEN %d AND %d", id, id+2)
	case 5:
		return fmt.Sprintf("UPDATE items SET family = %d WHERE id = %d", w.someFamily(), id)
	case 6:
		return fmt.Sprintf("UPDATE items SET id = %d WHERE id = %d", w.someID(), id)
	default:
		return fmt.Sprintf("DELETE FROM items WHERE id = %d", id)
	}
}

// write runs one transaction, which may meet a duplicate key or a server that is down.
func (w *world) write(ctx context.Context) {
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return
	}
	defer tx.Rollback() //nolint:errcheck // as any writer would
	w.attempts.Add(1)
	for range 1 + rand.IntN(2) {
		if _, err := tx.ExecContext(ctx, w.someStatement()); err != nil {
			return
		}
	}
	if rand.IntN(6) > 0 && tx.Commit() == nil {
		w.commits.Add(1)
	}
}

// run starts writers and readers. They stop between two calls, so that no commit is in doubt.
func (w *world) run() (stop func()) {
	var (
		all     sync.WaitGroup
		stopped atomic.Bool
	)
	ctx, pause := context.Background(), fleettest.Timed(30*time.Millisecond, time.Millisecond)
	repeat := func(work func()) {
		all.Go(func() {
			for ; !stopped.Load(); time.Sleep(rand.N(2 * pause)) {
				work()
			}
		})
	}
	for range 2 {
		for _, r := range w.readers {
			repeat(func() { w.write(ctx) })
			repeat(func() {
				_, _ = r.items.Get(ctx, w.someID())
				_, _ = r.families.Get(ctx, w.someFamily())
			})
		}
	}
	stop = func() {
		stopped.Store(true)
		all.Wait()
	}
	w.tb.Cleanup(stop)
	return stop
}

func (w *world) awaitCommits() {
	w.tb.Helper()
	enough := w.commits.Load() + fleettest.Sized(30, 3000)
	await(w.tb, "the writers have gone on", func() bool { return w.commits.Load() >= enough })
}

// wrongAnswers compares all that the readers answer with the database.
func (w *world) wrongAnswers(readers ...reader) (wrong []string) {
	w.tb.Helper()
	ctx := w.tb.Context()
	items, err := w.query(ctx, "1 = 1")
	check(w.tb, err)
	byID, byFamily := map[int64]item{}, map[int64][]item{}
	for _, i := range items {
		byID[i.ID], byFamily[i.Family] = i, append(byFamily[i.Family], i)
	}
	for n, r := range readers {
		for id := range w.attempts.Load()/writesPerID + window {
			if got, err := r.items.Get(ctx, id); got != byID[id] || err != nil && !errors.Is(err, levee.ErrNotFound) {
				wrong = append(wrong, fmt.Sprintf("reader %d, item %d: %v, %v; want %v", n, id, got, err, byID[id]))
			}
			if family := id / idsPerFamily; id%idsPerFamily == 0 {
				if got, err := r.families.Get(ctx, family); err != nil || !slices.Equal(got, byFamily[family]) {
					wrong = append(wrong, fmt.Sprintf("reader %d, family %d: %v, %v; want %v", n, family, got, err, byFamily[family]))
				}
			}
		}
	}
	return wrong
}

// awaitRightAnswers leaves time for messages to arrive. A value that was missed stays for an hour.
func (w *world) awaitRightAnswers() {
	w.tb.Helper()
	for _, r := range w.readers {
		await(w.tb, "the Bloom filter is in use", func() bool { return r.items.Stats().Bloom.Ready })
	}
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		wrong := w.wrongAnswers(w.readers...)
		if len(wrong) == 0 {
			return
		}
		if time.Since(began) > 2*fleettest.Patience {
			w.tb.Fatalf("%d wrong answers, such as %s", len(wrong), wrong[0])
		}
	}
}
