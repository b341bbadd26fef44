package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveepg"
)

func TestPostgresSetupNeverBreaksAnUpdateAndRemoveUndoesIt(t *testing.T) {
	r := newRig(t, `CREATE TABLE keyless (id int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
		CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
		CREATE TABLE unindexed (id int NOT NULL); CREATE UNIQUE INDEX gone ON unindexed (id);
		ALTER TABLE unindexed REPLICA IDENTITY USING INDEX gone; DROP INDEX gone;
		CREATE TABLE indexed (id int NOT NULL, n int); CREATE UNIQUE INDEX kept ON indexed (id) INCLUDE (n); ALTER TABLE indexed REPLICA IDENTITY USING INDEX kept;
		CREATE TABLE "It's ""\Odd" (id int, n int PRIMARY KEY); CREATE TABLE plain (id int PRIMARY KEY)`,
		byKey("keyless", "id"), byKey("deferred", "id"), byKey("nothing"), byKey("unindexed", "id"), byKey("indexed", "n"), byKey(`It's "\Odd`, "id"), byKey("plain", "id"))
	r.rules = append(r.rules, byKey(r.name+".keyless", "id"))
	const updates = `UPDATE keyless SET id = 1; UPDATE deferred SET id = 1; DELETE FROM nothing; DELETE FROM unindexed; DELETE FROM "It's ""\Odd"`
	identities := func() string {
		return ask[string](t, r.db, "SELECT string_agg(relreplident::text, '' ORDER BY oid) FROM pg_class WHERE relkind = 'r' AND relnamespace = '"+r.name+"'::regnamespace")
	}

	needed, ok := errors.AsType[*leveepg.SetupError](r.refusal("CREATE PUBLICATION", "The rules need the old values of n."))
	steps, err := leveepg.SetupSQL(t.Context(), r.dsn, r.rules, r.options())
	if !ok || err != nil || !slices.Equal(steps, needed.Steps) {
		t.Fatalf("SetupSQL gives %v, %v", steps, err)
	}
	for _, step := range steps {
		r.exec(step.String(), updates)
	}
	if again := r.setUp(); len(again) > 0 || identities() != "ffffffd" {
		t.Errorf("the identities are %s, and Setup has run %v", identities(), again)
	}

	f := r.resume()
	_, err = leveepg.Remove(t.Context(), r.dsn, r.options())
	wantWords(t, err, "stop every instance")
	f.stop()
	await(t, "the slot is idle", func() bool {
		return !ask[bool](t, r.db, "SELECT active FROM pg_replication_slots WHERE slot_name = '"+r.name+"'")
	})
	for range 2 {
		_, err = leveepg.Remove(t.Context(), r.dsn, r.options())
		check(t, err)
	}
	left := ask[int](t, r.db, fmt.Sprintf("SELECT (SELECT count(*) FROM pg_replication_slots WHERE slot_name = '%s') + (SELECT count(*) FROM pg_publication WHERE pubname = '%[1]s')", r.name))
	if r.exec(updates); left > 0 || identities() != "ddndidd" {
		t.Errorf("%d objects are left, and the identities are %s", left, identities())
	}
}

func TestPostgresSetupRunsOnceForManyAndLetsQueriesPass(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int)", byKey("a", "id"))
	vacuum, query := r.begin("LOCK a IN SHARE UPDATE EXCLUSIVE MODE"), r.begin("SELECT FROM a")
	var (
		all sync.WaitGroup
		ran [3][]leveepg.Step
	)
	for i := range ran {
		all.Go(func() {
			var err error
			if ran[i], err = leveepg.Setup(t.Context(), r.dsn, r.rules, r.options()); err != nil {
				t.Error(err)
			}
		})
	}
	awaitWaiter := func(mode string) {
		await(t, "Setup waits for a "+mode, func() bool {
			return ask[bool](t, r.db, "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'a'::regclass AND NOT granted AND mode = '"+mode+"')")
		})
	}
	awaitWaiter("ShareUpdateExclusiveLock")
	check(t, vacuum.Rollback())
	awaitWaiter("AccessExclusiveLock")
	r.exec("SET statement_timeout = '1min'; SELECT FROM a") // which queues behind it
	check(t, query.Rollback())
	all.Wait()
	if steps := slices.Concat(ran[:]...); len(steps) != 4 {
		t.Errorf("they have run %v", steps)
	}
}

func TestPostgresRefusesWhatItCannotFollow(t *testing.T) {
	r := newRig(t, `CREATE TABLE books (id int PRIMARY KEY, title text, price float8); CREATE VIEW cheap AS SELECT * FROM books;
		CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY); CREATE TABLE events (id int) PARTITION BY RANGE (id);
		CREATE TABLE listed (id int PRIMARY KEY, a int, b int); CREATE TABLE filtered (id int PRIMARY KEY); CREATE TABLE fine (id int);
		CREATE TABLE computed (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	r.exec("CREATE PUBLICATION "+r.name+"_other FOR TABLE listed (id, a), computed", "CREATE PUBLICATION "+r.name+" FOR TABLE filtered WHERE (id > 0)")
	type refusal struct {
		rule  leveepg.Rule
		words string
	}
	refusals := []refusal{
		{byKey("book", "id"), `no table "book"; the tables are: `},
		{byKey("books", "Id"), `no column "Id"; its columns are: id, title, price`},
		{byKey("books", "price"), "type double precision, which cannot be in a key"},
		{byKey("books", "lower(id)"), "lower() does not take"},
		{byKey("cheap", "id"), "name the tables behind it"},
		{byKey("scratch", "id"), "SET LOGGED"},
		{byKey("events", "id"), "no primary key"},
		{byKey("listed", "b"), "has a column list"},
		{byKey("filtered", "id"), "only some rows"},
	}
	if r.version() < 18 {
		refusals = append(refusals, refusal{byKey("computed", "twice"), "is generated"})
	} else {
		r.exec("CREATE TABLE virtual (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL)")
		refusals = append(refusals, refusal{byKey("virtual", "n"), "the virtual column"}, refusal{byKey("computed", "n"), "lacks the generated column"})
	}
	for _, c := range refusals {
		r.rules = []leveepg.Rule{byKey("fine", "id"), c.rule}
		if mistake, ok := errors.AsType[*leveepg.RuleError](r.refusal(c.words)); !ok || mistake.Index != 1 {
			t.Errorf("%v: the error is not of the second rule", c.rule)
		}
		if steps, err := leveepg.Setup(t.Context(), r.dsn, r.rules, r.options()); err == nil || len(steps) > 0 {
			t.Errorf("%v: Setup has run %v, with %v", c.rule, steps, err)
		}
	}
}

func TestPostgresFollowsATableWithAGeneratedColumn(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, n int); INSERT INTO a (id, n) VALUES (1, 2)", byKey("a", "n"))
	if r.version() >= 18 {
		r.rules = []leveepg.Rule{byKey("a", "twice")}
	}
	r.exec("CREATE PUBLICATION " + r.name + " WITH (publish = 'insert', publish_via_partition_root)")
	f, a := r.start(), newWitness(r, "a", 1, 2, 3, 4)
	r.exec("UPDATE a SET id = 2, n = 4")
	f.catchUp()
	a.wantGone(2, 4)
}

func TestPostgresNeedsOnlyTheRightToReplicate(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY)")
	r.rules = []leveepg.Rule{byKey(r.name+".a", "id")}
	owner := r.dsn
	r.exec("CREATE ROLE " + r.name + " LOGIN")
	r.dsn = strings.Replace(owner, "postgres@", r.name+"@", 1)
	_, err := leveepg.Setup(t.Context(), r.dsn, r.rules, r.options())
	wantWords(t, err, "permission denied", "CREATE PUBLICATION")
	_, err = leveepg.Setup(t.Context(), owner, r.rules, r.options())
	check(t, err)
	_ = r.refusal(`ALTER ROLE "` + r.name + `" REPLICATION`)

	r.exec("ALTER ROLE " + r.name + " REPLICATION")
	f, a := r.resume(), newWitness(r, r.rules[0].Cache, 1, 2)
	r.exec("INSERT INTO a VALUES (1)")
	f.catchUp()
	a.wantGone(1)
}

func TestPostgresShowsNoPassword(t *testing.T) {
	r := newRig(t, "", byKey("a", "id"))
	addr := sharedPostgres.Get(t).Addr()
	host, port, _ := strings.Cut(addr, ":")
	for _, dsn := range []string{
		"postgres://nobody:hunter2@" + addr + "/postgres", "postgres://postgres:hunter2@" + addr + "/nowhere",
		"postgres://postgres:a/hunter2@" + addr + "/postgres", "postgres://" + addr + "/hunter2@" + addr + "/postgres",
		"postgres://postgres:%hunter2@" + addr, "postgres://postgres@" + addr + "?password=hunter2&sslmode=wrong",
		"host=" + host + " port=" + port + " password=a hunter2", "postgres:hunter2@tcp(" + addr + ")/postgres",
		"host=" + host + " port=" + port + " user= password=hunter2", "host=" + host + " port=" + port + " user=postgres dbname= password=hunter2",
	} {
		r.dsn = dsn
		if err := r.refusal("leveepg: "); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is: %v", err)
		}
	}
}

func TestPostgresFollowEndsWithItsClient(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id int PRIMARY KEY)", byKey("a", "id"))
	r.setUp()
	opts := r.options()
	opts.OnStatus = func(s leveepg.Status) {
		if s.Active {
			_ = r.client.Close()
		}
	}
	if err := leveepg.Follow(context.Background(), r.client, r.dsn, r.rules, opts); !errors.Is(err, levee.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
