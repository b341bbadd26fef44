package meter_test

import (
	"testing"
	"time"

	"github.com/leveecache/levee/internal/meter"
)

func TestDurationsFallInTheFirstBucketThatHoldsThem(t *testing.T) {
	var h meter.Histogram
	for _, d := range []time.Duration{0, meter.Bound(0), meter.Bound(0) + 1, meter.Bound(3), time.Hour} {
		h.Observe(d)
	}
	if counts, _ := h.Read(); counts != [meter.Buckets + 1]uint64{0: 2, 1: 1, 3: 1, meter.Buckets: 1} {
		t.Fatalf("the counts are %v", counts)
	}
}
