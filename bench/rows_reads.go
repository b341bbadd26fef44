package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
)

const (
	localKeys = 1000
	redisKeys = 4096
	batchKeys = 100
)

var perCore = metric{"speed-up per core", true}

func (b *bench) localRows() []row {
	cores := runtime.GOMAXPROCS(0)
	spread := firstKeys(localKeys)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(spread), func(i, j int) { spread[i], spread[j] = spread[j], spread[i] })
	hot := slices.Repeat(spread[:1], localKeys)

	metrics := []metric{nanosPerOp, perSecond, ownPerOp, redisPerOp, allocations}
	sharing := []subject{leveeCache, sturdy, bareOtter, harnessAlone}
	sharingTargets := []target{
		{text: "2× sturdyc", metric: perSecond, bound: 2, against: peers},
		{text: "within 1.3× of bare otter", metric: nanosPerOp, bound: 1.3, against: oneOf(bareOtter)},
		{text: "no allocation", metric: allocations},
	}
	onAllCores := func(name, what string, keys []key) row {
		return row{
			name: name, title: fmt.Sprintf("local hit, shared value (NoCopy), %d goroutines on %s", cores, what),
			subjects: sharing, metrics: slices.Concat(metrics, []metric{perCore}),
			targets: slices.Concat(sharingTargets, []target{{text: "each core adds 0.8 of the first", metric: perCore, bound: 0.8}}),
			run:     b.localHits(true, keys, cores),
		}
	}
	return []row{
		{
			name: "local-copy", title: "local hit, private copy, one goroutine",
			subjects: []subject{leveeCache, rueidisAside, goRedisCache, leveeByHand, harnessAlone}, metrics: metrics,
			targets: []target{
				{text: "2× the best peer", metric: perSecond, bound: 2, against: peers},
				{text: "within 1.2× of NoCopy and a hand-written copy", metric: nanosPerOp, bound: 1.2, against: oneOf(leveeByHand)},
			},
			run: b.localHits(false, spread, 1),
		},
		{
			name: "local-nocopy", title: "local hit, shared value (NoCopy), one goroutine",
			subjects: sharing, metrics: metrics, targets: sharingTargets,
			run: b.localHits(true, spread, 1),
		},
		onAllCores("local-nocopy-cores", "1,000 keys", spread),
		onAllCores("local-nocopy-hot", "one key", hot),
	}
}

func (b *bench) redisRows() []row {
	metrics := []metric{perSecond, ownPerOp, redisPerOp, p50, p99, allocations}
	rows := []row{{
		name: "redis-1", title: "Redis hit, local tier off, one goroutine",
		subjects: everyone(rawGet), metrics: metrics,
		targets: []target{{text: "no slower than any peer that pipelines", metric: perSecond, bound: 1, against: pipeliningPeers}},
		run:     b.redisHits(1),
	}}
	for _, workers := range []int{64, 256} {
		rows = append(rows, row{
			name: fmt.Sprint("redis-", workers), title: fmt.Sprintf("Redis hit, local tier off, %d goroutines", workers),
			subjects: everyone(rawGetAP, bareProtocol), metrics: metrics,
			targets: []target{
				{text: "2× the best peer", metric: perSecond, bound: 2, against: peers},
				{text: "a lower p99 than any peer", metric: p99, bound: 1, against: peers},
			},
			run: b.redisHits(workers),
		})
	}
	return append(rows, row{
		name: "getmany", title: "a batch of 100 Redis hits, local tier off, one goroutine",
		subjects: []subject{leveeCache, sturdy, sturdyAP, rawMGet}, metrics: metrics,
		targets: []target{
			{text: "2× sturdyc", metric: perSecond, bound: 2, against: peers},
			{text: "within 1.3× of a raw MGET plus decoding", metric: perSecond, bound: 1 / 1.3, against: oneOf(rawMGet)},
		},
		run: b.batchHits,
	})
}

// hits runs work on an instance that has the keys cached.
func (b *bench) hits(ctx context.Context, s subject, set setup, keys []key, work func(instance) (sample, error)) (sample, error) {
	set.addr, set.origin = b.addr(), instantOrigin()
	in, err := s.open(set)
	if err != nil {
		return nil, err
	}
	defer in.close()
	if err := in.warm(ctx, set.origin, keys); err != nil {
		return nil, err
	}
	before := set.origin.queries.Load()
	result, err := work(in)
	if err == nil {
		result[strayLoads] = float64(set.origin.queries.Load() - before)
	}
	return result, err
}

// localHits checks only the id inside the timed loop, since comparing every
// field takes longer than a hit. It does that before and after.
func (b *bench) localHits(shared bool, keys []key, workers int) func(context.Context, subject) (sample, error) {
	return func(ctx context.Context, s subject) (sample, error) {
		return b.hits(ctx, s, setup{shared: shared}, keys, func(in instance) (sample, error) {
			pass := func(worker int) call {
				from := worker * len(keys) / workers
				own, get, scratch := slices.Concat(keys[from:], keys[:from]), in.get, new(Product)
				return func(ctx context.Context) error {
					for _, k := range own {
						p, err := get(ctx, k, scratch)
						if err != nil {
							return err
						}
						if p.ID != k.id {
							return wrongAnswer(k.id, p)
						}
					}
					return nil
				}
			}
			result, err := b.throughput(ctx, 1, len(keys), pass)
			if err == nil && workers > 1 {
				alone := result[perSecond]
				if result, err = b.throughput(ctx, workers, len(keys), pass); err == nil {
					result[perCore] = result[perSecond] / alone / float64(workers)
				}
			}
			return result, errors.Join(err, in.readAll(ctx, keys))
		})
	}
}

// redisHits gives each goroutine keys of its own, so that no read is saved by
// joining another.
func (b *bench) redisHits(workers int) func(context.Context, subject) (sample, error) {
	keys := firstKeys(max(b.size(redisKeys), workers))
	return func(ctx context.Context, s subject) (sample, error) {
		return b.hits(ctx, s, setup{noLocal: true}, keys, func(in instance) (sample, error) {
			return b.throughput(ctx, workers, 1, func(worker int) call {
				own, next, scratch := keys[worker*len(keys)/workers:(worker+1)*len(keys)/workers], 0, new(Product)
				return func(ctx context.Context) error {
					next = (next + 1) % len(own)
					return in.read(ctx, own[next], scratch)
				}
			})
		})
	}
}

func (b *bench) batchHits(ctx context.Context, s subject) (sample, error) {
	keys := firstKeys(batchKeys * b.size(20))
	return b.hits(ctx, s, setup{noLocal: true}, keys, func(in instance) (sample, error) {
		var batches []call
		for batch := range slices.Chunk(keys, batchKeys) {
			batches = append(batches, in.batch(batch))
		}
		next := 0
		return b.throughput(ctx, 1, 1, func(int) call {
			return func(ctx context.Context) error {
				next = (next + 1) % len(batches)
				return batches[next](ctx)
			}
		})
	})
}
