package fleetbench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveecache/levee/internal/driver"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/internal/versions"
)

const (
	caches = 20
	// Each cache has this many rows that are read, and as many that are written. Redis
	// therefore has every row that is read, and no read should load.
	rows = 50

	readsPerSecond  = 1  // by each instance
	writesPerSecond = 10 // by the whole fleet, of keys and of tags in turn
	// The instances share a few cores with each other and with Redis, which must not pass for an outage.
	redisTimeout = 5 * time.Second
	// startsAtOnce bounds the instances that are starting or being replaced.
	startsAtOnce = 32
	callsAtOnce  = 256
)

// A fleet is the instances of one run.
type fleet struct {
	redis   *testenv.Redis
	origin  *fleettest.Origin
	process *versions.Process
	config  driver.Config
	members []member
	// failures counts reads that failed, and writes that were not confirmed.
	failures atomic.Int64
}

// A member is a place in the fleet. It takes no call while its instance is replaced.
type member struct {
	mu       sync.RWMutex
	instance versions.Instance
}

func (p Plan) measure(ctx context.Context, redis *testenv.Redis, program versions.Program, size int) (run Run, err error) {
	if err := redis.Restart(); err != nil {
		return run, err
	}
	f := &fleet{redis: redis, origin: fleettest.NewOrigin(2 * rows), config: driver.Config{URL: redis.URL(), RedisTimeout: redisTimeout}, members: make([]member, size)}
	for i := range caches {
		f.config.Caches = append(f.config.Caches, fmt.Sprint("cache", i))
	}
	if f.process, err = program.Start(f.origin); err != nil {
		return run, err
	}
	defer f.process.Kill()
	defer context.AfterFunc(ctx, f.process.Kill)()

	run = Run{Version: program.Version, Instances: size}
	if run.BytesEach, err = f.start(ctx); err != nil {
		return run, err
	}
	wait := func() error { return pause(ctx, p.Phase) }
	if err := wait(); err != nil { // for the work of starting to end
		return run, err
	}
	if run.Idle, err = f.during(ctx, wait); err != nil || p.IdleOnly {
		return run, err
	}
	if run.Writes, err = f.during(ctx, f.withReads(ctx, func() error { return f.write(ctx, p.Phase) })); err != nil {
		return run, err
	}
	run.Restart, err = f.during(ctx, f.withReads(ctx, func() (err error) {
		run.Replaced, err = f.restart(ctx, p.Phase)
		return err
	}))
	return run, err
}

// start fills Redis, opens every instance, and returns the memory of each.
func (f *fleet) start(ctx context.Context) (bytesEach int64, err error) {
	before, err := f.process.Memory()
	if err != nil {
		return 0, err
	}
	first, err := f.open(fleettest.SequenceIDs(0, rows)...)
	if err != nil {
		return 0, err
	}
	if err := first.Close(); err != nil {
		return 0, err
	}
	// All connect before any has caches. A version whose idle caches fill the processors
	// would otherwise never get its last instances started.
	bare := f.config
	bare.Caches = nil
	err = paced(ctx, len(f.members), 0, startsAtOnce, func(i int) (err error) {
		f.members[i].instance, err = f.process.Open(bare)
		return err
	})
	if err != nil {
		return 0, err
	}
	err = f.onAll(ctx, func(in versions.Instance) error {
		if err := in.AddCaches(f.config.Caches); err != nil {
			return err
		}
		return f.readEachCache(in, 0)
	})
	after, memoryErr := f.process.Memory()
	return (after - before) / int64(len(f.members)), errors.Join(err, memoryErr)
}

// onAll calls do with every instance at once.
func (f *fleet) onAll(ctx context.Context, do func(versions.Instance) error) error {
	return paced(ctx, len(f.members), 0, len(f.members), func(i int) error { return do(f.members[i].instance) })
}

// open starts an instance, and has it read some rows of each cache.
func (f *fleet) open(ids ...int64) (versions.Instance, error) {
	in, err := f.process.Open(f.config)
	if err != nil {
		return in, err
	}
	return in, f.readEachCache(in, ids...)
}

func (f *fleet) readEachCache(in versions.Instance, ids ...int64) error {
	var reads errgroup.Group
	for _, cache := range f.config.Caches {
		reads.Go(func() error { return f.read(in, cache, ids...) })
	}
	return reads.Wait()
}

func (f *fleet) read(in versions.Instance, cache string, ids ...int64) error {
	found, err := in.Read(cache, ids...)
	if err != nil {
		f.failures.Add(1)
		return nil
	}
	for i, row := range found {
		if row != (driver.Row{ID: ids[i], Version: 1}) {
			return fmt.Errorf("asked for row %d and got %+v", ids[i], row)
		}
	}
	return nil
}

// onAny calls do with a random instance and cache.
func (f *fleet) onAny(do func(in versions.Instance, cache string) error) error {
	m := &f.members[rand.N(len(f.members))]
	m.mu.RLock()
	defer m.mu.RUnlock()
	return do(m.instance, f.config.Caches[rand.N(caches)])
}

// withReads returns work during which the instances keep reading.
func (f *fleet) withReads(ctx context.Context, work func() error) func() error {
	return func() error {
		reading, stop := context.WithCancel(ctx)
		var both errgroup.Group
		both.Go(func() error { return f.readUntilDone(reading) })
		both.Go(func() error {
			defer stop()
			return work()
		})
		return both.Wait()
	}
}

func (f *fleet) readUntilDone(ctx context.Context) (err error) {
	for err == nil {
		err = paced(ctx, readsPerSecond*len(f.members), time.Second, callsAtOnce, func(int) error {
			return f.onAny(func(in versions.Instance, cache string) error { return f.read(in, cache, rand.Int64N(rows)) })
		})
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (f *fleet) write(ctx context.Context, d time.Duration) error {
	methods := []driver.Method{driver.Invalidate, driver.InvalidateTags}
	return paced(ctx, max(len(methods), int(writesPerSecond*d.Seconds())), d, callsAtOnce, func(i int) error {
		return f.onAny(func(in versions.Instance, cache string) error {
			if in.Write(cache, methods[i%len(methods)], f.origin.Write(rows+rand.Int64N(rows))) != nil {
				f.failures.Add(1)
			}
			return nil
		})
	})
}

// restart replaces each instance in turn, over d if the machine keeps up, and returns how
// many it has replaced. It starts no more once it is far behind.
func (f *fleet) restart(ctx context.Context, d time.Duration) (int, error) {
	var replaced atomic.Int64
	end := time.Now().Add(max(2*d, redisTimeout))
	err := paced(ctx, len(f.members), d, startsAtOnce, func(i int) (err error) {
		if time.Now().After(end) {
			return nil
		}
		m := &f.members[i]
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.instance.Close() != nil {
			f.failures.Add(1)
		}
		replaced.Add(1)
		m.instance, err = f.open(0)
		return err
	})
	return int(replaced.Load()), err
}
