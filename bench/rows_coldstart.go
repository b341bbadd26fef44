package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

const callersPerInstance = 64

var queries = metric{"queries", false}

// A workload is a sequence of requests for products 1 to len(keys).
type workload struct {
	name     string
	keys     []key
	requests []int32 // indexes into keys
}

// workloadOf numbers the keys in the order in which they first appear.
func workloadOf[K comparable](name string, trace []K) workload {
	indexes, requests := map[K]int32{}, make([]int32, len(trace))
	for i, k := range trace {
		if _, ok := indexes[k]; !ok {
			indexes[k] = int32(len(indexes))
		}
		requests[i] = indexes[k]
	}
	return workload{name, firstKeys(len(indexes)), requests}
}

// readTrace returns the words of a file, plain or gzip.
func readTrace(path string) ([]string, error) {
	content, err := os.ReadFile(path)
	if unpacked, notGzip := gzip.NewReader(bytes.NewReader(content)); notGzip == nil {
		content, err = io.ReadAll(unpacked)
	}
	return strings.Fields(string(content)), err
}

// workloads reads the traces. Without any, it draws ids from a Zipf distribution.
func (c *config) workloads() (all []workload, err error) {
	for _, path := range c.traces {
		trace, err := readTrace(path)
		if err != nil {
			return nil, err
		}
		if len(trace) == 0 {
			return nil, fmt.Errorf("%s holds no keys", path)
		}
		all = append(all, workloadOf(filepath.Base(path), trace[:c.size(len(trace))]))
	}
	if all != nil {
		return all, nil
	}
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.05, 10, 50_000)
	trace := make([]uint64, c.size(40_000))
	for i := range trace {
		trace[i] = zipf.Uint64()
	}
	return []workload{workloadOf("generated", trace)}, nil
}

func (b *bench) coldStartRows(workloads []workload) (rows []row) {
	for _, w := range workloads {
		rows = append(rows, row{
			name: "cold-start/" + w.name,
			title: fmt.Sprintf("%d requests for %d rows of PostgreSQL, as far away as Redis; 4 empty instances × %d callers; levee has LoadMany",
				len(w.requests), len(w.keys), callersPerInstance),
			subjects: everyone(), metrics: []metric{perSecond, queries, ownPerOp, redisPerOp, p99},
			targets: []target{
				{text: "2× the best peer", metric: perSecond, bound: 2, against: peers},
				{text: "a fifth of the queries of any peer", metric: queries, bound: 0.2, against: peers},
			},
			farTargets: []target{
				{text: "2× the best peer", metric: perSecond, bound: 2, against: peers},
				{text: "a tenth of the queries of any peer", metric: queries, bound: 0.1, against: peers},
			},
			run: func(ctx context.Context, s subject) (sample, error) { return b.coldStart(ctx, s, w) },
		})
	}
	return rows
}

func (b *bench) coldStart(ctx context.Context, s subject, w workload) (sample, error) {
	if err := b.database.prepare(ctx, len(w.keys)); err != nil {
		return nil, err
	}
	setups := make([]setup, fleetSize)
	for i := range setups {
		setups[i] = setup{addr: b.addr(), origin: b.database.origin(i, b.far)}
	}
	f, err := s.openFleet(setups...)
	if err != nil {
		return nil, err
	}
	defer f.close()
	if err := f.connect(ctx); err != nil {
		return nil, err
	}
	for _, set := range setups {
		set.origin.queries.Store(0)
	}

	// Timing one request in 16 keeps the clock out of the local hits.
	const timeEvery = 16
	times := make([]time.Duration, (len(w.requests)+timeEvery-1)/timeEvery)
	var next atomic.Int64
	u, err := meter(b.redis, func() error {
		return together(ctx, fleetSize*callersPerInstance, func(ctx context.Context, caller int) (err error) {
			in, scratch := f[caller%fleetSize], new(Product)
			for i := next.Add(1) - 1; err == nil && i < int64(len(w.requests)); i = next.Add(1) - 1 {
				k := w.keys[w.requests[i]]
				if i%timeEvery != 0 {
					err = in.read(ctx, k, scratch)
					continue
				}
				start := time.Now()
				err = in.read(ctx, k, scratch)
				times[i/timeEvery] = time.Since(start)
			}
			return err
		})
	})
	result := u.per(len(w.requests))
	result[p99] = micros(sorted(times).quantile(0.99))
	for _, set := range setups {
		result[queries] += float64(set.origin.queries.Load())
	}
	return result, err
}
