// Package goredisconn implements [conn.Conn] over a go-redis client that
// belongs to the user, and so keeps its pools, hooks and timeouts.
package goredisconn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/conn"
)

// failoverAddr is the address that go-redis gives to a Sentinel client.
const failoverAddr = "FailoverClient"

var errClosed = errors.New("the Redis client is closed")

type client struct {
	rdb      redis.UniversalClient
	cluster  *redis.ClusterClient // rdb again, if it is one
	failover bool
	checked  atomic.Bool
	ctx      context.Context // ends at Close
	cancel   context.CancelCauseFunc
}

// Wrap returns a Conn over a Client, a failover Client or a ClusterClient,
// without connecting. It refuses a client that could read from replicas, which
// would serve values that have been invalidated.
//
// go-redis cannot interrupt a call. One whose context ends is abandoned, and
// keeps a goroutine and a pooled connection until rdb's ReadTimeout, even past
// Close. That timeout also bounds how late a frozen Cluster master's successor
// is found.
func Wrap(rdb redis.UniversalClient) (conn.Conn, error) {
	c := &client{rdb: rdb}
	switch rdb := rdb.(type) {
	case *redis.Client:
		if rdb == nil {
			return nil, errors.New("the go-redis client is nil")
		}
		c.failover = rdb.Options().Addr == failoverAddr
	case *redis.ClusterClient:
		if rdb == nil {
			return nil, errors.New("the go-redis client is nil")
		}
		if opt := rdb.Options(); opt.ReadOnly || opt.RouteByLatency || opt.RouteRandomly {
			return nil, errors.New("the go-redis client reads from replicas: pass one without ReadOnly, RouteByLatency and RouteRandomly")
		} else if opt.ClusterSlots != nil {
			return nil, errors.New("the go-redis client has its own ClusterSlots: for Sentinel, pass one from NewFailoverClient")
		}
		c.cluster = rdb
	default:
		return nil, fmt.Errorf("the go-redis client is a %T: pass a *redis.Client or a *redis.ClusterClient", rdb)
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c, nil
}

func (c *client) Close() { c.cancel(errClosed) }

func (c *client) Cluster(ctx context.Context) (bool, error) {
	if err := c.checkOnce(ctx); err != nil {
		return false, err
	}
	return c.cluster != nil, nil
}

// checkOnce runs check until it has passed.
func (c *client) checkOnce(ctx context.Context) error {
	if c.checked.Load() {
		return nil
	}
	return c.interruptibly(ctx, func() error {
		err := translate(c.check(ctx))
		if err == nil {
			c.checked.Store(true)
		}
		return err
	})
}

// check reaches Redis, and finds what a client's options do not show, such as
// a failover client's ReplicaOnly.
func (c *client) check(ctx context.Context) error {
	if c.cluster != nil {
		_, err := c.cluster.MasterForKey(ctx, "any")
		return err
	}
	hello := redis.NewMapStringInterfaceCmd(ctx, "HELLO")
	err := c.rdb.Process(ctx, once{hello})
	if _, refused := errors.AsType[redis.Error](err); refused {
		// Some proxies have no HELLO. If the login failed, this fails too.
		return c.rdb.Ping(ctx).Err()
	}
	switch server := hello.Val(); {
	case server["mode"] == "cluster":
		return conn.ServerError("this server is part of a Cluster: pass a *redis.ClusterClient")
	case server["role"] == "replica":
		return conn.ServerError("READONLY the go-redis client is connected to a replica")
	}
	return err
}

func (c *client) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	if len(cmds) == 0 {
		return nil
	}
	replies, err := c.do(ctx, cmds)
	if err != nil {
		replies = make([]conn.Reply, len(cmds))
		for i := range replies {
			replies[i].Err = err
		}
	}
	if c.cluster != nil && c.ctx.Err() == nil && anyAstray(replies) {
		// By itself, go-redis would stay with a silent master for a minute.
		c.cluster.ReloadState(c.ctx)
	}
	return replies
}

func (c *client) do(ctx context.Context, cmds []conn.Command) ([]conn.Reply, error) {
	if err := c.checkOnce(ctx); err != nil {
		return nil, err
	}
	ctx = redis.WithoutCache(ctx)
	pipe := c.rdb.Pipeline()
	sent := make([]*redis.Cmd, len(cmds))
	for i, cmd := range cmds {
		sent[i] = build(ctx, cmd)
		_ = pipe.Process(ctx, once{sent[i]}) // only queues
	}
	replies := make([]conn.Reply, len(cmds))
	return replies, c.interruptibly(ctx, func() error {
		_, err := pipe.Exec(ctx)
		for i, cmd := range sent {
			replies[i] = toReply(cmd, err)
		}
		return nil
	})
}

// interruptibly waits for f only until ctx ends or the client is closed.
func (c *client) interruptibly(ctx context.Context, f func() error) error {
	if c.ctx.Err() != nil {
		return errClosed
	}
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return errClosed
	}
}
