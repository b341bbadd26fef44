package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
)

// writes are the ways to tell levee that a row has changed.
var writes = map[string]func(context.Context, *cache, row) error{
	"Invalidate":     func(ctx context.Context, c *cache, r row) error { return c.Invalidate(ctx, r.ID) },
	"Set":            func(ctx context.Context, c *cache, r row) error { return c.Set(ctx, r.ID, r) },
	"MarkStale":      func(ctx context.Context, c *cache, r row) error { return c.MarkStale(ctx, r.ID) },
	"InvalidateTags": func(ctx context.Context, c *cache, r row) error { return c.InvalidateTags(ctx, fmt.Sprint(r.ID)) },
	"Clear":          func(ctx context.Context, c *cache, _ row) error { return c.Clear(ctx) },
}

func tagByID(id int64, _ row) []string { return []string{fmt.Sprint(id)} }

// A partition is a fleet in which every instance holds rows 0 and 1, and would
// for an hour. The writer reaches Redis through a proxy.
type partition struct {
	t      *testing.T
	redis  *testenv.Redis
	proxy  *proxy.Proxy
	origin *fleettest.Origin
	client *levee.Client // the writer's
	writer *cache
	others []*cache
}

func newPartition(t *testing.T, timeout time.Duration) *partition {
	p := &partition{t: t, redis: testenv.NewRedis(t, testenv.RedisOptions{}), origin: fleettest.NewOrigin(2)}
	fleet := fleettest.New(t, p.redis.URL(), levee.ClientOptions{})
	opts := options{Load: p.origin.Load, Tags: tagByID, KeyLoadsPerSecond: levee.Off, Local: levee.LocalOptions{MaxAge: time.Hour}}
	p.others = fleettest.Caches(fleet, instances-1, opts)

	p.proxy = testenv.NewProxy(t, p.redis.Addr())
	fleet.Options.RedisTimeout = timeout
	p.client = fleet.ClientAt(p.proxy.URL())
	p.writer = fleettest.Cache(t, p.client, "row", opts)
	for _, c := range append(p.others, p.writer) {
		testenv.Check(t, errOf(c.GetMany(t.Context(), ids(0, 2))))
	}
	return p
}

func (p *partition) version(c *cache, id int64) int64 {
	p.t.Helper()
	r, err := c.Get(p.t.Context(), id)
	testenv.Check(p.t, err)
	return r.Version
}

func (p *partition) wantUnconfirmed(err error) {
	p.t.Helper()
	if !errors.Is(err, levee.ErrUnconfirmed) {
		p.t.Fatalf("got %v, want ErrUnconfirmed", err)
	}
}

// awaitReplay reads the row in the writer until its replays have landed, and
// once more, and then waits for the others to follow.
func (p *partition) awaitReplay(r row) {
	p.t.Helper()
	fleettest.Eventually(p.t, "the replay has landed", func() bool {
		landed := p.client.Stats().PendingReplays == 0
		if got := p.version(p.writer, r.ID); got != r.Version {
			p.t.Fatalf("the writer read version %d after it wrote %d", got, r.Version)
		}
		return landed
	})
	p.awaitOthers(r)
}

func (p *partition) awaitOthers(r row) {
	p.t.Helper()
	for _, c := range p.others {
		fleettest.Eventually(p.t, "another instance has the new row", func() bool { return p.version(c, r.ID) == r.Version })
	}
}

func TestAWriteDuringAnOutageIsReplayed(t *testing.T) {
	t.Parallel()
	outages := map[string]func(*partition) (end func()){
		"Redis restarts from a snapshot": func(p *partition) func() {
			testenv.Check(p.t, errOf(p.redis.Do("SAVE")))
			p.redis.Kill()
			return func() { testenv.Check(p.t, p.redis.RestartFromSave()) }
		},
		"the writer is cut off":   func(p *partition) func() { p.proxy.Cut(); return p.proxy.Heal },
		"the write arrives late":  func(p *partition) func() { p.proxy.Freeze(); return p.proxy.Heal },
		"the reply to it is lost": func(p *partition) func() { p.proxy.DropReplies(); return p.proxy.Heal },
		"Redis has become a replica": func(p *partition) func() {
			gone := testenv.NewRedis(p.t, testenv.RedisOptions{})
			gone.Kill()
			host, port, _ := strings.Cut(gone.Addr(), ":")
			testenv.Check(p.t, errOf(p.redis.Do("REPLICAOF", host, port)))
			return func() { testenv.Check(p.t, errOf(p.redis.Do("REPLICAOF", "NO", "ONE"))) }
		},
	}
	for outage, begin := range outages {
		for name, write := range writes {
			t.Run(outage+"/"+name, func(t *testing.T) {
				t.Parallel()
				p := newPartition(t, redisTimeout/2)
				end := begin(p)
				r := p.origin.Write(0)
				p.wantUnconfirmed(write(t.Context(), p.writer, r))
				if pending := p.writer.Stats().PendingReplays; pending != 1 {
					t.Errorf("PendingReplays is %d, want 1", pending)
				}
				if got := p.version(p.writer, 0); got != r.Version {
					t.Errorf("during the outage the writer read version %d, want %d", got, r.Version)
				}
				end()
				p.awaitReplay(r)
			})
		}
	}
}

func TestAFullRedisStillConfirmsEveryInvalidation(t *testing.T) {
	t.Parallel()
	p := newPartition(t, fleettest.Patience)
	testenv.Check(t, errOf(p.redis.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")))
	for name, write := range writes {
		r := p.origin.Write(0)
		if err := write(t.Context(), p.writer, r); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		p.awaitReplay(r)
	}
}

func TestAReplayedSetDoesNotUndoALaterWrite(t *testing.T) {
	t.Parallel()
	p := newPartition(t, redisTimeout/2)
	p.proxy.Freeze()
	p.wantUnconfirmed(p.writer.Set(t.Context(), 0, p.origin.Write(0)))
	later := p.origin.Write(0)
	testenv.Check(t, p.others[0].Set(t.Context(), 0, later))
	p.proxy.Heal()
	fleettest.Eventually(t, "the writer has the later row and nothing to replay", func() bool {
		return p.writer.Stats().PendingReplays == 0 && p.version(p.writer, 0) == later.Version
	})
	p.awaitOthers(later)
}

func TestAFullReplayQueueBecomesOneClear(t *testing.T) {
	t.Parallel()
	const capacity = 100_000
	p := newPartition(t, fleettest.Patience)
	p.proxy.Cut()
	r := p.origin.Write(0)
	p.wantUnconfirmed(p.writer.Invalidate(t.Context(), ids(2, capacity-1)...))
	p.wantUnconfirmed(p.writer.Invalidate(t.Context(), 0))
	if pending := p.writer.Stats().PendingReplays; pending != capacity {
		t.Fatalf("PendingReplays is %d, want %d", pending, capacity)
	}
	p.wantUnconfirmed(p.writer.Invalidate(t.Context(), -1))
	if pending := p.writer.Stats().PendingReplays; pending != 1 {
		t.Fatalf("past the limit PendingReplays is %d, want the one Clear", pending)
	}

	unreported := p.origin.Write(1)
	p.proxy.Heal()
	p.awaitReplay(r)
	p.awaitOthers(unreported)
	calls, err := p.redis.Calls()
	testenv.Check(t, err)
	if calls["del"] > capacity/10 {
		t.Errorf("Redis ran DEL %d times: the keys were replayed one by one", calls["del"])
	}
}

func TestCloseMakesALastAttempt(t *testing.T) {
	t.Parallel()
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPartition(t, fleettest.Patience)
			// A refusal leaves the connection standing, so that Close finds Redis
			// as soon as it is back, well before the next probe or replay.
			testenv.Check(t, errOf(p.redis.Do("ACL", "SETUSER", "default", "-@scripting")))
			r := p.origin.Write(0)
			p.wantUnconfirmed(write(t.Context(), p.writer, r))
			fleettest.Eventually(t, "the writer is degraded", func() bool { return p.client.Stats().Degraded })
			testenv.Check(t, errOf(p.redis.Do("ACL", "SETUSER", "default", "+@scripting")))
			testenv.Check(t, p.client.Close())
			p.awaitOthers(r)
		})
	}
}

func TestCloseRedialsForItsLastAttempt(t *testing.T) {
	t.Parallel()
	p := newPartition(t, fleettest.Patience)
	p.proxy.Cut()
	r := p.origin.Write(0)
	p.wantUnconfirmed(p.writer.Invalidate(t.Context(), 0))
	p.proxy.Heal()
	testenv.Check(t, p.client.Close())
	p.awaitOthers(r)
}

func TestCloseReportsTheWritesThatAreLost(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*proxy.Proxy){"cut": (*proxy.Proxy).Cut, "silent": (*proxy.Proxy).Blackhole} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPartition(t, redisTimeout/2)
			harm(p.proxy)
			p.wantUnconfirmed(p.writer.Invalidate(t.Context(), 0, 1))
			p.wantUnconfirmed(p.writer.InvalidateTags(t.Context(), "a"))
			err := p.client.Close()
			if p.wantUnconfirmed(err); !strings.Contains(err.Error(), `"row" has lost 3`) {
				t.Errorf("got %q, want the cache's name and the number of writes", err)
			}
		})
	}
}

func TestCloseDoesNotSendEachPartOfALargeWriteToASilentRedis(t *testing.T) {
	t.Parallel()
	const windows = 20
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	client, wire := fleettest.New(t, redis.URL(), levee.ClientOptions{RedisTimeout: redisTimeout}).TappedClient()
	writer, err := levee.NewInvalidator[int64](client, "row")
	testenv.Check(t, err)
	fleettest.Eventually(t, "a write is confirmed", func() bool { return writer.Invalidate(t.Context(), 0) == nil })
	before, written := wire.Sent("#keys"), make(chan error)
	testenv.Check(t, redis.Freeze())
	go func() { written <- writer.Invalidate(t.Context(), fleettest.SequenceIDs(0, windows*1000)...) }()
	fleettest.Eventually(t, "the write has begun", func() bool { return client.Stats().PendingReplays > 0 || wire.Sent("#keys") > before })
	if closed, err := client.Close(), <-written; !errors.Is(closed, levee.ErrUnconfirmed) || !errors.Is(err, levee.ErrUnconfirmed) {
		t.Errorf("Close returned %v, and the write %v", closed, err)
	}
	if sent := wire.Sent("#keys") - before; sent >= windows/2 {
		t.Errorf("%d of %d parts were sent, and each waited for RedisTimeout", sent, windows)
	}
}
