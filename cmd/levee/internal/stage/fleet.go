package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
)

// Instances is the usual size of a Fleet. Each has a Redis connection of its own.
const Instances = 4

// A Plan is what all kinds of cache are set up with.
type Plan struct {
	// TTL gives each product's. If nil, they outlast the demo.
	TTL func(origin.Product) time.Duration
	// Link, if set, is the fleet's way to Redis.
	Link *Link
	// Instances, unless it is zero, is the size of the fleet.
	Instances int
}

const longTTL = 10 * time.Minute

// A Design is a way to cache products.
type Design interface {
	start(f *Fleet) (instance, error)
}

type instance interface {
	get(ctx context.Context, id int64) (origin.Product, error)
	// preload puts the products in the cache. It may leave those that are there as they are.
	preload(ctx context.Context, ids []int64) error
	// invalidate removes the products from the cache.
	invalidate(ctx context.Context, ids []int64) error
	// ready reports whether the instance has all that it starts with.
	ready() bool
	close()
}

// A Fleet is some instances of one Design, with a prefix of their own.
type Fleet struct {
	// Origin counts what the fleet asks of the database.
	Origin *origin.Reader

	stage       *Stage
	design      Design
	ttl         func(origin.Product) time.Duration
	url, prefix string
	instances   []instance
}

// Start returns a Fleet whose caches are empty. The caller closes it.
func (s *Stage) Start(ctx context.Context, design Design, plan Plan) (*Fleet, error) {
	s.fleets++
	f := &Fleet{Origin: s.Table.NewReader(), stage: s, design: design, ttl: plan.TTL, url: s.url, prefix: fmt.Sprintf("%s:%d", s.Prefix, s.fleets)}
	if plan.Link != nil {
		f.url = plan.Link.url
	}
	if f.ttl == nil {
		f.ttl = func(origin.Product) time.Duration { return longTTL }
	}
	for range cmp.Or(plan.Instances, Instances) {
		in, err := design.start(f)
		if err == nil {
			f.instances = append(f.instances, in)
			err = Await(ctx, "an instance to be ready", in.ready)
		}
		if err != nil {
			f.Close()
			return nil, err
		}
	}
	return f, nil
}

// Close stops the instances, and makes room in Redis for the next fleet.
func (f *Fleet) Close() {
	for _, in := range f.instances {
		in.close()
	}
	_ = f.Flush() // closing the Stage tries again, and reports
}

// Read asks for a product on behalf of a caller, whose number picks the
// instance, and judges the answer.
func (f *Fleet) Read(ctx context.Context, caller int, id int64) (origin.Verdict, time.Duration) {
	began := time.Now()
	p, err := f.instances[caller%len(f.instances)].get(ctx, id)
	took := time.Since(began)
	return f.stage.Table.Judge(id, p, err), took
}

// Fill puts products in Redis and in no instance's memory, as if they had been
// cached before the fleet was last restarted.
func (f *Fleet) Fill(ctx context.Context, ids []int64) error {
	design := f.design
	if d, ok := design.(Levee); ok { // its loads say nothing of the incident's database
		d.Singly, d.FleetMaxLoads = false, levee.Off
		design = d
	}
	in, err := design.start(f)
	if err != nil {
		return err
	}
	defer in.close()
	return in.preload(ctx, ids)
}

// Warm has all instances preload the products at once.
func (f *Fleet) Warm(ctx context.Context, ids []int64) error {
	errs := make([]error, len(f.instances))
	Together(len(errs), func(i int) { errs[i] = f.instances[i].preload(ctx, ids) })
	return errors.Join(errs...)
}

// Invalidate removes products from Redis and from every instance's memory.
func (f *Fleet) Invalidate(ctx context.Context, ids []int64) error {
	return f.instances[0].invalidate(ctx, ids)
}

// Flush deletes the fleet's keys, which is what FLUSHALL would do to it.
func (f *Fleet) Flush() error { return f.stage.deleteUnder(f.prefix) }
