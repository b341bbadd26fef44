package contract_test

import (
	"context"
	"crypto/sha1"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
)

// A command is the name of a script, or of the one that can stand for a plain command.
type command string

const (
	readCommand    command = "fetch"
	takeCommand    command = "take"
	renewCommand   command = "renew"
	finishCommand  command = "finish"
	dropCommand    command = "drop"
	clockCommand   command = "clock"
	acquireCommand command = "acquire"
	journalCommand command = "journal"
)

// scriptCommands has the scripts by their SHA-1.
var scriptCommands = sync.OnceValue(func() map[string]command {
	commands := map[string]command{}
	for _, name := range []command{readCommand, acquireCommand, takeCommand, renewCommand, finishCommand, dropCommand, clockCommand, journalCommand} {
		sum := sha1.New()
		for _, file := range []command{"common", name} {
			source, err := os.ReadFile("../../internal/store/lua/" + string(file) + ".lua")
			if err != nil {
				panic(err)
			}
			sum.Write(source)
		}
		commands[fmt.Sprintf("%x", sum.Sum(nil))] = name
	}
	return commands
})

// matches takes a read that also asks for leases for a read.
func (c command) matches(cmd conn.Command) bool {
	if c == readCommand && acquireCommand.matches(cmd) {
		return true
	}
	switch cmd.Args[0] {
	case "EVALSHA":
		return scriptCommands()[cmd.Args[1]] == c
	case "EVAL":
		return scriptCommands()[fmt.Sprintf("%x", sha1.Sum([]byte(cmd.Args[1])))] == c
	case "MGET":
		return c == readCommand
	case "TIME":
		return c == clockCommand
	}
	return false
}

// A tap sits between one instance and its real Redis. Unlike a TCP proxy it can
// single out one command, on any deployment.
type tap struct {
	conn.Conn
	// wire is on the instance's side, so it sees the commands that a fault stops.
	wire *fleettest.Wiretap
	// skew is added to each reading of Redis's clock.
	skew time.Duration

	mu    sync.Mutex
	fault func(ctx context.Context, cmds []conn.Command) []conn.Reply
}

// tapped opens the world's next instance through a tap.
func (w *world) tapped(skew time.Duration) *tap {
	t := &tap{skew: skew}
	var err error
	if w.goRedis == nil {
		t.Conn, err = conn.Open(w.fleet.URL, conn.Options{})
	} else {
		t.Conn, err = conn.Wrap(w.goRedisClient())
	}
	w.ok(err)
	t.wire = &fleettest.Wiretap{Conn: t}
	client := w.fleet.ClientOver(t.wire)
	w.awaitRedis(client)
	*w.clients = append(*w.clients, client)
	return t
}

func (t *tap) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	t.mu.Lock()
	do := t.fault
	t.mu.Unlock()
	if do == nil {
		do = t.Conn.Do
	}
	replies := do(ctx, cmds)
	for i, cmd := range cmds {
		if clockCommand.matches(cmd) && replies[i].Err == nil {
			seconds, _ := strconv.Atoi(replies[i].Values[0])
			replies[i].Values[0] = strconv.Itoa(seconds + int(t.skew.Seconds()))
		}
	}
	return replies
}

func (t *tap) inject(fault func(context.Context, []conn.Command) []conn.Reply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fault = fault
}

func (t *tap) heal() { t.inject(nil) }

// count returns how often a command has been sent.
func (t *tap) count(c command) int { return t.wire.Count(c.matches) }

// A halt is a round trip that a tap holds up.
type halt struct{ reached, release chan struct{} }

func newHalt() halt { return halt{make(chan struct{}), make(chan struct{})} }

func (h halt) wait(ctx context.Context) {
	close(h.reached)
	select {
	case <-h.release:
	case <-ctx.Done():
	}
}

// holdRequest holds the next round trip that has the command, before it is sent.
func (t *tap) holdRequest(c command) halt {
	h, used := newHalt(), new(atomic.Bool)
	t.inject(func(ctx context.Context, cmds []conn.Command) []conn.Reply {
		if slices.ContainsFunc(cmds, c.matches) && !used.Swap(true) {
			h.wait(ctx)
		}
		return t.Conn.Do(ctx, cmds)
	})
	return h
}

// holdAndReject holds the next round trip that has the command, and then fails it.
func (t *tap) holdAndReject(c command, err error) halt {
	h, used := newHalt(), new(atomic.Bool)
	t.inject(func(ctx context.Context, cmds []conn.Command) []conn.Reply {
		if !slices.ContainsFunc(cmds, c.matches) || used.Swap(true) {
			return t.Conn.Do(ctx, cmds)
		}
		h.wait(ctx)
		return slices.Repeat([]conn.Reply{{Err: err}}, len(cmds))
	})
	return h
}

// afterRunning calls f once, with the replies of a round trip in which the
// command has run.
func (t *tap) afterRunning(c command, f func(context.Context, []conn.Reply)) {
	used := new(atomic.Bool)
	t.inject(func(ctx context.Context, cmds []conn.Command) []conn.Reply {
		replies := t.Conn.Do(ctx, cmds)
		if i := slices.IndexFunc(cmds, c.matches); i >= 0 && replies[i].Err == nil && !used.Swap(true) {
			f(ctx, replies)
		}
		return replies
	})
}

// holdReply lets the command run, and holds the replies of its round trip.
func (t *tap) holdReply(c command) halt {
	h := newHalt()
	t.afterRunning(c, func(ctx context.Context, _ []conn.Reply) { h.wait(ctx) })
	return h
}

// loseReply lets the command run, and then acts as if the connection had broken.
func (t *tap) loseReply(c command) {
	t.afterRunning(c, func(_ context.Context, replies []conn.Reply) {
		for i := range replies {
			replies[i] = conn.Reply{Err: io.ErrUnexpectedEOF}
		}
	})
}

// reject answers a command with err until heal, and never sends it.
func (t *tap) reject(c command, err error) {
	t.inject(func(ctx context.Context, cmds []conn.Command) (replies []conn.Reply) {
		for _, cmd := range cmds {
			if c.matches(cmd) {
				replies = append(replies, conn.Reply{Err: err})
			} else {
				replies = append(replies, t.Conn.Do(ctx, []conn.Command{cmd})...)
			}
		}
		return replies
	})
}
