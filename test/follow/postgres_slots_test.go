package follow

import (
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveepg"
)

const oneTable = "CREATE TABLE a (id int PRIMARY KEY)"

// slot returns what an expression says of the rig's slot.
func (r *rig) slot(expression string) bool {
	r.Helper()
	return ask[bool](r, r.db, "SELECT coalesce(bool_or("+expression+"), false) FROM pg_replication_slots WHERE slot_name = '"+r.name+"'")
}

func (r *rig) stopAndRelease(f *call) {
	f.stop()
	await(r, "the slot is idle", func() bool { return !r.slot("active") })
}

func TestPostgresAnotherInstanceTakesOverFromOneThatIsCutOff(t *testing.T) {
	t.Parallel()
	for name, alsoFromRedis := range map[string]bool{"from the database": false, "from everything": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, oneTable, byKey("a", "id"))
			r.setUp()
			server := sharedPostgres.Get(t).Addr()
			toDatabase, toRedis := testenv.NewProxy(t, server), testenv.NewProxy(t, sites.Redis(t).Addr())
			r.dsn = strings.Replace(r.dsn, server, toDatabase.Addr(), 1)
			r.launch(r.fleet.ClientAt(toRedis.URL()), r.dsn).catchUp()
			second, a := r.launch(r.client, r.dsn), newWitness(r, "a", 1, 2)
			second.catchUp() // which it reads in Redis

			if alsoFromRedis {
				toRedis.Freeze()
				defer toRedis.Heal()
			}
			toDatabase.Blackhole()
			toDatabase.Heal() // for new connections only
			cutAt := time.Now()
			r.exec("INSERT INTO a VALUES (1)")
			second.catchUp()
			t.Logf("the row was invalidated within %v", time.Since(cutAt))
			a.wantGone(1)
			second.wantResets(0)
		})
	}
}

func TestPostgresSaysWhenTwoServicesShareAName(t *testing.T) {
	r := newRig(t, oneTable, byKey("a", "id"))
	first := r.start()
	r.rules = []leveepg.Rule{{Table: "a", Cache: "other", Key: []string{"id"}}}
	second := r.launch(r.client, r.dsn)
	second.awaitError("give each follower its own name")
	first.stop() // as at the end of a deploy
	await(t, "the second works", func() bool { return second.status().Resets == 1 })

	r.dsn = strings.Replace(r.dsn, "/postgres?", "/template1?", 1)
	_ = r.refusal("of another database")
}

func TestPostgresHoldsNoLogOfOtherTables(t *testing.T) {
	r := newRig(t, oneTable+"; CREATE TABLE other (id int)", byKey("a", "id"))
	r.start()
	r.exec("INSERT INTO other SELECT generate_series(1, 100)")
	written := ask[string](t, r.db, "SELECT pg_current_wal_lsn()::text")
	await(t, "the slot has moved on", func() bool { return r.slot("confirmed_flush_lsn >= '" + written + "'") })
}

func TestPostgresResetsOnceAfterEachKindOfGap(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]func(r *rig){
		"dropped slot": func(r *rig) { r.exec("SELECT pg_drop_replication_slot('" + r.name + "')") },
		"slot of a follower that died before it cleared": func(r *rig) {
			r.exec("SELECT pg_drop_replication_slot('"+r.name+"')", "SELECT pg_create_logical_replication_slot('"+r.name+"', 'pgoutput')")
		},
		"evicted position": func(r *rig) {
			const evict = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 'done'"
			sites.Standalone(r).DoAll(r, "EVAL", evict, "0", r.fleet.Options.Prefix+":#follow:*")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, oneTable, byKey("a", "id"))
			f, a := r.start(), newFiltered(r)
			r.stopAndRelease(f)
			r.exec("INSERT INTO a VALUES (7)")
			cause(r)
			f = r.resume()
			wantRow(r, a, 7)
			f.wantResets(1)
			f.stop()
			r.resume().wantResets(0)
		})
	}
}

func TestPostgresRecoversFromADroppedPublication(t *testing.T) {
	r := newRig(t, oneTable, byKey("a", "id"))
	f, a := r.start(), newFiltered(r)
	r.exec("DROP PUBLICATION "+r.name, "INSERT INTO a VALUES (7)")
	f.awaitError("CREATE PUBLICATION")
	if steps := r.setUp(); len(steps) != 1 {
		t.Errorf("the follower could have started, and cleared the cache, in the middle of %v", steps)
	}
	f.catchUp()
	wantRow(r, a, 7)
	f.wantResets(2)
}

func TestPostgresIsFollowedWhileRedisIsFull(t *testing.T) {
	r := newRig(t, oneTable, byKey("a", "id"))
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	r.client = fleettest.New(t, redis.URL(), levee.ClientOptions{}).Client()
	r.start().stop()
	a := newWitness(r, "a", 1, 2)
	site := fleettest.StandaloneSite(redis)
	site.DoAll(t, "CONFIG", "SET", "maxmemory", "1")
	r.exec("INSERT INTO a VALUES (1)")
	r.resume().wantResets(0)
	site.DoAll(t, "CONFIG", "SET", "maxmemory", "0")
	a.wantGone(1)
}

func TestPostgresIsFollowedIntoACluster(t *testing.T) {
	r := newRig(t, oneTable, byKey("a", "id"))
	r.client = fleettest.ClusterSite(sites.Cluster(t)).Fleet(t).Client()
	f, a := r.start(), newWitness(r, "a", 1, 2, 3, 4)
	r.exec("INSERT INTO a VALUES (1), (2), (3)")
	f.catchUp()
	a.wantGone(1, 2, 3)
}

// The steps of these tests change a server's settings.

func TestPostgresRefusesSettingsThatWouldHarmIt(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t)
	r := newRigOn(t, server, oneTable, byKey("a", "id"))
	_ = r.refusal("wal_level = logical")
	r.exec("ALTER SYSTEM SET wal_level = logical", "ALTER SYSTEM SET max_replication_slots = 1", "ALTER SYSTEM SET synchronous_commit = local")
	check(t, server.Restart())
	r.db.SetMaxIdleConns(0)

	r.exec("SELECT pg_create_physical_replication_slot('standby')")
	_ = r.refusal("all 1 replication slots are taken", "choose one that also suits the slots standby")
	r.exec("SELECT pg_drop_replication_slot('standby')")
	_ = r.refusal("ALTER SYSTEM SET max_slot_wal_keep_size")
	f := r.start()

	configure(t, r.db, "synchronous_standby_names", "ANY 1 (*)")
	f.awaitError("would become a synchronous standby")
	await(t, "the follower has left", func() bool { return ask[int](t, r.db, "SELECT count(*) FROM pg_stat_replication") == 0 })
	_ = r.refusal("list the real standbys by name")
	configure(t, r.db, "synchronous_standby_names", "")
	f.catchUp()
	f.wantResets(1)
}

func TestPostgresResetsOnceAfterALostSlotAndAfterAFailover(t *testing.T) {
	t.Parallel()
	primary := testenv.NewPostgres(t, logical...)
	route := testenv.NewProxy(t, primary.Addr())
	r := newRigOn(t, primary, oneTable, byKey("a", "id"))
	r.dsn = strings.Replace(r.dsn, primary.Addr(), route.Addr(), 1)
	r.stopAndRelease(r.start())
	r.db = postgres.open(t, dsnOnly{dsn: r.dsn})
	r.db.SetMaxIdleConns(0)
	a := newFiltered(r)

	configure(t, r.db, "max_slot_wal_keep_size", "1MB")
	await(t, "the slot is lost", func() bool {
		r.exec("INSERT INTO a VALUES (7) ON CONFLICT DO NOTHING", "SELECT pg_switch_wal()", "CHECKPOINT")
		return r.slot("wal_status = 'lost'")
	})
	configure(t, r.db, "max_slot_wal_keep_size", "1GB")
	f := r.resume()
	wantRow(r, a, 7)
	f.wantResets(1)

	standby := primary.NewReplica(t, 0, logical...)
	_, err := leveepg.SetupSQL(t.Context(), standby.DSN(), r.rules, r.options())
	wantWords(t, err, "give the DSN of the primary")
	execute(t, postgres.open(t, standby), "SELECT pg_promote()", "INSERT INTO "+r.name+".a VALUES (8)")
	route.SetTarget(standby.Addr())
	route.DropConnections()
	f.catchUp()
	wantRow(r, a, 8)
	f.wantResets(2)
}

func TestPostgresWaitsForOpenAndUnseenTransactionsInALaterEpoch(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t, logical...)
	check(t, server.RestartAfter("pg_resetwal", "--epoch=1"))
	r := newRigOn(t, server, oneTable, byKey("a", "id"))
	r.setUp()
	a := newFiltered(r)
	open := r.begin("INSERT INTO a VALUES (7)")
	f := r.launch(r.client, r.dsn)
	f.awaitError("waits for open transactions")
	check(t, open.Commit())
	f.catchUp()
	await(t, "the status has no error", func() bool { return f.status().Err == nil })
	wantRow(r, a, 7)

	release, committed := postgres.stall(t, r.db), make(chan error, 1)
	go func() {
		_, err := r.db.Exec("INSERT INTO a VALUES (8)")
		committed <- err
	}()
	await(t, "the follower has read the commit", func() bool { return f.status().Rows > 0 })
	readAt := time.Now()
	await(t, "the lag shows", func() bool { return f.status().Lag > 2*time.Second })
	if _, err := a.Get(t.Context(), 8); f.status().CaughtUp.After(readAt) || err == nil {
		t.Errorf("the follower has gone past a commit that is not visible: %+v, %v", f.status(), err)
	}
	release()
	check(t, <-committed)
	f.catchUp()
	wantRow(r, a, 8)
}
