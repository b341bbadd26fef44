package stage

import (
	"context"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/server"
)

// Levee is levee with LoadMany. Options that are not here keep their defaults.
type Levee struct {
	OnExpiry levee.ExpiryMode
	Bloom    bool
	// Singly loads each product by a query of its own.
	Singly        bool
	FleetMaxLoads int
}

type leveeInstance struct {
	client *levee.Client
	cache  *levee.Cache[int64, origin.Product]
}

func (d Levee) start(f *Fleet) (instance, error) {
	client, err := levee.Open(f.url, levee.ClientOptions{Prefix: f.prefix, FleetMaxLoads: d.FleetMaxLoads, RedisTimeout: f.stage.timeout, Logger: server.Quiet})
	if err != nil {
		return nil, err
	}
	opts := levee.Options[int64, origin.Product]{
		LoadMany: f.Origin.Products,
		TTL:      longTTL,
		TTLFor:   func(_ int64, p origin.Product) time.Duration { return f.ttl(p) },
		OnExpiry: d.OnExpiry,
	}
	if d.Singly {
		opts.Load, opts.LoadMany = f.Origin.Product, nil
	}
	if d.Bloom {
		opts.Bloom.Keys = f.Origin.IDs
	}
	in := leveeInstance{client: client}
	if in.cache, err = levee.New(client, "product", opts); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in leveeInstance) get(ctx context.Context, id int64) (origin.Product, error) {
	return in.cache.Get(ctx, id)
}

func (in leveeInstance) preload(ctx context.Context, ids []int64) error {
	_, err := in.cache.Warm(ctx, func(yield func(int64, error) bool) {
		for _, id := range ids {
			if !yield(id, nil) {
				return
			}
		}
	}, levee.WarmOptions{})
	return err
}

func (in leveeInstance) invalidate(ctx context.Context, ids []int64) error {
	return in.cache.Invalidate(ctx, ids...)
}

func (in leveeInstance) ready() bool {
	bloom := in.cache.Stats().Bloom
	return !in.client.Stats().Degraded && bloom.Ready == bloom.Enabled
}

// close drops the client's error, which only tells of unconfirmed writes.
func (in leveeInstance) close() { _ = in.client.Close() }

// Client returns the first instance of a Fleet of the Levee design.
func (f *Fleet) Client() *levee.Client { return f.instances[0].(leveeInstance).client }
