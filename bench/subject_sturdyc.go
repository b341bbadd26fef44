package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/viccon/sturdyc"
)

func (mode goRedisMode) sturdyc(s setup) (instance, error) {
	rdb, hangUp, err := mode.dial(s.addr)
	const shards = 64
	capacity, life, evictPercent := peerCapacity, ttl, 10
	if s.noLocal {
		// There is no switch for it. A shard that is full of one expired entry,
		// and may not evict, stores nothing more.
		capacity, life, evictPercent = shards, time.Nanosecond, 0
	}
	c := sturdyc.New[*jsonProduct](capacity, shards, life, evictPercent,
		sturdyc.WithDistributedStorage(sturdyStorage{rdb}), sturdyc.WithMissingRecordStorage(),
		sturdyc.WithNoContinuousEvictions(), sturdyc.WithEvictionInterval(ttl),
		sturdyc.WithLog(slog.New(slog.DiscardHandler)))
	return instance{
		get: func(ctx context.Context, k key, _ *Product) (*Product, error) {
			p, err := c.GetOrFetch(ctx, k.text, func(ctx context.Context) (*jsonProduct, error) {
				p, err := s.origin.load(ctx, k.id)
				if errors.Is(err, errAbsent) {
					return nil, sturdyc.ErrNotFound
				}
				return (*jsonProduct)(&p), err
			})
			if err != nil && errors.Is(err, sturdyc.ErrMissingRecord) {
				return nil, errAbsent
			}
			return (*Product)(p), err
		},
		batch: func(keys []key) call {
			texts := textsOf(keys)
			return func(ctx context.Context) error {
				found, err := c.GetOrFetchBatch(ctx, texts, func(text string) string { return text }, failBatch)
				for i := 0; err == nil && i < len(keys); i++ {
					if p, ok := found[texts[i]]; ok {
						err = (*Product)(p).verify(keys[i].id)
					} else {
						err = errAbsent
					}
				}
				return err
			}
		},
		invalidate: func(ctx context.Context, k key) error {
			c.Delete(k.text)
			return rdb.Del(ctx, k.text).Err()
		},
		close: hangUp,
	}, err
}

func failBatch(context.Context, []string) (map[string]*jsonProduct, error) {
	return nil, errors.New("a batch of cached keys reached the origin")
}

func textsOf(keys []key) []string {
	texts := make([]string, len(keys))
	for i, k := range keys {
		texts[i] = k.text
	}
	return texts
}

// sturdyStorage is the Redis tier that sturdyc leaves to its user. Its interface
// has no errors: a failure is a miss.
type sturdyStorage struct{ rdb redis.Cmdable }

func (s sturdyStorage) Get(ctx context.Context, key string) ([]byte, bool) {
	data, err := s.rdb.Get(ctx, key).Bytes()
	return data, err == nil
}

func (s sturdyStorage) Set(ctx context.Context, key string, value []byte) {
	s.rdb.Set(ctx, key, value, ttl)
}

func (s sturdyStorage) GetBatch(ctx context.Context, keys []string) map[string][]byte {
	found := make(map[string][]byte, len(keys))
	for i, value := range s.rdb.MGet(ctx, keys...).Val() {
		if data, ok := value.(string); ok {
			found[keys[i]] = bytesOf(data)
		}
	}
	return found
}

func (s sturdyStorage) SetBatch(ctx context.Context, records map[string][]byte) {
	pipe := s.rdb.Pipeline()
	for key, value := range records {
		pipe.Set(ctx, key, value, ttl)
	}
	_, _ = pipe.Exec(ctx)
}
