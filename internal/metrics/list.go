package metrics

import "github.com/leveecache/levee"

// The histograms.
var (
	WaitDuration = Histogram{"levee.wait.duration", "Time that reads waited for Redis or the origin. Local hits are not timed.",
		func(s *levee.Stats) levee.Histogram { return s.WaitTimes }}
	LoadDuration = Histogram{"levee.load.duration", "Time that loader calls took.",
		func(s *levee.Stats) levee.Histogram { return s.LoadTimes }}
)

// All are the counters and gauges.
var All = []Metric{
	counter("levee.reads", "Keys asked for.",
		func(s *levee.Stats) uint64 { return s.Reads }),
	counterBy("result", "levee.answers", "Reads that were answered, by where from or how.",
		func(s *levee.Stats) map[string]uint64 {
			return map[string]uint64{
				"local": s.LocalHits, "redis": s.RedisHits, "origin": s.Misses,
				"bloom": s.BloomRejections, "not_cached": s.NotCached, "error": s.Errors,
			}
		}),
	counter("levee.stale_answers", "Hits that were served past their freshness.",
		func(s *levee.Stats) uint64 { return s.StaleAnswers }),
	counter("levee.shed_reads", "Reads that got ErrOverloaded.",
		func(s *levee.Stats) uint64 { return s.Shed }),
	counter("levee.invalid_keys", "Reads that got ErrInvalidKey.",
		func(s *levee.Stats) uint64 { return s.InvalidKeys }),
	counter("levee.joined_reads", "Reads that shared a flight under way.",
		func(s *levee.Stats) uint64 { return s.Joined }),

	counter("levee.loads", "Loader calls.",
		func(s *levee.Stats) uint64 { return s.Loads }),
	counter("levee.load_errors", "Loader calls that failed.",
		func(s *levee.Stats) uint64 { return s.LoadErrors }),
	counter("levee.loaded_keys", "Keys in loader calls.",
		func(s *levee.Stats) uint64 { return s.KeysLoaded }),
	counter("levee.merged_loads", "Keys that shared a loader call.",
		func(s *levee.Stats) uint64 { return s.MergedLoads }),
	counter("levee.refreshes", "Keys that were loaded with nobody waiting.",
		func(s *levee.Stats) uint64 { return s.Refreshes }),
	counter("levee.fenced_loads", "Results that were not cached, since a write overtook them.",
		func(s *levee.Stats) uint64 { return s.FencedLoads }),
	counter("levee.refused_loads", "Loads kept from the origin by the queue, a back-off or the breaker.",
		func(s *levee.Stats) uint64 { return s.RefusedLoads }),
	counter("levee.lease_waits", "Waits for a load in another instance.",
		func(s *levee.Stats) uint64 { return s.LeaseWaits }),
	gauge("levee.breaker_open", "", "1 while the origin keeps failing and loads are held back.",
		func(s *levee.Stats) int64 { return oneIf(s.BreakerOpen) }),

	counter("levee.writes", "Keys and tags written, and Clears.",
		func(s *levee.Stats) uint64 { return s.Writes }),
	counterBy("reason", "levee.bad_values", "Values that could not be stored or read back.",
		func(s *levee.Stats) map[string]uint64 {
			return map[string]uint64{"oversize": s.Oversize, "unencodable": s.Unencodable, "undecodable": s.Undecodable}
		}),
	gauge("levee.largest_value", Bytes, "Size of the largest stored value seen lately.",
		func(s *levee.Stats) (largest int64) {
			for _, big := range s.BigKeys {
				largest = max(largest, int64(big.Bytes))
			}
			return largest
		}),
	gauge("levee.local.entries", "", "Entries in the local tier.",
		func(s *levee.Stats) int64 { return int64(s.LocalEntries) }),
	gauge("levee.local.size", Bytes, "Memory of the local tier.",
		func(s *levee.Stats) int64 { return s.LocalBytes }),

	ofBloom(Gauge, "levee.bloom.ready", "", "1 while the Bloom filter is in use.",
		func(b levee.BloomStats) int64 { return oneIf(b.Ready) }),
	ofBloom(Gauge, "levee.bloom.keys", "", "Keys in the Bloom filter.",
		func(b levee.BloomStats) int64 { return int64(b.Keys) }),
	ofBloom(Gauge, "levee.bloom.size", Bytes, "Memory of the Bloom filter.",
		func(b levee.BloomStats) int64 { return int64(b.Bytes) }),
	ofBloom(Counter, "levee.bloom.scans", "", "Scans of the origin's keys by this instance.",
		func(b levee.BloomStats) int64 { return int64(b.Scans) }),
	ofBloom(Counter, "levee.bloom.unannounced_rows", "", "Rows that were found although the filter rejected them.",
		func(b levee.BloomStats) int64 { return int64(b.Unannounced) }),

	ofClient(Gauge, "levee.degraded", "1 while some or all of Redis is out of use.",
		func(s *levee.ClientStats) int64 { return oneIf(s.Degraded) }),
	{Kind: Gauge, Name: "levee.redis.node_up", Help: "1 while a Redis master is on the read path.", Labels: []string{"node"},
		Read: func(s *levee.ClientStats, emit Emit) {
			for _, node := range s.Nodes {
				emit(oneIf(node.Up), node.Addr)
			}
		}},
	{Kind: Gauge, Name: "levee.redis.subscribed", Help: "1 while the instance hears the fleet's invalidations.",
		Read: func(s *levee.ClientStats, emit Emit) {
			if len(s.Nodes) > 0 {
				emit(oneIf(s.Subscribed))
			}
		}},
	ofClient(Counter, "levee.redis.round_trips", "Pipelines sent to Redis.",
		func(s *levee.ClientStats) int64 { return int64(s.RoundTrips) }),
	ofClient(Counter, "levee.redis.errors", "Redis commands that failed.",
		func(s *levee.ClientStats) int64 { return int64(s.RedisErrors) }),
	ofClient(Gauge, "levee.pending_replays", "Writes that Redis has yet to confirm.",
		func(s *levee.ClientStats) int64 { return int64(s.PendingReplays) }),
	ofClient(Gauge, "levee.load_slots.used", "Load slots that are taken.",
		func(s *levee.ClientStats) int64 { return int64(s.LoadsRunning) }),
	{Kind: Gauge, Name: "levee.load_slots.limit", Help: "The client's MaxLoads.",
		Read: func(s *levee.ClientStats, emit Emit) {
			if s.MaxLoads != levee.Off {
				emit(int64(s.MaxLoads))
			}
		}},
	ofClient(Gauge, "levee.queued_keys", "Keys that wait for a load slot.",
		func(s *levee.ClientStats) int64 { return int64(s.LoadsQueued) }),

	ofClient(Gauge, "levee.fleet.limiting", "1 while the origin is overloaded and the fleet's loads are limited.",
		func(s *levee.ClientStats) int64 { return oneIf(s.Fleet.Limiting) }),
	ofFleet("levee.fleet.limit", "", "Loader calls that the fleet may have running, or 0 for any number.",
		func(f levee.FleetStats) int64 { return int64(f.Limit) }),
	ofFleet("levee.fleet.instances", "", "Instances that have run loads lately.",
		func(f levee.FleetStats) int64 { return int64(f.Instances) }),
	ofFleet("levee.fleet.latency", Seconds, "Mean time of the fleet's recent loader calls.",
		func(f levee.FleetStats) int64 { return int64(f.Latency) }),
	ofFleet("levee.fleet.baseline", Seconds, "Mean time of a loader call without overload.",
		func(f levee.FleetStats) int64 { return int64(f.Baseline) }),
}
