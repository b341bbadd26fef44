package store

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/limit"
	"github.com/leveecache/levee/internal/testenv"
)

func exchangeAt(t *testing.T, s *Store, r limit.Report, now time.Duration) limit.Answer {
	op, err := s.DoOne(Op{kind: kindLimit, key: s.Prefix + ":#limit", args: r.Encode(now)})
	testenv.Check(t, err)
	answer, err := limit.DecodeAnswer(op.values)
	testenv.Check(t, err)
	return answer
}

func TestTheLimitsScriptAnswersAsTheLedgerDoes(t *testing.T) {
	t.Parallel()
	s, _ := openReal(t)
	random, now := rand.New(rand.NewPCG(1, 1)), 1_800_000_000*time.Second
	micros := func(most time.Duration) time.Duration {
		return time.Duration(random.Int64N(most.Microseconds())) * time.Microsecond
	}
	var ledger limit.Ledger
	var latest [5]limit.Answer
	for step := range 2000 {
		switch random.IntN(100) {
		case 0:
			now += micros(25 * time.Second)
		case 1:
			now -= micros(6 * time.Second)
		default:
			now += micros(300*time.Millisecond) - time.Millisecond
		}
		last := &latest[random.IntN(len(latest))]
		r := limit.Report{
			Counts: limit.Counts{
				Calls: random.IntN(99), Prompt: random.IntN(99), Failures: random.IntN(9), Lost: random.IntN(9),
				Busy: micros(time.Second), Took: micros(time.Second), Troubled: random.IntN(99), Magnitude: random.IntN(9999),
			},
			Levels: limit.Levels{Running: random.IntN(9), Late: random.IntN(9), Queued: random.IntN(99), Held: random.IntN(4)},
			Want:   random.IntN(9), Ceiling: random.IntN(2) * 20, Previous: last.Receipt,
		}
		if random.IntN(3) == 0 {
			state := limit.State{Phase: limit.Holding, Limit: 1 + 30*random.Float64(), Baseline: 0.005}
			r.Proposal = limit.Proposal{Version: last.Version, State: state, Used: last.Sample.Counts, Until: last.Receipt.At}
		}
		*last = ledger.Exchange(r, now)
		if got := exchangeAt(t, s, r, now); got != *last {
			t.Fatalf("step %d:\n got %+v\nwant %+v", step, got, *last)
		}
	}
}

func TestTheLimitsRecordIsMadeAnewIfDamagedAndKeptOnAFullRedis(t *testing.T) {
	t.Parallel()
	s, redis := openReal(t)
	key, r := s.Prefix+":#limit", limit.Report{Counts: limit.Counts{Calls: 1}}
	for _, c := range []struct {
		commands [][]string
		calls    int
	}{
		{[][]string{{"SET", key, "1 2 three"}}, 1},
		{[][]string{{"DEL", key}, {"LPUSH", key, "a list"}}, 1},
		{[][]string{{"CONFIG", "SET", "maxmemory", "1"}}, 2},
		{nil, 3},
	} {
		for _, command := range c.commands {
			_, err := redis.Do(command...)
			testenv.Check(t, err)
		}
		if got := exchangeAt(t, s, r, time.Hour).Sample.Calls; got != c.calls {
			t.Errorf("after %q it has %d calls, want %d", c.commands, got, c.calls)
		}
	}
}
