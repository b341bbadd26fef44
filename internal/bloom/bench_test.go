package bloom_test

import (
	"strconv"
	"testing"

	"github.com/leveecache/levee/internal/bloom"
)

// bySize runs bench for a filter that fits the processor's caches and for two
// that may not.
func bySize(b *testing.B, bench func(b *testing.B, keys int)) {
	for _, keys := range []int{10_000, 1_000_000, 10_000_000} {
		b.Run("keys="+strconv.Itoa(keys), func(b *testing.B) { bench(b, keys) })
	}
}

func build(keys int, set keySet) *bloom.Filter {
	f := bloom.New(keys+keys/4, 0.001)
	fill(f, keys, set)
	return f
}

// scattered stands in for a hash where the cost of hashing is not the subject.
func scattered(i int) uint64 {
	h := uint64(i) * 0x9e3779b97f4a7c15
	return (h ^ h>>32) * 0xd6e8feb86659fd93
}

func BenchmarkHas(b *testing.B) {
	bySize(b, func(b *testing.B, keys int) {
		f := build(keys, scattered)
		b.Run("present", func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				f.Has(scattered(i % keys))
			}
		})
		b.Run("absent", func(b *testing.B) {
			for i := keys; b.Loop(); i++ {
				f.Has(scattered(i))
			}
		})
	})
}

func BenchmarkAdd(b *testing.B) {
	bySize(b, func(b *testing.B, keys int) {
		layout := bloom.New(keys, 0.001).Layout()
		var f *bloom.Filter
		for i := 0; b.Loop(); i++ {
			if i%keys == 0 { // adding to an overfull filter would only read
				f = empty(b, layout)
			}
			f.Add(scattered(i))
		}
	})
}

// BenchmarkBuild includes sizing the filter, and formatting and hashing each key.
func BenchmarkBuild(b *testing.B) {
	bySize(b, func(b *testing.B, keys int) {
		var f *bloom.Filter
		for b.Loop() {
			f = build(keys, decimal)
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(keys), "ns/key")
		b.ReportMetric(float64(f.Bytes())/float64(keys), "B/key")
	})
}
