package meter_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
)

// A reader feeds a meter with reads, on a clock of its own.
type reader struct {
	meter.Hot
	now     mono.Time
	random  *rand.Rand
	samples int
}

func newReader() *reader {
	return &reader{now: mono.NewClock().Now(), random: rand.New(rand.NewPCG(1, 2))}
}

// second makes a second's reads in random order: some of the key "hot", and
// others spread over a number of keys.
func (r *reader) second(hot, others, keys int) {
	for left, all := hot+others, hot+others; left > 0; left-- {
		key := "hot"
		if r.random.IntN(left) < hot {
			hot--
		} else {
			key = strconv.Itoa(r.random.IntN(keys))
		}
		if r.LocalHits.Add(1) {
			r.samples++
			r.Sample([]byte(key), r.now.Add(time.Duration(all-left)*time.Second/time.Duration(all)))
		}
	}
	r.now = r.now.Add(time.Second)
}

func (r *reader) wantOnlyHot(t *testing.T, rate int, tolerance float64) {
	t.Helper()
	if top := r.Top(r.now); len(top) != 1 || top[0].Key != "hot" || math.Abs(top[0].Figure/float64(rate)-1) > tolerance {
		t.Errorf("the hot keys are %v, want one at %d a second", top, rate)
	}
}

func TestHotKeyIsFoundAmongManyAndThenForgotten(t *testing.T) {
	r := newReader()
	for range 4 {
		r.second(62_500, 187_500, 1_000_000)
	}
	r.wantOnlyHot(t, 62_500, 0.15)
	if reads := r.LocalHits.Sum(); reads != 1_000_000 {
		t.Errorf("%d reads were counted", reads)
	}
	if top := r.Top(r.now.Add(time.Minute)); len(top) != 0 {
		t.Errorf("a minute later they are %v", top)
	}
}

func TestOnlyAHotKeyIsListedAndWithinAQuarterOfItsRate(t *testing.T) {
	// settle is the seconds that it takes to sample the key often enough.
	for _, c := range []struct{ hot, others, keys, settle int }{
		{150, 300, 100, 1}, {150, 0, 100, 1}, {30, 30, 1000, 5}, {500, 5000, 100, 4}, {20_000, 20_000, 100_000, 1},
	} {
		r := newReader()
		for range 15 {
			if r.second(0, c.others, c.keys); len(r.Top(r.now)) > 0 {
				t.Errorf("%+v: even traffic has the hot keys %v", c, r.Top(r.now))
			}
		}
		for i := 1; i <= 20; i++ {
			if r.second(c.hot, c.others, c.keys); i >= c.settle {
				r.wantOnlyHot(t, c.hot, 0.25)
			}
		}
		for range 3 {
			r.second(0, c.others, c.keys)
		}
		if top := r.Top(r.now); len(top) > 0 {
			t.Errorf("%+v: after its reads have ended the hot keys are %v", c, top)
		}
	}
}

func TestSamplingFollowsTheRateOfReads(t *testing.T) {
	r := newReader()
	r.second(500_000, 0, 0)
	r.samples = 0
	if r.second(500_000, 0, 0); r.samples > 1100 {
		t.Errorf("%d of 500,000 reads were sampled", r.samples)
	}
	for range 10 {
		r.second(150, 0, 0)
	}
	r.wantOnlyHot(t, 150, 0.25)
}
