package faults

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

const (
	massKeys = 20_000
	// The time over which they expire is counted in this many parts.
	parts = 5
)

// wantEven allows each part 10% more or less than its share, which is seven
// standard deviations.
func wantEven(t *testing.T, expired []int) {
	t.Helper()
	t.Log("expired in each part:", expired)
	if share := massKeys / parts; slices.Min(expired) < share*9/10 || slices.Max(expired) > share*11/10 {
		t.Errorf("%v keys expired in each part, want about %d", expired, share)
	}
}

func TestKeysLoadedTogetherExpireEvenlyInRedis(t *testing.T) {
	t.Parallel()
	const ttl = 100 * time.Hour // so that the time the test takes does not count
	redis, origin := testenv.NewRedis(t, testenv.RedisOptions{}), fleettest.NewOrigin(massKeys)
	fleet := fleettest.New(t, redis.URL(), levee.ClientOptions{QueueTimeout: fleettest.Patience})
	for i, c := range fleettest.Caches(fleet, instances, options{LoadMany: origin.LoadMany, TTL: ttl}) {
		own := ids(i*massKeys/instances, massKeys/instances)
		testenv.Check(t, errOf(c.GetMany(t.Context(), own)))
		fleettest.AwaitStored(t, c, own...)
	}

	const script = "local t = redis.call('KEYS', ARGV[1]) for i, key in ipairs(t) do t[i] = redis.call('TTL', key) end return t"
	lives, err := redis.List("EVAL", script, "0", fleet.Options.Prefix+":row:*")
	testenv.Check(t, err)
	if len(lives) != massKeys {
		t.Fatalf("Redis has %d entries, want %d", len(lives), massKeys)
	}
	expired := make([]int, parts)
	for _, life := range lives {
		seconds, err := strconv.Atoi(life)
		testenv.Check(t, err)
		early := ttl - time.Duration(seconds)*time.Second
		if early < 0 || early > ttl/5+5*time.Minute {
			t.Fatalf("an entry expires %v before its TTL, outside the last fifth", early)
		}
		expired[min(early/(ttl/5/parts), parts-1)]++
	}
	wantEven(t, expired)
}

// expiries counts the keys that leave the local tier in each part of the time
// from first to last. None may leave before, or stay after.
func expiries(t *testing.T, c *cache, first, last time.Time) (expired []int) {
	left := ids(0, massKeys)
	gone := func(at time.Time) int {
		time.Sleep(time.Until(at))
		before := len(left)
		left = slices.DeleteFunc(left, func(id int64) bool { return errOf(c.GetCached(t.Context(), id)) != nil })
		return before - len(left)
	}
	if early := gone(first); early > 0 {
		t.Errorf("%d keys expired early", early)
	}
	for i := range parts {
		expired = append(expired, gone(first.Add(last.Sub(first)*time.Duration(i+1)/parts)))
	}
	if len(left) > 0 {
		t.Errorf("%d keys outlived their time", len(left))
	}
	return expired
}

func TestKeysLoadedTogetherExpireEvenlyInTheLocalTier(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const ttl = 100 * time.Hour
		_, c := alone(t, levee.ClientOptions{}, options{LoadMany: fleettest.NewOrigin(massKeys).LoadMany, TTL: ttl, RefreshAhead: levee.Off})
		start := time.Now()
		testenv.Check(t, errOf(c.GetMany(t.Context(), ids(0, massKeys))))
		wantEven(t, expiries(t, c, start.Add(ttl*4/5), time.Now().Add(ttl)))
	})
}

func TestAnOutageDoesNotEmptyTheLocalTierAtOnce(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bridge) {
		const maxAge = 10 * time.Second // the default
		opts := options{LoadMany: fleettest.NewOrigin(massKeys).LoadMany, RefreshAhead: levee.Off}
		testenv.Check(t, errOf(b.cache(t, opts).GetMany(t.Context(), ids(0, massKeys))))

		// An instance checks its mirror of the tags at the start and then once a
		// second, and trusts nothing for longer than MaxAge past the latest check.
		c, checked := b.cache(t, opts), time.Now()
		testenv.Check(t, errOf(c.GetMany(t.Context(), ids(0, 100)))) // reads that are likely to miss check it too
		time.Sleep(900 * time.Millisecond)
		testenv.Check(t, errOf(c.GetMany(t.Context(), ids(0, massKeys))))
		b.setDelay(time.Hour)
		wantEven(t, expiries(t, c, checked.Add(maxAge*4/5), checked.Add(maxAge)))
	})
}
