// Package rueidisconn implements [conn.Conn] with rueidis.
//
// rueidis speaks the protocol and pipelines each connection. Choosing the node
// and redialing are done here, because its Cluster and Sentinel clients cannot
// start while Redis is down, hold callers past their deadline during a redial,
// learn of a failover late, and leave goroutines asleep for seconds after Close.
package rueidisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"github.com/leveecache/levee/internal/conn"
)

// Options override what the URL says.
type Options struct {
	// TLS turns TLS on, whatever the URL's scheme.
	TLS *tls.Config

	// Credentials is called for each new connection. It must return once its
	// context has ended.
	Credentials func(context.Context) (user, password string, err error)
}

var errClosed = errors.New("the Redis client is closed")

// A deployment knows which node a command goes to.
type deployment interface {
	// do fills in a reply for each command.
	do(ctx context.Context, cmds []conn.Command, replies []conn.Reply)

	// anyMaster returns a master that is not known to be failing, if there is one.
	anyMaster() *node
}

type client struct {
	scope      *scope
	deployment lazy[deployment]
}

// Open returns a Conn to the deployment at url, without connecting. The forms are
//
//	redis://user:password@host:6379/0
//	rediss://host:6379                       TLS
//	unix:///run/redis.sock?db=0
//	redis://host:6379?addr=host2:6379        Cluster; one seed is enough
//	redis://host:26379?master_set=name       Sentinel; addr adds sentinels
//
// Sentinels get the master's credentials, unless sentinel_username or
// sentinel_password is given; an empty one means none. The other parameters
// are protocol=2, client_name, skip_verify, dial_timeout and write_timeout.
func Open(url string, opts Options) (conn.Conn, error) {
	cfg, err := parseURL(url, opts)
	if err != nil {
		return nil, err
	}
	s := newScope()
	c := &client{scope: s}
	c.deployment.init(s, func() (deployment, error) {
		if cfg.masterSet != "" {
			return followSentinels(s, cfg)
		}
		return discover(s, cfg)
	})
	return c, nil
}

func (c *client) Cluster(ctx context.Context) (bool, error) {
	d, err := c.deployment.get(ctx)
	_, ok := d.(*cluster)
	return ok, err
}

func (c *client) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	if len(cmds) == 0 {
		return nil
	}
	replies := make([]conn.Reply, len(cmds))
	if d, err := c.deployment.get(ctx); err != nil {
		failAll(replies, err)
	} else {
		d.do(ctx, cmds, replies)
	}
	return replies
}

func (c *client) Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	d, err := c.deployment.get(ctx)
	if err != nil {
		return err
	}
	return d.anyMaster().subscribe(ctx, channels, ready, message)
}

func (c *client) Close() { c.scope.close() }

// A scope owns every goroutine and socket of one client.
type scope struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	mu     sync.Mutex // orders spawn against close
	wg     sync.WaitGroup
}

func newScope() *scope {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &scope{ctx: ctx, cancel: cancel}
}

// spawn runs f in a goroutine, unless the scope is closed.
func (s *scope) spawn(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.wg.Go(f)
	return true
}

func (s *scope) close() {
	s.mu.Lock()
	s.cancel(errClosed)
	s.mu.Unlock()
	s.wg.Wait()
}
