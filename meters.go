package levee

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
)

// meters are where Stats come from. What every read adds to is striped.
type meters struct {
	localHits, localMisses, redisHits, bloomRejections, staleAnswers, joined meter.Counter

	// lateLocalHits were answered from the local tier after joining a flight.
	lateLocalHits                                         atomic.Uint64
	misses, notCached, errors, shed, invalidKeys          atomic.Uint64
	loads, loadErrors, keysLoaded, mergedLoads, refreshes atomic.Uint64
	fenced, refused, leaseWaits                           atomic.Uint64
	oversize, unencodable, undecodable, unannounced       atomic.Uint64

	waitTimes, loadTimes meter.Histogram
	hot                  meter.Hot
	big                  meter.Big
}

// countAnswer counts a read that the local tier could not answer at once.
func (m *meters) countAnswer(source Source, stale bool, err error) {
	if stale {
		m.staleAnswers.Add(1)
	}
	switch {
	case source == SourceRedis:
		m.redisHits.Add(1)
	case source == SourceOrigin:
		m.misses.Add(1)
	case source == SourceLocal:
		m.lateLocalHits.Add(1)
	case err == ErrNotCached: //nolint:errorlint // a loader's failure may wrap it
		m.notCached.Add(1)
	default:
		m.errors.Add(1)
		if errors.Is(err, ErrOverloaded) {
			m.shed.Add(1)
		} else if errors.Is(err, ErrInvalidKey) {
			m.invalidKeys.Add(1)
		}
	}
}

func (m *meters) countLoad(keys, refreshes int) {
	m.loads.Add(1)
	m.keysLoaded.Add(uint64(keys))
	m.refreshes.Add(uint64(refreshes))
	if keys > 1 {
		m.mergedLoads.Add(uint64(keys))
	}
}

// count counts a read, and now and then samples its key.
func (c *Cache[K, V]) count(counter *meter.Counter, key K, now mono.Time) {
	if counter.Add(1) {
		c.sampleKey(key, now)
	}
}

func (c *Cache[K, V]) sampleKey(key K, now mono.Time) {
	var scratch keyScratch
	if text, err := c.writer.keys.Append(scratch[:0], key); err == nil {
		c.meters.hot.Sample(text, now)
	}
}

// Stats returns the cache's counts and state in this instance.
func (c *Cache[K, V]) Stats() Stats {
	m := &c.meters
	localHits := m.localHits.Sum()
	s := Stats{
		Name:            c.space.name,
		LocalHits:       localHits + m.lateLocalHits.Load(),
		RedisHits:       m.redisHits.Sum(),
		Misses:          m.misses.Load(),
		BloomRejections: m.bloomRejections.Sum(),
		NotCached:       m.notCached.Load(),
		Errors:          m.errors.Load(),
		StaleAnswers:    m.staleAnswers.Sum(),
		Shed:            m.shed.Load(),
		InvalidKeys:     m.invalidKeys.Load(),
		Joined:          m.joined.Sum(),
		Loads:           m.loads.Load(),
		LoadErrors:      m.loadErrors.Load(),
		KeysLoaded:      m.keysLoaded.Load(),
		MergedLoads:     m.mergedLoads.Load(),
		Refreshes:       m.refreshes.Load(),
		FencedLoads:     m.fenced.Load(),
		RefusedLoads:    m.refused.Load(),
		LeaseWaits:      m.leaseWaits.Load(),
		BreakerOpen:     c.breaker.Open(),
		Writes:          c.space.writes.Load(),
		PendingReplays:  int(c.space.replay.count.Load()),
		Oversize:        m.oversize.Load(),
		Unencodable:     m.unencodable.Load(),
		Undecodable:     m.undecodable.Load(),
		WaitTimes:       histogram(&m.waitTimes),
		LoadTimes:       histogram(&m.loadTimes),
	}
	s.Reads = localHits + m.localMisses.Sum() + s.BloomRejections // last, so that it covers the answers
	if c.local != nil {
		s.LocalEntries, s.LocalBytes = c.local.Size()
	}
	if c.bloom != nil {
		b := c.bloom.Status()
		s.Bloom = BloomStats{Enabled: true, Ready: b.Ready, Keys: b.Keys, Bytes: b.Bytes, Scans: b.Scans, Unannounced: m.unannounced.Load()}
	}
	for _, r := range m.hot.Top(c.clock.Now()) {
		s.HotKeys = append(s.HotKeys, HotKey{Key: r.Key, ReadsPerSecond: r.Figure})
	}
	for _, r := range m.big.Top() {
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
		Degraded:   c.outage() != nil || !c.alone && !c.store.Healthy(),
		Subscribed: redis.Subscribed, RoundTrips: redis.RoundTrips, RedisErrors: redis.Errors, MaxLoads: c.opts.MaxLoads,
	}
	if s.MaxLoads == math.MaxInt {
		s.MaxLoads = Off
	}
	for _, n := range redis.Nodes {
		s.Nodes = append(s.Nodes, NodeStats{Addr: n.Addr, Up: n.Up})
	}
	s.LoadsRunning, s.LoadsQueued = c.gate.Load()
	for _, space := range c.allSpaces() {
		s.PendingReplays += int(space.replay.count.Load())
		if r := space.reader.Load(); r != nil {
			s.Caches = append(s.Caches, (*r).Stats())
		}
	}
	return s
}
