package levee

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/leveecache/levee/internal/option"
	"github.com/leveecache/levee/internal/warm"
)

// WarmOptions limit a warm-up.
type WarmOptions struct {
	// KeysPerSecond is the most keys taken from the stream in a second. The
	// default is 10,000.
	KeysPerSecond float64
	// MaxKeys ends the warm-up after this many keys.
	MaxKeys int
	// Progress is told the totals after each batch.
	Progress func(WarmResult)
}

// A WarmResult counts the keys of a warm-up. Each key is in Keys and in one of
// the other fields.
type WarmResult struct {
	Keys int
	// Loaded came from the origin through this instance.
	Loaded int
	// Fresh were already cached, or were loaded by another instance.
	Fresh int
	// Absent have no row.
	Absent int
	Failed int
}

// Warm preloads the keys that are not fresh. It uses at most half of the load
// slots, and none that a caller is waiting for. Instances that warm at the same
// time share the work, and each key is loaded once.
//
// It carries on past keys that fail, unless a whole batch does, and returns the
// first error. The result is valid in any case.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq2[K, error], opts WarmOptions) (WarmResult, error) {
	resolved, err := opts.resolve(keys != nil)
	if err != nil {
		return WarmResult{}, fmt.Errorf("levee: Warm: %w", err)
	}
	ctx, cancel := c.client.bind(ctx)
	defer cancel()
	result, err := warm.Run(ctx, c.table, c.warmKeys(keys), resolved)
	return WarmResult(result), err
}

// KeepWarm keeps a set of keys fresh whether or not anyone reads them. About four
// times in each TTL, and at least once a minute, it asks for the keys and reloads
// those that would expire before it is back. A pass that fails is logged, and the next one is made.
//
// It returns when ctx ends or the client is closed.
func (c *Cache[K, V]) KeepWarm(ctx context.Context, keys func(context.Context) iter.Seq2[K, error], opts WarmOptions) error {
	resolved, err := opts.resolve(keys != nil)
	if err != nil {
		return fmt.Errorf("levee: KeepWarm: %w", err)
	}
	ctx, cancel := c.client.bind(ctx)
	defer cancel()
	return warm.Keep(ctx, c.table, func() iter.Seq2[warm.Key, error] { return c.warmKeys(keys(ctx)) }, resolved)
}

func (o WarmOptions) resolve(hasKeys bool) (warm.Options, error) {
	var c option.Checker
	c.Require(hasKeys, "keys is nil")
	option.Number(&c, "KeysPerSecond", &o.KeysPerSecond, 10_000, math.MaxFloat64)
	option.Number(&c, "MaxKeys", &o.MaxKeys, math.MaxInt, math.MaxInt)
	resolved := warm.Options{KeysPerSecond: o.KeysPerSecond, MaxKeys: o.MaxKeys}
	if o.Progress != nil {
		resolved.Progress = func(r warm.Result) { o.Progress(WarmResult(r)) }
	}
	return resolved, c.Err()
}

func (c *Cache[K, V]) warmKeys(keys iter.Seq2[K, error]) iter.Seq2[warm.Key, error] {
	return func(yield func(warm.Key, error) bool) {
		for key, err := range keys {
			var k warm.Key
			if err == nil {
				k.Key, k.Err = c.writer.keys.KeyOf(key)
			}
			if !yield(k, err) {
				return
			}
		}
	}
}

// RebuildBloom scans the origin's keys again, and waits until the result is in
// use here. Call it after inserts that nobody announced, such as a
// bulk import. The other instances follow within about a second.
func (c *Cache[K, V]) RebuildBloom(ctx context.Context) error {
	if c.table.Bloom == nil {
		return fmt.Errorf("levee: cache %q has no Bloom.Keys", c.table.Name)
	}
	ctx, cancel := c.client.bind(ctx)
	defer cancel()
	if err := c.table.Bloom.Rebuild(ctx); err != nil {
		return fmt.Errorf("levee: cache %q: rebuilding the Bloom filter: %w", c.table.Name, err)
	}
	return nil
}
