package deployments

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/managed"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveegoredis"
)

// refuses checks that open fails, with an error that has each mention and no password.
func refuses(t *testing.T, open func() (*levee.Client, error), mentions ...string) {
	t.Helper()
	var err error
	// On a busy machine Open can give up waiting for the answer, and start degraded.
	fleettest.Attempt(t, "have Open fail", func() bool {
		var client *levee.Client
		start := time.Now()
		if client, err = open(); err != nil {
			return true
		}
		defer client.Close()
		if time.Since(start) < 400*time.Millisecond {
			t.Fatal("Open succeeded")
		}
		return false
	})
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), password) {
			t.Errorf("got %q, want a mention of %q and no password", err, mention)
		}
	}
}

func opening(t *testing.T, url string, cfg *tls.Config) func() (*levee.Client, error) {
	opts := fleettest.New(t, url, levee.ClientOptions{TLS: cfg, Prefix: "levee"}).Options
	return func() (*levee.Client, error) { return levee.Open(url, opts) }
}

func TestAnUnknownParameterIsRefusedBeforeThePasswordIsSent(t *testing.T) {
	t.Parallel()
	testenv.NeverDials(t, func(addr string) {
		refuses(t, opening(t, "redis://:"+password+"@"+addr+"?ssl=true", nil), `"ssl"`, "rediss://")
	})
}

func TestOpenRefusesAnAddressThatCanNeverBeDialed(t *testing.T) {
	t.Parallel()
	refuses(t, opening(t, "redis://:"+password+"@127.0.0.1:1,127.0.0.1:2", nil), "addr=")
	refuses(t, opening(t, "redis://:"+password+"@127.0.0.1:99999", nil), "65535")
}

func TestOpenSaysThatAClientCertificateIsRequired(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, testenv.RedisOptions{TLS: true, Password: password, Config: []string{"tls-auth-clients yes"}})
	for version, alert := range map[uint16]string{tls.VersionTLS12: "handshake failure", tls.VersionTLS13: "certificate required"} {
		cfg := server.TLSConfig()
		cfg.MaxVersion = version
		for range 10 { // the server's hanging up races the client's first write
			refuses(t, opening(t, server.URL(), cfg), alert)
		}
	}

	cert, err := server.ClientCertificate()
	testenv.Check(t, err)
	fleet := fleettest.New(t, server.URL(), levee.ClientOptions{TLS: server.TLSConfig()})
	fleet.Options.TLS.Certificates = []tls.Certificate{cert}
	worksAsAFleet(t, fleet.Client(), fleet.Client())
}

func TestOpenSaysThatTheSchemeDoesNotFitTheServer(t *testing.T) {
	t.Parallel()
	plain, secure := testenv.NewRedis(t, testenv.RedisOptions{}), testenv.NewRedis(t, testenv.RedisOptions{TLS: true})
	refuses(t, opening(t, "redis://"+secure.Addr(), nil), "rediss://")
	refuses(t, opening(t, "rediss://:"+password+"@"+plain.Addr(), nil), "TLS")
}

func TestOpenRefusesAFailoverClientThatUsesOnlyReplicas(t *testing.T) {
	t.Parallel()
	s := testenv.NewSentinel(t, testenv.RedisOptions{})
	rdb := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: testenv.MasterSet, SentinelAddrs: []string{s.Sentinels()[0].Addr()}, ReplicaOnly: true})
	defer rdb.Close()
	refuses(t, func() (*levee.Client, error) {
		return leveegoredis.Open(rdb, fleettest.New(t, "", levee.ClientOptions{}).Options)
	}, "ReplicaOnly")
}

func TestOpenRefusesTwemproxy(t *testing.T) {
	t.Parallel()
	refuses(t, opening(t, testenv.NewTwemproxy(t, testenv.NewRedis(t, testenv.RedisOptions{})), nil), "twemproxy", "Pub/Sub")
}

func TestOpenNamesACommandThatAProxyLacks(t *testing.T) {
	t.Parallel()
	endpoint := testenv.NewSharded(t, managed.ShardedOptions{})
	for _, lacking := range []string{"SUBSCRIBE", "EVAL", "EVALSHA"} {
		endpoint.Refuse(func(name string) string {
			if name != lacking {
				return ""
			}
			return "ERR unsupported command '" + name + "'"
		})
		refuses(t, opening(t, endpoint.URL(), nil), "'"+lacking+"'")
	}
}

func TestAnErrorThatMayPassDoesNotFailOpen(t *testing.T) {
	t.Parallel()
	endpoint := testenv.NewSplit(t)
	for _, text := range []string{"ERR internal error", "ERR Out of memory"} {
		for _, failing := range []string{"", "EVAL", "SUBSCRIBE"} { // the prefix of the commands that fail
			endpoint.Refuse(func(name string) string {
				if !strings.HasPrefix(name, failing) {
					return ""
				}
				return text
			})
			fleet := fleettest.New(t, endpoint.URL(), levee.ClientOptions{})
			a, b := fleet.Client(), fleet.Client()
			if stats := a.Stats(); !stats.Degraded && stats.Subscribed {
				t.Errorf("with %s on %s*, the client reports no trouble", text, failing)
			}
			readAll(t, fleettest.Cache(t, a, "row", options{LoadMany: fleettest.NewOrigin(rows).LoadMany}))
			endpoint.Refuse(nil)
			worksAsAFleet(t, a, b)
		}
	}
}

func TestARedisTimeoutOfForeverStillConnects(t *testing.T) {
	t.Parallel()
	fleet := fleettest.New(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL(), levee.ClientOptions{RedisTimeout: levee.Forever})
	worksAsAFleet(t, fleet.Client(), fleet.Client())
}

func TestARefusalThatComesAfterOpenIsLogged(t *testing.T) {
	t.Parallel()
	way := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{Password: password}).Addr())
	way.Cut()
	fleet, awaitLog := logged(t, "redis://:wrong@"+way.Addr())
	client := fleet.Client()
	way.Heal()
	awaitLog("WRONGPASS")
	awaitDegraded(t, client)
}

func TestASentinelReachedByNameMayAnnounceAMasterWithEitherCertificate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"127.0.0.1", "localhost"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testenv.NewSentinel(t, testenv.RedisOptions{TLS: true, CertifyOnly: name})
			fleet := fleettest.New(t, strings.ReplaceAll(s.URL(), "127.0.0.1", "localhost"), levee.ClientOptions{TLS: s.Nodes()[0].TLSConfig()})
			worksAsAFleet(t, fleet.Client(), fleet.Client())
		})
	}
}

func TestACertificateWithNeitherNameIsRefused(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, testenv.RedisOptions{TLS: true, CertifyOnly: "localhost"})
	refuses(t, opening(t, server.URL(), server.TLSConfig()), "certificate")
}

func TestReadsBypassTheCacheOfAGoRedisClient(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, testenv.RedisOptions{})
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr(), ClientSideCacheConfig: &redis.ClientSideCacheConfig{}})
	defer rdb.Close()
	mgets := func() int {
		calls, err := server.Calls()
		testenv.Check(t, err)
		return calls["mget"]
	}
	do(t, server, "SET theirs value")
	fleettest.Eventually(t, "go-redis answers MGET from its cache", func() bool {
		before := mgets()
		testenv.Check(t, rdb.MGet(t.Context(), "theirs").Err())
		return mgets() == before
	})

	client, err := leveegoredis.Open(rdb, fleettest.New(t, "", levee.ClientOptions{}).Options)
	testenv.Check(t, err)
	defer client.Close()
	awaitHealthy(t, client)
	c := fleettest.Cache(t, client, "row", options{Load: fleettest.NewOrigin(rows).Load, Local: noLocal})
	testenv.Check(t, c.Set(t.Context(), 1, fleettest.Row{ID: 1}))
	for range 20 {
		before := mgets()
		if _, err := c.GetCached(t.Context(), 1); err != nil || mgets() == before {
			t.Fatalf("a read did not reach Redis: %v", err)
		}
	}
}
