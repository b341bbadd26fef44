package conn_test

import (
	"context"
	"errors"
	"flag"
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
	"go.uber.org/goleak"

	"github.com/leveecache/levee/internal/conn"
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

// A logRecorder takes the place of go-redis's logger, which writes to stderr.
type logRecorder struct {
	mu    sync.Mutex
	lines []string
}

func (l *logRecorder) Printf(_ context.Context, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

// take returns the lines since the last call.
func (l *logRecorder) take() (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, l.lines = l.lines, nil
	return lines
}

var goRedisLog logRecorder

func TestMain(m *testing.M) {
	redis.SetLogger(&goRedisLog)
	// Most tests wait rather than compute. The command line can still override this.
	_ = flag.Set("test.parallel", "8")
	code := m.Run()
	standalone.Close()
	cluster.Close()
	sentinel.Close()
	// The pool of a user's client that has failed to dial sleeps for a second between tries.
	if err := goleak.Find(goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// A client is a Conn under test.
type client struct {
	conn.Conn
	name string
}

// clients holds an opened and a wrapped Conn, on the same deployment.
type clients []client

func open(t *testing.T, rawURL string, isCluster bool) clients {
	t.Helper()
	ours, err := conn.Open(rawURL, conn.Options{})
	testenv.Check(t, err)
	t.Cleanup(ours.Close)
	theirs, err := conn.Wrap(openGoRedis(t, rawURL, isCluster))
	testenv.Check(t, err)
	t.Cleanup(theirs.Close)
	return clients{{ours, "opened"}, {theirs, "wrapped"}}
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

// each runs a step for all clients at once, so that they share one fault.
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

// try keeps its own deadline, as the store does.
func (c client) try(t *testing.T, timeout time.Duration, cmds ...conn.Command) []conn.Reply {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replies := make(chan []conn.Reply, 1)
	go func() { replies <- c.Do(ctx, cmds) }()
	select {
	case r := <-replies:
		return r
	case <-time.After(timeout):
		return slices.Repeat([]conn.Reply{{Err: context.DeadlineExceeded}}, len(cmds))
	}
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
