package leveegoredis_test

import (
	"context"
	"crypto/tls"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveegoredis"
)

func TestOpenRefusesWhatCannotWorkAndSaysWhy(t *testing.T) {
	const password = "hunter2"
	addr := testenv.NewRedis(t, testenv.RedisOptions{
		Password: password,
		Config:   []string{"user mute on >" + password + " ~* +@all resetchannels"},
	}).Addr()
	connect := func(user, password string) *redis.Client {
		return redis.NewClient(&redis.Options{Addr: addr, Username: user, Password: password})
	}
	credentials := func(context.Context) (string, string, error) { return "", password, nil }
	good := connect("", password)
	defer good.Close()

	for _, test := range []struct {
		want string
		rdb  redis.UniversalClient
		opts levee.ClientOptions
	}{
		{want: "TLS", rdb: good, opts: levee.ClientOptions{TLS: &tls.Config{}}},
		{want: "Credentials", rdb: good, opts: levee.ClientOptions{Credentials: credentials}},
		{want: "MaxLoads", rdb: good, opts: levee.ClientOptions{MaxLoads: -7}},
		{want: "nil"},
		{want: "Ring", rdb: redis.NewRing(&redis.RingOptions{})},
		{want: "replicas", rdb: redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, ReadOnly: true})},
		{want: "WRONGPASS", rdb: connect("", password+"?")},
		{want: "channel", rdb: connect("mute", password)},
	} {
		t.Run(test.want, func(t *testing.T) {
			if test.rdb != nil && test.rdb != good {
				defer test.rdb.Close()
			}
			client, err := leveegoredis.Open(test.rdb, test.opts)
			if err == nil {
				client.Close()
				t.Fatal("it was accepted")
			}
			if !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), password) {
				t.Errorf("got %q, want a mention of %s and no password", err, test.want)
			}
		})
	}

	client, err := leveegoredis.Open(good, levee.ClientOptions{})
	testenv.Check(t, err)
	testenv.Check(t, client.Close())
	if err := good.Ping(t.Context()).Err(); err != nil {
		t.Errorf("after the refusals and a Close, the go-redis client gives %v", err)
	}
}
