package levee

import (
	"errors"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/bloommirror"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/mono"
)

// A Cache stands in front of one kind of row. It is safe for concurrent use,
// and lasts until its Client is closed.
type Cache[K comparable, V any] struct {
	client *Client
	space  *space
	writer Invalidator[K]
	opts   Options[K, V] // resolved
	policy policy
	clock  mono.Clock
	codec  *codec.Codec[V]
	shared bool // callers need no copy of a value

	local   *local.Tier[K, *entry[K, V]] // nil if it is off
	byKey   *local.Tier[K, *entry[K, V]] // local, if == on keys can be trusted
	bloom   *bloommirror.Mirror          // nil without Bloom.Keys
	checks  spotChecks
	written *journal.Ledger // nil without ReplicaLag

	// endless says that Redis may hold entries that it will never expire.
	endless atomic.Bool

	seed     maphash.Seed
	shards   [64]shard[K, V]
	queue    *gate.Queue[*flight[K, V]]
	breaker  *gate.Breaker
	good     goodKeys[K]
	loadTime atomic.Int64 // how long the latest loader call took

	callers  spares[caller[K, V]]
	flights  spares[flight[K, V]]
	readings spares[reading[K, V]]
	entries  spares[entry[K, V]]

	meters   meters
	troubles rate.Sometimes // logs what would otherwise be a line a request
}

// New makes a cache. Instances that use the same name share its entries; within
// one Client a name can be used once.
func New[K comparable, V any](client *Client, name string, opts Options[K, V]) (*Cache[K, V], error) {
	c := &Cache[K, V]{client: client, opts: opts, seed: maphash.MakeSeed(), troubles: rate.Sometimes{Interval: time.Minute}}
	if err := client.inSpace(name, c.setUp); err != nil {
		return nil, fmt.Errorf("levee: cache %.200q: %w", name, err)
	}
	return c, nil
}

func (c *Cache[K, V]) setUp(s *space) error {
	if s.reader.Load() != nil {
		return errors.New("this client already has a cache of that name")
	}
	o, client := &c.opts, c.client
	keys, keyErr := keyenc.New(o.Key)
	// With the name in the shape, not even prefixes that nest can mix values up.
	values, valueErr := codec.New[V](o.Codec, fmt.Sprintf("%q%q", s.name, o.Version), codec.Fields{Keep: o.Keep, Omit: o.Omit})
	if err := errors.Join(o.resolve(client.opts.MaxLoads), keyErr, valueErr); err != nil {
		return err
	}
	if client.alone { // the local tier is the only one, and misses no message
		o.Local.MaxAge = Forever
		if o.Local.MaxBytes == 0 {
			o.Local.MaxBytes = defaultLocalBytes
		}
	}
	c.space, c.clock, c.codec, c.writer = s, client.clock, values, Invalidator[K]{space: s, keys: keys}
	c.shared = o.Local.NoCopy || values.Flat()
	c.policy = policy{refreshAhead: o.RefreshAhead, staleFor: o.StaleFor, staleIfError: o.StaleIfError}
	c.endless.Store(o.TTL == Forever || c.policy.keepFor() == Forever)
	if o.Local.MaxBytes > 0 {
		c.local = local.New[K, *entry[K, V]](o.Local.MaxBytes)
	}
	if keys.ByValue() {
		c.byKey = c.local
	}
	for i := range c.shards {
		c.shards[i].reads, c.shards[i].loads = map[string]*flight[K, V]{}, map[string]*flight[K, V]{}
		c.shards[i].fallbacks = map[string]map[*waiter[K, V]]struct{}{}
	}
	c.breaker = gate.NewBreaker(c.clock, o.KeyLoadsPerSecond, c.logBreaker)
	c.queue = gate.NewQueue(client.gate, gate.QueueConfig[*flight[K, V]]{
		Slots: o.MaxLoads, MaxBatch: o.MaxBatch, Run: c.load, Shed: c.shed,
	})
	if o.ReplicaLag > 0 {
		c.written = journal.NewLedger(client.store, s.names.Keys, client.tasks)
	}
	c.startBloom()
	c.followJournals()
	var r reader = c
	s.reader.Store(&r)
	return nil
}

func (c *Cache[K, V]) followJournals() {
	if c.client.alone {
		return
	}
	every := journal.VerifyEvery(c.opts.Local.MaxAge)
	if c.written != nil {
		c.written.Follow(c.client.ctx, every, nil)
	}
	c.space.tags.Follow(c.client.ctx, every, func(epoch uint64) {
		if c.endless.Load() {
			c.client.tasks.Go(func() { c.sweep(epoch) })
		}
	})
}

// sweep frees what a Clear has made invalid and Redis would keep for ever.
func (c *Cache[K, V]) sweep(epoch uint64) {
	if err := c.client.store.Sweep(c.client.ctx, c.space.names, epoch); err != nil {
		c.logTrouble("cleared entries were not all deleted", err)
	}
}

func (c *Cache[K, V]) logBreaker(cause error) {
	if cause != nil {
		c.client.opts.Logger.Warn("levee: the origin keeps failing; holding loads back", "cache", c.space.name, "error", cause)
	} else {
		c.client.opts.Logger.Info("levee: the origin is back", "cache", c.space.name)
	}
}

// logTrouble logs at most once a minute. Stats has the counts.
func (c *Cache[K, V]) logTrouble(what string, err error) {
	if !c.client.closed() {
		c.troubles.Do(func() { c.client.opts.Logger.Warn("levee: "+what, "cache", c.space.name, "error", err) })
	}
}

func (c *Cache[K, V]) close() {
	c.space.tags.Doubt() // no more local hits
	for i := range c.shards {
		s := &c.shards[i]
		s.Lock()
		for _, f := range s.reads {
			f.abort()
		}
		for _, f := range s.loads {
			f.abort()
		}
		s.Unlock()
	}
	if c.local != nil {
		c.local.Clear()
	}
}
