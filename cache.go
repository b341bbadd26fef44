package levee

import (
	"errors"
	"fmt"

	"github.com/leveecache/levee/internal/bloommirror"
	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/flight"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/writes"
)

// A Cache stands in front of one kind of row. It is safe for concurrent use,
// and lasts until its Client is closed.
type Cache[K comparable, V any] struct {
	// These are all that a local hit needs.
	byKey  *local.Tier[K] // the local tier, if it is on and == on keys can be trusted
	clock  mono.Clock
	tags   *journal.Ledger
	meters *meter.Cache
	client *Client
	shared bool // callers need no copy of a value

	byID   *local.Tier[K] // the local tier, if it is on and keys that differ can have one text
	opts   Options[K, V]  // with their defaults
	values values[K, V]
	writer Invalidator[K]
	table  *flight.Table
}

// New makes a cache. Instances that use the same name share its entries; within
// one Client a name can be used once.
func New[K comparable, V any](client *Client, name string, opts Options[K, V]) (*Cache[K, V], error) {
	c := &Cache[K, V]{client: client, opts: opts, meters: new(meter.Cache)}
	if err := client.setUp(name, c.setUp); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cache[K, V]) setUp(n *writes.Namespace) error {
	if n.Reader() != nil {
		return errors.New("this client already has a cache of that name")
	}
	o := &c.opts
	keys, keyErr := keyenc.New(o.Key)
	// With the name in the shape, not even prefixes that nest can mix values up.
	valueCodec, valueErr := codec.New[V](o.Codec, fmt.Sprintf("%q%q", n.Name, o.Version), codec.Fields{Keep: o.Keep, Omit: o.Omit})
	if err := errors.Join(o.resolve(c.client.opts.MaxLoads, n.Fleet.Shared()), keyErr, valueErr); err != nil {
		return err
	}
	c.clock, c.tags, c.shared = n.Store.Clock, n.Tags, o.Local.NoCopy || valueCodec.Flat()
	c.values.opts, c.values.codec, c.writer = o, valueCodec, Invalidator[K]{cache: n, keys: keys}
	cfg := flight.Config{
		Namespace: n, Values: &c.values, Bloom: c.startBloom(n), Gate: c.client.gate, Overload: &c.client.faults.Overload,
		Policy: cached.Policy{RefreshAhead: o.RefreshAhead, StaleFor: o.StaleFor, StaleIfError: o.StaleIfError},
		Inline: o.OnExpiry == RefreshInline, Jitter: o.Jitter, MaxLoads: o.MaxLoads, MaxBatch: o.MaxBatch,
		TTL: o.TTL, VariesTTL: o.TTLFor != nil, MaxWait: o.MaxWait, SoftTimeout: o.SoftTimeout, MaxAge: o.Local.MaxAge, ReplicaLag: o.ReplicaLag,
		Loader: &loader.Loader{
			Runner: c.client.runner, Load: c.load, Timeout: o.LoadTimeout, Meters: c.meters, Warn: n.Warn,
			Breaker: gate.NewBreaker(c.clock, o.KeyLoadsPerSecond, n.Store.Logger, n.Name, len(n.Names.Entries)),
			Observe: observeLoads(c.client.opts.Observer, n.Name),
		},
	}
	if o.Local.MaxBytes > 0 {
		tier := local.New[K](o.Local.MaxBytes)
		if cfg.Local = tier; keys.ByValue() {
			c.byKey = tier
		}
		if !keys.Unique() {
			c.byID = tier
		}
	}
	c.table = flight.New(cfg)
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
		Cache: n.Name, Store: n.Store, Names: names, Feed: n.NewKeyFeed(), Tasks: n.Tasks, MemoryOnly: !n.Fleet.Shared(), Scan: c.scanKeys,
		FalsePositiveRate: o.Bloom.FalsePositiveRate, RebuildEvery: o.Bloom.RebuildEvery, ChecksPerSecond: o.Bloom.ChecksPerSecond,
		MaxAge: o.Local.MaxAge, ReplicaLag: o.ReplicaLag,
	})
}

// identify validates a key and appends its Redis key.
func (c *Cache[K, V]) identify(dst []byte, key K) ([]byte, error) {
	id, err := c.writer.appendID(dst, key)
	if err == nil && c.opts.ValidateKey != nil {
		if err = c.opts.ValidateKey(key); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalidKey, err)
		}
	}
	return id, err
}

// newKey copies a key for the engine, which keeps it after the call has returned.
func (c *Cache[K, V]) newKey(key K, id []byte) *cached.Key {
	k, typed := cached.NewKey[K](id)
	*typed = c.writer.keys.Own(key, c.table.KeyText(k.ID))
	return k
}

func (c *Cache[K, V]) keyOf(key K) (*cached.Key, error) {
	var scratch keyScratch
	id, err := c.identify(scratch[:0], key)
	if err != nil {
		return nil, err
	}
	return c.newKey(key, id), nil
}
