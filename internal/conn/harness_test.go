package conn_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/conn/goredisconn"
	"github.com/leveecache/levee/internal/conn/rueidisconn"
	"github.com/leveecache/levee/internal/testenv"
)

// patience bounds waits for what is sure to happen.
const patience = 20 * time.Second

var (
	standalone = testenv.Shared[*testenv.Redis]{Start: func() (*testenv.Redis, error) {
		return testenv.StartRedis(testenv.RedisOptions{Password: "secret"})
	}}
	cluster = testenv.Shared[*testenv.Cluster]{Start: func() (*testenv.Cluster, error) {
		return testenv.StartCluster(testenv.ClusterOptions{Password: "secret"})
	}}
	sentinel = testenv.Shared[*testenv.Sentinel]{Start: func() (*testenv.Sentinel, error) {
		return testenv.StartSentinel(testenv.RedisOptions{Password: "secret"})
	}}
)

func TestMain(m *testing.M) {
	logging.Disable()
	code := m.Run()
	standalone.Close()
	cluster.Close()
	sentinel.Close()
	// A go-redis pool that has failed to dial sleeps for a second between tries.
	if err := goleak.Find(goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// A client is one adapter under test.
type client struct {
	conn.Conn
	name string
}

// clients holds each adapter, open on the same deployment.
type clients []client

func open(t *testing.T, rawURL string, isCluster bool) clients {
	t.Helper()
	ours, err := rueidisconn.Open(rawURL, rueidisconn.Options{})
	testenv.Check(t, err)
	t.Cleanup(ours.Close)
	theirs, err := goredisconn.Wrap(openGoRedis(t, rawURL, isCluster))
	testenv.Check(t, err)
	t.Cleanup(theirs.Close)
	return clients{{ours, "rueidis"}, {theirs, "go-redis"}}
}

// openGoRedis leaves go-redis's retries on. Its ReadTimeout is short because
// that is how long go-redis can stay stuck on a frozen node.
func openGoRedis(t *testing.T, rawURL string, isCluster bool) redis.UniversalClient {
	u, err := url.Parse(rawURL)
	testenv.Check(t, err)
	query := u.Query()
	opt := &redis.UniversalOptions{
		Addrs: append([]string{u.Host}, query["addr"]...), MasterName: query.Get("master_set"),
		IsClusterMode: isCluster, Username: u.User.Username(), ReadTimeout: time.Second,
	}
	opt.Password, _ = u.User.Password()
	opt.SentinelPassword = opt.Password
	opt.Protocol, _ = strconv.Atoi(query.Get("protocol"))
	rdb := redis.NewUniversalClient(opt)
	t.Cleanup(func() { rdb.Close() })
	return rdb
}

// each runs a step for all adapters at once, so that they share one fault.
func (cs clients) each(t *testing.T, step string, f func(*testing.T, client)) {
	t.Helper()
	var wg sync.WaitGroup
	for _, c := range cs {
		wg.Go(func() { t.Run(step+"/"+c.name, func(t *testing.T) { f(t, c) }) })
	}
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func mget(keys ...string) conn.Command {
	return conn.Command{Args: append([]string{"MGET"}, keys...), FirstKey: 1, Keys: len(keys)}
}

func eval(script, key string, args ...string) conn.Command {
	return conn.Command{Args: append([]string{"EVAL", script, "1", key}, args...), FirstKey: 3, Keys: 1}
}

func set(key, value string) conn.Command {
	return eval("return redis.call('SET', KEYS[1], ARGV[1])", key, value)
}

func incr(key string) conn.Command { return eval("return redis.call('INCR', KEYS[1])", key) }

func publish(key, channel, payload string) conn.Command {
	return eval("redis.call('PUBLISH', ARGV[1], ARGV[2]) return 'OK'", key, channel, payload)
}

func (c client) try(t *testing.T, timeout time.Duration, cmds ...conn.Command) []conn.Reply {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	return c.Do(ctx, cmds)
}

func (c client) want(t *testing.T, cmd conn.Command, values ...string) {
	t.Helper()
	wantValues(t, c.try(t, patience, cmd)[0], values...)
}

func wantValues(t *testing.T, got conn.Reply, values ...string) {
	t.Helper()
	if got.Err != nil || !slices.Equal(got.Values, values) {
		t.Fatalf("got %.100q, %v; want %.100q", got.Values, got.Err, values)
	}
}

func wantRefusal(t *testing.T, err error, prefix string) {
	t.Helper()
	if reply, _ := errors.AsType[conn.ServerError](err); !strings.HasPrefix(string(reply), prefix) {
		t.Fatalf("got %T %[1]v, want the ServerError %s", err, prefix)
	}
}

func wantUnheard(t *testing.T, err error) {
	t.Helper()
	if _, heard := errors.AsType[conn.ServerError](err); err == nil || heard {
		t.Fatalf("got %T %[1]v, want a failure other than a ServerError", err)
	}
}

// A listener is a running Subscribe.
type listener struct {
	messages chan string // "channel payload"
	ended    chan error
	cancel   context.CancelFunc
}

func (c client) listen(t *testing.T, channels ...string) listener {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	l := listener{messages: make(chan string, 100), ended: make(chan error, 1), cancel: cancel}
	ready := make(chan struct{})
	go func() {
		l.ended <- c.Subscribe(ctx, channels, func() { close(ready) },
			func(channel, payload string) { l.messages <- channel + " " + payload })
	}()
	select {
	case <-ready:
	case err := <-l.ended:
		t.Fatalf("%s did not subscribe: %v", c.name, err)
	}
	return l
}

func (l listener) want(t *testing.T, message string) {
	t.Helper()
	select {
	case got := <-l.messages:
		if got != message {
			t.Fatalf("heard %q, want %q", got, message)
		}
	case err := <-l.ended:
		t.Fatalf("the subscription ended: %v", err)
	case <-time.After(patience):
		t.Fatalf("never heard %q", message)
	}
}

func (l listener) wait(t *testing.T, limit time.Duration) error {
	t.Helper()
	select {
	case err := <-l.ended:
		if err == nil {
			t.Fatal("the subscription ended with no reason")
		}
		return err
	case <-time.After(limit):
		t.Fatal("the subscription did not end")
		return nil
	}
}
