package fleet_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// A survivor is a fleet on a Cluster that loses a master, and the rows of the other two.
type survivor struct {
	*testing.T
	fleet  *fleettest.Fleet
	origin *fleettest.Origin
	caches []*cache
	// Rows that are only read must never be loaded again. The others are written.
	readOnly, written []int64
}

// open adds an instance with a local tier and one without, and returns the second.
func (s *survivor) open() *cache {
	opts := plain(s.origin)
	withLocalTier := opts
	withLocalTier.Local.MaxBytes = 0
	s.caches = append(s.caches, fleettest.Caches(s.fleet, 1, withLocalTier)[0], fleettest.Caches(s.fleet, 1, opts)[0])
	return s.caches[len(s.caches)-1]
}

func (s *survivor) readsStayOnRedis(when string, d time.Duration) {
	s.Helper()
	loaded := s.origin.KeysLoaded()
	repeatFor(d, func() {
		for _, c := range s.caches {
			read(s.T, c, s.readOnly...)
		}
	})
	if loads := s.origin.KeysLoaded() - loaded; loads != 0 {
		s.Errorf("%s: %d loads of the other masters' rows", when, loads)
	}
}

// writesHold has each write made, and read at once by an instance without a local tier.
func (s *survivor) writesHold(who string, writes ...func(fleettest.Row) error) {
	s.Helper()
	reader := s.caches[1]
	for i, write := range writes {
		id := s.written[i]
		read(s.T, reader, id)
		row := s.origin.Write(id)
		if err := write(row); err != nil {
			s.Errorf("write %d of %s: %v", i, who, err)
		} else if got := read(s.T, reader, id)[id]; got.Version != row.Version {
			s.Errorf("after write %d of %s, another instance serves %+v", i, who, got)
		}
	}
}

func (s *survivor) keyedWritesHold(who string, c *cache) {
	s.Helper()
	var writes []func(fleettest.Row) error
	for _, m := range keyedMethods {
		writes = append(writes, func(row fleettest.Row) error { return m.call(s.Context(), c, row) })
	}
	s.writesHold(who, writes...)
}

func (s *survivor) newInvalidator() func(fleettest.Row) error {
	w, err := levee.NewInvalidator[int64](s.fleet.Client(), "row")
	testenv.Check(s, err)
	return func(row fleettest.Row) error { return w.Invalidate(s.Context(), row.ID) }
}

func TestLosingAMasterAffectsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	for master := range 3 {
		for name, returns := range map[string]bool{"killed": false, "frozen for a while": true} {
			t.Run(fmt.Sprintf("master %d is %s", master, name), func(t *testing.T) {
				t.Parallel()
				loseMaster(t, master, returns)
			})
		}
	}
}

func loseMaster(t *testing.T, master int, returns bool) {
	const rows = 60
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: fleettest.Timed(2*time.Second, 15*time.Second)})
	// With one prefix for all, each key of the cache is on the lost master in some test.
	s := &survivor{T: t, origin: fleettest.NewOrigin(rows), fleet: fleettest.New(t, cluster.URL(), levee.ClientOptions{
		Prefix: "levee", RedisTimeout: fleettest.Timed(time.Second, defaultRedisTimeout),
	})}
	fill(t, s.open(), firstIDs(rows)...)
	lost := cluster.Nodes()[master]
	held, others := splitByMaster(t, lost, s.fleet, rows)
	s.written, s.readOnly = others[:len(keyedMethods)], others[len(keyedMethods):]
	invalidator := s.newInvalidator()

	if returns {
		testenv.Check(t, lost.Freeze())
	} else {
		lost.Kill()
	}
	s.keyedWritesHold("a running instance, just after the loss", s.caches[0])
	s.writesHold("a running Invalidator, just after the loss", invalidator)
	s.readsStayOnRedis("after the loss", fleettest.Timed(3*maxAge(), time.Minute))
	read(t, s.caches[0], held...)
	s.keyedWritesHold("a running instance", s.caches[0])
	s.writesHold("a running Invalidator", invalidator)
	s.writesHold("a new Invalidator", s.newInvalidator())
	s.keyedWritesHold("a new instance", s.open())
	s.readsStayOnRedis("with new instances", 2*maxAge())

	if returns {
		testenv.Check(t, lost.Thaw())
		s.readsStayOnRedis("after the return", max(repairTime, maxAge()))
		testenv.Check(t, cluster.WaitHealthy())
		s.open()
		s.readsStayOnRedis("with the Cluster whole", 0)
	}
}
