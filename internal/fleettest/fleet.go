// Package fleettest is what levee's own black-box tests share: an origin that
// counts, and instances that are closed with the test.
package fleettest

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/internal/conn"
)

// Patience is how long a test waits for what should take milliseconds. It is
// also the default RedisTimeout of a Fleet, so that a late reply is not taken
// for an outage.
const Patience = 10 * time.Second

// A Fleet opens instances on one Redis, under a prefix of their own.
type Fleet struct {
	tb  testing.TB
	URL string
	// Options are those of each instance that is opened from now on.
	Options levee.ClientOptions
}

// New returns a Fleet with no instance yet. Unless opts say otherwise it has a
// new prefix, logs nothing, and waits for Redis with Patience.
func New(tb testing.TB, url string, opts levee.ClientOptions) *Fleet {
	opts.Prefix = cmp.Or(opts.Prefix, "t"+rand.Text()[:8])
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.RedisTimeout = cmp.Or(opts.RedisTimeout, Patience)
	return &Fleet{tb: tb, URL: url, Options: opts}
}

// Client opens an instance.
func (f *Fleet) Client() *levee.Client { return f.ClientAt(f.URL) }

// ClientAt opens an instance that reaches Redis by another way, such as a proxy.
func (f *Fleet) ClientAt(url string) *levee.Client {
	f.tb.Helper()
	return f.own(levee.Open(url, f.Options))
}

// ClientOver opens an instance on a connection that the test has made.
func (f *Fleet) ClientOver(c conn.Conn) *levee.Client {
	f.tb.Helper()
	return f.own(backend.Open[*levee.Client](backend.Backend{Conn: c}, f.Options))
}

func (f *Fleet) own(client *levee.Client, err error) *levee.Client {
	f.tb.Helper()
	if err != nil {
		f.tb.Fatal(err)
	}
	f.tb.Cleanup(func() { _ = client.Close() }) // a test that cares closes it first
	return client
}

// Cache makes a cache, with a TTL of an hour unless opts have one.
func Cache[K comparable, V any](tb testing.TB, client *levee.Client, name string, opts levee.Options[K, V]) *levee.Cache[K, V] {
	tb.Helper()
	opts.TTL = cmp.Or(opts.TTL, time.Hour)
	cache, err := levee.New(client, name, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return cache
}

// Caches opens n instances, each with a cache named "row".
func Caches[K comparable, V any](f *Fleet, n int, opts levee.Options[K, V]) []*levee.Cache[K, V] {
	f.tb.Helper()
	caches := make([]*levee.Cache[K, V], n)
	for i := range caches {
		caches[i] = Cache(f.tb, f.Client(), "row", opts)
	}
	return caches
}
