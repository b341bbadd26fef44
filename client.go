package levee

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/logqueue"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

// closeGrace is how long Close waits for loaders to notice their cancellation,
// and for the log handler.
const closeGrace = time.Second

const defaultRedisTimeout = 250 * time.Millisecond

// A Client is one instance: a connection to Redis, and the load slots that its
// caches share. It is safe for concurrent use.
type Client struct {
	opts   ClientOptions
	logs   *logqueue.Queue // behind opts.Logger
	clock  mono.Clock
	store  *store.Store
	gate   *gate.Gate
	alone  bool // there is no Redis, and so no other instance
	faults *backend.Faults

	ctx      context.Context // ends, with ErrClosed, at Close
	cancel   context.CancelCauseFunc
	tasks    *tasks.Group
	overseer overseer
	leasing  atomic.Int32 // slots that wait for their leases
	nests    nests

	mu       sync.Mutex                        // orders additions to spaces
	spaces   atomic.Pointer[map[string]*space] // by store.Names.Base
	closing  sync.Once
	closeErr error
}

// Open connects to Redis. It takes these URLs:
//
//	redis://user:password@host:6379/0
//	rediss://host:6379                     TLS
//	unix:///path/to/redis.sock
//	redis://host:7000?addr=host:7001       Cluster, with more seeds if wanted
//	redis://host:26379?master_set=name     Sentinel
//	memory://                              no Redis: one process, all else on
//
// It fails for what waiting would not fix, such as a wrong password or a missing
// right. It does not fail if Redis cannot be reached: the client then starts
// without it, and connects when it can.
func Open(url string, opts ClientOptions) (*Client, error) {
	if url == "" {
		return nil, errors.New(`levee: the Redis URL is empty; use "memory://" to run without Redis`)
	}
	var b backend.Backend
	if url != "memory://" {
		var err error
		b.Conn, err = conn.Open(url, conn.Options{TLS: opts.TLS, Credentials: opts.Credentials, Timeout: cmp.Or(opts.RedisTimeout, defaultRedisTimeout)})
		if err != nil {
			return nil, fmt.Errorf("levee: %w", err)
		}
	}
	return openBackend(b, opts)
}

func init() { backend.SetOpener(openBackend) }

func openBackend(b backend.Backend, opts ClientOptions) (*Client, error) {
	if err := opts.resolve(); err != nil {
		if b.Conn != nil {
			b.Conn.Close()
		}
		return nil, fmt.Errorf("levee: ClientOptions: %w", err)
	}
	logs := logqueue.New(opts.Logger)
	defer logs.Flush(closeGrace)
	opts.Logger = logs.Logger()
	c := &Client{opts: opts, logs: logs, clock: mono.NewClock(), alone: b.Conn == nil, faults: b.Faults, tasks: tasks.NewGroup()}
	if c.faults == nil {
		c.faults = &backend.Faults{}
	}
	c.spaces.Store(&map[string]*space{})
	var err error
	c.store, err = store.Open(b.Conn, store.Config{
		Prefix: opts.Prefix, Timeout: opts.RedisTimeout, Clock: c.clock, Logger: opts.Logger, Listener: listener{c}, LeaveMark: true,
	})
	if err != nil {
		return nil, fmt.Errorf("levee: Redis turned the client away: %w", err)
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.overseer.alarm = c.clock.NewAlarm(c.oversee)
	c.gate = gate.New(gate.Config{
		Slots: opts.MaxLoads, PerSecond: opts.LoadsPerSecond, Timeout: opts.QueueTimeout, Clock: c.clock, Tasks: c.tasks,
	})
	return c, nil
}

// Close fails the reads that are waiting, cancels the loaders, gives up their
// leases, and makes a last attempt at unconfirmed writes. If some remain, it
// returns ErrUnconfirmed with their number.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.mu.Lock()
		c.cancel(ErrClosed)
		c.mu.Unlock()
		c.gate.Close()
		c.oversee()
		spaces := c.allSpaces()
		errs := make([]error, len(spaces))
		var closed sync.WaitGroup
		for i, s := range spaces {
			closed.Go(func() { errs[i] = s.close() })
		}
		closed.Wait()
		c.tasks.Close(closeGrace)
		c.store.Close()
		c.logs.Flush(closeGrace)
		c.closeErr = errors.Join(errs...)
	})
	return c.closeErr
}

func (c *Client) closed() bool { return c.ctx.Err() != nil }

// allSpaces returns the spaces in the order of their names.
func (c *Client) allSpaces() []*space {
	return slices.SortedFunc(maps.Values(*c.spaces.Load()), func(a, b *space) int { return strings.Compare(a.name, b.name) })
}

// inSpace calls setUp with the space of a cache name, which it makes if need be.
func (c *Client) inSpace(name string, setUp func(*space) error) error {
	switch {
	case c == nil:
		return errors.New("the client is nil")
	case name == "" || len(name) > maxNameBytes:
		return fmt.Errorf("the name must have 1 to %d bytes", maxNameBytes)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed() {
		return ErrClosed
	}
	names, spaces := c.store.Names(name), *c.spaces.Load()
	if spaces[names.Base] == nil {
		spaces = maps.Clone(spaces)
		spaces[names.Base] = newSpace(c, strings.Clone(name), names)
		c.spaces.Store(&spaces)
	}
	return setUp(spaces[names.Base])
}

// bind returns a context that also ends, with the cause ErrClosed, at Close.
func (c *Client) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// outage returns what a write meets in a client that has no Redis.
func (c *Client) outage() error {
	if c.faults.Outage.Load() {
		return store.ErrUnavailable
	}
	return nil
}
