package levee_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// These time levee alone. The module in bench/ compares it with its peers.

type benchFlat struct {
	ID, Price int64
	Name      string
}

type benchDeep struct {
	ID     int64
	Name   string
	Images []string
	Attrs  map[string]string
}

func loadBenchFlat(_ context.Context, id int64) (benchFlat, error) {
	return benchFlat{id, 1999, "kettle"}, nil
}

func loadBenchDeep(_ context.Context, id int64) (benchDeep, error) {
	return benchDeep{id, "kettle", []string{"front.jpg", "side.jpg"}, map[string]string{"colour": "red"}}, nil
}

func BenchmarkLocalHit(b *testing.B) {
	b.Run("flat", func(b *testing.B) {
		benchGets(b, "memory://", 1, 1024, levee.Options[int64, benchFlat]{Load: loadBenchFlat})
	})
	b.Run("copied", func(b *testing.B) {
		benchGets(b, "memory://", 1, 1024, levee.Options[int64, benchDeep]{Load: loadBenchDeep})
	})
}

// BenchmarkHitBesideADefer is a flat local hit while another context holds a write.
func BenchmarkHitBesideADefer(b *testing.B) {
	client := fleettest.New(b, "memory://", levee.ClientOptions{}).Client()
	cache := fleettest.Cache(b, client, "row", levee.Options[int64, benchFlat]{Load: loadBenchFlat})
	held, flush := client.Defer(b.Context())
	testenv.Check(b, cache.Invalidate(held, 1))
	benchCache(b, cache, 1, 1024)
	testenv.Check(b, flush())
}

func BenchmarkRedisHit(b *testing.B) {
	url := testenv.NewRedis(b, testenv.RedisOptions{}).URL()
	opts := levee.Options[int64, benchDeep]{Load: loadBenchDeep, Local: levee.LocalOptions{MaxBytes: levee.Off}}
	b.Run("alone", func(b *testing.B) { benchGets(b, url, 1, 1024, opts) })
	b.Run("parallel", func(b *testing.B) { benchGets(b, url, 32, 1024, opts) })
}

func BenchmarkGetManyOf100RedisHits(b *testing.B) {
	fleet := fleettest.New(b, testenv.NewRedis(b, testenv.RedisOptions{}).URL(), levee.ClientOptions{})
	cache := fleettest.Caches(fleet, 1, levee.Options[int64, benchDeep]{Load: loadBenchDeep, Local: levee.LocalOptions{MaxBytes: levee.Off}})[0]
	ids := make([]int64, 100)
	for i := range ids {
		ids[i] = int64(i)
	}
	b.ReportAllocs()
	for b.Loop() {
		if values, err := cache.GetMany(b.Context(), ids); len(values) != len(ids) {
			b.Fatal(err)
		}
	}
}

func BenchmarkColdMiss(b *testing.B) {
	url := testenv.NewRedis(b, testenv.RedisOptions{}).URL()
	opts := levee.Options[int64, benchDeep]{Load: loadBenchDeep}
	b.Run("alone", func(b *testing.B) { benchGets(b, url, 1, 0, opts) })
	b.Run("parallel", func(b *testing.B) { benchGets(b, url, 32, 0, opts) })
}

// benchGets reads a power of two of cached keys over and over, or with none, a
// new key each time. Above one, parallelism is that of [testing.B].
func benchGets[V any](b *testing.B, url string, parallelism int, cached int64, opts levee.Options[int64, V]) {
	benchCache(b, fleettest.Caches(fleettest.New(b, url, levee.ClientOptions{}), 1, opts)[0], parallelism, cached)
}

func benchCache[V any](b *testing.B, cache *levee.Cache[int64, V], parallelism int, cached int64) {
	ctx := b.Context()
	get := func(id int64) {
		if _, err := cache.Get(ctx, id&(cached-1)); err != nil {
			b.Error(err)
		}
	}
	for id := range cached {
		get(id)
	}
	b.ReportAllocs()
	if parallelism == 1 {
		for id := int64(0); b.Loop(); id++ {
			get(id)
		}
		return
	}
	var next atomic.Int64
	b.SetParallelism(parallelism)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			get(next.Add(1))
		}
	})
}
