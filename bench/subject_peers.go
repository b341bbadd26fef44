package main

import (
	"context"
	"errors"

	"github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/zeromicro/go-zero/core/logx"
	zerocache "github.com/zeromicro/go-zero/core/stores/cache"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"
	"github.com/zeromicro/go-zero/core/syncx"
)

func init() {
	logx.Disable()
	logging.Disable()
}

// A goRedisMode is a way to use go-redis. Neither is the faster in every row.
type goRedisMode bool

const pooled, autoPipelined goRedisMode = false, true

func (mode goRedisMode) dial(addr string) (rdb redis.Cmdable, hangUp func(), err error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	hangUp = func() { client.Close() }
	if mode == pooled {
		return client, hangUp, nil
	}
	rdb, err = client.AutoPipeline()
	return rdb, hangUp, err
}

// rueidisOption asks for one connection, which makes for the longest pipelines.
func rueidisOption(s setup) rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: []string{s.addr}, PipelineMultiplex: -1, DisableCache: s.noLocal}
}

// loadOrBlank lets a peer with no notion of absence cache it, as a product
// without an id.
func loadOrBlank(ctx context.Context, o *origin, id int64) (*Product, error) {
	p, err := o.load(ctx, id)
	if errors.Is(err, errAbsent) {
		return &Product{}, nil
	}
	return &p, err
}

func unlessBlank(p *Product, err error) (*Product, error) {
	if err == nil && p.ID == 0 {
		return nil, errAbsent
	}
	return p, err
}

func openRueidisAside(s setup) (instance, error) {
	client, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidisOption(s)})
	if err != nil {
		return instance{}, err
	}
	load := func(ctx context.Context, text string) (string, error) {
		p, err := loadOrBlank(ctx, s.origin, idOf(text))
		if err != nil {
			return "", err
		}
		data, err := marshal(p)
		return rueidis.BinaryString(data), err
	}
	return instance{
		get: func(ctx context.Context, k key, scratch *Product) (*Product, error) {
			data, err := client.Get(ctx, ttl, k.text, load)
			if err != nil {
				return nil, err
			}
			return unlessBlank(scratch, unmarshalString(data, scratch))
		},
		invalidate: func(ctx context.Context, k key) error { return client.Del(ctx, k.text) },
		close:      client.Client().Close, // its own Close has a data race with the end of a connection
	}, nil
}

var goZeroStat = zerocache.NewStat("bench")

// openGoZero has little to choose: go-zero has no local tier here, and keeps one
// pool of its own for each address, until the process ends.
func openGoZero(s setup) (instance, error) {
	// Redis 7.0 refuses CLIENT SETINFO, and the refusals would open the breaker.
	rds, err := zeroredis.NewRedis(zeroredis.RedisConf{Host: s.addr, Type: zeroredis.NodeType, NonBlock: true, DisableIdentity: true})
	if err != nil {
		return instance{}, err
	}
	node := zerocache.NewNode(rds, syncx.NewSingleFlight(), goZeroStat, errAbsent, zerocache.WithExpiry(ttl))
	return instance{
		get: func(ctx context.Context, k key, scratch *Product) (*Product, error) {
			*scratch = Product{}
			return scratch, node.TakeCtx(ctx, (*jsonProduct)(scratch), k.text, func(any) (err error) {
				*scratch, err = s.origin.load(ctx, k.id)
				return err
			})
		},
		invalidate: func(ctx context.Context, k key) error { return node.DelCtx(ctx, k.text) },
		close:      func() {},
	}, nil
}

func (mode goRedisMode) goRedisCache(s setup) (instance, error) {
	rdb, hangUp, err := mode.dial(s.addr)
	opts := &cache.Options{Redis: rdb, Marshal: marshal, Unmarshal: unmarshal}
	if !s.noLocal {
		opts.LocalCache = cache.NewTinyLFU(peerCapacity, ttl)
	}
	c := cache.New(opts)
	load := func(item *cache.Item) (any, error) { return loadOrBlank(item.Ctx, s.origin, idOf(item.Key)) }
	return instance{
		get: func(ctx context.Context, k key, scratch *Product) (*Product, error) {
			*scratch = Product{}
			return unlessBlank(scratch, c.Once(&cache.Item{Ctx: ctx, Key: k.text, Value: scratch, TTL: ttl, Do: load}))
		},
		invalidate: func(ctx context.Context, k key) error { return c.Delete(ctx, k.text) },
		close:      hangUp,
	}, err
}
