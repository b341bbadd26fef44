package leveetest_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/leveetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type options = levee.Options[int64, fleettest.Row]

type rig struct {
	*testing.T
	client *leveetest.Client
	origin *fleettest.Origin
	cache  *levee.Cache[int64, fleettest.Row]
}

// inBubble runs a test on a cache of ten rows, with a TTL of an hour.
func inBubble(t *testing.T, opts options, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{T: t, client: leveetest.New(t, levee.ClientOptions{}), origin: fleettest.NewOrigin(10)}
		opts.Load = r.origin.Load
		r.cache = fleettest.Cache(t, r.client.Client, "row", opts)
		test(r)
	})
}

func (r rig) wantRow(id, version int64, source levee.Source) {
	r.Helper()
	if e, err := r.cache.Lookup(r.Context(), id); err != nil || e.Value.Version != version || e.Source != source {
		r.Errorf("row %d: got %+v, %v; want version %d from %v", id, e, err, version, source)
	}
}

func TestExamples(outer *testing.T) {
	for _, example := range []func(){ExampleNew, ExampleClient_SetOutage, ExampleClient_SetOverload} {
		outer.Run("", func(inner *testing.T) {
			t = inner
			example()
		})
	}
}

func TestValuesExpireByTheBubblesClock(t *testing.T) {
	inBubble(t, options{Jitter: levee.Off, RefreshAhead: levee.Off}, func(r rig) {
		r.wantRow(1, 1, levee.SourceOrigin)
		r.origin.Write(1)
		time.Sleep(time.Hour - time.Millisecond)
		r.wantRow(1, 1, levee.SourceLocal)
		time.Sleep(time.Millisecond)
		r.wantRow(1, 2, levee.SourceOrigin)
	})
}

func TestACrowdSharesOneSlowLoad(t *testing.T) {
	inBubble(t, options{}, func(r rig) {
		r.origin.SetHook(fleettest.Delay(5 * time.Second))
		var crowd sync.WaitGroup
		for range 100 {
			crowd.Go(func() { r.wantRow(1, 1, levee.SourceOrigin) })
		}
		crowd.Wait()
		if calls := r.origin.Calls(); calls != 1 {
			r.Errorf("%d loads, want 1", calls)
		}
	})
}

func TestWaitSeesABackgroundRefreshThrough(t *testing.T) {
	inBubble(t, options{OnExpiry: levee.RefreshInBackground}, func(r rig) {
		r.wantRow(1, 1, levee.SourceOrigin)
		r.origin.Write(1)
		time.Sleep(time.Hour)
		r.wantRow(1, 1, levee.SourceLocal)
		synctest.Wait()
		r.wantRow(1, 2, levee.SourceLocal)
	})
}

func TestBloomFilterIsBuiltInABubble(t *testing.T) {
	origin := fleettest.NewOrigin(10)
	inBubble(t, options{Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off}}, func(r rig) {
		synctest.Wait()
		if _, err := r.cache.Get(r.Context(), 99); !errors.Is(err, levee.ErrNotFound) || r.origin.Calls() != 0 {
			r.Errorf("got %v after %d loads, want a rejection", err, r.origin.Calls())
		}
	})
}

func TestWritesInAnOutageTakeEffectAndAreReplayed(t *testing.T) {
	for name, write := range map[string]func(rig, fleettest.Row) error{
		"Invalidate":     func(r rig, row fleettest.Row) error { return r.cache.Invalidate(r.Context(), row.ID) },
		"MarkStale":      func(r rig, row fleettest.Row) error { return r.cache.MarkStale(r.Context(), row.ID) },
		"Set":            func(r rig, row fleettest.Row) error { return r.cache.Set(r.Context(), row.ID, row) },
		"InvalidateTags": func(r rig, _ fleettest.Row) error { return r.cache.InvalidateTags(r.Context(), "all") },
		"Clear":          func(r rig, _ fleettest.Row) error { return r.cache.Clear(r.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, options{Tags: func(int64, fleettest.Row) []string { return []string{"all"} }}, func(r rig) {
				r.wantRow(1, 1, levee.SourceOrigin)
				r.client.SetOutage(true)
				if err := write(r, r.origin.Write(1)); !errors.Is(err, levee.ErrUnconfirmed) {
					r.Errorf("got %v, want ErrUnconfirmed", err)
				}
				if row, err := r.cache.Get(r.Context(), 1); err != nil || row.Version != 2 {
					r.Errorf("got %+v, %v; want version 2", row, err)
				}
				time.Sleep(time.Minute)
				if s := r.client.Stats(); !s.Degraded || s.PendingReplays != 1 {
					r.Errorf("in the outage: Degraded %v, PendingReplays %d", s.Degraded, s.PendingReplays)
				}
				r.client.SetOutage(false)
				time.Sleep(100 * time.Millisecond)
				if s := r.client.Stats(); s.Degraded || s.PendingReplays != 0 {
					r.Errorf("after it: Degraded %v, PendingReplays %d", s.Degraded, s.PendingReplays)
				}
				if err := write(r, r.origin.Write(1)); err != nil {
					r.Error(err)
				}
			})
		})
	}
}

func TestCloseReportsWhatAnOutageLeft(t *testing.T) {
	inBubble(t, options{}, func(r rig) {
		r.client.SetOutage(true)
		_ = r.cache.Invalidate(r.Context(), 1)
		if err := r.client.Close(); !errors.Is(err, levee.ErrUnconfirmed) {
			r.Errorf("got %v, want ErrUnconfirmed", err)
		}
	})
}

func TestOverloadShedsOnlyWhatHasNoValueToServe(t *testing.T) {
	inBubble(t, options{StaleIfError: time.Hour}, func(r rig) {
		r.wantRow(1, 1, levee.SourceOrigin)
		time.Sleep(time.Hour)
		r.wantRow(2, 1, levee.SourceOrigin)

		r.client.SetOverload(true)
		r.wantRow(2, 1, levee.SourceLocal)
		if e, err := r.cache.Lookup(r.Context(), 1); err != nil || !e.Stale {
			r.Errorf("got %+v, %v; want a stale value", e, err)
		}
		if _, err := r.cache.Get(r.Context(), 3); !errors.Is(err, levee.ErrOverloaded) {
			r.Errorf("got %v, want ErrOverloaded", err)
		}
		if s := r.cache.Stats(); s.Shed != 1 || s.Loads != 2 {
			r.Errorf("%d shed and %d loads, want 1 and 2", s.Shed, s.Loads)
		}
		r.client.SetOverload(false)
		r.wantRow(3, 1, levee.SourceOrigin)
	})
}

// A witness keeps what would have gone to a test's log.
type witness struct {
	testing.TB
	strings.Builder
}

func (w *witness) Output() io.Writer { return w }

func (w *witness) Fatal(args ...any) {
	fmt.Fprint(w, args...)
	runtime.Goexit()
}

func TestBadOptionsEndTheTestAndNameTheField(t *testing.T) {
	w := &witness{TB: t}
	var test sync.WaitGroup
	test.Go(func() { leveetest.New(w, levee.ClientOptions{MaxLoads: -7}) })
	test.Wait()
	if !strings.Contains(w.String(), "MaxLoads") {
		t.Errorf("the test was told %q", w.String())
	}
}
