package contract_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

const password = "hunter2secret"

// at points the world at a Redis, and checks in the end that no log line has
// shown the password.
func (w *world) at(url string) *fleettest.Logbook {
	log := &fleettest.Logbook{}
	w.deployment, w.fleet.URL = standalone, url
	w.fleet.Options.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	w.Cleanup(func() { w.hidesPassword(log.String()) })
	return log
}

func (w *world) hidesPassword(text string) {
	w.Helper()
	if strings.Contains(text, password) {
		w.Errorf("the password is shown: %s", text)
	}
}

// sharesAndInvalidates checks that two instances work as a fleet.
func (w *world) sharesAndInvalidates() {
	w.Helper()
	origin, a, b := w.pair(rowOptions{Local: trustForAnHour})
	w.is(w.get(a, hot), 1)
	equal(w, "Source", w.lookup(b).Source, levee.SourceRedis)
	w.ok(invalidate(w.Context(), a, origin.Write(hot)))
	w.reaches(b, hot, 2)
}

func (w *world) refusesToOpen(url, mention string) {
	w.Helper()
	var err error
	// Open can give up waiting for a late reply, and start degraded.
	w.eventually("Open hears from Redis", func() bool {
		var client *levee.Client
		start := time.Now()
		if client, err = levee.Open(url, w.fleet.Options); err != nil {
			return true
		}
		defer client.Close()
		return time.Since(start) < time.Second
	})
	w.mentions(err, mention)
	w.hidesPassword(err.Error())
}

func TestContractOpenOverTLS(t *testing.T) {
	w := ownServer(t)
	server := testenv.NewRedis(t, testenv.RedisOptions{TLS: true, Password: password})
	w.at(server.URL())
	w.refusesToOpen(server.URL(), "certificate")
	w.fleet.Options.TLS = server.TLSConfig()
	w.sharesAndInvalidates()
}

func TestContractOpenOverAUnixSocket(t *testing.T) {
	w := ownServer(t)
	w.at(testenv.NewRedis(t, testenv.RedisOptions{Unix: true, Password: password}).URL())
	w.sharesAndInvalidates()
}

func TestContractCredentialsAreAskedForAtEachConnection(t *testing.T) {
	w := ownServer(t)
	server := testenv.NewRedis(t, testenv.RedisOptions{Password: "other", Config: []string{"user app on >" + password + "1 ~* &* +@all"}})
	w.at("redis://" + server.Addr())
	var secret atomic.Value
	secret.Store(password + "1")
	w.fleet.Options.Credentials = func(context.Context) (string, string, error) { return "app", secret.Load().(string), nil }
	w.sharesAndInvalidates()

	secret.Store(password + "2")
	_, err := server.Do("ACL", "SETUSER", "app", "resetpass", ">"+password+"2")
	_, err2 := server.Do("CLIENT", "KILL", "USER", "app")
	w.ok(errors.Join(err, err2))
	w.eventually("both instances have subscribed again", func() bool {
		reply, _ := server.List("PUBSUB", "NUMSUB", w.fleet.Options.Prefix+":events")
		return len(reply) == 2 && reply[1] == "2"
	})
	_, a, b := w.pair(rowOptions{})
	for _, c := range []*rowCache{a, b} {
		w.eventually("a write is confirmed", func() bool { return c.Invalidate(w.Context(), hot) == nil })
	}
}

func TestContractOpenFailsOnAWrongPassword(t *testing.T) {
	w := ownServer(t)
	server := testenv.NewRedis(t, testenv.RedisOptions{Password: password})
	w.at(server.URL())
	w.refusesToOpen("redis://:"+password+"x@"+server.Addr(), "WRONGPASS")
	w.refusesToOpen("redis://nobody:"+password+"@"+server.Addr(), "WRONGPASS")
	w.refusesToOpen("redis://"+server.Addr(), "NOAUTH")
}

func TestContractOpenFailsOnAMissingRight(t *testing.T) {
	w := ownServer(t)
	server := testenv.NewRedis(t, testenv.RedisOptions{})
	url := "redis://app:" + password + "@" + server.Addr()
	w.at(url)
	prefix := w.fleet.Options.Prefix
	grant := func(rules string) {
		_, err := server.Do(strings.Fields("ACL SETUSER app reset resetchannels on >" + password + " ~" + prefix + "* &" + prefix + "* " +
			"+@read +@write +@scripting +@pubsub +@connection +time -@dangerous " + rules)...)
		w.ok(err)
	}
	for _, rule := range []string{"resetkeys", "resetchannels", "-time", "-publish", "-subscribe", "-evalsha", "-mget", "-set", "-del", "-zadd", "-scan"} {
		w.step(rule, func(w *world) {
			grant(rule)
			w.refusesToOpen(url, "Redis turned the client away")
		})
	}
	grant("")
	w.sharesAndInvalidates()
}

func TestContractOpenRefusesABadURLWithoutShowingItsPassword(t *testing.T) {
	w := ownServer(t)
	w.refusesToOpen("", "memory://")
	for _, url := range []string{
		"127.0.0.1:1",
		"http://:" + password + "@127.0.0.1:1",
		"redis://:" + password + "@127.0.0.1:port",
		"redis://:" + password + "%zz@127.0.0.1:1",
		"redis://:" + password + "/x@127.0.0.1:1",
		"redis://:" + password + "@127.0.0.1:1/first",
	} {
		w.refusesToOpen(url, "URL")
	}
}

func TestContractOpenSucceedsWhileRedisIsDownAndConnectsLater(t *testing.T) {
	w := ownServer(t)
	way := testenv.NewProxy(t, testenv.NewRedis(t, testenv.RedisOptions{Password: password}).Addr())
	way.Cut()
	log := w.at("redis://:" + password + "@" + way.Addr())
	*w.clients = []*levee.Client{w.fleet.Client()}
	origin, a := w.one(rowOptions{})
	equal(w, "Degraded", w.client(0).Stats().Degraded, true)
	for range 100 {
		w.is(w.get(a, hot), 1)
	}
	equal(w, "loads", origin.Calls(), 1)
	if lines := strings.Count(log.String(), "\n"); lines == 0 || lines > 10 {
		t.Errorf("want a few lines on the outage, and none a request; got:\n%s", log)
	}

	way.Heal()
	w.awaitRedis(w.client(0))
	w.sharesAndInvalidates()
}

func TestContractFleetsWithDifferentPrefixesShareNothing(t *testing.T) {
	w := ownServer(t)
	server := testenv.NewRedis(t, testenv.RedisOptions{})
	w.at(server.URL())
	for _, prefix := range []string{"", "shop"} {
		w.fleet.Options.Prefix, *w.clients, *w.names = prefix, nil, 0
		w.sharesAndInvalidates()
	}
	keys, err := server.List("KEYS", "*")
	w.ok(err)
	for _, key := range keys {
		if !strings.HasPrefix(key, "levee") && !strings.HasPrefix(key, "shop") {
			t.Errorf("the key %q is under neither prefix", key)
		}
	}
}
