package history

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
)

const (
	instances = 4
	callers   = 3 // in each instance
	keys      = 12
	tags      = 3

	maxAge = 100 * time.Millisecond
)

var errOrigin = errors.New("the origin has failed")

// A plan says what kind of history to make.
type plan struct {
	calls int // by each caller
	// plain turns every local tier off and keeps to Invalidate and Set. Otherwise
	// only the last instance has none, and so sees whatever is in Redis.
	plain  bool
	faults bool
	bloom  bool
	// loses, if not nil, has Redis roll back once, and says what is written before that.
	loses *writeSet
	// tune and wrap may be nil.
	tune func(*levee.Options[int64, row])
	wrap func(conn.Conn) conn.Conn
}

type instance struct {
	client *levee.Client
	cache  *levee.Cache[int64, row]
	link   *link
}

// A fleet makes one history.
type fleet struct {
	plan
	*history
	terms     terms
	t         *testing.T
	instances [instances]instance
	// A Set that races another write of its key is outside the contract. So it
	// holds the key's lock alone, while other writes share it.
	rowLocks    [keys]sync.RWMutex
	servesStale bool
	// allowed are the writes that callers make at present.
	allowed atomic.Pointer[writeSet]
	// awaitsRollback keeps the callers going past their number of calls.
	awaitsRollback atomic.Bool
}

// run makes a history, and returns it with the terms on which to judge it.
func (p plan) run(t *testing.T, d deployment, seed uint64) (*history, terms) {
	f := &fleet{plan: p, history: newHistory(), t: t}
	opts := fleettest.New(t, d.url, levee.ClientOptions{QueueTimeout: levee.Forever}).Options
	if p.faults {
		opts.RedisTimeout = maxAge / 2
	}
	for i := range f.instances {
		f.open(i, d.url, opts, seed)
		defer f.instances[i].client.Close()
	}

	f.allowed.Store(allWrites)
	f.awaitsRollback.Store(p.loses != nil)
	var streams uint64
	newRand := func() *rand.Rand { streams++; return rand.New(rand.NewPCG(seed, streams)) }
	ctx, calm := context.WithCancel(t.Context())
	var working, troubling sync.WaitGroup
	for i := range instances * callers {
		c := &caller{fleet: f, id: i % instances, instance: f.instances[i%instances], rng: newRand()}
		working.Go(c.work)
	}
	if p.loses != nil {
		if err := f.rollBack(ctx, d, opts.Prefix, newRand); err != nil {
			t.Errorf("rolling back: %v", err)
		}
		f.awaitsRollback.Store(false)
	} else if p.faults {
		for _, in := range f.instances {
			rng := newRand()
			troubling.Go(func() { troubleLink(ctx, rng, in.link) })
		}
		rng := newRand()
		troubling.Go(func() {
			if err := d.trouble(ctx, rng, opts.Prefix); err != nil {
				t.Errorf("injecting a fault: %v", err)
			}
		})
	}
	working.Wait()
	calm()
	troubling.Wait()
	return f.history, f.terms
}

func (f *fleet) open(i int, url string, clientOpts levee.ClientOptions, seed uint64) {
	c, err := conn.Open(url, conn.Options{})
	if err != nil {
		f.t.Fatal(err)
	}
	if f.wrap != nil {
		c = f.wrap(c)
	}
	in := &f.instances[i]
	in.link = &link{Conn: c}
	if in.client, err = backend.Open[*levee.Client](backend.Backend{Conn: in.link}, clientOpts); err != nil {
		f.t.Fatal(err)
	}

	opts := levee.Options[int64, row]{
		TTL: time.Hour, TTLFor: func(key int64, _ row) time.Duration { return ttlOf(key) },
		KeyLoadsPerSecond: levee.Off, LoadTimeout: levee.Forever, Local: levee.LocalOptions{MaxAge: maxAge},
		Tags: func(key int64, _ row) []string { return []string{tagOf(key)} },
	}
	if (seed+uint64(i))%2 == 0 {
		opts.LoadMany = f.loadMany
	} else {
		opts.Load = f.load
	}
	if f.plain || i == instances-1 {
		opts.Local.MaxBytes = levee.Off
	}
	if f.bloom {
		opts.Bloom = levee.BloomOptions[int64]{Keys: f.scan, RebuildEvery: 2 * maxAge, ChecksPerSecond: levee.Off}
	}
	if f.tune != nil {
		f.tune(&opts)
	}
	f.terms.ttl, f.terms.maxAge, f.terms.staleIfError = ttlOf, maxAge, opts.StaleIfError
	f.terms.strict[i] = opts.Local.MaxBytes == levee.Off && opts.Bloom.Keys == nil
	f.servesStale = opts.OnExpiry != levee.Wait || opts.StaleIfError > 0
	in.cache = fleettest.Cache(f.t, in.client, "row", opts)
}

func tagOf(key int64) string { return fmt.Sprint("group", key%tags) }

// ttlOf has a few keys expire between their writes. The others never do, so that
// no TTL covers up an old value.
func ttlOf(key int64) time.Duration {
	if key%4 == 3 {
		return maxAge / 3
	}
	return time.Hour
}

// dawdle mostly takes no time or a little, and now and then enough for several
// writes to pass.
func dawdle() {
	switch n := rand.N(100); {
	case n < 3:
		time.Sleep(rand.N(maxAge / 4))
	case n < 40:
		time.Sleep(rand.N(2 * time.Millisecond))
	}
}

func (f *fleet) loadMany(_ context.Context, keys []int64) (map[int64]row, error) {
	dawdle()
	defer func() { dawdle(); dawdle() }() // it is after the query that a write makes the result old
	if f.terms.staleIfError > 0 && rand.N(20) == 0 {
		return nil, errOrigin
	}
	return f.query(keys), nil
}

func (f *fleet) load(ctx context.Context, key int64) (row, error) {
	rows, err := f.loadMany(ctx, []int64{key})
	if r, ok := rows[key]; ok || err != nil {
		return r, err
	}
	return row{}, levee.ErrNotFound
}

func (f *fleet) scan(context.Context) iter.Seq2[int64, error] {
	defer dawdle()
	all := make([]int64, keys)
	for i := range all {
		all[i] = int64(i)
	}
	return fleettest.Stream(slices.Collect(maps.Keys(f.query(all)))...)
}
