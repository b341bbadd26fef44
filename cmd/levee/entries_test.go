package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/testenv"
)

// A service caches the revision of each row. Negative ids have no row.
type service struct {
	*levee.Cache[int, int64]
	t           *testing.T
	url, prefix string
	revision    atomic.Int64
	// held is told when the load of id 0 begins, and told again lets it end.
	held chan struct{}
}

func newService(t *testing.T, url string) *service {
	s := &service{t: t, url: url, prefix: rand.Text(), held: make(chan struct{})}
	client, err := levee.Open(url, levee.ClientOptions{Prefix: s.prefix, RedisTimeout: time.Minute})
	testenv.Check(t, err)
	t.Cleanup(func() { client.Close() })
	s.Cache, err = levee.New(client, "product", levee.Options[int, int64]{
		TTL: time.Hour, StaleIfError: time.Hour, LoadTimeout: time.Minute, KeyLoadsPerSecond: levee.Off,
		Local: levee.LocalOptions{MaxAge: time.Hour},
		Tags:  func(id int, _ int64) []string { return []string{fmt.Sprint("parity,", id%2)} },
		Load: func(_ context.Context, id int) (int64, error) {
			if id == 0 {
				s.held <- struct{}{}
				<-s.held
			}
			if id < 0 {
				return 0, levee.ErrNotFound
			}
			return s.revision.Load(), nil
		},
	})
	testenv.Check(t, err)
	return s
}

func (s *service) execute(input, command string, args ...string) outcome {
	return execute(s.t, input, slices.Concat([]string{command, "product", "--redis", s.url, "--prefix", s.prefix}, args)...)
}

// await waits until ids 1 to 4 have these revisions.
func (s *service) await(want ...int64) {
	s.t.Helper()
	got := make([]int64, len(want))
	fleettest.Eventually(s.t, fmt.Sprint("the revisions are ", want), func() bool {
		for i := range got {
			var err error
			got[i], err = s.Get(s.t.Context(), i+1)
			testenv.Check(s.t, err)
			_, _ = s.GetCached(s.t.Context(), i+1) // which waits until the value is in Redis
		}
		return slices.Equal(got, want)
	})
}

func TestInvalidateReachesTheLocalTierOfARunningService(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		s := newService(t, site.URL)
		s.await(0, 0, 0, 0)
		s.revision.Add(1)
		s.execute("", "invalidate", "1").expect(exitOK, "1 key of")
		s.await(1, 0, 0, 0)
		s.revision.Add(1)
		s.execute("\ufeff2\r\n\r\n"+strings.Repeat("77\r\n", invalidateBatch)+"3", "invalidate").expect(exitOK, "1,002 keys")
		s.await(1, 2, 2, 0)
		s.revision.Add(1)
		s.execute("", "invalidate", "--tag", "parity,0").expect(exitOK, "1 tag of")
		s.await(1, 3, 2, 3)
		s.revision.Add(1)
		if done := decode[invalidated](s.execute("", "invalidate", "--all", "--json").expect(exitOK)); !done.All {
			t.Errorf("got %+v", done)
		}
		s.await(4, 4, 4, 4)
	})
}

func TestInvalidateSaysHowFarItGotInABadList(t *testing.T) {
	s := newService(t, sites.Redis(t).URL())
	s.await(0, 0)
	s.execute("\n", "invalidate").expect(exitOK, "held no keys")
	s.execute("1\n\xff\n2\n", "invalidate").expect(exitFailure, "after 1 confirmed key", "line 2")
	s.execute("", "inspect", "1").expect(exitNotCached)
	s.execute("", "inspect", "2").expect(exitOK)
}

func TestUnconfirmedInvalidationIsAFailure(t *testing.T) {
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	s := newService(t, redis.URL())
	s.await(0)
	_, err := redis.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	testenv.Check(t, err)
	for _, what := range []string{"1", "--tag=a", "--all"} {
		s.execute("", "invalidate", what).expect(exitFailure, "not confirmed")
	}
	execute(t, "", "invalidate", "product", "1", "--redis", "redis://"+hangUpAddr(t)).expect(exitFailure, "cannot connect")
}

func TestInspectTellsEachState(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		s := newService(t, site.URL)
		look := func(key string, code int, want state) inspection {
			t.Helper()
			s.execute("", "inspect", "--", key).expect(code, "state      "+string(want))
			return decode[inspection](s.execute("", "inspect", "--json", "--", key).expect(code))
		}
		s.await(0, 0)
		found := look("1", exitOK, fresh)
		if v := found.Values[0]; v.Age < 0 || *v.FreshFor+v.Age > 3601 || *v.FreshFor+v.Age < 2879 || found.Bytes <= v.Bytes || found.Lease != nil {
			t.Errorf("got %+v, fresh for %v", found, *v.FreshFor)
		}
		look("9", exitNotCached, missing)
		if _, err := s.Get(t.Context(), -1); !errors.Is(err, levee.ErrNotFound) {
			t.Fatal(err)
		}
		fleettest.AwaitStored(t, s.Cache, -1)
		look("-1", exitOK, absent)
		s.execute("", "invalidate", "--soft", "--", "-1").expect(exitOK, "stale")
		look("-1", exitNotCached, lapsed)

		var reading sync.WaitGroup
		reading.Go(func() { _, _ = s.Get(t.Context(), 0) })
		<-s.held
		if look("0", exitNotCached, loading).Lease == nil {
			t.Error("no lease is shown")
		}
		s.held <- struct{}{}
		reading.Wait()

		s.execute("", "invalidate", "--soft", "2").expect(exitOK, "stale")
		look("2", exitOK, expired)
		testenv.Check(t, s.InvalidateTags(t.Context(), "other"))
		if tags := look("1", exitOK, fresh).Values[0].Tags; !slices.Equal(tags, []string{"other"}) {
			t.Errorf("tags %q", tags)
		}
		testenv.Check(t, s.Clear(t.Context()))
		look("1", exitNotCached, cleared)
	})
}

func TestInspectOfAnUnknownCacheWarnsAndLeavesNothing(t *testing.T) {
	redis, prefix := sites.Redis(t), rand.Text()
	_, err := redis.Do("SET", prefix+":prodcut:1", "foreign")
	testenv.Check(t, err)
	args := []string{"inspect", "--redis", redis.URL(), "--prefix", prefix, "prodcut"}
	execute(t, "", append(args, "1")...).expect(exitNotCached, "knows no cache", "unreadable")
	execute(t, "", append(args, "\x1b[2J")...).expect(exitNotCached, `\x1b[2J`)
	if keys, err := redis.List("KEYS", prefix+"*"); err != nil || len(keys) != 1 {
		t.Errorf("keys %q, %v", keys, err)
	}
}

func TestTheCopiesOfAnEpochAndTheStampsAreNeitherCachesNorEntries(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		s := newService(t, site.URL)
		s.await(0)
		var copies []string
		fleettest.Eventually(t, "Redis has both", func() bool {
			copies = site.DoAll(t, "KEYS", s.prefix+":product#epoch*")
			return len(copies) > 0 && len(site.DoAll(t, "KEYS", s.prefix+":#stamp*")) > 0
		})
		listed := decode[cacheNames](execute(t, "", "caches", "--json", "--redis", s.url, "--prefix", s.prefix).expect(exitOK))
		if !slices.Equal(listed.Caches, []string{"product"}) {
			t.Errorf("got %q", listed.Caches)
		}
		for _, key := range copies {
			s.execute("", "inspect", strings.TrimPrefix(key, s.prefix+":product")).expect(exitNotCached, "state      "+string(missing))
		}
	})
}

func TestAValueFromAReplicaLapsesAtItsTime(t *testing.T) {
	v := store.Value{Flags: store.Provisional, FreshUntil: 2}
	for now, want := range map[mono.Time]state{1: fresh, 2: lapsed} {
		if got := describe(v, tagWrites{}, now).State; got != want {
			t.Errorf("at %d it is %s, want %s", now, got, want)
		}
	}
}
