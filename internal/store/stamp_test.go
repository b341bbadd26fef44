package store

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/testenv"
)

// A stampFleet runs the real script for some stampWatches, on a clock of its own.
type stampFleet struct {
	*testing.T
	redis *testenv.Redis
	store *Store
	now   mono.Time
}

func openReal(t *testing.T) (*Store, *testenv.Redis) {
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	c, err := conn.Open(redis.URL(), conn.Options{})
	testenv.Check(t, err)
	s, err := Open(c, Config{Prefix: "p", Timeout: 10 * time.Second, Clock: mono.NewClock(), Logger: slog.New(slog.DiscardHandler), Listener: Deaf{}})
	testenv.Check(t, err)
	t.Cleanup(s.Close)
	return s, redis
}

// newStampFleet returns two instances that have each moved the stamp.
func newStampFleet(t *testing.T) (f *stampFleet, a, b *stampWatch) {
	t.Parallel()
	f = &stampFleet{T: t, now: mono.Time(time.Hour)}
	f.store, f.redis = openReal(t)
	a, b = newStampWatch(), newStampWatch()
	f.calm(a, b, a, b, a, b)
	return f, a, b
}

// probe takes a tenth of a second.
func (f *stampFleet) probe(w *stampWatch) (Rollback, bool) {
	f.now = f.now.Add(probeEvery / 10)
	theirs := strconv.FormatInt(time.Duration(f.now).Microseconds(), 10)
	op, err := f.store.DoOne(Op{kind: kindStamp, key: "stamp", args: []string{theirs, "", w.seen.String(), string(w.mode(f.now))}})
	testenv.Check(f, err)
	reply := stampReply{sentAt: f.now, heardAt: f.now + 1}
	testenv.Check(f, reply.parse(op.values))
	return w.observe(reply)
}

func (f *stampFleet) calm(watches ...*stampWatch) {
	f.Helper()
	for i, w := range watches {
		if rb, broken := f.probe(w); broken {
			f.Fatalf("probe %d shows %+v", i, rb)
		}
	}
}

func (f *stampFleet) shows(w *stampWatch, since mono.Time, certain bool) {
	f.Helper()
	if rb, broken := f.probe(w); !broken || rb.Since != since || rb.Certain != certain {
		f.Fatalf("got %+v, %t; want one since %d, certain: %t", rb, broken, since, certain)
	}
}

func (f *stampFleet) do(args ...string) string {
	reply, err := f.redis.Do(args...)
	testenv.Check(f, err)
	return reply
}

// save returns what takes the stamp back to where it is now.
func (f *stampFleet) save() (restore func()) {
	saved := f.do("GET", "stamp")
	return func() { f.do("SET", "stamp", saved) }
}

func lastOwn(w *stampWatch) mono.Time { return w.own[len(w.own)-1].at }

func TestEveryInstanceLearnsOfARollbackAndHowFarItWent(t *testing.T) {
	f, a, b := newStampFleet(t)
	restore, sinceA, sinceB := f.save(), lastOwn(a), lastOwn(b)
	late := newStampWatch()
	f.calm(a, b, late, a, late, late)
	restore()
	f.shows(a, sinceA, true)
	f.calm(a, a)
	f.shows(b, sinceB, true)
	f.shows(late, 0, true)
	f.calm(a, b, late)
}

func TestANewInstanceDoesNotHideARollback(t *testing.T) {
	for name, waits := range map[string]time.Duration{"at once": 0, "after its wait": holdStampFor} {
		t.Run(name, func(t *testing.T) {
			f, a, _ := newStampFleet(t)
			restore, since := f.save(), lastOwn(a)
			f.calm(a)
			restore()
			newcomer := newStampWatch()
			f.calm(newcomer)
			f.now = f.now.Add(waits)
			f.calm(newcomer, newcomer)
			f.shows(a, since, true)
		})
	}
}

func TestAnInstanceWithManyWritesDoesNotWaitToMoveTheStamp(t *testing.T) {
	f, _, _ := newStampFleet(t)
	restore, writer := f.save(), newStampWatch()
	f.calm(writer)
	writer.overdue = true
	f.calm(writer)
	restore()
	f.shows(writer, 0, true)
}

func TestAnInterruptionOfEveryInstanceMayBeARollback(t *testing.T) {
	f, a, b := newStampFleet(t)
	sinceA, sinceB := lastOwn(a), lastOwn(b)
	a.interrupt()
	b.interrupt()
	f.calm(a, b)
	f.now = f.now.Add(holdStampFor)
	f.shows(a, sinceA, false)
	f.shows(b, sinceB, false)
	f.calm(a, b)
}

func TestAnInterruptionOfOneInstanceIsNoRollback(t *testing.T) {
	f, a, b := newStampFleet(t)
	a.interrupt()
	f.calm(a, b)
	f.now = f.now.Add(holdStampFor)
	f.calm(a, b, a)
}

func TestAnInstanceThatIsLateWithItsProbeRepeatsNothing(t *testing.T) {
	f, a, _ := newStampFleet(t)
	newcomer := newStampWatch()
	f.calm(newcomer)
	f.now = f.now.Add(holdStampFor)
	f.calm(newcomer, a)
}

func TestANodeThatHasForgottenItsScriptsMayHaveRestarted(t *testing.T) {
	f, a, b := newStampFleet(t)
	f.do("SCRIPT", "FLUSH")
	f.shows(a, lastOwn(a), false)
	f.shows(b, lastOwn(b), false)
}

func TestAnInstanceThatHasJustStartedHeedsARestartBeforeItNoticesTheInterruption(t *testing.T) {
	f, _, _ := newStampFleet(t)
	newcomer := newStampWatch()
	f.calm(newcomer)
	written := f.now.Add(time.Millisecond)
	f.do("SCRIPT", "FLUSH")
	if rb, broken := f.probe(newcomer); !broken || rb.Since > written || rb.Until < written {
		t.Errorf("got %+v, %t; want one that covers %d", rb, broken, written)
	}
}

func TestANewInstanceThatFindsTheScriptsGoneLeavesAnEarlierBreakToBeSeen(t *testing.T) {
	f, a, b := newStampFleet(t)
	f.do("SCRIPT", "FLUSH")
	f.shows(b, lastOwn(b), false)
	f.shows(a, lastOwn(a), false)
	restore, since := f.save(), lastOwn(a)
	f.calm(a)
	restore()
	f.do("SCRIPT", "FLUSH")
	f.calm(newStampWatch())
	f.shows(a, since, true)
}

func TestAnEvictedStampIsNoRollbackAndKeepsWhatWasDiscarded(t *testing.T) {
	f, a, b := newStampFleet(t)
	a.seen.lost = 7
	f.calm(a, b)
	f.do("DEL", "stamp")
	newcomer := newStampWatch()
	if f.calm(newcomer, b, newcomer, a); newcomer.seen.lost != 7 {
		t.Errorf("the stamp is %v", newcomer.seen)
	}
}

func TestAnInstanceRemembersItsFirstStampAndABoundedNumber(t *testing.T) {
	w := newStampWatch()
	for i := range uint64(100 * maxOwnStamps) {
		w.remember(ownStamp{last: i})
	}
	if n := len(w.own); n >= maxOwnStamps || w.own[0].last != 0 || w.own[n-100].last != 100*maxOwnStamps-100 {
		t.Errorf("it remembers %v", w.own)
	}
}
