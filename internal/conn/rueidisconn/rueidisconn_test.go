package rueidisconn_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/conn/rueidisconn"
	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(tb testing.TB, url string, opts rueidisconn.Options) conn.Conn {
	tb.Helper()
	c, err := rueidisconn.Open(url, opts)
	testenv.Check(tb, err)
	tb.Cleanup(c.Close)
	return c
}

func set(ctx context.Context, c conn.Conn, key string) error {
	return c.Do(ctx, []conn.Command{{Args: []string{"SET", key, "v"}, FirstKey: 1, Keys: 1}})[0].Err
}

func setWithin(timeout time.Duration, c conn.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return set(ctx, c, "k")
}

func TestBadURLIsRefusedWithoutShowingThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"":                                         "must begin with",
		"localhost:6379":                           "must begin with",
		"app:hunter2@localhost":                    "must begin with",
		"http://:hunter2@localhost":                "scheme",
		"redis://:hunter2@localhost:port":          "port",
		"redis://:hunter2%zz@localhost":            "percent-encode",
		"redis://:hunter2/x@localhost":             "percent-encode",
		"redis://:1/hunter2@localhost":             "database number",
		"redis://:1/x/hunter2@localhost":           "path",
		"redis://:1#hunter2@localhost":             "percent-encode",
		"redis://:1?hunter2@localhost":             "percent-encode",
		"redis://:hunter2@localhost/-1":            "negative",
		"redis://:hunter2@localhost?db=%zz":        "query",
		"redis://:hunter2@localhost?dial_timeout=": "dial timeout",
		"unix://:hunter2@redis.sock":               "absolute path",
	} {
		_, err := rueidisconn.Open(url, rueidisconn.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want a mention of %q", url, err, want)
		}
	}
}

func TestUnixSocketAndDatabaseNumber(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{Unix: true, Password: "p@ss/word"})
	testenv.Check(t, set(t.Context(), open(t, r.URL()+"?db=3", rueidisconn.Options{}), "k"))
	if keyspace, err := r.Do("INFO", "keyspace"); !strings.Contains(keyspace, "db3:keys=1") {
		t.Fatalf("got %q, %v", keyspace, err)
	}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{TLS: true})
	trusting := rueidisconn.Options{TLS: r.TLSConfig()}
	testenv.Check(t, set(t.Context(), open(t, r.URL(), trusting), "k"))
	testenv.Check(t, set(t.Context(), open(t, "redis://"+r.Addr(), trusting), "k"))
	testenv.Check(t, set(t.Context(), open(t, r.URL()+"?skip_verify", rueidisconn.Options{}), "k"))

	misnamed := r.TLSConfig()
	misnamed.ServerName = "other.test"
	for _, cfg := range []*tls.Config{nil, misnamed} {
		err := set(t.Context(), open(t, r.URL(), rueidisconn.Options{TLS: cfg}), "k")
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
			t.Errorf("got %v, want a certificate failure", err)
		}
	}
}

func TestCredentialsAreAskedForEachConnection(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{Password: "other", Config: []string{"user app on >first ~* +@all"}})
	errVault := errors.New("the vault is sealed")
	var vault atomic.Pointer[string]
	c := open(t, r.URL(), rueidisconn.Options{Credentials: func(context.Context) (string, string, error) {
		if password := vault.Load(); password != nil {
			return "app", *password, nil
		}
		return "", "", errVault
	}})
	if err := set(t.Context(), c, "k"); !errors.Is(err, errVault) {
		t.Fatalf("got %v", err)
	}
	vault.Store(new("first"))
	testenv.Check(t, set(t.Context(), c, "k"))

	vault.Store(new("second"))
	for _, cmd := range []string{"ACL SETUSER app resetpass >second", "CLIENT KILL USER app"} {
		_, err := r.Do(strings.Fields(cmd)...)
		testenv.Check(t, err)
	}
	if set(t.Context(), c, "k") != nil { // may still meet the old connection
		testenv.Check(t, set(t.Context(), c, "k"))
	}
}

func TestCallersShareOneDialAndLeaveWithTheirContext(t *testing.T) {
	var dials atomic.Int32
	dialing, release := make(chan struct{}, 100), make(chan struct{})
	c := open(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL(), rueidisconn.Options{Credentials: func(context.Context) (string, string, error) {
		dials.Add(1)
		dialing <- struct{}{}
		<-release
		return "", "", nil
	}})
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if err := set(ctx, c, "k"); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
	}
	<-dialing
	cancel()
	wg.Wait()
	close(release)
	testenv.Check(t, setWithin(time.Minute, c))
	if n := dials.Load(); n != 1 {
		t.Fatalf("dialed %d times", n)
	}
}

func TestTimeoutOnASlowServerKeepsTheConnection(t *testing.T) {
	p, err := proxy.Start(testenv.NewRedis(t, testenv.RedisOptions{}).Addr())
	testenv.Check(t, err)
	defer p.Close()
	var dials atomic.Int32
	c := open(t, "redis://"+p.Addr(), rueidisconn.Options{Credentials: func(context.Context) (string, string, error) {
		dials.Add(1)
		return "", "", nil
	}})
	testenv.Check(t, setWithin(time.Minute, c))
	p.SetDelay(100 * time.Millisecond)
	for range 10 {
		if err := setWithin(10*time.Millisecond, c); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		testenv.Check(t, setWithin(time.Minute, c))
	}
	if n := dials.Load(); n != 1 {
		t.Fatalf("dialed %d times", n)
	}

	// Calls with no deadline take direct links, which a cancellation closes.
	for range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		if err := set(ctx, c, "k"); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		testenv.Check(t, set(t.Context(), c, "k"))
	}
	if n := dials.Load(); n < 2 || n > 5 {
		t.Fatalf("dialed %d times, want the shared link and up to four direct ones", n)
	}
}

func TestCloseWaitsForNoFrozenServer(t *testing.T) {
	r := testenv.NewRedis(t, testenv.RedisOptions{TLS: true})
	cluster := testenv.NewCluster(t, testenv.ClusterOptions{})
	sentinel := testenv.NewSentinel(t, testenv.RedisOptions{})
	before := goleak.IgnoreCurrent()

	// With these timeouts, whatever Close left behind would stay for an hour.
	const never = "dial_timeout=1h&write_timeout=1h"
	secure := rueidisconn.Options{TLS: r.TLSConfig()}
	conns := []conn.Conn{
		open(t, r.URL()+"?"+never, secure),
		open(t, cluster.URL()+"&"+never, rueidisconn.Options{}),
		open(t, sentinel.URL()+"&"+never, rueidisconn.Options{}),
	}
	var calls sync.WaitGroup
	for _, c := range conns {
		testenv.Check(t, set(t.Context(), c, "k"))
		ready := make(chan struct{})
		calls.Go(func() { _ = c.Subscribe(t.Context(), []string{"c"}, func() { close(ready) }, nil) })
		<-ready
	}
	for _, servers := range [][]*testenv.Redis{{r}, cluster.Nodes(), sentinel.Nodes(), sentinel.Sentinels()} {
		for _, server := range servers {
			testenv.Check(t, server.Freeze())
		}
	}
	for _, c := range append(conns, open(t, r.URL()+"?"+never, secure)) {
		calls.Go(func() { _ = set(context.Background(), c, "k") })
		if err := setWithin(20*time.Millisecond, c); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		c.Close()
	}
	calls.Wait()
	goleak.VerifyNone(t, before)
}

func TestURLOfTheWrongKindSaysWhatToChange(t *testing.T) {
	s := testenv.NewSentinel(t, testenv.RedisOptions{})
	for url, want := range map[string]string{
		s.Sentinels()[0].URL():                              "master_set",
		s.Sentinels()[0].URL() + "?master_set=typo":         `"typo"`,
		s.Nodes()[0].URL() + "?addr=" + s.Nodes()[1].Addr(): "remove addr",
	} {
		_, err := open(t, url, rueidisconn.Options{}).Cluster(t.Context())
		if _, ok := errors.AsType[conn.ServerError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
	}
}

func TestSentinelsHaveTheirOwnLoginAndAreFoundFromOneSeed(t *testing.T) {
	s := testenv.NewSentinel(t, testenv.RedisOptions{Password: "secret", Config: []string{"user app on >pw ~* &* +@all"}})
	seed, last := s.Sentinels()[0], s.Sentinels()[2]
	c := open(t, "redis://app:pw@"+seed.Addr()+"?master_set=levee&sentinel_password=secret&client_name=found", rueidisconn.Options{})
	testenv.Check(t, set(t.Context(), c, "k"))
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
	testenv.Check(t, set(t.Context(), c, "after"))
	if got, err := master.Do("GET", "after"); got != "v" {
		t.Fatalf("the new master has %q, %v", got, err)
	}
}

func TestOpenDoesNotConnect(t *testing.T) {
	before := goleak.IgnoreCurrent()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	defer listener.Close()
	open(t, "redis://"+listener.Addr().String(), rueidisconn.Options{})
	goleak.VerifyNone(t, before)

	// Connections are accepted in order, so ours must be the first.
	ours, err := net.Dial("tcp", listener.Addr().String())
	testenv.Check(t, err)
	defer ours.Close()
	first, err := listener.Accept()
	testenv.Check(t, err)
	defer first.Close()
	if first.RemoteAddr().String() != ours.LocalAddr().String() {
		t.Fatal("Open connected")
	}
}
