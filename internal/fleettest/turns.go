package fleettest

import (
	"slices"
	"testing"
	"time"
)

// TimeInTurns times calls in short alternating batches, and reports the median
// of each as the metric "NAME-ns". Whatever else the machine does then hits all
// of them alike, so that their ratios hold. A call gets its own count so far.
func TimeInTurns(b *testing.B, calls map[string]func(n int64)) {
	const batch = 4096
	times := map[string][]time.Duration{}
	for first := int64(0); b.Loop(); first += batch {
		for name, call := range calls {
			start := time.Now()
			for n := range int64(batch) {
				call(first + n)
			}
			times[name] = append(times[name], time.Since(start))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range times {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2])/batch, name+"-ns")
	}
}
