package follow

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveepg"
)

var sharedPostgres = testenv.SharedPostgres(append(logical, "--max_slot_wal_keep_size=1GB")...)

func init() { closers = append(closers, sharedPostgres.Close) }

// A rig is a schema of PostgreSQL, with a slot, a publication and a fleet of the same name.
type rig struct {
	*testing.T
	name, dsn string
	db        *sql.DB
	fleet     *fleettest.Fleet
	client    *levee.Client
	rules     []leveepg.Rule
}

// newRig uses the shared server, and lets the test run beside others.
func newRig(t *testing.T, schema string, rules ...leveepg.Rule) *rig {
	t.Parallel()
	return newRigOn(t, sharedPostgres.Get(t), schema, rules...)
}

func newRigOn(t *testing.T, server *testenv.Postgres, schema string, rules ...leveepg.Rule) *rig {
	r := &rig{T: t, name: "t" + strings.ToLower(rand.Text()[:8]), rules: rules}
	r.dsn = server.DSN() + "&search_path=" + r.name
	r.db = postgres.open(t, dsnOnly{dsn: r.dsn})
	r.db.SetMaxIdleConns(1)
	r.exec("CREATE SCHEMA "+r.name, schema)
	r.fleet = fleettest.New(t, sites.Redis(t).URL(), levee.ClientOptions{Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	r.client = r.fleet.Client()
	return r
}

type dsnOnly struct {
	server
	dsn string
}

func (d dsnOnly) DSN() string { return d.dsn }

func byKey(table string, columns ...string) leveepg.Rule {
	return leveepg.Rule{Table: table, Cache: table, Key: columns}
}

func (r *rig) options() leveepg.Options { return leveepg.Options{Name: r.name} }

func (r *rig) exec(statements ...string) {
	r.Helper()
	execute(r, r.db, statements...)
}

// begin leaves a transaction open after its first statement.
func (r *rig) begin(statement string) *sql.Tx {
	r.Helper()
	tx, err := r.db.BeginTx(r.Context(), nil)
	check(r, err)
	_, err = tx.Exec(statement)
	check(r, err)
	return tx
}

func (r *rig) version() int {
	return ask[int](r, r.db, "SELECT current_setting('server_version_num')::int / 10000")
}

func (r *rig) setUp() []leveepg.Step {
	r.Helper()
	steps, err := leveepg.Setup(r.Context(), r.dsn, r.rules, r.options())
	check(r, err)
	return steps
}

// refusal returns the error of a Follow that does not start, having checked its words.
func (r *rig) refusal(words ...string) error {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	err := leveepg.Follow(ctx, r.client, r.dsn, r.rules, r.options())
	wantWords(r, err, words...)
	return err
}

func wantWords(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			tb.Fatalf("want an error with %q, got: %v", word, err)
		}
	}
}

// A call is Follow, running in this process.
type call struct {
	tb     testing.TB
	latest atomic.Pointer[leveepg.Status]
	stop   func()
}

// start sets the database up, and returns a follower that has caught up.
func (r *rig) start() *call {
	r.Helper()
	r.setUp()
	return r.resume()
}

func (r *rig) resume() *call {
	r.Helper()
	c := r.launch(r.client, r.dsn)
	c.catchUp()
	return c
}

func (r *rig) launch(client *levee.Client, dsn string) *call {
	c, opts, rules := &call{tb: r.T}, r.options(), r.rules
	c.latest.Store(&leveepg.Status{})
	opts.OnStatus = func(s leveepg.Status) { c.latest.Store(&s) }
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := leveepg.Follow(ctx, client, dsn, rules, opts); err != nil {
			r.Errorf("Follow: %v", err)
		}
	})
	c.stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(c.stop)
	return c
}

func (c *call) status() leveepg.Status { return *c.latest.Load() }

func (c *call) catchUp() {
	c.tb.Helper()
	now := time.Now()
	await(c.tb, "the follower has caught up", func() bool { return c.status().CaughtUp.After(now) })
}

func (c *call) awaitError(words string) {
	c.tb.Helper()
	await(c.tb, "the status says: "+words, func() bool { return strings.Contains(fmt.Sprint(c.status().Err), words) })
}

func (c *call) wantResets(want uint64) {
	c.tb.Helper()
	if got := c.status().Resets; got != want {
		c.tb.Errorf("%d resets, want %d", got, want)
	}
}

// A witness is a cache that shows which of its keys have been invalidated. Each is its own tag.
type witness[K comparable] struct {
	tb    testing.TB
	cache *levee.Cache[K, bool]
	keys  []K
}

func newWitness[K comparable](r *rig, name string, keys ...K) *witness[K] {
	r.Helper()
	w := &witness[K]{r.T, fleettest.Cache(r, r.client, name, levee.Options[K, bool]{
		Load: func(context.Context, K) (bool, error) { return true, nil },
		Tags: func(key K, _ bool) []string { return []string{fmt.Sprint(key)} },
	}), keys}
	w.fill()
	return w
}

func (w *witness[K]) fill() {
	w.tb.Helper()
	for _, key := range w.keys {
		await(w.tb, "the key is cached", func() bool {
			_, err := w.cache.Get(w.tb.Context(), key)
			check(w.tb, err)
			_, err = w.cache.GetCached(w.tb.Context(), key)
			return err == nil
		})
	}
}

// wantGone checks that exactly these keys have been invalidated, and caches them again.
func (w *witness[K]) wantGone(want ...K) {
	w.tb.Helper()
	gone := slices.DeleteFunc(slices.Clone(w.keys), func(key K) bool {
		_, err := w.cache.GetCached(w.tb.Context(), key)
		return !errors.Is(err, levee.ErrNotCached)
	})
	if !slices.Equal(gone, want) {
		w.tb.Errorf("invalidated %v, want %v", gone, want)
	}
	w.fill()
}

func (w *witness[K]) wantCleared() {
	w.tb.Helper()
	w.wantGone(w.keys...)
}
