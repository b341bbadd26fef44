package levee

import (
	"math"
	"time"

	"github.com/leveecache/levee/internal/flight"
	"github.com/leveecache/levee/internal/meter"
)

// Stats describe one cache in one instance. Counts are since New, and a read of
// many keys counts each of them.
type Stats struct {
	Name string

	// Reads is every key asked for. Each that has been answered is also in one
	// of the six counts that follow.
	Reads uint64
	// LocalHits and RedisHits found a value, or a cached absence, in that tier.
	LocalHits, RedisHits uint64
	// Misses waited for a load in this instance.
	Misses uint64
	// BloomRejections were answered "not found" by the Bloom filter.
	BloomRejections uint64
	// NotCached got ErrNotCached.
	NotCached uint64
	// Errors got any other error but ErrNotFound.
	Errors uint64

	// StaleAnswers are the hits that were served past their freshness.
	StaleAnswers uint64
	// Shed are the Errors that were ErrOverloaded, and InvalidKeys those that
	// were ErrInvalidKey.
	Shed, InvalidKeys uint64
	// Joined are the reads that shared a flight that was already under way.
	Joined uint64

	// Loads counts calls of a loader, and LoadErrors those that failed.
	Loads, LoadErrors uint64
	// KeysLoaded counts the keys in those calls. MergedLoads are the keys that
	// shared a call, and Refreshes those that nobody waited for.
	KeysLoaded, MergedLoads, Refreshes uint64
	// FencedLoads are results that were not cached, since a write overtook them.
	FencedLoads uint64
	// RefusedLoads were kept from the origin by the queue, a back-off or the breaker.
	RefusedLoads uint64
	// LeaseWaits counts waits for a load in another instance.
	LeaseWaits uint64
	// BreakerOpen says that the origin keeps failing and loads are held back.
	BreakerOpen bool

	// Writes counts the keys and tags written, and the Clears.
	Writes uint64
	// PendingReplays are the writes that Redis has yet to confirm.
	PendingReplays int

	// Oversize counts values over MaxValueBytes, Unencodable those that the
	// codec refused, and Undecodable stored values that it could not read.
	Oversize, Unencodable, Undecodable uint64

	// LocalEntries and LocalBytes are the size of the local tier.
	LocalEntries int
	LocalBytes   int64
	Bloom        BloomStats

	// WaitTimes are those of calls that left the process, and LoadTimes those of
	// the loader. A local hit takes less than timing it would.
	WaitTimes, LoadTimes Histogram
	// HotKeys are the most read keys of the last few seconds, from a sample.
	HotKeys []HotKey
	// BigKeys are the largest stored values seen. The list restarts every ten minutes.
	BigKeys []BigKey
}

// BloomStats describe a cache's Bloom filter.
type BloomStats struct {
	// Enabled says that Bloom.Keys is set, and Ready that the filter is in use.
	Enabled, Ready bool
	Keys, Bytes    int
	// Scans counts this instance's scans of the origin.
	Scans uint64
	// Unannounced counts rows that were found although the filter rejected them.
	Unannounced uint64
}

// A HotKey is a key, as text, and an estimate of how often it is read.
type HotKey struct {
	Key            string
	ReadsPerSecond float64
}

// A BigKey is a key, as text, and the size of its stored value.
type BigKey struct {
	Key   string
	Bytes int
}

// A Histogram counts durations.
type Histogram struct {
	// Count is all of them, also those beyond the last bucket.
	Count uint64
	// Seconds is their sum.
	Seconds float64
	Buckets []Bucket
}

// A Bucket counts the durations of at most UpTo, so each includes those before.
type Bucket struct {
	UpTo  time.Duration
	Count uint64
}

// ClientStats describe one instance.
type ClientStats struct {
	// Degraded says that some or all of Redis is out of use. It is false for
	// memory://, which has no Nodes.
	Degraded bool
	Nodes    []NodeStats
	// Subscribed says that the instance hears the fleet's invalidations.
	Subscribed bool
	// RoundTrips counts pipelines sent to Redis, and RedisErrors failed commands.
	RoundTrips, RedisErrors uint64
	// PendingReplays is the sum over all caches and invalidators.
	PendingReplays int
	// LoadsRunning is how many of the MaxLoads slots are taken, and LoadsQueued
	// how many keys wait for one. MaxLoads is Off if there is no limit.
	LoadsRunning, LoadsQueued, MaxLoads int
	Fleet                               FleetStats
	// Caches are in the order of their names.
	Caches []Stats
}

// FleetStats are what an instance has last heard of the fleet's load limit. It hears
// only while it has loads. They are zero if FleetMaxLoads is Off.
type FleetStats struct {
	// Limiting says that the origin is overloaded, and the measured limit in force.
	Limiting bool
	// Limit is how many loader calls the fleet may have running, or zero for any number.
	// Instances is how many have run loads in the last 10 to 20 s, and at least one.
	Limit, Instances int
	// Latency is that of recent loader calls, and Baseline theirs without overload.
	Latency, Baseline time.Duration
}

// NodeStats describe one Redis master.
type NodeStats struct {
	// Addr is the address of a Cluster node, and otherwise "redis".
	Addr string
	// Up is false while the node's breaker keeps it off the read path.
	Up bool
}

// Stats returns the cache's counts and state in this instance.
func (c *Cache[K, V]) Stats() Stats { return statsOf(c.table) }

func statsOf(t *flight.Table) Stats {
	m := t.Loader.Meters
	localHits := m.LocalHits.Sum()
	s := Stats{
		Name: t.Name, LocalHits: localHits + m.LateLocalHits.Load(), RedisHits: m.RedisHits.Sum(), Misses: m.Misses.Load(),
		BloomRejections: m.BloomRejections.Sum(), NotCached: m.NotCached.Load(), Errors: m.Errors.Load(),
		StaleAnswers: m.StaleAnswers.Sum(), Shed: m.Shed.Load(), InvalidKeys: m.InvalidKeys.Load(), Joined: m.Joined.Sum(),
		Loads: m.Loads.Load(), LoadErrors: m.LoadErrors.Load(), KeysLoaded: m.KeysLoaded.Load(),
		MergedLoads: m.MergedLoads.Load(), Refreshes: m.Refreshes.Load(), FencedLoads: m.Fenced.Load(),
		RefusedLoads: m.Refused.Load(), LeaseWaits: m.LeaseWaits.Load(), BreakerOpen: t.Loader.Breaker.Open(),
		Writes: t.Writes.Load(), PendingReplays: t.PendingReplays(),
		Oversize: m.Oversize.Load(), Unencodable: m.Unencodable.Load(), Undecodable: m.Undecodable.Load(),
		WaitTimes: histogram(&m.WaitTimes), LoadTimes: histogram(&m.LoadTimes),
	}
	s.Reads = localHits + m.LocalMisses.Sum() + s.BloomRejections // last, so that it covers the answers
	if t.Local != nil {
		s.LocalEntries, s.LocalBytes = t.Local.Size()
	}
	if t.Bloom != nil {
		b := t.Bloom.Status()
		s.Bloom = BloomStats{Enabled: true, Ready: b.Ready, Keys: b.Keys, Bytes: b.Bytes, Scans: b.Scans, Unannounced: m.Unannounced.Load()}
	}
	for _, r := range m.Top(t.Store.Clock.Now()) {
		s.HotKeys = append(s.HotKeys, HotKey{Key: r.Key, ReadsPerSecond: r.Figure})
	}
	for _, r := range m.Big.Top() {
		s.BigKeys = append(s.BigKeys, BigKey{Key: r.Key, Bytes: int(r.Figure)})
	}
	return s
}

func histogram(from *meter.Histogram) Histogram {
	counts, seconds := from.Read()
	h := Histogram{Seconds: seconds, Buckets: make([]Bucket, meter.Buckets)}
	for i, n := range counts {
		if h.Count += n; i < meter.Buckets {
			h.Buckets[i] = Bucket{UpTo: meter.Bound(i), Count: h.Count}
		}
	}
	return h
}

// Stats returns the state of the instance and of each of its caches.
func (c *Client) Stats() ClientStats {
	redis := c.store.Status()
	s := ClientStats{
		Degraded: c.caches.Fleet.Degraded(), Subscribed: redis.Subscribed,
		RoundTrips: redis.RoundTrips, RedisErrors: redis.Errors, MaxLoads: c.opts.MaxLoads, Fleet: FleetStats(c.gate.Limit()),
	}
	if s.MaxLoads == math.MaxInt {
		s.MaxLoads = Off
	}
	for _, n := range redis.Nodes {
		s.Nodes = append(s.Nodes, NodeStats{Addr: n.Addr, Up: n.Up})
	}
	s.LoadsRunning, s.LoadsQueued = c.gate.Load()
	for _, n := range c.caches.All() {
		s.PendingReplays += n.PendingReplays()
		if t, reads := n.Reader().(*flight.Table); reads {
			s.Caches = append(s.Caches, statsOf(t))
		}
	}
	return s
}
