package bloom_test

import (
	"flag"
	"fmt"
	"math"
	"math/bits"
	"testing"

	"github.com/leveecache/levee/internal/bloom"
)

var full = flag.Bool("full", false, "measure false-positive rates up to 10 million keys, on larger samples")

func TestFullFilterKeepsToItsRate(t *testing.T) {
	rates := []float64{0.1, 0.01, 0.001, 0.0001}
	sizes := []int{1, 10, 100, 1000, 100_000}
	allowed := 50.0 // false positives in each sample
	if *full {
		rates = append(rates, 0.00001)
		sizes = append(sizes, 10_000, 1_000_000, 10_000_000)
		allowed = 500
	}
	for name, keys := range keySets {
		for _, rate := range rates {
			t.Run(fmt.Sprintf("%s/%g", name, rate), func(t *testing.T) {
				sample := max(int(allowed/rate), 20_000)
				for _, size := range sizes {
					f := bloom.New(size, rate)
					fill(f, size, keys)
					got := measureRate(f, size, sample, keys)
					t.Logf("%8d keys: %.2f of the setting, %.1f bits a key", size, got/rate, float64(f.Bytes())*8/float64(size))
					if got > rate {
						t.Errorf("%d keys: the rate is %g", size, got)
					}
				}
			})
		}
	}
}

// measureRate looks up the keys that follow the size keys in f.
func measureRate(f *bloom.Filter, size, sample int, keys keySet) float64 {
	found := 0
	for i := range sample {
		if f.Has(keys(size + i)) {
			found++
		}
	}
	return float64(found) / float64(sample)
}

// A small filter's rate depends on how its few keys happen to fall, so one
// filter of each size proves little. This test reads the rate of many from
// their bits.
func TestUnluckySmallFiltersKeepToTheirRate(t *testing.T) {
	trials := 20
	if *full {
		trials = 5000
	}
	for _, rate := range []float64{0.1, 0.01, 0.001, 0.0001, 0.00001} {
		var filters, over int
		var worst float64
		for size := 1; size < 3000; size += 1 + size/4 {
			layout := bloom.New(size, rate).Layout()
			for trial := range trials {
				f := empty(t, layout)
				fill(f, size, func(i int) uint64 { return decimal(trial*size + i) })
				got := rateOfBits(f)
				filters++
				worst = max(worst, got)
				if got > rate {
					over++
				}
			}
		}
		t.Logf("rate %g: %d of %d filters are over, the worst at %.2f of the setting", rate, over, filters, worst/rate)
		if worst > 1.5*rate {
			t.Errorf("rate %g: one filter has %g", rate, worst)
		}
	}
}

// rateOfBits returns the chance that a one-chunk filter has a random hash.
func rateOfBits(f *bloom.Filter) float64 {
	layout, chunk := f.Layout(), f.Chunk(0)
	var sum float64
	for block := range layout.Blocks {
		set := 0
		for _, b := range []byte(chunk[block*64:][:64]) {
			set += bits.OnesCount8(b)
		}
		sum += math.Pow(float64(set)/512, float64(layout.Probes))
	}
	return sum / float64(layout.Blocks)
}

func TestDefaultRateTakesAtMostThreeBytesAKey(t *testing.T) {
	for keys := 1000; keys <= 10_000_000; keys += keys / 3 {
		if got := bloom.New(keys+keys/4, 0.001).Bytes(); got > 3*keys {
			t.Errorf("%d keys take %d bytes", keys, got)
		}
	}
}

func TestNewClampsItsArguments(t *testing.T) {
	for _, capacity := range []int{math.MinInt, 0, 1, 1000} {
		for rate, clamped := range map[float64]float64{-1: 1e-9, 0: 1e-9, 1e-300: 1e-9, math.NaN(): 1e-9, 1: 0.5, math.Inf(1): 0.5} {
			got, want := bloom.New(capacity, rate).Layout(), bloom.New(max(capacity, 1), clamped).Layout()
			if got != want {
				t.Errorf("New(%d, %g) has layout %+v, want %+v", capacity, rate, got, want)
			}
			empty(t, got)
		}
	}
}
