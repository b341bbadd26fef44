// Package meter counts what a cache does, cheaply enough for a local hit.
package meter

import (
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	stripeBits = 6
	golden     = 0x9E3779B97F4A7C15 // multiplying by it spreads any sequence evenly
)

// A Counter is a sum that many cores can add to without sharing a cache line.
type Counter struct {
	// skip has a high bit set for each halving of the share of calls that are sampled.
	skip    atomic.Uint64
	_       [56]byte
	stripes [1 << stripeBits]struct {
		n atomic.Uint64
		_ [56]byte
	}
}

// Add adds n. It reports true for the share of calls that sampleOneIn has set, at
// uneven gaps, so that no rhythm of the callers is favoured.
func (c *Counter) Add(n int) (sample bool) {
	// The address of a local stands in for the goroutine's identity.
	var local byte
	stripe := uint64(uintptr(unsafe.Pointer(&local))>>11) * golden >> (64 - stripeBits)
	return c.stripes[stripe].n.Add(uint64(n))*golden&c.skip.Load() == 0
}

// sampleOneIn makes Add report one in 2^power of the calls that add one.
func (c *Counter) sampleOneIn(power int) { c.skip.Store(^(^uint64(0) >> power)) }

// Sum returns the total.
func (c *Counter) Sum() (sum uint64) {
	for i := range c.stripes {
		sum += c.stripes[i].n.Load()
	}
	return sum
}

const (
	// Buckets is the number of a Histogram's bounded buckets.
	Buckets = 20
	// firstBound doubles from bucket to bucket, to 16.8 s.
	firstBound = 32 * time.Microsecond
)

// A Histogram counts durations.
type Histogram struct {
	counts [Buckets + 1]atomic.Uint64
	sum    atomic.Int64 // microseconds: nanoseconds would overflow within months
}

// Bound returns the longest duration that bucket i counts.
func Bound(i int) time.Duration { return firstBound << i }

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	h.counts[min(bits.Len64(uint64(max(d-1, 0)/firstBound)), Buckets)].Add(1)
	h.sum.Add(d.Microseconds())
}

// Read returns each bucket's count, then that of longer durations, and the sum
// of all durations in seconds.
func (h *Histogram) Read() (counts [Buckets + 1]uint64, seconds float64) {
	for i := range counts {
		counts[i] = h.counts[i].Load()
	}
	return counts, float64(h.sum.Load()) / 1e6
}
