package demo

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/stage"
	"github.com/leveecache/levee/internal/testenv"
)

var small = Size{Products: 100, Callers: 60, Rate: 600, Span: 400 * time.Millisecond}

// patient keeps a late reply from being taken for an outage.
const patient = time.Minute

func open(t *testing.T, cfg stage.Config, products int) *stage.Stage {
	t.Parallel()
	s, err := stage.Open(t.Context(), cfg, products)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func named(name string) Incident {
	all := Incidents(small)
	return all[slices.IndexFunc(all, func(in Incident) bool { return in.Name == name })]
}

// play runs an incident, in which every request must get a right answer.
func play(t *testing.T, name string, cfg stage.Config) []Row {
	result, err := named(name).Run(t.Context(), open(t, cfg, small.Products), func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	t.Log(result)
	for _, row := range result.Rows {
		if row.Requests == 0 || row.Requests != result.Rows[0].Requests || row.Errors+row.Wrong > 0 {
			t.Errorf("%+v", row)
		}
	}
	return result.Rows
}

func TestHotKeyIsLoadedOnceInEachMode(t *testing.T) {
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	rows := play(t, "hot-key", stage.Config{RedisURL: redis.URL(), RedisTimeout: patient, Latency: new(300 * time.Millisecond)})
	if rows[0].Queries < 2 {
		t.Error("no stampede without protection")
	}
	for i, row := range rows[1:] {
		if servesStale := i >= 2; row.Queries != 1 || (row.Stale > 0) != servesStale {
			t.Errorf("%+v", row)
		}
	}
}

func TestMassExpiryReloadsTheProducts(t *testing.T) {
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	for _, row := range play(t, "mass-expiry", stage.Config{RedisURL: redis.URL(), RedisTimeout: patient}) {
		if row.Before == 0 || row.Keys == 0 {
			t.Errorf("%+v", row)
		}
	}
}

func TestFlushMakesBothCachesLoadAgain(t *testing.T) {
	rows := play(t, "redis-flushed", stage.Config{RedisTimeout: patient})
	if rows[0].Keys == 0 || rows[1].Keys == 0 || rows[1].MostLoads > stage.Instances {
		t.Errorf("%+v", rows)
	}
}

func TestOutageSendsEveryUnprotectedReadToTheDatabase(t *testing.T) {
	for _, name := range []string{"redis-frozen", "redis-gone"} {
		t.Run(name, func(t *testing.T) {
			redis := testenv.NewRedis(t, testenv.RedisOptions{Password: "secret", Unix: name == "redis-gone"})
			rows := play(t, name, stage.Config{RedisURL: redis.URL()})
			if plain, levee := rows[0], rows[1]; plain.Queries != plain.Requests || levee.Keys == 0 || levee.Keys >= plain.Keys {
				t.Errorf("%+v", rows)
			}
		})
	}
}

func TestOutageIsSkippedWhereNoProxyCanStandInFront(t *testing.T) {
	for why, url := range map[string]func(*testing.T) string{
		"Sentinel": func(t *testing.T) string { return testenv.NewSentinel(t, testenv.RedisOptions{}).URL() },
		"TLS": func(t *testing.T) string {
			return testenv.NewRedis(t, testenv.RedisOptions{TLS: true}).URL() + "?skip_verify"
		},
	} {
		t.Run(why, func(t *testing.T) {
			result, err := named("redis-gone").Run(t.Context(), open(t, stage.Config{RedisURL: url(t)}, 1), func(string) {})
			if err != nil || len(result.Rows) > 0 || !strings.Contains(result.Skipped, why) {
				t.Errorf("got %+v, %v", result, err)
			}
		})
	}
}

func TestALargeFleetKeepsItsDatabaseAnsweringOnlyWithTheLimit(t *testing.T) {
	size := Size{Products: Full.Products, Span: 500 * time.Millisecond}
	cfg := stage.Config{RedisURL: testenv.NewRedis(t, testenv.RedisOptions{}).URL(), RedisTimeout: patient}
	result, err := largeFleet(size).Run(t.Context(), open(t, cfg, size.Products), func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	t.Log(result)
	if off, on := result.Rows[0], result.Rows[1]; on.Peak >= off.Peak || on.Errors >= off.Errors || on.Wrong+off.Wrong > 0 {
		t.Errorf("%+v", result.Rows)
	}
}

func TestAbsentIDsAreLoadedAlwaysOnceOrHardlyAtAll(t *testing.T) {
	rows := play(t, "absent-ids", stage.Config{RedisTimeout: patient})
	if plain, cached, bloom := rows[0], rows[1], rows[2]; plain.Keys != plain.Requests || cached.Keys > small.Products || bloom.Keys > cached.Keys || bloom.Before == 0 {
		t.Errorf("%+v", rows)
	}
}

func TestWarmedSaleNeedsNoQuery(t *testing.T) {
	rows := play(t, "flash-sale", stage.Config{RedisTimeout: patient})
	if cold, warmed := rows[1], rows[2]; cold.MostLoads != 1 || warmed.Queries != 0 || warmed.Before == 0 {
		t.Errorf("%+v", rows)
	}
}

func TestTraceLoadsEachKeyOnceInAFifthAsManyQueries(t *testing.T) {
	var file strings.Builder
	for _, id := range stage.Uniform(stage.Range(0, 5000), 10_000) {
		file.WriteString("sku-" + strconv.FormatInt(id, 10) + "\n")
	}
	trace, err := ReadTrace(strings.NewReader(file.String()))
	if err != nil {
		t.Fatal(err)
	}
	redis, db := testenv.NewRedis(t, testenv.RedisOptions{}), testenv.NewPostgres(t)
	s := open(t, stage.Config{RedisURL: redis.URL(), DSN: db.DSN(), RedisTimeout: patient}, trace.Distinct)
	r, err := trace.Replay(t.Context(), s, func() {})
	t.Log(r)
	if err != nil || r.Requests != 10_000 || r.Keys != trace.Distinct || r.MostLoads != 1 || r.Queries > r.Keys/5 || r.Errors+r.Wrong+r.Stale > 0 {
		t.Errorf("got %+v, %v", r, err)
	}
}
