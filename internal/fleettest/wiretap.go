package fleettest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
)

// A Wiretap sits between one instance and Redis, of any kind.
type Wiretap struct {
	conn.Conn
	// Deaf drops the fleet's messages. Heartbeats pass, so the instance cannot tell.
	Deaf atomic.Bool
	// Stall, while a test has it locked, holds back every command.
	Stall sync.RWMutex

	mu   sync.Mutex
	sent []conn.Command
	lost []string
}

// TappedClient opens an instance behind a Wiretap.
func (f *Fleet) TappedClient() (*levee.Client, *Wiretap) {
	f.tb.Helper()
	inner, err := conn.Open(f.URL, conn.Options{})
	if err != nil {
		f.tb.Fatal(err)
	}
	tap := &Wiretap{Conn: inner}
	return f.ClientOver(tap), tap
}

// Do implements [conn.Conn].
func (w *Wiretap) Do(ctx context.Context, cmds []conn.Command) []conn.Reply {
	w.Stall.RLock()
	defer w.Stall.RUnlock()
	w.mu.Lock()
	w.sent = append(w.sent, cmds...)
	w.mu.Unlock()
	return w.Conn.Do(ctx, cmds)
}

// Subscribe implements [conn.Conn].
func (w *Wiretap) Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	return w.Conn.Subscribe(ctx, channels, ready, func(channel, payload string) {
		if !w.Deaf.Load() || !strings.HasSuffix(channel, ":events") {
			message(channel, payload)
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.lost = append(w.lost, payload)
	})
}

// HasLost reports whether a message containing text has been dropped.
func (w *Wiretap) HasLost(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.lost, func(message string) bool { return strings.Contains(message, text) })
}

// Count returns how many of the commands so far match.
func (w *Wiretap) Count(matches func(conn.Command) bool) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, cmd := range w.sent {
		if matches(cmd) {
			n++
		}
	}
	return n
}

// Sent counts the commands so far that have an argument containing text.
func (w *Wiretap) Sent(text string) int {
	return w.Count(func(cmd conn.Command) bool {
		return slices.ContainsFunc(cmd.Args, func(arg string) bool { return strings.Contains(arg, text) })
	})
}
