package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/testenv"
)

var (
	heapShare   = metric{"heap / MaxBytes", false}
	heapEach    = metric{"heap bytes per entry", false}
	headerBytes = metric{"header bytes", false}
	entryBytes  = metric{"Redis entry bytes", false}
)

func (b *bench) memoryRow() row {
	return row{
		name: "memory", title: "the live heap of a full local tier, and the size of an entry in Redis", once: true,
		subjects: []subject{leveeCache}, metrics: []metric{heapShare, heapEach, headerBytes, entryBytes},
		targets: []target{
			{text: "within 1.5× of MaxBytes", metric: heapShare, bound: 1.5},
			{text: "at most 64 bytes of header", metric: headerBytes, bound: 64},
		},
		run: b.memory,
	}
}

func (b *bench) memory(ctx context.Context, _ subject) (sample, error) {
	maxBytes := b.size(32 << 20)
	// At no less than 256 bytes each, these are more than fit.
	keys := firstKeys(maxBytes/256 + 1)
	client, err := levee.Open(b.redis.URL(), quiet)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	before := float64(testenv.LiveHeap())
	cache, err := levee.New(client, "product", levee.Options[int64, Product]{
		TTL: ttl, Load: instantOrigin().load, Local: levee.LocalOptions{MaxBytes: int64(maxBytes)},
	})
	if err != nil {
		return nil, err
	}
	in := instanceOf(cache)
	if err := in.readAll(ctx, keys[:1]); err != nil {
		return nil, err
	}
	entry, payload, err := b.entrySizes(keys[0].id)
	if err != nil {
		return nil, err
	}
	// Entries arrive from the loader first, and then from Redis in batches, whose
	// replies they might keep alive. The larger heap counts.
	result := sample{entryBytes: float64(entry), headerBytes: float64(entry - payload)}
	weigh := func() {
		time.Sleep(b.time) // eviction is asynchronous
		if heap := float64(testenv.LiveHeap()) - before; heap/float64(maxBytes) > result[heapShare] {
			result[heapShare], result[heapEach] = heap/float64(maxBytes), heap/float64(max(cache.Stats().LocalEntries, 1))
		}
	}
	err = in.readAll(ctx, keys)
	weigh()
	for batch := range slices.Chunk(keys, batchKeys) {
		if err == nil {
			err = in.batch(batch)(ctx)
		}
	}
	weigh()
	runtime.KeepAlive(keys)
	return result, err
}

// entrySizes gives the length of the one product in Redis, and of its encoding.
func (b *bench) entrySizes(id int64) (entry, payload int, err error) {
	c, err := codec.New[Product](nil, "", codec.Fields{})
	if err != nil {
		return 0, 0, err
	}
	encoded, err := c.Encode(productOf(id), 1<<20)
	if err != nil {
		return 0, 0, err
	}
	names, err := b.redis.List("KEYS", "*")
	for _, name := range names {
		// The cache's other keys are shorter, or no strings.
		if reply, err := b.redis.Do("STRLEN", name); err == nil {
			n, _ := strconv.Atoi(reply)
			entry = max(entry, n)
		}
	}
	if err == nil && entry < len(encoded.Data) {
		err = errors.New("the product is not in Redis")
	}
	return entry, len(encoded.Data), err
}
