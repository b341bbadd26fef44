package leveemysql

import (
	"context"
	"crypto/rand"
	"database/sql"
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
)

// A flavor is MySQL or MariaDB.
type flavor struct {
	name   string
	start  func(settings ...string) (*testenv.MySQL, error)
	shared testenv.Shared[*testenv.MySQL]
}

var (
	onMySQL   = &flavor{name: "MySQL", start: testenv.StartMySQL}
	onMariaDB = &flavor{name: "MariaDB", start: testenv.StartMariaDB}
	flavors   = []*flavor{onMySQL, onMariaDB}
	sites     = fleettest.NewSites()
)

func TestMain(m *testing.M) {
	fleettest.RunManyAtOnce()
	for _, f := range flavors {
		f.shared.Start = func() (*testenv.MySQL, error) { return f.start() }
	}
	sites.Main(m, onMySQL.shared.Close, onMariaDB.shared.Close)
}

// own starts a server for one test.
func (f *flavor) own(t *testing.T, settings ...string) *testenv.MySQL {
	t.Helper()
	server, err := f.start(settings...)
	testenv.Check(t, err)
	t.Cleanup(server.Close)
	return server
}

func onEachFlavor(t *testing.T, test func(*testing.T, *flavor)) {
	t.Parallel()
	for _, f := range flavors {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

// onEach runs a test in a new database of each shared server.
func onEach(t *testing.T, test func(*fixture)) {
	onEachFlavor(t, func(t *testing.T, f *flavor) { test(newFixture(t, f, f.shared.Get(t))) })
}

// A fixture is a database, a follower, and caches whose invalidations can be seen.
type fixture struct {
	*testing.T
	flavor      *flavor
	schema, dsn string
	// db gives each call a new session.
	db     *sql.DB
	client *levee.Client
	log    fleettest.Logbook
	status atomic.Pointer[Status]
	stop   func()

	caches map[string]*levee.Cache[string, bool]
	marks  int
}

func newFixture(t *testing.T, fl *flavor, server *testenv.MySQL) *fixture {
	f := &fixture{T: t, flavor: fl, schema: "d" + strings.ToLower(rand.Text()[:12]), caches: map[string]*levee.Cache[string, bool]{}}
	f.dsn = "root@tcp(" + server.Addr() + ")/" + f.schema + "?parseTime=true&loc=Asia%2FShanghai"
	f.db = f.open(server.DSN())
	f.exec("CREATE DATABASE " + f.schema)
	f.db = f.open(f.dsn)
	f.exec("CREATE TABLE marks (id INT PRIMARY KEY)")
	f.client = fleettest.New(t, sites.Standalone(t).URL, levee.ClientOptions{Logger: slog.New(slog.NewTextHandler(&f.log, nil))}).Client()
	f.status.Store(&Status{})
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.log.String())
		}
	})
	return f
}

func (f *fixture) open(dsn string) *sql.DB {
	db, err := sql.Open("mysql", dsn+"&multiStatements=true")
	f.check(err)
	db.SetMaxIdleConns(0)
	f.Cleanup(func() { db.Close() })
	return db
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// exec runs statements in one session.
func (f *fixture) exec(statements ...string) {
	f.Helper()
	if _, err := f.db.Exec(strings.Join(statements, ";\n")); err != nil {
		f.Fatalf("%.500q: %v", statements, err)
	}
}

// ask returns the last column of a query's first row.
func (f *fixture) ask(query string) string {
	f.Helper()
	row, err := queryRow(f.Context(), f.db, query)
	f.check(err)
	return row[len(row)-1]
}

// pick returns what is for the fixture's flavor.
func (f *fixture) pick(forMySQL, forMariaDB string) string {
	if f.flavor == onMySQL {
		return forMySQL
	}
	return forMariaDB
}

// start begins to follow.
func (f *fixture) start(rules ...Rule) {
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		all := slices.Concat(rules, []Rule{key("marks", "mark", "id")})
		if err := Follow(ctx, f.client, f.dsn, all, Options{OnStatus: func(s Status) { f.status.Store(&s) }}); err != nil {
			f.Error(err)
		}
	})
	f.stop = func() { cancel(); following.Wait() }
	f.Cleanup(f.stop)
}

// follow returns once the follower has caught up.
func (f *fixture) follow(rules ...Rule) {
	f.Helper()
	f.start(rules...)
	f.catchUp()
}

// catchUp waits for two marks, since the writes that go with the first may come after it.
func (f *fixture) catchUp() {
	f.Helper()
	for range 2 {
		f.marks++
		mark := fmt.Sprint("mark ", f.marks)
		f.fill(mark)
		f.exec(fmt.Sprintf("INSERT INTO marks VALUES (%d)", f.marks))
		f.await("the follower to catch up", func() bool { return len(f.gone(mark)) > 0 })
	}
}

// await allows for servers that start and restart on a busy machine.
func (f *fixture) await(what string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if f.Failed() || time.Now().After(deadline) {
			f.Fatalf("gave up waiting for %s; the status is %+v", what, *f.status.Load())
		}
	}
}

// entry takes a cache's name, a space and a key. A value's tags are the words of its key.
func (f *fixture) entry(text string) (*levee.Cache[string, bool], string) {
	name, key, _ := strings.Cut(text, " ")
	if f.caches[name] == nil {
		f.caches[name] = newCache(f, name, levee.Options[string, bool]{Tags: func(key string, _ bool) []string { return strings.Fields(key) }})
	}
	return f.caches[name], key
}

func newCache[K comparable](f *fixture, name string, opts levee.Options[K, bool]) *levee.Cache[K, bool] {
	opts.Local.MaxBytes = levee.Off
	opts.Load = func(context.Context, K) (bool, error) { return true, nil }
	return fleettest.Cache(f, f.client, name, opts)
}

func load[K comparable](f *fixture, cache *levee.Cache[K, bool], key K) {
	f.Helper()
	_, err := cache.Get(f.Context(), key)
	f.check(err)
}

func isCached[K comparable](f *fixture, cache *levee.Cache[K, bool], key K) bool {
	_, err := cache.GetCached(f.Context(), key)
	return err == nil
}

func (f *fixture) fill(entries ...string) {
	f.Helper()
	for _, text := range entries {
		cache, key := f.entry(text)
		load(f, cache, key)
	}
}

func (f *fixture) gone(entries ...string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(text string) bool {
		cache, key := f.entry(text)
		return isCached(f, cache, key)
	})
}

// expect runs statements, and checks which entries they invalidate. Each list has commas.
func (f *fixture) expect(gone, kept string, statements ...string) {
	f.Helper()
	f.expectOf(gone, kept, func() { f.exec(statements...) })
	if f.Failed() {
		f.Fatalf("that was after %.500q", statements)
	}
}

func (f *fixture) expectOf(gone, kept string, action func()) {
	f.Helper()
	want := entries(gone)
	all := slices.Concat(want, entries(kept))
	f.fill(all...)
	action()
	f.catchUp()
	if got := f.gone(all...); !slices.Equal(got, want) {
		f.Errorf("invalidated %q, want %q", got, want)
	}
}

func entries(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ", ")
}

func key(table, cache string, columns ...string) Rule {
	return Rule{Table: table, Cache: cache, Key: columns}
}

func tag(table, cache, template string) Rule {
	return Rule{Table: table, Cache: cache, Tags: []string{template}}
}

func (f *fixture) wantError(err error, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			f.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

// refusal returns what Follow does, which must be soon.
func (f *fixture) refusal(dsn string, rules ...Rule) error {
	ctx, cancel := context.WithTimeout(f.Context(), 2*fleettest.Patience)
	defer cancel()
	return Follow(ctx, f.client, dsn, rules, Options{})
}

func (f *fixture) awaitLog(text string) {
	f.Helper()
	f.await("the log to say "+text, func() bool { return strings.Contains(f.log.String(), text) })
}
