package conn_test

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/testenv"
)

func openURL(tb testing.TB, url string, opts conn.Options) conn.Conn {
	tb.Helper()
	c, err := conn.Open(url, opts)
	testenv.Check(tb, err)
	tb.Cleanup(c.Close)
	return c
}

func write(ctx context.Context, c conn.Conn, key string) error {
	return c.Do(ctx, []conn.Command{{Args: []string{"SET", key, "v"}, FirstKey: 1, Keys: 1}})[0].Err
}

func writeWithin(timeout time.Duration, c conn.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return write(ctx, c, "k")
}

func TestUnixSocketAndDatabaseNumber(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{Unix: true, Password: "p@ss/word"})
	testenv.Check(t, write(t.Context(), openURL(t, r.URL()+"?db=3", conn.Options{}), "k"))
	if keyspace, err := r.Do("INFO", "keyspace"); !strings.Contains(keyspace, "db3:keys=1") {
		t.Fatalf("got %q, %v", keyspace, err)
	}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{TLS: true})
	trusting := conn.Options{TLS: r.TLSConfig()}
	testenv.Check(t, write(t.Context(), openURL(t, r.URL(), trusting), "k"))
	testenv.Check(t, write(t.Context(), openURL(t, "redis://"+r.Addr(), trusting), "k"))
	testenv.Check(t, write(t.Context(), openURL(t, r.URL()+"?skip_verify", conn.Options{}), "k"))

	misnamed := r.TLSConfig()
	misnamed.ServerName = "other.test"
	for _, cfg := range []*tls.Config{nil, misnamed} {
		err := write(t.Context(), openURL(t, r.URL(), conn.Options{TLS: cfg}), "k")
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
			t.Errorf("got %v, want a certificate failure", err)
		}
	}
}

func TestCredentialsAreAskedForEachConnection(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{Password: "other", Config: []string{"user app on >first ~* +@all"}})
	errVault := errors.New("the vault is sealed")
	var vault atomic.Pointer[string]
	c := openURL(t, r.URL(), conn.Options{Credentials: func(context.Context) (string, string, error) {
		if password := vault.Load(); password != nil {
			return "app", *password, nil
		}
		return "", "", errVault
	}})
	if err := write(t.Context(), c, "k"); !errors.Is(err, errVault) {
		t.Fatalf("got %v", err)
	}
	vault.Store(new("first"))
	testenv.Check(t, write(t.Context(), c, "k"))

	vault.Store(new("second"))
	for _, cmd := range []string{"ACL SETUSER app resetpass >second", "CLIENT KILL USER app"} {
		_, err := r.Do(strings.Fields(cmd)...)
		testenv.Check(t, err)
	}
	if write(t.Context(), c, "k") != nil { // may still meet the old connection
		testenv.Check(t, write(t.Context(), c, "k"))
	}
}

func TestCredentialsThatOutlastEveryDeadlineStillConnect(t *testing.T) {
	release := make(chan struct{})
	c := openURL(t, standalone.Get(t).URL(), conn.Options{Credentials: func(ctx context.Context) (string, string, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		select {
		case <-release: // a call may first run when the test is closing the Conn
			return "", "secret", nil
		default:
			t.Errorf("the call was cut short: %v", ctx.Err())
			return "", "", ctx.Err()
		}
	}})
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if err := writeWithin(10*time.Millisecond, c); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		})
	}
	wg.Wait()
	close(release)
	testenv.Check(t, writeWithin(time.Minute, c))
}

func TestGivingUpOnASlowServerKeepsTheConnection(t *testing.T) {
	p := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	var dials atomic.Int32
	c := openURL(t, p.URL(), conn.Options{Timeout: time.Minute, Credentials: func(context.Context) (string, string, error) {
		dials.Add(1)
		return "", "", nil
	}})
	testenv.Check(t, writeWithin(time.Minute, c))
	before := dials.Load()
	p.SetDelay(50 * time.Millisecond)
	for range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		_ = write(ctx, c, "k") // it fails only if it had not been sent by then
		testenv.Check(t, write(t.Context(), c, "k"))
	}
	if n := dials.Load() - before; n != 0 {
		t.Fatalf("dialed %d more times", n)
	}
}

func TestOneSwallowedConnectionStandsForAllThatAreIdle(t *testing.T) {
	p := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	c := openURL(t, p.URL(), conn.Options{Timeout: 50 * time.Millisecond})
	p.SetDelay(20 * time.Millisecond) // so that each call takes a connection
	var wg sync.WaitGroup
	for range conn.MaxPipelines {
		wg.Go(func() { _ = writeWithin(time.Minute, c) })
	}
	wg.Wait()
	p.Blackhole()
	p.Heal()
	if err := writeWithin(100*time.Millisecond, c); err == nil {
		t.Fatal("a swallowed connection answered")
	}
	testenv.Check(t, writeWithin(time.Minute, c))
}

func TestACommandOnADeadConnectionFailsOnceALaterOneIsAnswered(t *testing.T) {
	p := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	c := openURL(t, p.URL()+"?write_timeout=1h", conn.Options{Timeout: 50 * time.Millisecond})
	testenv.Check(t, writeWithin(time.Minute, c))
	p.Blackhole()
	p.Heal()
	results := make(chan error, 1000)
	for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(20 * time.Millisecond) {
		go func() { results <- write(t.Context(), c, "k") }()
		for range len(results) {
			if <-results != nil {
				return
			}
		}
	}
	t.Error("the command still waits")
}

func TestCloseWaitsForNoFrozenServer(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{TLS: true})
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{})
	sentinel := testenv.NewSentinel(t, testenv.RedisOptions{})
	before := goleak.IgnoreCurrent()

	// With these timeouts, whatever Close left behind would stay for an hour.
	const never = "dial_timeout=1h&write_timeout=1h"
	secure := conn.Options{TLS: r.TLSConfig()}
	conns := []conn.Conn{
		openURL(t, r.URL()+"?"+never, secure),
		openURL(t, cluster.URL()+"&"+never, conn.Options{}),
		openURL(t, sentinel.URL()+"&"+never, conn.Options{}),
	}
	var calls sync.WaitGroup
	for _, c := range conns {
		testenv.Check(t, write(t.Context(), c, "k"))
		ready := make(chan struct{})
		calls.Go(func() { _ = c.Subscribe(t.Context(), []string{"c"}, func() { close(ready) }, nil) })
		<-ready
	}
	for _, servers := range [][]*testenv.Redis{{r}, cluster.Nodes(), sentinel.Nodes(), sentinel.Sentinels()} {
		for _, server := range servers {
			testenv.Check(t, server.Freeze())
		}
	}
	for _, c := range append(conns, openURL(t, r.URL()+"?"+never, secure)) {
		calls.Go(func() { _ = write(context.Background(), c, "k") })
		if err := writeWithin(20*time.Millisecond, c); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		c.Close()
	}
	calls.Wait()
	goleak.VerifyNone(t, before)
}

// This test is not parallel, since the clients of others do log.
func TestGoRedisLogsNothingWhileRedisIsDownAndCloseLeavesNothing(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{})
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{})
	sentinel := testenv.NewSentinel(t, testenv.RedisOptions{})
	urls := []string{r.URL(), cluster.URL(), sentinel.URL()}
	before := goleak.IgnoreCurrent()
	goRedisLog.take()

	var conns []conn.Conn
	for _, url := range urls {
		conns = append(conns, openURL(t, url, conn.Options{}))
		testenv.Check(t, write(t.Context(), conns[len(conns)-1], "k"))
	}
	testenv.Check(t, cluster.Reshard("k")) // a redirection starts a goroutine of go-redis's
	testenv.Check(t, write(t.Context(), conns[1], "k"))
	for _, server := range slices.Concat([]*testenv.Redis{r}, cluster.Nodes(), sentinel.Nodes(), sentinel.Sentinels()) {
		server.Kill()
	}
	for _, url := range urls {
		conns = append(conns, openURL(t, url, conn.Options{}))
	}
	for _, c := range conns {
		for range 100 { // more than the failed dials at which a pool backs off
			_, _ = c.Masters(t.Context())
			wantUnheard(t, write(t.Context(), c, "k"))
			wantUnheard(t, c.Subscribe(t.Context(), []string{"c"}, func() {}, nil))
		}
		c.Close()
	}
	goleak.VerifyNone(t, before)
	if lines := goRedisLog.take(); len(lines) > 0 {
		t.Errorf("go-redis logged %d lines, such as %q", len(lines), lines[0])
	}
}

func TestClosingASubscriberLogsNothing(t *testing.T) {
	url := standalone.Get(t).URL()
	goRedisLog.take()
	for range 50 {
		c := client{Conn: openURL(t, url, conn.Options{})}
		l := c.listen(t, fresh(t))
		c.Close()
		wantUnheard(t, l.wait(t, patience))
	}
	if lines := goRedisLog.take(); len(lines) > 0 {
		t.Errorf("go-redis logged %d lines, such as %q", len(lines), lines[0])
	}
}

func TestUserWithoutAPasswordLogsInAndNamesItselfWithNoRight(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{Password: "other", Config: []string{"user app on nopass ~* +set"}})
	testenv.Check(t, write(t.Context(), openURL(t, "redis://app@"+r.Addr()+"?client_name=shop", conn.Options{}), "k"))
	if clients, err := r.Do("CLIENT", "LIST"); !strings.Contains(clients, "name=shop") {
		t.Fatalf("got %q, %v", clients, err)
	}
}

func TestServerWithoutAuthDoesNotEchoThePassword(t *testing.T) {
	t.Parallel()
	r := testenv.NewRedis(t, testenv.RedisOptions{Config: []string{`rename-command HELLO ""`, `rename-command AUTH ""`}})
	_, err := openURL(t, "redis://:hunter2@"+r.Addr(), conn.Options{}).Masters(t.Context())
	if !conn.IsPermanent(err) || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
}

func TestURLOfTheWrongKindSaysWhatToChange(t *testing.T) {
	s := testenv.NewSentinel(t, testenv.RedisOptions{})
	for url, want := range map[string]string{
		s.Sentinels()[0].URL():                              "master_set",
		s.Sentinels()[0].URL() + "?master_set=typo":         `"typo"`,
		s.Nodes()[0].URL() + "?addr=" + s.Nodes()[1].Addr(): "remove addr",
	} {
		_, err := openURL(t, url, conn.Options{}).Masters(t.Context())
		if _, ok := errors.AsType[conn.ServerError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
	}
}

func TestSentinelsHaveTheirOwnLoginAndAreFoundFromOneSeed(t *testing.T) {
	s := testenv.NewSentinel(t, testenv.RedisOptions{Password: "secret", Config: []string{"user app on >pw ~* &* +@all"}})
	seed, last := s.Sentinels()[0], s.Sentinels()[2]
	c := openURL(t, "redis://app:pw@"+seed.Addr()+"?master_set=levee&sentinel_password=secret&client_name=found", conn.Options{})
	testenv.Check(t, write(t.Context(), c, "k"))
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		clients, err := last.Do("CLIENT", "LIST")
		testenv.Check(t, err)
		if strings.Contains(clients, "name=found") {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the other sentinels were not found")
		}
	}

	ready, ended := make(chan struct{}), make(chan error)
	go func() { ended <- c.Subscribe(t.Context(), []string{"c"}, func() { close(ready) }, nil) }()
	<-ready
	seed.Kill()
	master, err := s.Failover()
	testenv.Check(t, err)
	<-ended
	testenv.Check(t, write(t.Context(), c, "after"))
	if got, err := master.Do("GET", "after"); got != "v" {
		t.Fatalf("the new master has %q, %v", got, err)
	}
}

func TestOpenDoesNotConnect(t *testing.T) {
	before := goleak.IgnoreCurrent()
	testenv.NeverDials(t, func(addr string) {
		openURL(t, "redis://"+addr, conn.Options{})
		goleak.VerifyNone(t, before)
	})
}
