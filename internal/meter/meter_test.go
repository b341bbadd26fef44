package meter_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
)

func TestHotKeyIsFoundAmongManyAndThenForgotten(t *testing.T) {
	var (
		reads meter.Counter
		hot   meter.Hot
	)
	start := mono.NewClock().Now()
	for i := range 1_000_000 { // over four seconds, a quarter of them for one key
		key := "hot"
		if i%4 != 0 {
			key = strconv.Itoa(i)
		}
		if reads.Add(1) {
			hot.Sample([]byte(key), start.Add(time.Duration(i)*4*time.Microsecond))
		}
	}
	top := hot.Top(start.Add(4 * time.Second))
	if len(top) != 1 || top[0].Key != "hot" || math.Abs(top[0].Figure/62_500-1) > 0.15 || reads.Sum() != 1_000_000 {
		t.Errorf("after %d reads the hot keys are %v", reads.Sum(), top)
	}
	if top := hot.Top(start.Add(time.Minute)); len(top) != 0 {
		t.Errorf("a minute later they are %v", top)
	}
}

func TestDurationsFallInTheFirstBucketThatHoldsThem(t *testing.T) {
	var h meter.Histogram
	for _, d := range []time.Duration{0, meter.Bound(0), meter.Bound(0) + 1, meter.Bound(3), time.Hour} {
		h.Observe(d)
	}
	if counts, _ := h.Read(); counts != [meter.Buckets + 1]uint64{0: 2, 1: 1, 3: 1, meter.Buckets: 1} {
		t.Fatalf("the counts are %v", counts)
	}
}
