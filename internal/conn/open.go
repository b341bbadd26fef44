package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// Options add to what a URL says.
type Options struct {
	// TLS turns TLS on, whatever the URL's scheme.
	TLS *tls.Config

	// Credentials is called for each new connection. It must return once its
	// context has ended.
	Credentials func(context.Context) (user, password string, err error)

	// Timeout is how long a server may leave a command unanswered before its
	// idle connections are replaced. The default is a second.
	Timeout time.Duration
}

// Open returns a Conn to the deployment at url, without connecting. docs/options.md
// lists the forms of the URL.
func Open(url string, opts Options) (Conn, error) {
	cfg, err := parseURL(url, opts)
	if err != nil {
		return nil, err
	}
	c := newClient()
	c.dialer = newDialer(c.ctx, cfg)
	if cfg.masterSet != "" {
		c.identify = newSentinels(c, cfg).identify
		return c, nil
	}
	seeds := make([]*redis.Client, len(cfg.seeds))
	for i, addr := range cfg.seeds {
		seeds[i] = c.dialer.newClient(addr, cfg.data, nil)
	}
	c.built = seeds
	c.identify = func(ctx context.Context) (*deployment, error) { return c.identifySeeds(ctx, seeds) }
	return c, nil
}

func (c *client) identifySeeds(ctx context.Context, seeds []*redis.Client) (*deployment, error) {
	server, err := firstAnswer(ctx, c, seeds, func(ctx context.Context, seed *redis.Client) (identity, error) {
		server, err := askIdentity(ctx, seed)
		if err != nil {
			err = c.dialer.diagnose(ctx, seed, err)
		}
		return server, err
	})
	switch {
	case err != nil:
		return nil, err
	case server.mode == "cluster":
		return &deployment{cluster: openCluster(c, seeds)}, nil
	case server.mode == "sentinel":
		return nil, misfit("this server is a Sentinel: add ?master_set=NAME to the URL")
	case len(seeds) > 1:
		return nil, misfit("this server is not part of a Cluster: remove addr from the URL")
	}
	return &deployment{server: seeds[0]}, nil
}

// failoverAddr is the address that go-redis gives to a Sentinel client.
const failoverAddr = "FailoverClient"

// Wrap returns a Conn over a Client, a failover Client or a ClusterClient,
// without connecting. It keeps their pools and timeouts, and Close leaves them
// open. It refuses a client that could read from replicas, which would serve
// values that have been invalidated.
func Wrap(rdb redis.UniversalClient) (Conn, error) {
	c := newClient()
	switch rdb := rdb.(type) {
	case *redis.Client:
		if rdb == nil {
			return nil, errors.New("the go-redis client is nil")
		}
		c.identify = func(ctx context.Context) (*deployment, error) { return c.identifyWrapped(ctx, rdb) }
	case *redis.ClusterClient:
		if rdb == nil {
			return nil, errors.New("the go-redis client is nil")
		}
		if opt := rdb.Options(); opt.ReadOnly || opt.RouteByLatency || opt.RouteRandomly {
			return nil, errors.New("the go-redis client reads from replicas: pass one without ReadOnly, RouteByLatency and RouteRandomly")
		} else if opt.ClusterSlots != nil {
			return nil, errors.New("the go-redis client has its own ClusterSlots: for Sentinel, pass one from NewFailoverClient")
		}
		c.identified.Store(&deployment{cluster: &cluster{client: c, rdb: rdb}})
	default:
		return nil, fmt.Errorf("the go-redis client is a %T: pass a *redis.Client or a *redis.ClusterClient", rdb)
	}
	return c, nil
}

// identifyWrapped finds what the options of a user's client do not show.
func (c *client) identifyWrapped(ctx context.Context, rdb *redis.Client) (*deployment, error) {
	failover := rdb.Options().Addr == failoverAddr
	server, err := firstAnswer(ctx, c, []*redis.Client{rdb}, askIdentity)
	switch {
	case err != nil:
		return nil, err
	case server.mode == "cluster":
		return nil, misfit("this server is part of a Cluster: pass a *redis.ClusterClient")
	case server.mode == "sentinel":
		return nil, misfit("this server is a Sentinel: pass a client from NewFailoverClient")
	case server.replica && failover:
		return nil, misfit("the go-redis client is connected to a replica: pass one without ReplicaOnly")
	}
	return &deployment{server: rdb, failover: failover}, nil
}

// An identity is what a server says of itself.
type identity struct {
	mode    string // "cluster", "sentinel", or else a single endpoint
	replica bool
}

// askIdentity prefers HELLO, which needs no ACL right and, unlike CLUSTER SLOTS,
// does not make miniredis pass for a Cluster. Some proxies and servers lack it.
func askIdentity(ctx context.Context, server *redis.Client) (identity, error) {
	// Some servers insist on the version, which a caching client may not send.
	for _, args := range [][]any{{"HELLO"}, {"HELLO", server.Options().Protocol}} {
		hello := redis.NewMapStringInterfaceCmd(ctx, args...)
		err := translate(server.Process(ctx, hello))
		if err == nil || len(args) == 1 && !IsServerError(err) {
			mode, _ := hello.Val()["mode"].(string)
			return identity{mode: mode, replica: hello.Val()["role"] == "replica"}, err
		}
	}
	if err := translate(server.Do(ctx, "CLUSTER", "SLOTS").Err()); !IsServerError(err) {
		return identity{mode: "cluster"}, err
	}
	// If it was the login or the server's state that failed those, this fails too.
	return identity{}, translate(server.Ping(ctx).Err())
}
