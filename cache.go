package levee

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/leveecache/levee/internal/bloommirror"
	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/flight"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/typed"
	"github.com/leveecache/levee/internal/writes"
)

// A Cache stands in front of one kind of row. It is safe for concurrent use,
// and lasts until its Client is closed.
type Cache[K comparable, V any] struct {
	// These are all that a local hit needs.
	byKey  *local.Tier[K] // the local tier, if it is on and == on keys can be trusted
	check  flight.HitCheck
	shared bool // callers need no copy of a value

	client *Client
	meters *meter.Cache
	byID   *local.Tier[K] // the local tier, if it is on and keys that differ can have one text
	opts   Options[K, V]  // with their defaults
	values typed.Values[K, V]
	origin typed.Origin[K, V]
	writer Invalidator[K]
	table  *flight.Table
}

// New makes a cache. Instances that use the same name share its entries; within
// one Client a name can be used once.
func New[K comparable, V any](client *Client, name string, opts Options[K, V]) (*Cache[K, V], error) {
	c := &Cache[K, V]{client: client, opts: opts, meters: new(meter.Cache)}
	if err := client.setUp(name, func(n *writes.Namespace) (err error) {
		// With the name in the shape, not even prefixes that nest can mix values up.
		c.values.Codec, err = codec.New[V](opts.Codec, fmt.Sprintf("%q%q", name, opts.Version), codec.Fields{Keep: opts.Keep, Omit: opts.Omit})
		return c.start(n, c.origin.Call, errors.Join(c.opts.resolve(&client.opts, n.Fleet.Shared()), err))
	}); err != nil {
		return nil, err
	}
	return c, nil
}

// start completes a cache that has its options and its codec, unless there are faults.
func (c *Cache[K, V]) start(n *writes.Namespace, load func(context.Context, []*cached.Key, []loader.Row) error, faults error) error {
	if n.Reader() != nil {
		return errors.New("this client already has a cache of that name")
	}
	o := &c.opts
	keys, err := keyenc.New(o.Key)
	if err = errors.Join(faults, err); err != nil {
		return err
	}
	c.shared = o.Local.NoCopy || c.values.Codec.Flat()
	c.writer = Invalidator[K]{n, typed.Keys[K]{Encoder: keys, Prefix: n.Names.Entries, Validate: o.ValidateKey}}
	c.values.Rules = typed.Rules[K, V]{
		TTL: o.TTL, NotFoundTTL: o.NotFoundTTL, TTLFor: o.TTLFor, Tags: o.Tags, MaxValueBytes: o.MaxValueBytes, Weighed: o.Local.MaxBytes != Off,
	}
	c.origin = typed.Origin[K, V]{
		Keys: &c.writer.keys, Values: &c.values, Runner: c.client.runner, Load: o.Load, LoadMany: o.LoadMany, IsNotFound: o.IsNotFound, NotFound: o.NotFoundError,
	}
	cfg := flight.Config{
		Namespace: n, Values: &c.values, Bloom: c.startBloom(n), Gate: c.client.gate, Overload: &c.client.faults.Overload,
		LoadContext: o.LoadContext, NotFound: o.NotFoundError, Tagged: o.Tags != nil,
		Policy: cached.Policy{RefreshAhead: o.RefreshAhead, StaleFor: o.StaleFor, StaleIfError: o.StaleIfError},
		Inline: o.OnExpiry == RefreshInline, Jitter: o.Jitter, MaxLoads: o.MaxLoads, MaxBatch: o.MaxBatch,
		TTL: o.TTL, VariesTTL: o.TTLFor != nil, MaxWait: o.MaxWait, SoftTimeout: o.SoftTimeout, MaxAge: o.Local.MaxAge, ReplicaLag: o.ReplicaLag,
		Loader: &loader.Loader{
			Runner: c.client.runner, Load: load, Timeout: o.LoadTimeout, Meters: c.meters, Warn: n.Warn,
			Breaker: gate.NewBreaker(n.Store.Clock, o.KeyLoadsPerSecond, n.Store.Logger, n.Name, len(n.Names.Entries)),
			Observe: observeLoads(c.client.opts.Observer, n.Name),
		},
	}
	var tier *local.Tier[K]
	if o.Local.MaxBytes != Off {
		tier = local.New[K](cmp.Or(o.Local.MaxBytes, c.client.opts.LocalMaxBytes))
		if cfg.Local = tier; keys.ByValue() {
			c.byKey = tier
		}
		if !keys.Unique() {
			c.byID = tier
		}
	}
	c.table = flight.New(cfg)
	if c.check = c.table.HitCheck(); tier != nil {
		c.client.tiers.Add(local.Member{Tier: tier, Shares: o.Local.MaxBytes == 0, Reads: c.meters.Reads, Dead: c.table.Dead})
	}
	return nil
}

func (c *Cache[K, V]) startBloom(n *writes.Namespace) *bloommirror.Mirror {
	o, names := &c.opts, n.Names
	if o.Bloom.Keys == nil {
		return nil
	}
	if c.writer.keys.Revised() { // a filter of the other texts would hide every row
		names.Bloom += "2"
	}
	return bloommirror.Start(n.Ctx, bloommirror.Config{
		Cache: n.Name, Store: n.Store, Names: names, Feed: n.NewKeyFeed(), Tasks: n.Tasks, MemoryOnly: !n.Fleet.Shared(),
		Scan:              func(ctx context.Context) iter.Seq2[uint64, error] { return c.writer.keys.Hashes(o.Bloom.Keys(ctx)) },
		FalsePositiveRate: o.Bloom.FalsePositiveRate, RebuildEvery: o.Bloom.RebuildEvery, ChecksPerSecond: o.Bloom.ChecksPerSecond,
		MaxAge: o.Local.MaxAge, ReplicaLag: o.ReplicaLag,
	})
}
