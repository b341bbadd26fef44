package meter

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// sampleBudget is about the most samples in a second. Below that rate every
	// read is one, and above it sampling costs a vanishing share of the reads.
	sampleBudget = 1024
	// maxPower keeps samples coming after traffic falls, which is how the fall is noticed.
	maxPower = 10

	hotCandidates = 64
	// keptKeys of each second are enough to find the TopSize hottest of several.
	keptKeys    = 32
	keptSeconds = 10
	// enoughSamples give a rate with a standard error of 9%.
	enoughSamples = 128
	// minShare of a cache's reads is a little more than the summary can overlook.
	minShare = 0.02
	// A key that has not been read for quietSeconds is no longer hot.
	quietSeconds = 3
)

// Hot counts a cache's reads, and finds the keys that are read most, in fixed
// memory. It samples fewer of the reads as they get more frequent, and keeps a
// Space-Saving summary of each second's samples.
type Hot struct {
	// Each read adds to one of these, and calls Sample if that says so.
	LocalHits, LocalMisses, BloomRejections Counter

	mu         sync.Mutex
	power      int // one sample stands for 2^power reads
	spent      int // samples in this second at this power
	since      mono.Time
	reads      int // of this second
	candidates [hotCandidates]candidate
	past       [keptSeconds]second // the latest first
}

// A tally is some samples, and the reads that they stand for.
type tally struct{ samples, reads int }

// A candidate is free when its rank is zero. Its buffer is used again.
type candidate struct {
	key []byte
	// rank is the key's reads, and those of the keys that had its place before.
	rank int
	tally
}

// A second is what is kept of the samples of a second that has ended.
type second struct {
	reads int
	keys  []keyTally
}

type keyTally struct {
	key string
	tally
}

// Sample counts one sampled read.
func (h *Hot) Sample(key []byte, now mono.Time) {
	if !h.mu.TryLock() {
		return // a reader never waits for statistics
	}
	defer h.mu.Unlock()
	reads := 1 << h.power
	h.roll(now)
	c := h.candidateFor(key)
	c.samples++
	c.reads += reads
	c.rank += reads
	h.reads += reads
	if h.spent++; h.spent >= sampleBudget {
		h.setPower(h.power + 1)
	}
}

// candidateFor returns the key's place, which it takes from the lowest rank if it has none.
func (h *Hot) candidateFor(key []byte) *candidate {
	lowest := &h.candidates[0]
	for i := range h.candidates {
		c := &h.candidates[i]
		if c.rank > 0 && bytes.Equal(c.key, key) {
			return c
		}
		if c.rank < lowest.rank {
			lowest = c
		}
	}
	lowest.key, lowest.tally = append(lowest.key[:0], key...), tally{}
	return lowest
}

func (h *Hot) setPower(power int) {
	h.spent = 0
	if power = min(power, maxPower); power != h.power {
		h.power = power
		h.LocalHits.sampleOneIn(power)
		h.LocalMisses.sampleOneIn(power)
		h.BloomRejections.sampleOneIn(power)
	}
}

// roll ends the current second if it is over, and samples the next by its rate.
func (h *Hot) roll(now mono.Time) {
	age := now.Sub(h.since).Truncate(time.Second)
	if age <= 0 {
		return
	}
	ended := h.takeSecond()
	if age > keptSeconds*time.Second {
		h.since, h.past = now, [keptSeconds]second{}
	} else {
		n := int(age / time.Second)
		copy(h.past[n:], h.past[:])
		clear(h.past[:n])
		h.since, h.past[n-1] = h.since.Add(age), ended
	}
	h.setPower(bits.Len(uint(h.past[0].reads / sampleBudget)))
}

// takeSecond returns the summary, and empties it.
func (h *Hot) takeSecond() second {
	s := second{reads: h.reads}
	slices.SortFunc(h.candidates[:], func(a, b candidate) int { return cmp.Compare(b.reads, a.reads) })
	for i := range h.candidates {
		c := &h.candidates[i]
		if i < keptKeys && c.samples > 1 { // a single sample is chance
			s.keys = append(s.keys, keyTally{string(c.key), c.tally})
		}
		c.rank, c.tally = 0, tally{}
	}
	h.reads = 0
	return s
}

// Top returns the hottest keys with their reads a second.
func (h *Hot) Top(now mono.Time) []Ranked {
	h.mu.Lock()
	h.roll(now)
	past := h.past
	h.mu.Unlock()
	return hottest(past[:])
}

// hottest measures each key over as few of the latest seconds as hold enough
// samples of it, so that its rate is both recent and accurate.
func hottest(past []second) (list []Ranked) {
	sums, reads := map[string]tally{}, 0
	for age, s := range past {
		reads += s.reads
		for _, k := range s.keys {
			sum, recent := sums[k.key]
			if sum.samples >= enoughSamples || !recent && age >= quietSeconds {
				continue
			}
			sum = tally{sum.samples + k.samples, sum.reads + k.reads}
			sums[k.key] = sum
			if sum.samples >= enoughSamples && float64(sum.reads) >= minShare*float64(reads) {
				list = append(list, Ranked{Key: k.key, Figure: float64(sum.reads) / float64(age+1)})
			}
		}
	}
	return top(list)
}
