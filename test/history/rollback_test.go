package history

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

// A writeSet limits what callers write.
type writeSet struct {
	keys        int64 // only those below this
	tags, clear bool
}

// A lost Clear or tag is repaired for many keys at once, which would hide a lost write of
// one key. So some histories lose neither.
var (
	allWrites   = &writeSet{keys: keys, tags: true, clear: true}
	tagWrites   = &writeSet{keys: keys, tags: true}
	keyedWrites = &writeSet{keys: keys}
	// fewWrites leaves most keys alone, so that no new write removes an old value.
	fewWrites = &writeSet{keys: keys / 4}
)

// rollbackPace is a caller's pause between calls, in a history that lasts for seconds.
const rollbackPace = 10 * time.Millisecond

// rollBack has Redis lose the writes of a few bursts, and returns some time after they
// must hold again. The links are troubled until the loss. After it they are sound, since
// repairTime runs from when instances can reach Redis.
func (f *fleet) rollBack(ctx context.Context, d deployment, prefix string, newRand func() *rand.Rand) error {
	const burst = 4 * maxAge
	troubled, calm := context.WithCancel(ctx)
	var troubling sync.WaitGroup
	defer troubling.Wait()
	defer calm()
	for _, in := range f.instances {
		rng := newRand()
		troubling.Go(func() { troubleLink(troubled, rng, in.link) })
	}
	time.Sleep(burst)
	f.allowed.Store(f.loses)
	time.Sleep(2 * burst)

	// On a Cluster, the master of this key is the one that is rolled back.
	key := fmt.Sprint(prefix, ":row:", fewWrites.keys+newRand().Int64N(keys/4))
	if f.loses.tags {
		key = prefix + ":row#tags"
	}
	b := rollback{snapshot: f.now()}
	loseWrites, err := d.prepare(key)
	if err != nil {
		return err
	}
	time.Sleep(2 * burst)
	f.allowed.Store(fewWrites)
	calm()
	troubling.Wait()

	b.lost = f.now()
	err = loseWrites()
	b.returned = f.now()
	f.rollbacks = append(f.rollbacks, b)
	time.Sleep(repairTime + burst)
	f.allowed.Store(allWrites)
	time.Sleep(burst)
	return err
}

// describe says how much of its allowance a rollback has used.
func (t terms) describe(h *history, b rollback) string {
	violations := t.check(&history{reads: h.reads, writes: h.writes})
	if len(violations) == 0 {
		return "no read missed a write"
	}
	last := violations[0].read.call
	for _, v := range violations {
		last = max(last, v.read.call)
	}
	return fmt.Sprintf("%d reads missed a write, the last %v after Redis's return", len(violations), (last - b.returned).Round(time.Millisecond))
}

func restarting(t *testing.T) deployment {
	d := standalone(t)
	d.prepare = func(string) (testenv.Rollback, error) { return d.nodes[0].PrepareRestart() }
	return d
}

func restartingCluster(t *testing.T) deployment {
	d := cluster(t)
	d.prepare = d.cluster.PrepareRestart
	return d
}

func failingOverSentinel(t *testing.T) deployment {
	s := testenv.NewSentinel(t, testenv.RedisOptions{})
	return deployment{url: s.URL(), prepare: func(string) (testenv.Rollback, error) { return s.PrepareFailover() }}
}

func failingOverCluster(t *testing.T) deployment {
	c := testenv.NewCluster(t, testenv.ClusterOptions{Replicas: true})
	return deployment{url: c.URL(), prepare: c.PrepareFailover}
}

func TestHistoriesKeepTheGuaranteesSoonAfterRedisLosesWrites(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup
	defer running.Wait()
	for name, c := range map[string]struct {
		start func(*testing.T) deployment
		plan  plan
	}{
		"a restart loses keys":           {restarting, plan{loses: keyedWrites}},
		"a restart loses tags":           {restarting, plan{loses: tagWrites}},
		"a restart loses inserts":        {restarting, plan{loses: keyedWrites, bloom: true}},
		"a Cluster restart loses Clears": {restartingCluster, plan{loses: allWrites}},
		"a Cluster failover loses keys":  {failingOverCluster, plan{loses: keyedWrites}},
		"a Sentinel failover loses keys": {failingOverSentinel, plan{loses: keyedWrites}},
	} {
		c.plan.faults = true
		// These mostly wait, so they do not queue for -parallel.
		running.Go(func() { t.Run(name, func(t *testing.T) { explore(t, c.start(t), c.plan, keepsGuarantees(t)) }) })
	}
}

func TestTheCheckerAllowsForARollbackAndNoMore(t *testing.T) {
	const writer, end = 0, 600 + repairTime
	terms := terms{ttl: func(int64) time.Duration { return time.Hour }, maxAge: 100}
	for name, c := range map[string]struct {
		snapshot, call instant
		allowed        bool
	}{
		"before the loss":               {snapshot: 5, call: 498},
		"during it":                     {snapshot: 5, call: 499, allowed: true},
		"at the end of the repair time": {snapshot: 5, call: end, allowed: true},
		"after it":                      {snapshot: 5, call: end + 1},
		"a write that the snapshot has": {snapshot: 21, call: 700},
	} {
		for _, reader := range []int{writer, writer + 1} {
			h := newHistory()
			h.writes[0] = append(h.writes[0], &write{instance: writer, kind: invalidate, version: 1, commit: 10, ret: 20, confirmed: 20})
			h.reads = []*read{{instance: reader, call: c.call, ret: c.call + 1}}
			h.rollbacks = []rollback{{snapshot: c.snapshot, lost: 500, returned: 600}}
			if got := terms.check(h); (len(got) == 0) != c.allowed {
				t.Errorf("%s, in instance %d: got %v", name, reader, got)
			}
		}
	}
}
