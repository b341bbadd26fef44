package levee

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/logqueue"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
	"github.com/leveecache/levee/internal/writes"
)

// closeGrace is how long Close waits for loaders to notice their cancellation,
// and for the log handler.
const closeGrace = time.Second

// A Client is one instance: a connection to Redis, and the load slots that its
// caches share. It is safe for concurrent use.
type Client struct {
	opts   ClientOptions
	logs   *logqueue.Queue // behind opts.Logger
	store  *store.Store
	gate   *gate.Gate
	runner *loader.Runner
	caches *writes.Registry
	tiers  *local.Pool
	faults *backend.Faults

	cancel context.CancelCauseFunc // ends caches.Ctx, with ErrClosed
	close  func() error            // which runs once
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
		resolved := opts
		_ = resolved.resolve() // openBackend reports it
		b.Conn, err = conn.Open(url, conn.Options{TLS: opts.TLS, Credentials: opts.Credentials, Timeout: resolved.RedisTimeout})
		if err != nil {
			return nil, fmt.Errorf("levee: %w", err)
		}
	}
	return openBackend(b, opts)
}

func init() {
	backend.SetOpener(openBackend)
	backend.SetCaches(func(c *Client) *writes.Registry { return c.caches })
}

func openBackend(b backend.Backend, opts ClientOptions) (*Client, error) {
	if err := opts.resolve(); err != nil {
		if b.Conn != nil {
			b.Conn.Close()
		}
		return nil, fmt.Errorf("levee: ClientOptions: %w", err)
	}
	if b.Conn == nil && opts.LocalMaxBytes == Off { // the local tier is the only one
		opts.LocalMaxBytes = defaultLocalBytes
	}
	logs := logqueue.New(opts.Logger)
	defer logs.Flush(closeGrace)
	opts.Logger = logs.Logger()
	c := &Client{opts: opts, logs: logs, faults: cmp.Or(b.Faults, &backend.Faults{}), caches: &writes.Registry{}}
	var err error
	c.store, err = store.Open(b.Conn, store.Config{
		Prefix: opts.Prefix, Timeout: opts.RedisTimeout, Clock: mono.NewClock(), Logger: opts.Logger, Listener: c.caches,
		Instance: true, LeaveMark: true,
	})
	if err != nil {
		return nil, fmt.Errorf("levee: Redis turned the client away: %w", err)
	}
	r := c.caches
	r.Store, r.Tasks, r.Fleet = c.store, tasks.NewGroup(), writes.Redis{Store: c.store}
	if b.Conn == nil {
		r.Fleet = writes.Memory{Outage: &c.faults.Outage}
	}
	r.Ctx, c.cancel = context.WithCancelCause(context.Background())
	c.runner, c.close = loader.NewRunner(r.Ctx, c.store, r.Tasks), sync.OnceValue(c.shutDown)
	c.tiers = local.NewPool(opts.LocalMaxBytes, c.store.Clock, r.Tasks)
	c.gate = gate.New(gate.Config{
		Slots: opts.MaxLoads, PerSecond: opts.LoadsPerSecond, Timeout: opts.QueueTimeout, Clock: c.store.Clock, Tasks: r.Tasks,
		InFleet: opts.FleetMaxLoads != Off, Ceiling: opts.FleetMaxLoads, Logger: opts.Logger,
	})
	if b.Conn != nil {
		c.gate.Send = c.store.LinkLimit(c.gate).Send
	}
	r.Start()
	return c, nil
}

// SetBypass turns the named caches off in this instance, or on again; with no names,
// all of them. That includes their indexes, and caches that are made later. While
// on is true, reads go straight to the loader. They keep to the load slots, but share
// no result and store nothing, so GetCached finds nothing. Writes and Warm go on as usual.
func (c *Client) SetBypass(on bool, caches ...string) { c.caches.SetBypass(on, caches) }

// Close fails the reads that are waiting, cancels the loaders, gives up their
// leases, waits for values that are on their way to Redis, and makes a last
// attempt at unconfirmed writes. If some remain, it returns ErrUnconfirmed with
// their number.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	c.cancel(ErrClosed)
	c.gate.Close()
	c.runner.Review()
	c.tiers.Close()
	err := c.caches.Close()
	c.caches.Tasks.Close(closeGrace)
	c.store.Close()
	c.logs.Flush(closeGrace)
	return err
}

// setUp makes a Cache or an Invalidator.
func (c *Client) setUp(name string, build func(*writes.Namespace) error) error {
	err := errors.New("the client is nil")
	if c != nil {
		err = c.caches.With(name, build)
	}
	if err != nil {
		return fmt.Errorf("levee: cache %.200q: %w", name, err)
	}
	return nil
}

// bind returns a context that also ends, with the cause ErrClosed, at Close.
func (c *Client) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.caches.Ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
