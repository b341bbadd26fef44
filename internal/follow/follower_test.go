package follow

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/backend"
	"github.com/leveecache/levee/leveetest"
)

// A script is a database whose log the test writes, through the Sink.
type script struct {
	sink   *Sink[int]
	table  *Table
	client *leveetest.Client
	errors errorCount

	mu             sync.Mutex
	checkErr       error
	opened         []Position
	confirmed      Position
	hidden, silent bool
	status         Status
}

type errorCount struct{ atomic.Int64 }

func (c *errorCount) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func (s *script) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *script) while(ctx context.Context, flag *bool) error {
	for set := true; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if s.locked(func() { set = *flag }); !set {
			return nil
		}
	}
	return ctx.Err()
}

func (*script) Database() string { return "script" }

func (s *script) Check(context.Context) (err error) {
	s.locked(func() { err = s.checkErr })
	return err
}

func (s *script) Open(_ context.Context, saved Position, sink *Sink[int]) (Stream[int], error) {
	s.locked(func() { s.sink, s.opened = sink, append(s.opened, saved) })
	return s, nil
}

func (*script) Read(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (s *script) AwaitVisible(ctx context.Context, _ []int) error { return s.while(ctx, &s.hidden) }

func (s *script) Confirm(_ context.Context, saved Position) error {
	s.locked(func() { s.confirmed = saved })
	return nil
}

func (s *script) End(ctx context.Context) (Position, error) { return "1", s.while(ctx, &s.silent) }

func (*script) Covers(at, end Position) bool { return at >= end }

func (*script) Close() {}

// play runs a test in a bubble, once the follower has had its first chance to start.
func play(t *testing.T, checkErr error, test func(*testing.T, *script)) {
	synctest.Test(t, func(t *testing.T) {
		rules := compile(t, Rule{Table: "t", Cache: "c", Key: []string{"id"}})
		s := &script{checkErr: checkErr, table: rules.Tables[0]}
		s.client = leveetest.New(t, levee.ClientOptions{Logger: slog.New(slog.NewTextHandler(&s.errors, &slog.HandlerOptions{Level: slog.LevelError}))})
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			ended <- Run(ctx, backend.Caches(s.client.Client), rules, s, Options{OnStatus: func(status Status) { s.locked(func() { s.status = status }) }})
		}()
		synctest.Wait()
		test(t, s)
		if cancel(); <-ended != nil {
			t.Error("Run has failed")
		}
	})
}

func (s *script) insert(ctx context.Context, id int) error {
	return s.sink.Row(ctx, s.table, nil, []Value{{Kind: Integer, Text: strconv.Itoa(id)}})
}

// after lets some time pass, and then looks at the script.
func (s *script) after(d time.Duration, look func()) {
	time.Sleep(d)
	synctest.Wait()
	s.locked(look)
}

func TestThePositionWaitsUntilRedisHasConfirmed(t *testing.T) {
	play(t, nil, func(t *testing.T, s *script) {
		s.sink.Advance("1")
		time.Sleep(5 * time.Second)
		s.client.SetOutage(true)
		s.sink.Begin(1)
		_ = s.insert(t.Context(), 7)
		s.sink.Advance("2")
		s.after(time.Minute, func() {
			if s.confirmed != "1" || s.status.Lag < time.Minute-time.Second {
				t.Errorf("in the outage, %q is confirmed and the lag is %v", s.confirmed, s.status.Lag)
			}
		})
		s.client.SetOutage(false)
		s.after(3*time.Second, func() {
			if s.confirmed != "2" || s.status.Lag > time.Second {
				t.Errorf("after the outage, %q is confirmed and the lag is %v", s.confirmed, s.status.Lag)
			}
		})
	})
}

func TestAStreamIsHeldBackWhileItsWritesAre(t *testing.T) {
	for name, c := range map[string]struct {
		hold func(s *script, on bool)
		most int64
	}{
		"by visibility": {func(s *script, on bool) { s.locked(func() { s.hidden = on }) }, 2 * batchSize},
		"by an outage":  {func(s *script, on bool) { s.client.SetOutage(on) }, maxUnconfirmed + 3*batchSize},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, nil, func(t *testing.T, s *script) {
				var read atomic.Int64
				rows := c.most + batchSize
				c.hold(s, true)
				go func() {
					for s.sink.Begin(1); read.Load() < rows && s.insert(t.Context(), int(read.Load())) == nil; {
						read.Add(1)
					}
					s.sink.Advance("2")
				}()
				if time.Sleep(time.Second); read.Load() > c.most {
					t.Errorf("%d rows have been read, want at most %d", read.Load(), c.most)
				}
				c.hold(s, false)
				s.after(3*time.Second, func() {
					if s.confirmed != "2" || s.status.Rows != uint64(rows) || s.status.Resets > 0 {
						t.Errorf("%q is confirmed, with %+v", s.confirmed, s.status)
					}
				})
			})
		})
	}
}

func TestASilentStreamIsGivenUpWithinThreeSeconds(t *testing.T) {
	play(t, nil, func(t *testing.T, s *script) {
		s.sink.Advance("1")
		s.after(time.Second+tick/2, func() { s.silent = true })
		s.after(3*time.Second+tick, func() {
			if s.silent = false; s.status.Active || !errors.Is(s.status.Err, errSilent) {
				t.Errorf("the status is %+v", s.status)
			}
		})
		s.after(2*time.Second, func() {
			if len(s.opened) != 2 || s.opened[1] != "1" || !s.status.Active || s.status.Err != nil {
				t.Errorf("it has opened %q, with %+v", s.opened, s.status)
			}
		})
	})
}

func TestADatabaseThatIsDownAtTheStartIsWaitedFor(t *testing.T) {
	down := errors.New("connection refused")
	play(t, down, func(t *testing.T, s *script) {
		s.after(time.Minute, func() {
			if s.checkErr = nil; !errors.Is(s.status.Err, down) || len(s.opened) > 0 {
				t.Errorf("it has opened %q, with %+v", s.opened, s.status)
			}
		})
		s.after(longestRetry+tick, func() {
			if !s.status.Active || s.status.Err != nil {
				t.Errorf("the status is %+v", s.status)
			}
		})
	})
}

func TestAFailureIsLoggedOnceAndTheNextAtOnce(t *testing.T) {
	play(t, nil, func(t *testing.T, s *script) {
		for i, text := range []string{"first", "second"} {
			for range 10 {
				s.sink.Fault(errors.New(text))
			}
			if synctest.Wait(); s.errors.Load() != int64(i+1) {
				t.Errorf("%d lines after the %s failure", s.errors.Load(), text)
			}
		}
	})
}
