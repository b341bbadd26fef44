package gate_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/tasks"
)

type started struct {
	jobs []string
	slot *gate.Slot
}

// A bench is a Queue whose batches and sheddings a test takes from channels.
type bench struct {
	*gate.Queue[string]
	t       *testing.T
	started chan started
	shed    chan error
}

func newGate(t *testing.T, slots int) *gate.Gate {
	g := gate.New(gate.Config{Slots: slots, Timeout: time.Second, Clock: mono.NewClock(), Tasks: tasks.NewGroup()})
	t.Cleanup(func() {
		g.Close()
		g.Tasks.Close(time.Second)
	})
	return g
}

func newBench(t *testing.T, g *gate.Gate, slots, maxBatch int) *bench {
	b := &bench{t: t, started: make(chan started, 100), shed: make(chan error, 100)}
	b.Queue = gate.NewQueue(g, gate.QueueConfig[string]{
		Slots: slots, MaxBatch: maxBatch,
		Run:  func(jobs []string, slot *gate.Slot) { b.started <- started{jobs, slot} },
		Shed: func(_ []string, cause error) { b.shed <- cause },
	})
	return b
}

func (b *bench) urgent(job string, lender *gate.Slot) {
	ticket := &gate.Ticket[string]{Job: job}
	b.Promote(ticket, lender)
	b.Push(ticket)
}

func (b *bench) background(job string) { b.Push(&gate.Ticket[string]{Job: job}) }

// expect checks that one batch of these jobs has started, or with none, nothing.
func (b *bench) expect(jobs ...string) *gate.Slot {
	b.t.Helper()
	synctest.Wait()
	var got started
	if len(b.started) > 0 {
		got = <-b.started
	}
	if !slices.Equal(got.jobs, jobs) || len(b.started) > 0 {
		b.t.Fatalf("started %q and %d more, want %q", got.jobs, len(b.started), jobs)
	}
	return got.slot
}

func TestJobsMergeWhileABatchRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, newGate(t, 8), 8, 3)
		b.urgent("a", nil)
		first := b.expect("a")
		b.background("c")
		b.urgent("b", nil)
		b.expect()
		first.Release()
		b.expect("b", "c")

		b.urgent("d", nil)
		b.expect()
		time.Sleep(10 * time.Millisecond)
		b.expect("d") // a slow batch holds up no other
	})
}

func TestBackgroundWorkLeavesSlotsToCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, newGate(t, 2), 2, 1)
		b.background("refresh")
		refresh := b.expect("refresh")
		b.background("warm")
		b.expect()
		b.urgent("a", nil)
		a := b.expect("a")
		b.urgent("b", nil)
		refresh.Release()
		b.expect("b")
		a.Release()
		b.expect("warm")
	})
}

func TestQueuesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, 1)
		busy, quiet := newBench(t, g, 1, 1), newBench(t, g, 1, 1)
		busy.urgent("a", nil)
		slot := busy.expect("a")
		busy.urgent("b", nil)
		busy.urgent("c", nil)
		quiet.urgent("x", nil)
		slot.Release()
		quiet.expect("x").Release()
		busy.expect("b")
	})
}

func TestLentSlotRunsOneJobAtATimeAndOutlivesItsLender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, newGate(t, 1), 1, 1)
		b.urgent("outer", nil)
		outer := b.expect("outer")
		b.urgent("other", nil)
		outer.Idle(1)
		b.urgent("inner 1", outer)
		b.urgent("inner 2", outer)
		b.expect("inner 1").Release()
		inner := b.expect("inner 2")
		outer.Release()
		b.expect()
		inner.Release()
		b.expect("other")
	})
}

func TestWaitingIsBoundedInTimeAndNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, 1)
		b := newBench(t, g, 1, 1)
		for range 1 + gate.QueueCapacity + 1 {
			b.urgent("a", nil)
		}
		if err := <-b.shed; !errors.Is(err, gate.ErrQueueFull) || len(b.shed) > 0 {
			t.Fatalf("shed with %v and %d more", err, len(b.shed))
		}
		start := time.Now()
		if err := <-b.shed; !errors.Is(err, gate.ErrQueueTimeout) || time.Since(start) != time.Second {
			t.Fatalf("shed with %v after %v", err, time.Since(start))
		}
		if running, waiting := g.Load(); running != 1 || waiting != 0 {
			t.Fatalf("%d running, %d waiting", running, waiting)
		}
	})
}
