// Package server is the command's own access to a Redis deployment, beside
// that of any cache. Unlike a levee client, it fails if Redis cannot be reached.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// Quiet is the logger of the command's clients, whose troubles come back as errors.
var Quiet = slog.New(slog.DiscardHandler)

// A Target says where a fleet keeps its entries.
type Target struct {
	URL, Prefix string
	// Timeout is the longest wait for one answer.
	Timeout time.Duration
	// LeaveMark is that of [store.Config]. Without it a command leaves no key behind.
	LeaveMark bool
}

// Dial returns a connection to a Redis that has answered.
func (t Target) Dial(ctx context.Context) (conn.Conn, error) {
	c, err := conn.Open(t.URL, conn.Options{Timeout: t.Timeout})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	if _, err := c.Masters(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("cannot connect to Redis: %w", err)
	}
	return c, nil
}

// A Server is a store, and the connection under it for what no cache asks.
type Server struct {
	*store.Store
	conn    conn.Conn
	dropped chan string
}

// Open connects, and makes the same check of its rights as a levee client.
func (t Target) Open(ctx context.Context) (*Server, error) {
	c, err := t.Dial(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{conn: c, dropped: make(chan string, 4096)}
	s.Store, err = store.Open(c, store.Config{
		Prefix: t.Prefix, Timeout: t.Timeout, Clock: mono.NewClock(), Logger: Quiet, Listener: listener{dropped: s.dropped}, LeaveMark: t.LeaveMark,
	})
	if err != nil {
		return nil, fmt.Errorf("turned away by Redis: %w", err)
	}
	return s, nil
}

// Dropped delivers the keys that others have invalidated. It loses those that
// come faster than they are read.
func (s *Server) Dropped() <-chan string { return s.dropped }

type listener struct {
	store.Deaf
	dropped chan<- string
}

func (l listener) Heard(event store.Event, key string, _ store.Sender) {
	if event != store.Dropped {
		return
	}
	select {
	case l.dropped <- key:
	default:
	}
}

// OnKey returns a command whose first argument is its only key.
func OnKey(name, key string, args ...string) conn.Command {
	return conn.Command{Args: append([]string{name, key}, args...), FirstKey: 1, Keys: 1}
}

// Run sends a pipeline, and returns the last reply or the first error.
func (s *Server) Run(ctx context.Context, cmds ...conn.Command) (values []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	for _, reply := range s.conn.Do(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		values = reply.Values
	}
	return values, nil
}

// Ask runs a command that has no key on one master.
func (s *Server) Ask(ctx context.Context, node store.NodeStatus, args ...string) ([]string, error) {
	return s.Run(ctx, conn.Command{Args: args, Near: node.Keys[0]})
}

// DeleteUnder deletes, on every master, the keys that start with prefix and a
// colon. The prefix must be free of wildcards, as levee requires of any.
func (s *Server) DeleteUnder(ctx context.Context, prefix string) error {
	// All are listed first, since miniredis loses its place when keys go.
	var deletes []conn.Command
	for keys, err := range s.Scan(prefix + ":") {
		if err != nil {
			return err
		}
		for _, key := range keys {
			deletes = append(deletes, OnKey("DEL", key))
		}
	}
	for batch := range slices.Chunk(deletes, 1000) {
		if _, err := s.Run(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}
