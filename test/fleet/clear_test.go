package fleet_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/testenv"
)

// clearSite is a Cluster that goes on serving without some of its masters.
type clearSite struct {
	*testing.T
	fleettest.Site
	fleet  *fleettest.Fleet
	names  store.Names
	origin *fleettest.Origin
	// masters are those of the epoch's copies. The first also has the journal.
	masters [3]*testenv.Redis
}

func newClearSite(t *testing.T) *clearSite {
	t.Parallel()
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{NodeTimeout: time.Minute})
	s := &clearSite{T: t, Site: fleettest.ClusterSite(cluster), names: store.NamesOf("levee:row"), origin: fleettest.NewOrigin(60)}
	s.fleet = fleettest.New(t, cluster.URL(), levee.ClientOptions{Prefix: "levee"})
	for i, key := range s.names.Epochs {
		var err error
		s.masters[i], err = cluster.MasterOf(key)
		testenv.Check(t, err)
	}
	return s
}

func (s *clearSite) open() *cache { return fleettest.Caches(s.fleet, 1, plain(s.origin))[0] }

// refuseWrites has a master refuse every write, or with false accept them again.
func (s *clearSite) refuseWrites(master *testenv.Redis, refuse bool) {
	_, err := master.Do("CONFIG", "SET", "min-replicas-to-write", map[bool]string{true: "1", false: "0"}[refuse])
	testenv.Check(s, err)
}

func (s *clearSite) epoch() string {
	return strings.Fields(s.Do(s, "ZRANGE", s.names.Tags, "0", "0"))[0]
}

func TestAClearNeverTakesAnEpochThatAFailedOneHasLeftInTheCopies(t *testing.T) {
	s := newClearSite(t)
	ahead := time.Now().Add(time.Minute).UnixMicro() // as when a clock has been set back
	s.Do(t, "ZADD", s.names.Tags, "0", fmt.Sprint(ahead, " 0 ", ahead))
	writer := s.open()
	read(t, writer, 0)
	for _, key := range s.names.Epochs[1:] {
		s.Do(t, "SET", key, fmt.Sprint(ahead+1))
	}
	testenv.Check(t, writer.Clear(t.Context()))
	if got := s.epoch(); got <= fmt.Sprint(ahead+1) {
		t.Errorf("the epoch is %s, under which values may have been stored before the Clear", got)
	}
}

func TestAClearHoldsAndHappensOnceWhileTheFarCopiesAreOutOfReach(t *testing.T) {
	s := newClearSite(t)
	client := s.fleet.Client()
	writer, err := levee.NewInvalidator[int64](client, "row")
	testenv.Check(t, errors.Join(err, writer.Clear(t.Context())))
	before := s.epoch()
	for _, master := range s.masters[1:] {
		s.refuseWrites(master, true)
	}
	testenv.Check(t, writer.Clear(t.Context()))
	cleared := s.epoch()
	for _, master := range s.masters[1:] {
		s.refuseWrites(master, false)
	}
	fleettest.Eventually(t, "a far copy has the epoch", func() bool {
		return s.Do(t, "GET", s.names.Epochs[1]) == cleared || s.Do(t, "GET", s.names.Epochs[2]) == cleared
	})
	if got := s.epoch(); cleared == before || got != cleared || client.Stats().PendingReplays > 0 {
		t.Errorf("the epoch went from %s to %s and %s, with %d replays pending", before, cleared, got, client.Stats().PendingReplays)
	}
}
