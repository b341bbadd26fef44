package conn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// unsubscribeWait is how long Close waits for a subscription, which may be stuck in a dial.
const unsubscribeWait = 100 * time.Millisecond

// A client is the Conn over go-redis.
type client struct {
	ctx    context.Context // ends at Close
	cancel context.CancelCauseFunc
	dialer *dialer         // nil if the go-redis client is the user's
	built  []*redis.Client // by Open, for Close

	identify    func(context.Context) (*deployment, error)
	identifying chan struct{} // holds a token while identify runs
	identified  atomic.Pointer[deployment]

	mu      sync.Mutex // orders spawn against Close
	running sync.WaitGroup
	// subscriptions counts those that have yet to be closed.
	subscriptions atomic.Int32
}

// A deployment is a Cluster, or else one server at a time.
type deployment struct {
	cluster *cluster
	server  *redis.Client
	// failover says that server is a user's Sentinel client.
	failover bool
}

func newClient() *client {
	c := &client{identifying: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// Close waits for the goroutines of a client that Open built. On a user's client
// they may be stuck in a command until its ReadTimeout.
func (c *client) Close() {
	c.mu.Lock()
	c.cancel(errClosed)
	c.mu.Unlock()
	if c.dialer == nil {
		return
	}
	// Older versions of go-redis log a subscription whose socket is closed first.
	for start := time.Now(); c.subscriptions.Load() > 0 && time.Since(start) < unsubscribeWait; {
		time.Sleep(unsubscribeWait / 1000)
	}
	c.dialer.close()
	c.identifying <- struct{}{}
	defer func() { <-c.identifying }()
	if d := c.identified.Load(); d != nil && d.cluster != nil {
		d.cluster.close()
	}
	for _, rdb := range c.built {
		rdb.Close()
	}
	c.running.Wait()
}

// spawn runs f in a goroutine, unless the client is closed.
func (c *client) spawn(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.running.Go(f)
	return true
}

// deployment asks Redis what it is, until that has succeeded once.
func (c *client) deployment(ctx context.Context) (*deployment, error) {
	if c.ctx.Err() != nil {
		return nil, errClosed
	}
	if d := c.identified.Load(); d != nil {
		return d, nil
	}
	select {
	case c.identifying <- struct{}{}:
		defer func() { <-c.identifying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if d := c.identified.Load(); d != nil {
		return d, nil
	}
	d, err := c.identify(ctx)
	if err == nil {
		c.identified.Store(d)
	}
	return d, err
}

func (c *client) Masters(ctx context.Context) ([]Master, error) {
	d, err := c.deployment(ctx)
	if err != nil || d.cluster == nil {
		return nil, err
	}
	return d.cluster.refresh(ctx)
}

func (c *client) Do(ctx context.Context, cmds []Command) []Reply {
	if len(cmds) == 0 {
		return nil
	}
	d, err := c.deployment(ctx)
	if err != nil {
		return failAll(cmds, err)
	}
	if d.cluster != nil {
		return d.cluster.do(ctx, cmds)
	}
	replies := c.send(ctx, d.server, cmds)
	c.redialIfReplaced(d.server, replies)
	for i, r := range replies {
		if r.Err != nil && hasCode(r.Err, "MOVED") && !movedTo(r.Err, d.server) {
			replies[i].Err = setupError{fmt.Errorf("this server is part of a Cluster, but answered neither HELLO nor CLUSTER SLOTS: %w", r.Err)}
		}
	}
	return replies
}

// redialIfReplaced gives up the connections to a server that is no longer the
// master, since its name may lead to the new one by now. go-redis would give up
// one connection for each failed pipeline.
func (c *client) redialIfReplaced(server *redis.Client, replies []Reply) {
	for _, r := range replies {
		if r.Err == nil || c.dialer == nil {
			continue
		}
		// Before Redis 7 a script's error has the code in its middle.
		if strings.Contains(r.Err.Error(), "READONLY ") || hasCode(r.Err, "MASTERDOWN") || movedTo(r.Err, server) {
			c.dialer.retire(server.Options().Addr)
			return
		}
	}
}

func movedTo(err error, server *redis.Client) bool {
	return hasCode(err, "MOVED") && strings.HasSuffix(err.Error(), " "+server.Options().Addr)
}

// firstAnswer puts a question to all servers at once, so that a frozen one
// delays nothing, and returns the first answer that is not an error. A question
// does not inherit the deadline of ctx: a slow login is left to finish, and
// serves the next attempt.
func firstAnswer[S, T any](ctx context.Context, c *client, servers []S, ask func(context.Context, S) (T, error)) (none T, _ error) {
	type answer struct {
		value T
		err   error
	}
	asking, cancel := context.WithCancel(c.ctx)
	defer cancel()
	answers := make(chan answer, len(servers))
	for _, server := range servers {
		if !c.spawn(func() {
			value, err := ask(asking, server)
			answers <- answer{value, err}
		}) {
			return none, errClosed
		}
	}
	var errs []error
	for range servers {
		select {
		case a := <-answers:
			if a.err == nil {
				return a.value, nil
			}
			errs = append(errs, a.err)
		case <-ctx.Done():
			return none, errors.Join(append(errs, ctx.Err())...)
		case <-c.ctx.Done():
			return none, errClosed
		}
	}
	return none, errors.Join(errs...)
}
