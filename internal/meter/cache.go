package meter

import "sync/atomic"

// Cache is all that is counted of one cache. What every read adds to is striped.
// levee.Stats says what the counts mean.
type Cache struct {
	Hot
	RedisHits, StaleAnswers, Joined Counter

	// LateLocalHits were answered from the local tier after joining a flight.
	LateLocalHits                                         atomic.Uint64
	Misses, NotCached, Errors, Shed, InvalidKeys          atomic.Uint64
	Loads, LoadErrors, KeysLoaded, MergedLoads, Refreshes atomic.Uint64
	Fenced, Refused, LeaseWaits                           atomic.Uint64
	Oversize, Unencodable, Undecodable, Unannounced       atomic.Uint64

	WaitTimes, LoadTimes Histogram
	Big                  Big
}

// Reads returns the reads that have looked for a value so far.
func (c *Cache) Reads() uint64 { return c.LocalHits.Sum() + c.LocalMisses.Sum() }
