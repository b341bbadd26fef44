package faults

import (
	"cmp"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/crowded"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

const crowdSize = 60

var sharedProcessors = flag.Bool("shared-processors", false, "let PostgreSQL use the processors of the clients")

// A surge is a crowd that asks for four times its origin's peak, after a fifth of it.
type surge struct {
	name      string
	fleetMax  int
	cold      bool
	redisDies bool
}

var surges = []surge{{name: "default"}, {name: "off", fleetMax: levee.Off}, {name: "redis-dies", redisDies: true}, {name: "cold", cold: true}}

// run reports the share of the peak that callers get in the five seconds from the third,
// or from the fifth if Redis dies. It spends those in calls of meanwhile.
func (s surge) run(b *testing.B, peak int, query func(context.Context, int) error, meanwhile func()) {
	redis := testenv.NewRedis(b, testenv.RedisOptions{})
	fleet := fleettest.New(b, redis.URL(), levee.ClientOptions{FleetMaxLoads: s.fleetMax, RedisTimeout: redisTimeout})
	c, settle := newCrowd(b, fleet.Client, crowdSize, query), 3*time.Second
	if !s.cold {
		c.offer(peak/5, upTo(peak))
	}
	if s.redisDies {
		redis.Kill()
		settle = 5 * time.Second
	}
	stop := c.flood(4 * peak)
	time.Sleep(settle)
	start, before := time.Now(), c.answered.Load()
	for time.Since(start) < 5*time.Second {
		meanwhile()
	}
	b.ReportMetric(100*float64(c.answered.Load()-before)/time.Since(start).Seconds()/float64(peak), "%-of-peak")
	b.ReportMetric(float64(c.clients[0].Stats().Fleet.Limit), "limit")
	b.ReportMetric(0, "ns/op")
	stop() // which takes up to callersWait
	if s.fleetMax != levee.Off {
		before = c.failed.Load()
		c.offer(peak/5, upTo(peak/5))
		b.ReportMetric(float64(c.failed.Load()-before), "failed-afterwards")
	}
}

func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// BenchmarkSurgeOnAModel has a modelled database of 16 cores, with queries of 20 ms.
func BenchmarkSurgeOnAModel(b *testing.B) {
	const cores, work = 16, 20 * time.Millisecond
	for _, s := range surges {
		b.Run(s.name, func(b *testing.B) {
			db := crowded.New(cores)
			var queries []int
			s.run(b, cores*int(time.Second/work), func(ctx context.Context, _ int) error { return db.Query(ctx, work) }, func() {
				time.Sleep(10 * time.Millisecond)
				queries = append(queries, db.Queries())
			})
			b.ReportMetric(float64(median(queries)), "queries-at-once")
		})
	}
}

// BenchmarkSurgeOnPostgres gives each instance four connections, and a query that costs
// only processor time. A client of no cache runs the same query beside them.
func BenchmarkSurgeOnPostgres(b *testing.B) {
	const connections = 4
	for _, s := range surges {
		b.Run(s.name, func(b *testing.B) {
			dsn, pools := postgresApart(b).DSN(), make([]*sql.DB, crowdSize+1)
			for i := range pools {
				pools[i] = openPool(b, dsn, connections)
			}
			query := func(ctx context.Context, instance int) error {
				_, err := pools[instance].ExecContext(ctx, "SELECT count(*) FROM (SELECT generate_series(1, 300000)) AS numbers")
				return err
			}
			var latencies []time.Duration
			bystander := func() {
				latencies = append(latencies, timed(func() { testenv.Check(b, query(b.Context(), crowdSize)) }))
				time.Sleep(100 * time.Millisecond)
			}
			for range 11 {
				bystander()
			}
			idle, peak := median(latencies), peakOf(b, query)
			latencies = nil
			s.run(b, peak, query, bystander)
			b.ReportMetric(float64(peak), "peak/s")
			reportTime(b, idle, "idle")
			b.ReportMetric(float64(median(latencies))/float64(idle), "bystander-x-idle")
		})
	}
}

// postgresApart keeps PostgreSQL to half of the processors, as if on a machine of its
// own. Its processes would otherwise stop the clients and Redis for seconds at a time.
func postgresApart(b *testing.B) *testenv.Postgres {
	postgres := testenv.NewPostgres(b)
	pid, err := postgres.Exec(`SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)`)
	testenv.Check(b, err)
	if !*sharedProcessors {
		taskset, processors := testenv.Program(b, "util-linux", "taskset"), fmt.Sprint("0-", max(1, runtime.NumCPU()/2)-1)
		testenv.Check(b, exec.CommandContext(b.Context(), taskset, "--pid", "--cpu-list", processors, pid).Run())
	}
	return postgres
}

// openPool connects at once, as a service that has been running has.
func openPool(b *testing.B, dsn string, connections int) *sql.DB {
	pool, err := sql.Open("pgx", dsn)
	testenv.Check(b, err)
	b.Cleanup(func() { _ = pool.Close() })
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	for range connections {
		conn, err := pool.Conn(b.Context())
		testenv.Check(b, err)
		defer conn.Close()
	}
	return pool
}

// peakOf returns the queries a second with two running for each processor.
func peakOf(b *testing.B, query func(context.Context, int) error) int {
	const seconds = 2
	var done atomic.Int64
	var workers sync.WaitGroup
	end := time.Now().Add(seconds * time.Second)
	for i := range 2 * runtime.NumCPU() {
		workers.Go(func() {
			for query(b.Context(), i%crowdSize) == nil && time.Now().Before(end) {
				done.Add(1)
			}
		})
	}
	workers.Wait()
	return int(done.Load() / seconds)
}

// BenchmarkUncontended compares reads by default with those under FleetMaxLoads: Off.
// The two take turns, and each figure is the median of the rounds' ratios.
func BenchmarkUncontended(b *testing.B) {
	const rounds, reads = 101, 500
	for name, url := range map[string]string{"memory": "memory://", "redis": testenv.NewRedis(b, testenv.RedisOptions{}).URL()} {
		b.Run(name, func(b *testing.B) {
			var caches []*cache
			for _, fleetMax := range []int{0, levee.Off} {
				client := fleettest.New(b, url, levee.ClientOptions{FleetMaxLoads: fleetMax}).Client()
				caches = append(caches, fleettest.Cache(b, client, "row", options{
					Load: func(_ context.Context, id int64) (row, error) { return fleettest.RowOf(id, 1), nil },
				}))
			}
			ratios := map[string][]float64{}
			for round := range rounds {
				for _, kind := range []string{"miss", "hit"} {
					var took [2]time.Duration
					for _, i := range []int{round % 2, 1 - round%2} {
						took[i] = timed(func() {
							for id := range reads {
								testenv.Check(b, errOf(caches[i].Get(b.Context(), int64(round*reads+id))))
							}
						})
					}
					ratios[kind] = append(ratios[kind], float64(took[0])/float64(took[1]))
				}
			}
			for kind, values := range ratios {
				b.ReportMetric(median(values), kind+"-x-off")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
