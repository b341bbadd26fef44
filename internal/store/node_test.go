package store

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
)

// heldConn answers probes at once. It passes on each MGET, and answers it with
// its keys when released. Like a real client library at its worst, it takes no
// notice of contexts.
type heldConn struct {
	reads   chan []string
	release chan struct{}
	// scratchAnswered has it answer a read of the store's own keys at once.
	scratchAnswered *atomic.Bool
}

// The value of largeKey fills a trip.
const largeKey = "large"

var largeValue = strings.Repeat("x", maxTripBytes)

func (heldConn) Masters(context.Context) ([]conn.Master, error) { return nil, nil }
func (c heldConn) Close()                                       { close(c.release) }

func (heldConn) Subscribe(ctx context.Context, _ []string, ready func(), _ func(string, string)) error {
	ready()
	<-ctx.Done()
	return ctx.Err()
}

func (c heldConn) Do(_ context.Context, cmds []conn.Command) (replies []conn.Reply) {
	for _, cmd := range cmds {
		reply := conn.Reply{Values: []string{"1"}}
		switch cmd.Args[0] {
		case "TIME":
			reply.Values = []string{"1800000000", "0"}
		case "MGET":
			reply.Values = slices.Clone(cmd.Args[1:])
			for i, key := range reply.Values {
				if key == largeKey {
					reply.Values[i] = largeValue
				}
			}
			if c.scratchAnswered.Load() && strings.HasPrefix(cmd.Args[1], "p:") {
				break
			}
			c.reads <- cmd.Args[1:cmd.Keys] // all but the master's mark
			<-c.release
		}
		replies = append(replies, reply)
	}
	return replies
}

func newHeld() heldConn {
	return heldConn{reads: make(chan []string, 100), release: make(chan struct{}), scratchAnswered: new(atomic.Bool)}
}

func openHeld(t *testing.T) (*Store, heldConn) {
	c := newHeld()
	return openOver(t, c), c
}

func openOver(t *testing.T, c conn.Conn) *Store {
	t.Helper()
	s, err := Open(c, Config{
		Prefix: "p", Timeout: 250 * time.Millisecond, Clock: mono.NewClock(),
		Logger: slog.New(slog.DiscardHandler), Listener: &recorder{}, LeaveMark: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestReadsThatWaitLeaveTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := openHeld(t)
		for range closeTrips {
			s.Send(Read("first"))
			<-c.reads
		}
		for _, key := range []string{"a", "b", "c"} {
			go func() {
				if op, err := s.DoOne(Read(key)); op.Raw() != key {
					t.Errorf("%s got %q, %v", key, op.Raw(), err)
				}
			}()
			synctest.Wait()
		}
		c.release <- struct{}{}
		if keys := <-c.reads; !slices.Equal(keys, []string{"a", "b", "c"}) {
			t.Errorf("the next trip read %q", keys)
		}
		for range closeTrips {
			c.release <- struct{}{}
		}
		synctest.Wait()
	})
}

// pipelines passes on each pipeline that has a write, as the SHA-1s of its scripts.
type pipelines struct {
	heldConn
	writes chan []string
}

func (p pipelines) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	var shas []string
	for _, cmd := range cmds {
		if cmd.Args[0] == "EVALSHA" {
			shas = append(shas, cmd.Args[1])
		}
	}
	if slices.Contains(shas, scripts[kindDrop].sha) {
		p.writes <- shas
	}
	return p.heldConn.Do(ctx, cmds)
}

func TestAWriteLeavesInTheTripOfItsAnnouncement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := pipelines{newHeld(), make(chan []string, 10)}
		s := openOver(t, c)
		for range closeTrips {
			s.Send(Read("first"))
			<-c.reads
		}
		const writes, keys = 3, maxTripOps * 2 / 3
		for range writes {
			s.Send(append([]Op{Announce("p:c#keys", []string{"1"})}, slices.Repeat([]Op{Drop("p:c:1")}, keys)...)...)
		}
		for range closeTrips {
			c.release <- struct{}{}
		}
		sent := 0
		for synctest.Wait(); len(c.writes) > 0; {
			shas := strings.Join(<-c.writes, " ")
			announced, commands := strings.Count(shas, scripts[kindJournal].sha), strings.Count(shas, scripts[kindDrop].sha)
			if want := (announced*keys + maxCommandKeys - 1) / maxCommandKeys; commands != want {
				t.Errorf("a trip with %d announcements has %d commands that delete, want %d", announced, commands, want)
			}
			sent += announced
		}
		if sent != writes {
			t.Errorf("%d of %d writes were sent", sent, writes)
		}
	})
}

func largeReads(n int) *Call {
	return &Call{Ops: slices.Repeat([]Op{Read(largeKey)}, n), ReadSize: new(ReadSize)}
}

func TestAFewReadsShowHowManyFitInATrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reads = 50
		s, c := openHeld(t)
		s.Submit(largeReads(reads))
		var sizes []int
		for sent := 0; sent < reads; sent += sizes[len(sizes)-1] {
			if synctest.Wait(); len(c.reads) == 0 {
				c.release <- struct{}{}
			}
			sizes = append(sizes, len(<-c.reads))
		}
		// The trip that follows the first reply may leave before that is delivered.
		if sizes[0] != maxTripBytes/unknownSize || slices.Max(sizes[closeTrips+1:]) != 1 {
			t.Errorf("the trips had %v keys", sizes)
		}
		for range closeTrips {
			c.release <- struct{}{}
		}
	})
}

func TestANodeThatIsBusyWithManyLargeRepliesIsNotSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := openHeld(t)
		c.scratchAnswered.Store(true)
		call := largeReads(10 * maxTrips)
		s.Submit(call)
		time.Sleep(3 * s.Timeout)
		if left := call.pending.Load(); int(left) != len(call.Ops) {
			t.Errorf("%d of %d reads still wait", left, len(call.Ops))
		}
	})
}

func TestSilenceEndsACallThatTheClientLibraryHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := openHeld(t)
		start := time.Now()
		_, err := s.DoOne(Read("a"))
		if took := time.Since(start); !errors.Is(err, ErrTimeout) || took != s.Timeout {
			t.Fatalf("got %v after %v", err, took)
		}
	})
}

func TestTimeInWhichTheProcessCouldNotRunIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := openHeld(t)
		s.Send(Read("a"))
		<-c.reads
		n := s.routes.Load().nodes[0]
		n.mu.Lock()
		defer n.mu.Unlock()
		for stall := range silenceSteps / 2 {
			if silent, _ := n.countSilence(s.Clock.Now().Add(time.Duration(stall+1) * time.Minute)); silent != (stall == silenceSteps/2-1) {
				t.Errorf("after %d stalls, silent is %t", stall+1, silent)
			}
		}
	})
}
