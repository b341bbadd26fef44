package contract_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
)

func TestContractOpenNamesTheOptionThatItRefuses(t *testing.T) {
	w := ownServer(t)
	for _, c := range []struct {
		field string
		opts  levee.ClientOptions
	}{
		{"Prefix", levee.ClientOptions{Prefix: "{app}"}},
		{"MaxLoads", levee.ClientOptions{MaxLoads: -2}},
		{"LoadsPerSecond", levee.ClientOptions{LoadsPerSecond: math.NaN()}},
		{"LoadsPerSecond", levee.ClientOptions{LoadsPerSecond: math.Inf(1)}},
		{"QueueTimeout", levee.ClientOptions{QueueTimeout: -time.Second}},
		{"QueueTimeout", levee.ClientOptions{QueueTimeout: levee.NoWait}},
		{"RedisTimeout", levee.ClientOptions{RedisTimeout: 250}},
	} {
		_, err := levee.Open("memory://", c.opts)
		w.mentions(err, c.field)
	}
}

func TestContractNewNamesTheOptionThatItRefuses(t *testing.T) {
	w, origin := ownServer(t), fleettest.NewOrigin(1)
	for _, c := range []struct {
		field string
		spoil func(*rowOptions)
	}{
		{"Load", func(o *rowOptions) { o.Load = nil }},
		{"IsNotFound", func(o *rowOptions) {
			o.Load, o.LoadMany, o.IsNotFound = nil, origin.LoadMany, func(error) bool { return true }
		}},
		{"MaxBatch", func(o *rowOptions) { o.MaxBatch = 10 }},
		{"MaxBatch", func(o *rowOptions) { o.LoadMany, o.MaxBatch = origin.LoadMany, -2 }},
		{"MaxLoads", func(o *rowOptions) { o.MaxLoads = 33 }},
		{"KeyLoadsPerSecond", func(o *rowOptions) { o.KeyLoadsPerSecond = -0.5 }},
		{"LoadTimeout", func(o *rowOptions) { o.LoadTimeout = 10 }},
		{"MaxWait", func(o *rowOptions) { o.MaxWait = -time.Second }},
		{"TTL", func(o *rowOptions) { o.TTL = 0 }},
		{"TTL", func(o *rowOptions) { o.TTL = -time.Second }},
		{"TTL", func(o *rowOptions) { o.TTL = 600 }},
		{"Jitter", func(o *rowOptions) { o.Jitter = 1 }},
		{"Jitter", func(o *rowOptions) { o.Jitter = math.NaN() }},
		{"RefreshAhead", func(o *rowOptions) { o.RefreshAhead = 10 }},
		{"OnExpiry", func(o *rowOptions) { o.OnExpiry = 9 }},
		{"StaleFor", func(o *rowOptions) { o.StaleFor = levee.Forever }},
		{"StaleFor", func(o *rowOptions) { o.OnExpiry, o.StaleFor = levee.RefreshInline, levee.Off }},
		{"StaleIfError", func(o *rowOptions) { o.StaleIfError = -time.Second }},
		{"SoftTimeout", func(o *rowOptions) { o.SoftTimeout = time.Second }},
		{"SoftTimeout", func(o *rowOptions) { o.StaleIfError, o.SoftTimeout = time.Hour, time.Minute }},
		{"NotFoundTTL", func(o *rowOptions) { o.NotFoundTTL = levee.Forever }},
		{"Bloom.Keys", func(o *rowOptions) { o.Bloom.RebuildEvery = time.Hour }},
		{"Bloom.FalsePositiveRate", func(o *rowOptions) { o.Bloom.Keys, o.Bloom.FalsePositiveRate = origin.Keys, 1 }},
		{"Local.MaxBytes", func(o *rowOptions) { o.Local.MaxBytes = -2 }},
		{"Local.MaxAge", func(o *rowOptions) { o.Local.MaxAge = 10 }},
		{"ReplicaLag", func(o *rowOptions) { o.ReplicaLag = levee.Forever }},
		{"MaxValueBytes", func(o *rowOptions) { o.MaxValueBytes = 1 << 30 }},
		// A bare number, where a duration was meant.
		{"MaxWait", func(o *rowOptions) { o.MaxWait = 100 }},
		{"NotFoundTTL", func(o *rowOptions) { o.NotFoundTTL = 30 }},
		{"StaleFor", func(o *rowOptions) { o.OnExpiry, o.StaleFor = levee.RefreshInline, 60 }},
		{"StaleIfError", func(o *rowOptions) { o.StaleIfError = 3600 }},
		{"SoftTimeout", func(o *rowOptions) { o.StaleIfError, o.SoftTimeout = time.Hour, 100 }},
	} {
		w.step(c.field, func(w *world) {
			opts := rowOptions{TTL: time.Hour, Load: origin.Load}
			c.spoil(&opts)
			_, err := levee.New(w.client(0), "row"+w.Name(), opts)
			w.mentions(err, c.field+" ")
		})
	}
}

func TestContractNewRefusesBadNamesAndTypes(t *testing.T) {
	w := ownServer(t)
	client, opts := w.client(0), rowOptions{TTL: time.Hour, Load: fleettest.NewOrigin(1).Load}
	_, err := levee.New(client, "row", rowOptions{})
	w.mentions(err, "TTL") // and leaves the name free
	fleettest.Cache(w, client, "row", opts)
	for _, name := range []string{"", "row", strings.Repeat("n", 201)} {
		_, err = levee.New(client, name, opts)
		w.mentions(err, "name")
	}
	_, err = levee.New(nil, "row", opts)
	w.mentions(err, "nil")

	type account struct {
		Secret string `json:"-"`
	}
	w.mentions(refusalOf[int, account](client), "Secret")
	w.mentions(refusalOf[int, struct{ Done chan bool }](client), "Done")
	w.mentions(refusalOf[*int, string](client), "key type")
}

func refusalOf[K comparable, V any](client *levee.Client) error {
	_, err := levee.New(client, "refused", levee.Options[K, V]{TTL: time.Hour, Load: func(context.Context, K) (v V, err error) { return v, nil }})
	return err
}

func TestContractEveryLimitCanBeTurnedOff(t *testing.T) {
	contract(t, everywhere, func(w *world) {
		o := &w.fleet.Options
		o.MaxLoads, o.LoadsPerSecond, o.QueueTimeout, o.RedisTimeout = levee.Off, levee.Off, levee.Off, levee.Off
		origin, a, b := w.pair(rowOptions{
			TTL: levee.Forever, MaxLoads: levee.Off, KeyLoadsPerSecond: levee.Off, LoadTimeout: levee.Off, MaxWait: levee.Off,
			Jitter: levee.Off, RefreshAhead: levee.Off, StaleIfError: levee.Forever, SoftTimeout: levee.Off, MaxValueBytes: levee.Off,
			Local: levee.LocalOptions{MaxAge: levee.Off},
		})
		for _, c := range []*rowCache{a, b, a} {
			w.getsAll(c, span(0, 40))
		}
		equal(w, "loads of a key", origin.Loads(hot), 1)
		w.ok(set(w.Context(), a, origin.Write(hot)))
		w.reaches(b, hot, 2)
	})
}
