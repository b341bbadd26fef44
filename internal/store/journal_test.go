package store

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/testenv"
)

// seed fills a tag journal with names 1 to count, written one a microsecond up to age ago.
func seed(t *testing.T, s *Store, redis *testenv.Redis, count int, age time.Duration) (journal string, first uint64) {
	const script = `
for i = 1, ARGV[2] do redis.call('ZADD', KEYS[1], string.format('%.0f', ARGV[1] + i), '+' .. i) end
return redis.call('ZADD', KEYS[1], 0, string.format('%.0f 0 %.0f', ARGV[1], ARGV[1] + ARGV[2]))`
	journal = s.Names("c").Tags
	epoch := s.Sequence(journal) - uint64(age.Microseconds()) - uint64(count)
	_, err := redis.Do("EVAL", script, "1", journal, strconv.FormatUint(epoch, 10), strconv.Itoa(count))
	testenv.Check(t, err)
	return journal, epoch + 1
}

func TestATagJournalKeepsItsSurplusForTheGraceAndThenForgetsIt(t *testing.T) {
	t.Parallel()
	const capacity, over = 1000, 100
	s, redis := openReal(t)
	journal, first := seed(t, s, redis, capacity+over, 0)
	visit := func(names ...string) (Page, error) {
		small := exchangeOp(journal, Exchange{Mode: Look, Lookups: []string{"1", "never"}, Names: names}, 0)
		small.args[slices.Index(small.args, strconv.Itoa(TagCapacity))] = strconv.Itoa(capacity)
		op, err := s.DoOne(small)
		testenv.Check(t, err)
		return parsePage(op.values, 2)
	}
	page, err := visit()
	want := Surplus{Oldest: first, Newest: first + over - 1, Since: first + capacity}
	if err != nil || page.Floor != 0 || page.Surplus != want || page.Found[0] != first || page.Found[1] != 0 {
		t.Fatalf("got %+v, %v; want the surplus %+v", page, err, want)
	}

	later := strconv.FormatUint(page.Stamp.Sequence+uint64(TagGrace.Microseconds()), 10)
	_, err = redis.Do("ZPOPMIN", journal)
	testenv.Check(t, err)
	_, err = redis.Do("ZADD", journal, "0", strconv.FormatUint(page.Stamp.Epoch, 10)+" 0 "+later)
	testenv.Check(t, err)
	page, err = visit()
	if err != nil || page.Floor != want.Newest || page.Surplus != (Surplus{}) || page.Found[0] != page.Floor || page.Found[1] != page.Floor {
		t.Fatalf("got %+v, %v; want the floor %d", page, err, want.Newest)
	}

	var flood []string
	for i := range 3 * capacity {
		flood = append(flood, "flood"+strconv.Itoa(i))
	}
	_, err = visit(flood...)
	if members, _ := redis.Do("ZCARD", journal); err != nil || members != strconv.Itoa(capacity+1) {
		t.Errorf("after a flood it has %s members, %v", members, err)
	}
}

func TestATagJournalForgetsWhatNoValueIsOldEnoughToNeed(t *testing.T) {
	t.Parallel()
	const kept, old = 1 << 16, 3000
	s, redis := openReal(t)
	journal, first := seed(t, s, redis, kept+old, time.Hour)
	for _, c := range []struct {
		neededFor time.Duration
		floor     uint64
	}{{0, 0}, {2 * time.Hour, 0}, {time.Minute, first + old - 1}} {
		var page Page
		for range 5 {
			var err error
			page, err = s.Exchange(journal, Exchange{Mode: Look, NeededFor: c.neededFor})
			testenv.Check(t, err)
		}
		if page.Floor != c.floor {
			t.Errorf("needed for %v: the floor is %d, want %d", c.neededFor, page.Floor, c.floor)
		}
	}
}
