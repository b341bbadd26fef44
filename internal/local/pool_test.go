package local

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/tasks"
)

func TestDivide(t *testing.T) {
	for name, c := range map[string]struct {
		claims []claim
		want   []int64
	}{
		"all fit":                          {[]claim{{100, 1}, {3000, 1000}}, []int64{100, 3000}},
		"by activity":                      {[]claim{{9000, 1}, {9000, 3}}, []int64{100 + 750, 100 + 2250}},
		"an idle tier has what is left":    {[]claim{{3200, leastActivity}, {2000, 1e15}}, []int64{1200, 2000}},
		"a small idle tier keeps its part": {[]claim{{60, leastActivity}, {9000, 1e9}}, []int64{60, 3140}},
		"no tiers":                         {},
	} {
		if got := divide(3200, c.claims); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// A limit that came and went would let a scan in without otter's admission policy.
func TestAFullTierThatTakesValuesKeepsItsLimit(t *testing.T) {
	const budget = 10 * steps
	synctest.Test(t, func(t *testing.T) {
		group, tier := tasks.NewGroup(), New[string](budget)
		defer group.Close(time.Second)
		pool := NewPool(budget, mono.NewClock(), group)
		defer pool.Close()
		pool.Add(Member{Tier: tier, Shares: true, Reads: func() uint64 { return 0 }, Dead: func(*cached.Entry, mono.Time) bool { return false }})
		limits := map[int64]bool{}
		for i := range 2 * budget {
			tier.Put(entry(strconv.Itoa(i), strconv.Itoa(i)))
			if synctest.Wait(); i > budget {
				limits[tier.limit()] = true
			}
		}
		if len(limits) != 1 || limits[budget] {
			t.Errorf("the limits were %v", limits)
		}
	})
}

func TestWritesDuringCompactionAreNotUndone(t *testing.T) {
	const entries, kept = 2000, 500
	for range 10 {
		tier := New[string](entries)
		for i := range entries {
			tier.Put(entry(strconv.Itoa(i), strconv.Itoa(i)))
		}
		tier.removeIf(func(e *cached.Entry) bool { i, _ := strconv.Atoi(e.Key.ID); return i >= kept })
		var compacting sync.WaitGroup
		compacting.Go(tier.compact)
		want := map[string]*cached.Entry{}
		for i := range kept {
			switch id := strconv.Itoa(i); i % 3 {
			case 0:
				tier.Remove(id)
				want[id] = nil
			case 1:
				want[id] = entry(id, id)
				tier.Put(want[id])
			default:
				want[id] = tier.Find(id)
			}
		}
		compacting.Wait()
		for id, e := range want {
			if tier.Get(id) != e || tier.Find(id) != e || e != nil && e.Retired() {
				t.Fatalf("%s has %p and %p, want %p", id, tier.Get(id), tier.Find(id), e)
			}
		}
		if slack, _ := tier.slack(); slack != 0 {
			t.Fatalf("%d bytes of slack are left", slack)
		}
	}
}
