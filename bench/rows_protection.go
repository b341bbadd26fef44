package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

// requestRate is the requests a second of the rows whose callers do not wait
// for one another.
const requestRate = 2000

var (
	loaderCalls = metric{"loader calls/s", false}
	loadedShare = metric{"ids loaded, %", false}
	answered    = metric{"answered, %", true}
	within250   = metric{"within 250 ms, %", true}
	within300   = metric{"within 300 ms, %", true}
	longestWait = metric{"longest wait, ms", false}
	loadsAtOnce = metric{"loads at once", false}

	leveeNoBloom = subject{"levee without Bloom", roleReference, true, func(s setup) (instance, error) {
		s.bloomKeys = 0
		return openLevee(s)
	}}
)

func (b *bench) protectionRows() []row {
	const traffic = "2,000 requests/s, half of them for keys read before"
	rows := []row{{
		name: "failing-loader", title: "a loader that always fails, 2,000 requests/s for one key",
		metrics: []metric{loaderCalls}, run: b.failingLoader,
	}, {
		name: "absent-ids", title: fmt.Sprintf("%d ids that do not exist, each asked for once; levee has its Bloom filter", b.size(100_000)),
		subjects: []subject{leveeNoBloom}, metrics: []metric{loads, loadedShare},
		targets: []target{{text: "no loads but false positives and spot checks, 0.2%", metric: loadedShare, bound: 0.2}},
		run:     b.absentIDs,
	}, {
		name: "redis-killed", title: "Redis is killed; " + traffic,
		metrics: []metric{answered, longestWait},
		targets: []target{{text: "all answered", metric: answered, bound: 100}},
		run:     b.outage(kill, 0, 24*b.time),
	}, {
		name: "redis-frozen", title: "Redis is frozen, default timeouts; " + traffic,
		metrics: []metric{within250, within300},
		targets: []target{{text: "all answered within 250 ms", metric: within250, bound: 100}},
		run:     b.outage((*testenv.Redis).Freeze, 0, 300*time.Millisecond),
	}, {
		name: "outage-loads", title: fmt.Sprintf("Redis is killed and the loader takes %v; %s", 2*b.time, traffic),
		metrics: []metric{loadsAtOnce, answered},
		targets: []target{{text: "at most MaxLoads, 32", metric: loadsAtOnce, bound: 32}},
		run:     b.outage(kill, 2*b.time, 8*b.time),
	}, {
		name: "stale-race", title: "another instance updates and invalidates a row while it is being loaded",
		metrics: []metric{staleRuns},
		targets: []target{{text: "never", metric: staleRuns}},
		run:     b.staleRaces,
	}}
	for i := range rows {
		rows[i].subjects, rows[i].once = everyone(rows[i].subjects...), true
	}
	return rows
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }

type outcome struct {
	wait time.Duration
	err  error
}

// offer starts requests at requestRate for d, whether or not earlier ones have
// ended. When patience has run out after the last, it cancels those that remain,
// and calls release for the sake of subjects that ignore their context.
func offer(ctx context.Context, d, patience time.Duration, release func(), request func(ctx context.Context, i int) error) []outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make([]outcome, max(int(d.Seconds()*requestRate), 2))
	var requests sync.WaitGroup
	start := time.Now()
	for i := 0; i < len(outcomes) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / requestRate)))
		requests.Go(func() {
			began := time.Now()
			err := request(ctx, i)
			if err == nil {
				err = ctx.Err()
			}
			outcomes[i] = outcome{time.Since(began), err}
		})
	}
	defer time.AfterFunc(patience, func() {
		cancel()
		release()
	}).Stop()
	requests.Wait()
	return outcomes
}

func (b *bench) failingLoader(ctx context.Context, s subject) (sample, error) {
	o := &origin{one: func(context.Context, int64) (Product, error) { return Product{}, errors.New("the origin is down") }}
	in, err := s.open(setup{addr: b.redis.Addr(), origin: o})
	if err != nil {
		return nil, err
	}
	defer in.close()
	d := 4 * b.time
	for _, got := range offer(ctx, d, time.Minute, func() {}, func(ctx context.Context, _ int) error {
		_, err := in.get(ctx, keyOf(1), new(Product))
		return err
	}) {
		if got.err == nil || isAbsent(got.err) {
			return nil, fmt.Errorf("%w: the loader failed, and a caller's error was %w", errWrong, got.err)
		}
	}
	return sample{loaderCalls: float64(o.queries.Load()) / d.Seconds()}, nil
}

func (b *bench) absentIDs(ctx context.Context, s subject) (sample, error) {
	n := b.size(100_000)
	o := &origin{one: func(_ context.Context, id int64) (Product, error) {
		if id > int64(n) {
			return Product{}, errAbsent
		}
		return productOf(id), nil
	}}
	in, err := s.open(setup{addr: b.redis.Addr(), origin: o, bloomKeys: n})
	if err != nil {
		return nil, err
	}
	defer in.close()
	if err := in.readAll(ctx, firstKeys(min(n, 100))); err != nil {
		return nil, err
	}
	o.queries.Store(0)
	const workers = 64
	err = together(ctx, workers, func(ctx context.Context, worker int) error {
		var scratch Product
		for i := worker; i < n; i += workers {
			if _, err := in.get(ctx, keyOf(int64(n+1+i)), &scratch); !isAbsent(err) {
				return fmt.Errorf("%w: the error for an absent id was %w", errWrong, err)
			}
		}
		return nil
	})
	queries := int(o.queries.Load())
	return sample{loads: float64(queries), loadedShare: percent(queries, n)}, err
}

func kill(server *testenv.Redis) error {
	server.Kill()
	return nil
}

// outage breaks a Redis of its own under an instance that has been using it.
func (b *bench) outage(breakRedis func(*testenv.Redis) error, loadTime, patience time.Duration) func(context.Context, subject) (sample, error) {
	return func(ctx context.Context, s subject) (sample, error) {
		server, err := testenv.StartRedis(testenv.RedisOptions{})
		if err != nil {
			return nil, err
		}
		defer server.Close()
		known := firstKeys(b.size(localKeys))
		var (
			broken  atomic.Bool
			running peak
		)
		o := &origin{one: func(_ context.Context, id int64) (Product, error) {
			if broken.Load() {
				defer running.enter()()
				time.Sleep(loadTime)
			}
			return productOf(id), nil
		}}
		in, err := s.open(setup{addr: server.Addr(), origin: o})
		if err != nil {
			return nil, err
		}
		defer in.close()
		defer server.Kill() // first, so that closing waits for no frozen server
		if err := errors.Join(in.warm(ctx, o, known), breakRedis(server)); err != nil {
			return nil, err
		}
		broken.Store(true)
		outcomes := offer(ctx, 4*b.time, patience, server.Kill, func(ctx context.Context, i int) error {
			k := known[i/2%len(known)]
			if i%2 == 1 {
				k = keyOf(spareIDs + int64(i))
			}
			return in.read(ctx, k, new(Product))
		})
		return tally(outcomes, running.highest())
	}
}

func tally(outcomes []outcome, mostLoads int) (sample, error) {
	var longest time.Duration
	for _, got := range outcomes {
		if errors.Is(got.err, errWrong) || isAbsent(got.err) {
			return nil, got.err
		}
		longest = max(longest, got.wait)
	}
	within := func(limit time.Duration) float64 {
		n := 0
		for _, got := range outcomes {
			if got.err == nil && got.wait <= limit {
				n++
			}
		}
		return percent(n, len(outcomes))
	}
	return sample{
		answered: within(longest), within250: within(250 * time.Millisecond), within300: within(300 * time.Millisecond),
		longestWait: millis(longest), loadsAtOnce: float64(mostLoads),
	}, nil
}

// A peak remembers the most calls that ran at once.
type peak struct {
	mu        sync.Mutex
	now, most int
}

func (p *peak) enter() (leave func()) {
	p.add(1)
	return func() { p.add(-1) }
}

func (p *peak) add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now += n
	p.most = max(p.most, p.now)
}

func (p *peak) highest() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.most
}
