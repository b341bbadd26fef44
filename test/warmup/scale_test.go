package warmup_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestWarmingManyKeysKeepsMemoryFlatAndSpreadsTheirExpiries(t *testing.T) {
	keys, budget := 40_000, int64(256<<10)
	if fleettest.Full() {
		keys, budget = 1_000_000, 32<<20
	}
	site := sites.Standalone(t)
	fleet := site.Fleet(t)
	c := fleettest.Caches(fleet, 1, levee.Options[int64, int64]{
		LoadMany: fleettest.Squares, TTL: 10 * time.Hour, Local: levee.LocalOptions{MaxBytes: budget},
	})[0]

	var heap []int64 // after each tenth
	before, start, opts := testenv.LiveHeap(), time.Now(), unlimited
	opts.Progress = func(r levee.WarmResult) {
		if r.Keys%(keys/10) == 0 {
			heap = append(heap, testenv.LiveHeap()-before)
		}
	}
	if got, err := c.Warm(t.Context(), fleettest.Sequence(0, int64(keys)), opts); got.Loaded != keys || err != nil {
		t.Fatalf("got %+v, %v", got, err)
	}
	t.Logf("%d keys in %v; bytes of live heap after each tenth: %v", keys, time.Since(start), heap)
	// Whatever was kept of each key would take more than this.
	if grown := slices.Min(heap[8:]) - slices.Max(heap[3:5]); grown > int64(keys)/2*32 {
		t.Errorf("the heap grew by %d bytes over the second half", grown)
	}

	const sampled = `local left = {}
		for id = 0, ARGV[2] - 1, ARGV[2] / 4000 do left[#left + 1] = redis.call('PTTL', ARGV[1] .. id) end
		return left`
	var counts [10]int // in each tenth of the last two hours
	for _, reply := range site.DoAll(t, "EVAL", sampled, "0", fleet.Options.Prefix+":row:", strconv.Itoa(keys)) {
		ms, _ := strconv.Atoi(reply)
		early := 10*time.Hour - time.Duration(ms)*time.Millisecond
		if early < 0 || early > 2*time.Hour+time.Since(start)+time.Second {
			t.Fatalf("a key expires %v before its TTL", early)
		}
		counts[min(9, early/(12*time.Minute))]++
	}
	t.Logf("expiries of 4,000 keys in each tenth of the jitter: %v", counts)
	if slices.Min(counts[:]) < 280 || slices.Max(counts[:]) > 520 {
		t.Error("want about 400 in each")
	}
}
