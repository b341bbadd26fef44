package bloom

import (
	"fmt"
	"math"
	"math/bits"
	"sort"
)

const (
	// maxBlocks is 4 GiB of blocks, or a quarter of a 32-bit address space.
	maxBlocks = min(4<<30, 1<<(bits.UintSize-2)) / blockBytes
	maxProbes = 32

	minRate = 1e-9
	maxRate = 0.5

	// A filter is sized for this share of the rate asked for, so that a rate
	// measured on a finite sample stays under the setting too.
	rateShare = 0.8

	// A small filter has too few blocks for their loads to average out. Sizing
	// allows for two kinds of bad luck: so many standard deviations over all
	// blocks, or one block so crowded that it turns up with these odds.
	deviations  = 4
	crowdedOdds = 1e-6
)

// Layout is the geometry of a filter. Filters can exchange chunks only if their
// layouts are equal.
type Layout struct {
	Blocks int // number of 64-byte blocks
	Probes int // bits that a key sets in its block
}

func (l Layout) validate() error {
	if l.Blocks < 1 || l.Blocks > maxBlocks {
		return fmt.Errorf("bloom: layout has %d blocks, want 1 to %d", l.Blocks, maxBlocks)
	}
	if l.Probes < 1 || l.Probes > maxProbes {
		return fmt.Errorf("bloom: layout has %d probes, want 1 to %d", l.Probes, maxProbes)
	}
	return nil
}

// layoutFor returns the layout with the fewest blocks that keeps to rate.
func layoutFor(capacity int, rate float64) Layout {
	if math.IsNaN(rate) {
		rate = minRate
	}
	rate = min(max(rate, minRate), maxRate)
	capacity = max(capacity, 1)

	// A classic filter is smallest with log2(1/rate) probes. Crowded blocks move
	// the optimum about a tenth lower, and it is flat.
	probes := int(math.Round(-0.9 * math.Log2(rate)))

	// No rate in range is met with less than a bit for each key.
	fewest := min(1+capacity/blockBits, maxBlocks)
	extra := sort.Search(maxBlocks-fewest, func(extra int) bool {
		return Layout{fewest + extra, probes}.unluckyRate(capacity) <= rateShare*rate
	})
	return Layout{fewest + extra, probes}
}

// unluckyRate returns a false-positive rate that a filter holding so many keys
// is very unlikely to exceed.
//
// A block errs at the rate fill^Probes, and the filter at the average over its
// blocks. Their loads follow a Poisson distribution, and the crowded ones cost
// more than the sparse ones save, which the classic formula leaves out.
func (l Layout) unluckyRate(keys int) float64 {
	blocks := float64(l.Blocks)
	meanLoad := float64(keys) / blocks
	maxLoad := int(meanLoad+10*math.Sqrt(meanLoad)) + 30

	var mean, meanSquare, crowded float64
	share := math.Exp(-meanLoad) // of blocks that hold exactly load keys
	for load := 1; load <= maxLoad; load++ {
		share *= meanLoad / float64(load)
		rate := fillMoment(load*l.Probes, l.Probes)
		mean += share * rate
		meanSquare += share * fillMoment(load*l.Probes, 2*l.Probes)
		if share*blocks >= crowdedOdds {
			crowded = rate
		}
	}
	variance := max(meanSquare-mean*mean, 0) / blocks
	return mean + max(deviations*math.Sqrt(variance), crowded/blocks)
}

// fillMoment estimates the expected value of fill^power, where fill is the share
// of a block's bits that are set after so many random probes. The mean and the
// variance of fill are exact. Its distribution is taken as log-normal, which
// errs on the high side.
func fillMoment(probes, power int) float64 {
	oneClear := math.Pow(1-1.0/blockBits, float64(probes))
	twoClear := math.Pow(1-2.0/blockBits, float64(probes))
	mean := 1 - oneClear
	variance := (oneClear-twoClear)/blockBits + twoClear - oneClear*oneClear

	p := float64(power)
	return min(math.Pow(mean, p)*math.Pow(1+variance/(mean*mean), p*(p-1)/2), 1)
}
