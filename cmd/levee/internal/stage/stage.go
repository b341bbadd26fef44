// Package stage is what the demo plays on: a Redis, a table of products, fleets
// of instances that cache the one in the other, and traffic whose every answer
// is checked.
package stage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/server"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/store"
)

const (
	// sqliteLatency makes SQLite, which answers in microseconds, behave like a
	// database across a network.
	sqliteLatency = 10 * time.Millisecond
	// redisTimeout is levee's default, which the other caches get too.
	redisTimeout = 250 * time.Millisecond
	adminTimeout = 10 * time.Second
)

// Config says which servers to use. The zero value uses embedded ones.
type Config struct {
	RedisURL, DSN string
	// Latency is added to each query. If nil, it is 10 ms for SQLite and else none.
	Latency *time.Duration
	// RedisTimeout is the longest that a cache waits for Redis.
	RedisTimeout time.Duration
}

// A Stage owns a prefix in Redis and a table, and touches nothing else.
type Stage struct {
	Table *origin.Table
	// Redis says in a few words what kind is in use.
	Redis  string
	Prefix string

	url      string
	timeout  time.Duration
	admin    *server.Server
	fleets   int
	cleanUps []func() error
}

// Open sets up a Stage with a number of products.
func Open(ctx context.Context, cfg Config, products int) (*Stage, error) {
	run := strings.ToLower(rand.Text()[:10])
	s := &Stage{Prefix: "levee-demo-" + run, timeout: cmp.Or(cfg.RedisTimeout, redisTimeout)}
	if err := s.openRedis(ctx, cfg.RedisURL); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.createTable(ctx, cfg, "levee_demo_"+run, products); err != nil {
		return nil, errors.Join(fmt.Errorf("database: %w", err), s.Close())
	}
	return s, nil
}

func (s *Stage) openRedis(ctx context.Context, address string) (err error) {
	s.url, s.Redis = address, "Redis"
	if address == "" {
		embedded, stop, err := startEmbedded()
		if err != nil {
			return err
		}
		s.url, s.Redis, s.cleanUps = embedded, embeddedName, append(s.cleanUps, stop)
	}
	if s.admin, err = (server.Target{URL: s.url, Prefix: s.Prefix, Timeout: adminTimeout}).Open(ctx); err != nil {
		return err
	}
	if s.admin.Layout() == store.Cluster {
		s.Redis = "Redis Cluster"
	}
	s.cleanUps = append(s.cleanUps, func() error {
		defer s.admin.Close()
		return s.deleteUnder(s.Prefix)
	})
	return nil
}

func (s *Stage) deleteUnder(prefix string) error {
	if err := s.admin.DeleteUnder(context.Background(), prefix); err != nil {
		return fmt.Errorf("the Redis keys %s:* could not be deleted: %w", prefix, err)
	}
	return nil
}

func (s *Stage) createTable(ctx context.Context, cfg Config, name string, products int) (err error) {
	if cfg.DSN == "" {
		dir, err := os.MkdirTemp("", "levee-demo-")
		if err != nil {
			return err
		}
		cfg.DSN = "sqlite:" + filepath.Join(dir, "shop.db")
		s.cleanUps = append(s.cleanUps, func() error { return os.RemoveAll(dir) })
	}
	if s.Table, err = origin.Create(ctx, cfg.DSN, name, products); err != nil {
		return err
	}
	s.cleanUps = append(s.cleanUps, s.Table.Drop)
	if cfg.Latency != nil {
		s.Table.Latency = *cfg.Latency
	} else if s.Table.Kind == origin.SQLite {
		s.Table.Latency = sqliteLatency
	}
	return nil
}

// Close removes the table and the keys. The fleets must have been closed.
func (s *Stage) Close() (err error) {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		err = errors.Join(err, cleanUp())
	}
	return err
}

// String says what the Stage is made of.
func (s *Stage) String() string {
	text := fmt.Sprintf("%d instances on %s and %s, with a pool of %d connections.", Instances, s.Redis, s.Table.Kind, origin.Connections)
	if s.Table.Latency > 0 {
		text += fmt.Sprintf(" Each query is made to take %v longer, as on a remote database.", s.Table.Latency)
	}
	if s.Redis == embeddedName {
		text += " levee's misses run Lua, which is far slower on miniredis than on Redis."
	}
	return text
}

// A Link is a way to Redis that can be frozen or cut, which leaves Redis itself
// and its other clients alone.
type Link struct {
	*proxy.Proxy
	url string
}

// Obstacle says why there can be no Link, or is "".
func (s *Stage) Obstacle() string {
	switch u, _ := url.Parse(s.url); { // it has been opened
	case s.admin.Layout() == store.Cluster:
		return "a Cluster sends clients to its nodes' own addresses, past the demo's proxy"
	case u.Query().Has("master_set"):
		return "Sentinel sends clients to the master's own address, past the demo's proxy"
	case u.Scheme == "rediss" || u.Scheme == "valkeys":
		return "the server's TLS certificate is not valid for the demo's proxy"
	}
	return ""
}

// NewLink starts a Link, which the caller closes. There must be no Obstacle.
func (s *Stage) NewLink() (*Link, error) {
	u, _ := url.Parse(s.url)
	target := net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "6379"))
	if u.Scheme == "unix" {
		target, u.Scheme, u.Path = u.Path, "redis", ""
	}
	p, err := proxy.Start(target)
	if err != nil {
		return nil, fmt.Errorf("starting a proxy in front of Redis: %w", err)
	}
	u.Host = p.Addr()
	return &Link{Proxy: p, url: u.String()}, nil
}
