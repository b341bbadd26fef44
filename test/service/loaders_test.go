package service_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveetest"
)

type traceKey struct{}

// A request is a context that its server uses again, as Fiber's is.
type request struct {
	context.Context
	trace string
}

func (r *request) Value(key any) any {
	if key == (traceKey{}) {
		return r.trace
	}
	return r.Context.Value(key)
}

// copyTrace returns a context that has ended, which the loader must not notice.
func copyTrace(caller context.Context) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), traceKey{}, caller.Value(traceKey{})))
	cancel()
	return ctx
}

// traces notes the trace of each load. Loads of the id fail.
func traces(origin *fleettest.Origin, bad int64) (seen func() string) {
	var (
		mu  sync.Mutex
		all []string
	)
	origin.SetHook(func(ctx context.Context, ids []int64) error {
		mu.Lock()
		all = append(all, fmt.Sprint(ctx.Value(traceKey{})))
		mu.Unlock()
		if slices.Contains(ids, bad) {
			return errors.New("bad key")
		}
		derived, cancel := context.WithCancel(ctx)
		defer cancel()
		return errors.Join(fleettest.Delay(time.Millisecond)(derived, ids), context.Cause(ctx))
	})
	return func() string {
		time.Sleep(time.Second)
		mu.Lock()
		defer mu.Unlock()
		seen := fmt.Sprint(slices.Compact(all))
		all = nil
		return seen
	}
}

func TestALoaderHasTheValuesOfWhoeverStartedIt(t *testing.T) {
	inBubble(t, levee.ClientOptions{MaxLoads: 1}, func(t *testing.T, client *leveetest.Client) {
		origin := fleettest.NewOrigin(9)
		seen := traces(origin, -1)
		c := fleettest.Cache(t, client.Client, "row", options{LoadMany: origin.LoadMany, LoadContext: copyTrace, OnExpiry: levee.RefreshInBackground})
		r := &request{t.Context(), "miss"}
		serves(r, t, c, fleettest.RowOf(1, 1))
		equal(t, "a miss", seen(), "[miss]")

		time.Sleep(time.Hour)
		r.trace = "refresh"
		serves(r, t, c, fleettest.RowOf(1, 1))
		r.trace = "warm"
		equal(t, "a refresh", seen(), "[refresh]")

		_, err := c.Warm(r, fleettest.Stream(2), levee.WarmOptions{})
		equal(t, fmt.Sprint("a warm-up, with the error ", err), seen(), "[warm]")

		for id := int64(3); id <= 5; id++ {
			go func() { _, _ = c.Get(&request{t.Context(), fmt.Sprint(id)}, id) }()
			synctest.Wait()
		}
		equal(t, "a load, and a batch behind it", seen(), "[3 4]")

		client.SetBypass(true)
		r.trace = "bypass"
		serves(r, t, c, fleettest.RowOf(1, 1))
		equal(t, "a bypass", seen(), "[bypass]")
	})
}

func TestARefreshThatIsRepeatedAfterItsBatchFailedKeepsItsValues(t *testing.T) {
	inBubble(t, levee.ClientOptions{MaxLoads: 1}, func(t *testing.T, client *leveetest.Client) {
		origin, ids := fleettest.NewOrigin(4), fleettest.SequenceIDs(0, 4)
		c := fleettest.Cache(t, client.Client, "row", options{LoadMany: origin.LoadMany, LoadContext: copyTrace, OnExpiry: levee.RefreshInBackground})
		stored(t, c, ids...)
		time.Sleep(time.Hour)
		seen := traces(origin, 3)
		_, err := c.GetMany(&request{t.Context(), "a"}, ids)
		equal(t, fmt.Sprint("traces, with the error ", err), seen(), "[a]")
		equal(t, "the bad key was in a batch, and then alone", origin.Loads(3) > 2, true)
	})
}

var errNoUser = errors.New("no such user")

func TestEveryReadReturnsExactlyNotFoundError(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		origin, ctx := fleettest.NewOrigin(3), t.Context()
		c := fleettest.Cache(t, site.Fleet(t).Client(), "row", options{
			NotFoundError: errNoUser, Bloom: levee.BloomOptions[int64]{Keys: origin.Keys, ChecksPerSecond: levee.Off},
			Load: func(ctx context.Context, id int64) (row, error) {
				if id == 2 {
					return row{}, fmt.Errorf("row 2: %w", errNoUser)
				}
				return origin.Load(ctx, id)
			},
		})
		fleettest.AwaitFilter(t, c)
		for _, id := range []int64{2, 99} { // the filter rejects the second
			_, err := c.Get(ctx, id)
			equal(t, "Get", err, errNoUser)
			_, err = c.Lookup(ctx, id)
			equal(t, "Lookup", err, errNoUser)
			_, err = c.GetCached(ctx, id)
			equal(t, "GetCached", err, errNoUser)
		}
		rows, err := c.GetMany(ctx, []int64{1, 2, 99})
		equal(t, fmt.Sprint("GetMany's rows, with the error ", err), len(rows) == 1 && err == nil, true)
		result, err := c.Warm(ctx, fleettest.Stream(0, 2), levee.WarmOptions{})
		equal(t, fmt.Sprint("Warm, with the error ", err), result, levee.WarmResult{Keys: 2, Loaded: 1, Absent: 1})
		equal(t, "errors", c.Stats().Errors+c.Stats().LoadErrors, 0)
	})
}

func TestAbsencePassesThroughNestedLoadersAndAFailureDoesNot(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		origin, ctx := fleettest.NewOrigin(0), t.Context()
		users := fleettest.Cache(t, client.Client, "user", options{LoadMany: origin.LoadMany, NotFoundError: errNoUser})
		profiles := fleettest.Cache(t, client.Client, "profile", options{Load: users.Get, NotFoundError: sql.ErrNoRows})
		_, err := profiles.Get(ctx, 1)
		equal(t, "an absent user's profile", err, sql.ErrNoRows)

		for id, cause := range map[int64]error{2: errNoUser, 3: sql.ErrNoRows} {
			origin.SetHook(func(context.Context, []int64) error { return cause })
			_, userErr := users.Get(ctx, id)
			_, profileErr := profiles.Get(ctx, id)
			if userErr == nil || profileErr == nil || errors.Is(userErr, errNoUser) || errors.Is(profileErr, sql.ErrNoRows) {
				t.Errorf("a failure of LoadMany gave %v and %v", userErr, profileErr)
			}
		}
	})
}

func TestExpiryModeReadsAndWritesAsText(t *testing.T) {
	for text, want := range map[string]levee.ExpiryMode{
		`"wait"`: levee.Wait, `""`: levee.Wait, `"refresh-inline"`: levee.RefreshInline, `"RefreshInBackground"`: levee.RefreshInBackground,
		`"REFRESH_INLINE"`: levee.RefreshInline, `2`: levee.RefreshInBackground, `null`: 7,
	} {
		mode := levee.ExpiryMode(7)
		testenv.Check(t, json.Unmarshal([]byte(text), &mode))
		equal(t, text, mode, want)
	}
	text, err := json.Marshal([]levee.ExpiryMode{levee.Wait, levee.RefreshInline, levee.RefreshInBackground})
	equal(t, fmt.Sprint("JSON, with the error ", err), string(text), `["wait","refresh-inline","refresh-in-background"]`)
	equal(t, "a misspelling", fmt.Sprint(new(levee.ExpiryMode).UnmarshalText([]byte("refresh"))),
		`levee: ExpiryMode: "refresh" is none of wait, refresh-inline, refresh-in-background`)
	if text, err := levee.ExpiryMode(3).MarshalText(); err == nil {
		t.Errorf("a number that is no mode gave %q", text)
	}
}
