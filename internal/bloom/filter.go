package bloom

import (
	"math/bits"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

const (
	wordBytes  = 8
	wordBits   = 8 * wordBytes
	blockBytes = 64
	blockBits  = 8 * blockBytes
	blockWords = blockBytes / wordBytes

	// probeMultiplier steps from one probe to the next, and probeShift keeps
	// the top nine bits of the product, which are the best mixed.
	probeMultiplier = 0xf1357aea2e62a9c5
	probeShift      = 64 - 9
)

// Hash returns the hash of key that [Filter.Add] and [Filter.Has] take. It is
// the same in every process and on every platform.
func Hash(key []byte) uint64 { return xxh3.Hash(key) }

// HashString is [Hash] for a string.
func HashString(key string) uint64 { return xxh3.HashString(key) }

// Filter is a set of hashes that may report a hash it was never given, but
// never misses one that it was. Bits are only ever set, which is why all its
// methods are safe for concurrent use.
type Filter struct {
	words  []atomic.Uint64
	probes int
}

// New returns an empty filter whose false-positive rate stays under
// falsePositiveRate until it holds more than capacity keys.
//
// Arguments out of range are clamped: capacity to at least 1, and the rate to
// between 1e-9 and 0.5. A filter stops growing at the size limit of [Empty],
// and its rate is then higher than the one asked for.
func New(capacity int, falsePositiveRate float64) *Filter {
	return allocate(layoutFor(capacity, falsePositiveRate))
}

// Empty returns a filter with the given layout and no keys, ready for
// [Filter.Merge]. It refuses a layout that makes no sense or takes more than
// 4 GiB (1 GiB on a 32-bit platform), without allocating it.
func Empty(l Layout) (*Filter, error) {
	if err := l.validate(); err != nil {
		return nil, err
	}
	return allocate(l), nil
}

func allocate(l Layout) *Filter {
	return &Filter{words: make([]atomic.Uint64, l.Blocks*blockWords), probes: l.Probes}
}

// Add puts h in the filter and reports whether any of its bits was clear. If
// several goroutines add the same new hash at once, at least one gets true.
func (f *Filter) Add(h uint64) (changed bool) {
	block := f.block(h)
	for range f.probes {
		h *= probeMultiplier
		word, mask := locate(h)
		// A write would take the cache line from every reader, so look first.
		if block[word].Load()&mask == 0 {
			block[word].Or(mask)
			changed = true
		}
	}
	return changed
}

// Has reports whether h may be in the filter. It is true for every hash whose
// [Filter.Add] has returned.
func (f *Filter) Has(h uint64) bool {
	block := f.block(h)
	for range f.probes {
		h *= probeMultiplier
		if word, mask := locate(h); block[word].Load()&mask == 0 {
			return false
		}
	}
	return true
}

// Bytes returns the size of the bit array.
func (f *Filter) Bytes() int { return len(f.words) * wordBytes }

// Layout returns the filter's geometry.
func (f *Filter) Layout() Layout {
	return Layout{Blocks: len(f.words) / blockWords, Probes: f.probes}
}

func (f *Filter) block(h uint64) *[blockWords]atomic.Uint64 {
	i, _ := bits.Mul64(h, uint64(len(f.words)/blockWords))
	return (*[blockWords]atomic.Uint64)(f.words[i*blockWords:])
}

// locate returns the place of a probe's bit within its block.
func locate(probe uint64) (word, mask uint64) {
	bit := probe >> probeShift
	return bit / wordBits, 1 << (bit % wordBits)
}
