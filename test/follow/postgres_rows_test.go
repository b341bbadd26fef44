package follow

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"iter"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/oklog/ulid/v2"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/leveepg"
)

func TestPostgresInvalidatesOldAndNewKeysAndTags(t *testing.T) {
	r := newRig(t, `CREATE TABLE shelves (id int PRIMARY KEY); INSERT INTO shelves VALUES (1), (2), (3), (4);
		CREATE TABLE books (id int PRIMARY KEY, shelf int REFERENCES shelves ON DELETE CASCADE);
		INSERT INTO books VALUES (1, 1), (2, 1), (3, 3), (4, 4);
		CREATE TABLE settings (name text); CREATE TABLE others (id int)`,
		byKey("books", "id"), leveepg.Rule{Table: "books", Cache: "shelf", Tags: []string{"shelf:{shelf}"}}, byKey("settings"))
	f := r.start()
	books, settings := newWitness(r, "books", 1, 2, 3, 4, 5, 6), newWitness(r, "settings", "a", "b")
	shelves := newWitness(r, "shelf", "shelf:1", "shelf:2", "shelf:3", "shelf:4")

	r.exec("UPDATE books SET id = 5, shelf = 2 WHERE id = 1", "DELETE FROM shelves WHERE id = 3",
		"BEGIN; DELETE FROM books; INSERT INTO settings VALUES ('a'); ROLLBACK",
		"BEGIN; INSERT INTO books VALUES (6, 2); SAVEPOINT s; DELETE FROM books WHERE id = 4; ROLLBACK TO s; COMMIT",
		"INSERT INTO others VALUES (2)", "SELECT pg_logical_emit_message(true, 'anyone', 'anything')")
	f.catchUp()
	books.wantGone(1, 3, 5, 6)
	shelves.wantGone("shelf:1", "shelf:2", "shelf:3")
	settings.wantGone()

	r.exec("INSERT INTO settings VALUES ('a')")
	f.catchUp()
	settings.wantCleared()
	books.wantGone()
}

// keyCase is a column, and a check that its value reaches a Go key.
type keyCase struct {
	column, value string
	key           []string
	witness       func(r *rig, cache string) (wantGone func())
}

func keyOf[K comparable](key K) func(*rig, string) func() {
	return func(r *rig, cache string) func() { return newWitness(r, cache, key).wantCleared }
}

func TestPostgresColumnsHaveTheTextsOfGoKeys(t *testing.T) {
	const id = "0b1e6f2a-9c3d-4e5f-8a7b-000102030400"
	type composite struct {
		Name string
		N    int
	}
	type nullable struct {
		Parent sql.NullInt64
		N      int
	}
	parsed, bytes := uuid.MustParse(id), `'\x`+strings.ReplaceAll(id, "-", "")+`'`
	day, moment := time.Date(2030, 5, 1, 0, 0, 0, 0, time.UTC), time.Date(2030, 5, 1, 3, 4, 5, 120e6, time.UTC)
	cases := []keyCase{
		{"smallint", "-7", nil, keyOf(int16(-7))},
		{"bigint", "9223372036854775807", nil, keyOf(int64(1<<63 - 1))},
		{"numeric(20)", "18446744073709551615", nil, keyOf(uint64(1<<64 - 1))},
		{"numeric(5, 2)", "1.5", nil, keyOf("1.5")},
		{"positive", "7", nil, keyOf(uint(7))},
		{"text", "'é 中:%'", nil, keyOf("é 中:%")},
		{"char(5)", "'ab'", nil, keyOf("ab")},
		{"public.citext", "'Ann@Example.com'", []string{"lower(c)"}, keyOf("ann@example.com")},
		{"mood", "'glad'", nil, keyOf("glad")},
		{"inet", "'10.0.0.1'", nil, keyOf(netip.MustParseAddr("10.0.0.1"))},
		{"uuid", "'" + id + "'", nil, keyOf(parsed)},
		{"uuid", "'" + id + "'", nil, keyOf(pgtype.UUID{Bytes: parsed, Valid: true})},
		{"uuid", "'" + id + "'", []string{"ulid(c)"}, keyOf(ulid.ULID(parsed))},
		{"text", "'" + strings.ToUpper(id) + "'", nil, keyOf(parsed)},
		{"bytea", bytes, nil, keyOf(parsed)},
		{"bytea", `'\xde00ad'`, nil, keyOf("\xde\x00\xad")},
		{"bytea", "sha256('a')", nil, keyOf(sha256.Sum256([]byte("a")))},
		{"boolean", "true", nil, keyOf(true)},
		{"boolean", "false", nil, keyOf(false)},
		{"date", "'2030-05-01'", nil, keyOf(day)},
		{"date", "'2030-05-01'", nil, keyOf(pgtype.Date{Time: day, Valid: true})},
		{"date", "'infinity'", nil, keyOf(pgtype.Date{InfinityModifier: pgtype.Infinity, Valid: true})},
		{"timestamp", "'2030-05-01 03:04:05.12'", nil, keyOf(moment)},
		{"timestamp", "'2030-05-01 03:04:05.12'", nil, keyOf(pgtype.Timestamp{Time: moment, Valid: true})},
		{"timestamptz", "'2030-05-01 05:04:05.12+02'", nil, keyOf(moment.In(time.FixedZone("", -3600)))},
		{"timestamptz", "'2030-05-01 05:04:05.12+02'", nil, keyOf(pgtype.Timestamptz{Time: moment, Valid: true})},
		{"text", "'eu:50%'", []string{"c", "n"}, keyOf(composite{"eu:50%", 7})},
		{"bigint", "NULL", []string{"c", "n"}, keyOf(nullable{N: 7})},
		{"text", "'eu:west'", []string{"{n}/{c}"}, keyOf("7/eu:west")},
	}
	r := newRig(t, "CREATE EXTENSION IF NOT EXISTS citext SCHEMA public; CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE mood AS ENUM ('sad', 'glad')")
	var inserts []string
	for i, c := range cases {
		table := fmt.Sprint("t", i)
		r.exec("CREATE TABLE " + table + " (c " + c.column + ", n int DEFAULT 7)")
		if c.key == nil {
			c.key = []string{"c"}
		}
		r.rules, inserts = append(r.rules, byKey(table, c.key...)), append(inserts, "INSERT INTO "+table+" VALUES ("+c.value+")")
	}
	r.dsn += "&TimeZone=Asia/Kolkata&DateStyle=German&bytea_output=escape&pool_max_conns=4"
	f := r.start()
	var checks []func()
	for i, c := range cases {
		checks = append(checks, c.witness(r, r.rules[i].Cache))
	}
	r.exec(inserts...)
	f.catchUp()
	for _, wantGone := range checks {
		wantGone()
	}
	f.wantResets(uint64(len(cases))) // those of the start
}

func TestPostgresGivesTheOldValueOfAnIdentityIndex(t *testing.T) {
	r := newRig(t, `CREATE TABLE pages (id int PRIMARY KEY, slug text NOT NULL, views int); CREATE UNIQUE INDEX both_keys ON pages (id, slug);
		ALTER TABLE pages REPLICA IDENTITY USING INDEX both_keys; INSERT INTO pages VALUES (1, 'a'), (2, 'c'), (3, 'd')`, byKey("pages", "slug"))
	if steps := fmt.Sprint(r.setUp()); strings.Contains(steps, "FULL") {
		t.Errorf("the index is enough, but Setup ran %s", steps)
	}
	f, pages := r.resume(), newWitness(r, "pages", "a", "b", "c", "d")
	r.exec("UPDATE pages SET slug = 'b' WHERE id = 1", "UPDATE pages SET views = 1 WHERE id = 2")
	f.catchUp()
	pages.wantGone("a", "b", "c")
}

func TestPostgresFindsAnUnchangedKeyThatIsStoredOutOfLine(t *testing.T) {
	long := strings.Repeat("k", 1000)
	r := newRig(t, "", byKey("keyed", "k"), byKey("whole", "k"))
	for _, table := range []string{"keyed (k text PRIMARY KEY", "whole (k text"} {
		name, _, _ := strings.Cut(table, " ")
		r.exec("CREATE TABLE "+table+", n int, padding text) WITH (toast_tuple_target = 128)",
			"ALTER TABLE "+name+" ALTER k SET STORAGE EXTERNAL, ALTER padding SET STORAGE PLAIN",
			"INSERT INTO "+name+" VALUES ('"+long+"', 0, repeat('p', 3000))")
		if toast := ask[string](t, r.db, "SELECT reltoastrelid::regclass::text FROM pg_class WHERE oid = '"+name+"'::regclass"); ask[int](t, r.db, "SELECT count(*) FROM "+toast) == 0 {
			t.Fatal("the key is stored in its row")
		}
	}
	f, keyed, whole := r.start(), newWitness(r, "keyed", long, "other"), newWitness(r, "whole", long, "other")
	r.exec("UPDATE keyed SET n = 1", "UPDATE whole SET n = 1")
	f.catchUp()
	keyed.wantGone(long)
	whole.wantGone(long)
}

func TestPostgresClearsWhenTheIdentityNoLongerHasARulesColumn(t *testing.T) {
	r := newRig(t, "CREATE TABLE pages (id int PRIMARY KEY, slug text); INSERT INTO pages VALUES (1, 'a')", byKey("pages", "slug"))
	f, pages := r.start(), newWitness(r, "pages", "a", "b", "c")
	r.exec("ALTER TABLE pages REPLICA IDENTITY DEFAULT", "UPDATE pages SET slug = 'b'")
	f.awaitError("REPLICA IDENTITY FULL")
	f.catchUp()
	pages.wantCleared()
}

// newFiltered returns a cache of the ids in table a, with a Bloom filter.
func newFiltered(r *rig) *levee.Cache[int, int] {
	const table = "a"
	cache := fleettest.Cache(r, r.client, table, levee.Options[int, int]{
		Load: func(ctx context.Context, id int) (n int, err error) {
			err = r.db.QueryRowContext(ctx, "SELECT id FROM "+table+" WHERE id = $1", id).Scan(&n)
			return n, err
		},
		Bloom: levee.BloomOptions[int]{ChecksPerSecond: levee.Off, Keys: func(ctx context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				var id int // the tests need no more than one
				err := r.db.QueryRowContext(ctx, "SELECT coalesce(max(id), 0) FROM "+table).Scan(&id)
				yield(id, err)
			}
		}},
	})
	fleettest.AwaitFilter(r, cache)
	return cache
}

func wantRow(r *rig, cache *levee.Cache[int, int], id int) {
	r.Helper()
	fleettest.AwaitFilter(r, cache)
	if _, err := cache.Get(r.Context(), id); err != nil {
		r.Errorf("row %d: %v", id, err)
	}
}

func TestPostgresTruncateResetsItsCachesOnce(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)", byKey("a", "id"), byKey("b", "id"))
	f, a, b := r.start(), newWitness(r, "a", 1, 2), newWitness(r, "b", 1, 2)
	r.exec("TRUNCATE a", "VACUUM FULL b", "ANALYZE b", "CREATE INDEX ON b (id)")
	f.catchUp()
	a.wantCleared()
	f.stop()
	r.resume().wantResets(0)
	f.wantResets(2 + 1)
	a.wantGone()
	b.wantGone()
}

func TestPostgresNoticesASchemaChangeThatTheLogHides(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1); CREATE TABLE b (id int PRIMARY KEY)", byKey("a", "id"), byKey("b", "id"))
	const rewrite = "ALTER TABLE a ALTER id TYPE int USING id + 100"
	f, a, b := r.start(), newFiltered(r), newWitness(r, "b", 1)
	r.exec(rewrite)
	f.catchUp()
	wantRow(r, a, 101)
	f.wantResets(2 + 1)

	f.stop()
	r.exec(rewrite)
	r.resume().wantResets(1)
	wantRow(r, a, 201)
	b.wantGone()
}

func TestPostgresClearsOnlyForAMigrationThatCanChangeRows(t *testing.T) {
	r := newRig(t, `CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE moods (id int PRIMARY KEY, mood mood);
		CREATE TABLE same (id int PRIMARY KEY, price numeric(10, 2) DEFAULT 0.00, code char(3));
		CREATE TABLE renamed (id int PRIMARY KEY, n int); CREATE TABLE computed (id int PRIMARY KEY);
		CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parted DEFAULT`)
	changes := map[string]string{
		"moods":   "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
		"renamed": "ALTER TABLE renamed RENAME n TO m",
		"parted":  "ALTER TABLE parted ALTER n TYPE int USING n + 1",
	}
	if r.version() >= 18 {
		r.exec("ALTER TABLE computed ADD twice int GENERATED ALWAYS AS (id * 2) STORED")
		changes["computed"] = "ALTER TABLE computed ALTER twice SET EXPRESSION AS (id * 3)"
	}
	r.rules = []leveepg.Rule{byKey("same", "id")}
	for table := range changes {
		r.rules = append(r.rules, byKey(table, "id"))
	}
	f, same := r.start(), newWitness(r, "same", 1)
	// GORM's AutoMigrate runs the first two at every start.
	r.exec("ALTER TABLE same ALTER price SET DEFAULT 0", "ALTER TABLE same ALTER code TYPE char(3) USING code::char(3)", "GRANT SELECT (code) ON same TO PUBLIC")
	var changed []*witness[int]
	for table, change := range changes {
		changed = append(changed, newWitness(r, table, 1))
		r.exec(change)
	}
	f.catchUp()
	same.wantGone()
	for _, w := range changed {
		w.wantCleared()
	}
}

func TestPostgresGoesOnWithoutATableThatIsReplaced(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)", byKey("a", "id"), byKey("b", "id"))
	f, a, b := r.start(), newWitness(r, "a", 1, 2), newWitness(r, "b", 1, 2)
	r.exec("DROP TABLE a; CREATE TABLE a (id int PRIMARY KEY)")
	f.awaitError("ADD TABLE")
	f.catchUp()
	a.wantCleared()
	b.fill()
	r.exec("INSERT INTO b VALUES (1)")
	f.catchUp()
	b.wantGone(1)

	// The log never shows this row, although it is committed after the table is published.
	open := r.begin("INSERT INTO a VALUES (1)")
	r.setUp()
	await(t, "the follower has noticed", func() bool { return !strings.Contains(fmt.Sprint(f.status().Err), "ADD TABLE") })
	a.fill()
	check(t, open.Commit())
	f.catchUp()
	a.wantCleared()
	check(t, f.status().Err)
}

func TestPostgresFollowsPartitionsAndChildren(t *testing.T) {
	r := newRig(t, `CREATE TABLE events (id int PRIMARY KEY, kind text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
		CREATE TABLE high (kind text, id int NOT NULL); ALTER TABLE events ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
		INSERT INTO events VALUES (1, 'a'), (12, 'b');
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent); INSERT INTO child VALUES (1)`,
		byKey("events", "id"), leveepg.Rule{Table: "events", Cache: "kinds", Tags: []string{"{kind}"}}, byKey("parent", "id"))
	f, events, kinds, parent := r.start(), newWitness(r, "events", 1, 2, 11, 12), newWitness(r, "kinds", "a", "b", "c", "d"), newWitness(r, "parent", 1, 2, 3)
	r.exec("UPDATE events SET id = 11 WHERE id = 1", "UPDATE events SET kind = 'c' WHERE id = 12", "UPDATE parent SET id = 2")
	f.catchUp()
	events.wantGone(1, 11, 12)
	kinds.wantGone("a", "b", "c")
	parent.wantGone(1, 2)

	for _, change := range []string{"TRUNCATE low", "ALTER TABLE events DETACH PARTITION high", "ALTER TABLE events ATTACH PARTITION high DEFAULT"} {
		r.exec(change)
		f.catchUp()
		events.wantCleared()
	}
	parent.wantGone()
}

func TestPostgresWithoutRedisEachInstanceFollowsForItself(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY)", byKey("a", "id"))
	r.setUp()
	var (
		calls  []*call
		caches []*levee.Cache[int, int]
	)
	for range 2 {
		r.client = r.fleet.ClientAt("memory://")
		caches = append(caches, newFiltered(r))
		r.exec(fmt.Sprintf("INSERT INTO a VALUES (%d)", len(caches))) // before the slot
		calls = append(calls, r.resume())
		wantRow(r, caches[len(caches)-1], len(caches))
	}
	r.exec("INSERT INTO a VALUES (7)")
	for i, f := range calls {
		f.catchUp()
		wantRow(r, caches[i], 7)
		f.stop()
	}
	await(t, "the slots are gone", func() bool {
		return ask[int](t, r.db, "SELECT count(*) FROM pg_replication_slots WHERE temporary OR slot_name = '"+r.name+"'") == 0
	})
}
