package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// A keyError is the origin's error for a call, and quotes a key as databases do.
type keyError struct {
	id    int64
	cause error
}

func (e keyError) Error() string { return fmt.Sprintf("key <%d>: %v", e.id, e.cause) }
func (e keyError) Unwrap() error { return e.cause }

var errMalformed = errors.New("malformed")

// refuseNegative is an origin that fails each call with a negative key in it.
func refuseNegative(ctx context.Context, ids []int64) error {
	err := fleettest.Delay(2*time.Millisecond)(ctx, ids)
	for _, id := range ids {
		if id < 0 {
			return keyError{id, errMalformed}
		}
	}
	return err
}

var quotedKey = regexp.MustCompile(`<(-?\d+)>`)

// checkOwnError fails the test if err shows or wraps the error of another key.
func checkOwnError(t *testing.T, id int64, err error) {
	t.Helper()
	for _, quoted := range quotedKey.FindAllStringSubmatch(fmt.Sprint(err), -1) {
		if quoted[1] != strconv.FormatInt(id, 10) {
			t.Errorf("key %d got the error of another: %v", id, err)
		}
	}
	if wrapped, ok := errors.AsType[keyError](err); ok && wrapped.id != id {
		t.Errorf("the error of key %d wraps that of key %d", id, wrapped.id)
	}
}

// A mixedLoad reads keys that are all new, some of them bad.
type mixedLoad struct {
	*testing.T
	origin *fleettest.Origin
	caches []*cache
	lastID atomic.Int64
}

const mixedRows = 20_000

// eachLoader runs a test with each kind of loader, on n instances.
func eachLoader(t *testing.T, n int, url func(*testing.T) string, test func(*mixedLoad)) {
	t.Parallel()
	for _, loader := range []string{"Load", "LoadMany"} {
		start := func(t *testing.T, url string) {
			m := &mixedLoad{T: t, origin: fleettest.NewOrigin(mixedRows)}
			m.origin.SetHook(refuseNegative)
			opts := options{Load: m.origin.Load}
			if loader == "LoadMany" {
				opts = options{LoadMany: m.origin.LoadMany}
			}
			m.caches = fleettest.Caches(fleettest.New(t, url, levee.ClientOptions{QueueTimeout: fleettest.Patience}), n, opts)
			test(m)
		}
		t.Run(loader+",memory", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { start(t, "memory://") }) })
		if url != nil {
			t.Run(loader+",redis", func(t *testing.T) { start(t, url(t)) })
		}
	}
}

func ownRedis(t *testing.T) string { return testenv.NewRedis(t, testenv.RedisOptions{}).URL() }

func (m *mixedLoad) key(bad bool) int64 {
	if id := m.lastID.Add(1); !bad {
		return id
	}
	return -m.lastID.Add(1)
}

func (m *mixedLoad) check(id int64, row fleettest.Row, err error) {
	if id > 0 && (err != nil || row.ID != id) || id < 0 && !errors.Is(err, keyError{id, errMalformed}) {
		m.Errorf("key %d: got %+v, %v", id, row, err)
	}
	checkOwnError(m.T, id, err)
}

func (m *mixedLoad) get(i int, bad bool) {
	id := m.key(bad)
	row, err := m.caches[i%len(m.caches)].Get(m.Context(), id)
	m.check(id, row, err)
}

// picks returns n choices, of which the given share are true, the same each time.
func picks(n int, share float64) []bool {
	bad := make([]bool, n)
	for _, i := range rand.New(rand.NewPCG(1, uint64(n))).Perm(n)[:int(float64(n)*share)] {
		bad[i] = true
	}
	return bad
}

func TestABurstWithBadKeysFailsOnlyThose(t *testing.T) {
	eachLoader(t, 1, ownRedis, func(m *mixedLoad) {
		for _, share := range []float64{0.05, 0.02, 0.5, 0.95} {
			var burst sync.WaitGroup
			for _, bad := range picks(100, share) {
				burst.Go(func() { m.get(0, bad) })
			}
			burst.Wait()
		}
	})
}

func TestTheFirstGetManyOfACacheFailsOnlyItsBadKeys(t *testing.T) {
	eachLoader(t, 1, ownRedis, func(m *mixedLoad) {
		var ids []int64
		for _, bad := range picks(500, 0.05) {
			ids = append(ids, m.key(bad))
		}
		rows, err := m.caches[0].GetMany(m.Context(), ids)
		failed, _ := errors.AsType[*levee.BatchError[int64]](err)
		if failed == nil {
			m.Fatalf("got %v", err)
		}
		for _, id := range ids {
			m.check(id, rows[id], failed.Errors[id])
		}
	})
}

func TestASteadyFloodWithBadKeysFailsOnlyThose(t *testing.T) {
	eachLoader(t, instances, ownRedis, func(m *mixedLoad) {
		bad := picks(2000, 0.05)
		offer(2000, upTo(len(bad)), func(i int) { m.get(i, bad[i]) })
	})
}

func TestAFloodOfBadKeysLocksOutNoValidRead(t *testing.T) {
	eachLoader(t, 1, nil, func(m *mixedLoad) {
		for _, rate := range []int{100, 2000} {
			bad := picks(3000, 0.95)
			offer(rate, upTo(len(bad)), func(i int) { m.get(i, bad[i]) })
		}
	})
}

func TestTheFirstValidReadClosesABreakerThatMalformedKeysHaveOpened(t *testing.T) {
	eachLoader(t, 1, nil, func(m *mixedLoad) {
		c := m.caches[0]
		offer(100, upTo(210), func(int) { _ = errOf(c.Get(m.Context(), m.key(true))) })
		if !c.Stats().BreakerOpen {
			m.Fatal("with no good key known, the breaker did not open")
		}
		m.get(0, false)
		bad := picks(400, 0.9)
		offer(100, upTo(len(bad)), func(i int) { m.get(0, bad[i]) })
	})
}

func TestAGoodKeyThatTurnsBadLocksOutNoValidRead(t *testing.T) {
	eachLoader(t, 1, nil, func(m *mixedLoad) {
		for range 2 {
			m.get(0, false)
			time.Sleep(time.Second)
		}
		latest := m.lastID.Load()
		m.origin.SetHook(func(ctx context.Context, ids []int64) error {
			if ids[0] == latest {
				return keyError{latest, errMalformed}
			}
			return refuseNegative(ctx, ids)
		})
		offer(100, upTo(501), func(i int) { m.get(0, i < 500) })
	})
}

func TestAnOriginThatFailsEverythingIsLeftAloneAndQuotesNoOtherKey(t *testing.T) {
	eachLoader(t, instances, nil, func(m *mixedLoad) {
		offer(10, upTo(4*instances), func(i int) { m.get(i, false) })
		m.origin.SetHook(func(_ context.Context, ids []int64) error { return keyError{ids[0], errOrigin} })
		for second := range 5 {
			before := m.origin.Calls()
			offer(failureRate, upTo(failureRate), func(i int) {
				id := rand.Int64N(mixedRows/2) + mixedRows/2
				err := errOf(m.caches[i%instances].Get(m.Context(), id))
				if checkOwnError(m.T, id, err); !errors.Is(err, errOrigin) {
					m.Errorf("got %v, want the origin's error", err)
				}
			})
			if calls := m.origin.Calls() - before; second > 0 && calls > 20 {
				m.Errorf("%d loader calls in second %d, want at most 20", calls, second+1)
			}
		}

		// Only bad keys come while the origin returns, and yet that is noticed.
		m.origin.SetHook(refuseNegative)
		offer(100, upTo(500), func(i int) { _ = errOf(m.caches[i%instances].Get(m.Context(), m.key(true))) })
		for _, c := range m.caches {
			if c.Stats().BreakerOpen {
				m.Error("the breaker is still open after 5 s")
			}
		}
	})
}
