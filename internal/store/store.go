// Package store is levee's side of Redis: the format of an entry, the scripts
// that change one, the combining of operations into round trips, the health
// and clock of each node, and the events that instances send each other.
//
// It holds no policy. What an entry's state means is the caller's to decide.
package store

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/tasks"
)

// startLimit is how long Open waits for a Redis that neither answers nor refuses.
const startLimit = 2 * time.Second

// Config is what a Store needs to know.
type Config struct {
	Prefix string
	// Timeout is the usual time for a call, and the silence that takes a node down.
	Timeout time.Duration
	Clock   mono.Clock
	Logger  *slog.Logger
	// Listener hears the fleet's events.
	Listener Listener
}

// A Store is one instance's access to Redis.
type Store struct {
	Config
	conn       conn.Conn
	id         string
	commonArgs []string // see lua/common.lua
	routes     atomic.Pointer[routes]
	calls      sync.Pool // of *waitedCall

	ctx      context.Context
	stop     context.CancelFunc
	topology sync.WaitGroup
	workers  *tasks.Group

	started    atomic.Bool
	subscribed atomic.Bool
	probedAt   atomic.Int64 // when the latest probe that succeeded was sent
	roundTrips atomic.Uint64
	errors     atomic.Uint64
	errorLog   rate.Sometimes
}

// Open starts a Store, which then owns c. It fails only if Redis turns it away;
// one that cannot be reached is tried again in the background. With a nil c
// there is no Redis, and every operation fails at once.
func Open(c conn.Conn, cfg Config) (*Store, error) {
	s := &Store{Config: cfg, conn: c, id: rand.Text()[:12], workers: tasks.NewGroup(), errorLog: rate.Sometimes{Interval: time.Minute}}
	s.commonArgs = []string{s.channel(), s.id, milliseconds(LeaseLife)}
	s.routes.Store(&routes{})
	s.ctx, s.stop = context.WithCancel(context.Background())
	if c == nil {
		return s, nil
	}
	err := s.start()
	if isRefusal(err) {
		s.Close()
		return nil, err
	}
	s.started.Store(true)
	if err != nil && len(s.routes.Load().nodes) == 0 {
		s.Logger.Warn("levee: Redis cannot be reached; starting without it", "error", err)
	}
	return s, nil
}

func (s *Store) start() error {
	discovered, subscribed := make(chan error, 1), make(chan error, 1)
	s.topology.Go(func() { s.followTopology(discovered) })
	s.workers.Go(func() { s.listen(subscribed) })
	limit := time.After(startLimit)
	for _, step := range []chan error{discovered, subscribed} {
		select {
		case err := <-step:
			if err != nil {
				return err
			}
		case <-limit:
			return ErrTimeout
		}
	}
	key := s.routes.Load().nodes[0].scratchKey()
	return s.Do(s.Deadline(), []Op{{kind: kindCheck, key: key}, Read(key)})
}

// isRefusal reports whether waiting will not mend err: it comes from the
// settings, not from the state that Redis is in.
func isRefusal(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	reply, ok := errors.AsType[conn.ServerError](err)
	passing := []string{
		"LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "TRYAGAIN", "READONLY",
		"OOM", "MISCONF", "NOREPLICAS", "NOSCRIPT", "max number of clients",
	}
	return ok && !slices.ContainsFunc(passing, func(word string) bool { return strings.Contains(string(reply), word) })
}

// Close fails what is still waiting, and returns when the Store's goroutines
// have ended.
func (s *Store) Close() {
	if s.ctx.Err() != nil {
		return
	}
	s.stop()
	s.topology.Wait()
	for _, n := range s.routes.Load().nodes {
		n.retire()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	s.workers.Close(startLimit)
}

// noteError counts a failed command. A refusal, such as that of a full Redis,
// does not take the node down, so it is logged here.
func (s *Store) noteError(err error) {
	s.errors.Add(1)
	if _, ok := errors.AsType[conn.ServerError](err); ok && s.Healthy() {
		s.errorLog.Do(func() { s.Logger.Warn("levee: Redis refuses commands", "error", err) })
	}
}

// Up reports whether the node that holds key is on the read path.
func (s *Store) Up(key string) bool {
	n := s.routes.Load().nodeOf(key)
	return n != nil && n.up.Load()
}

// Healthy reports whether every node is on the read path.
func (s *Store) Healthy() bool {
	nodes := s.routes.Load().nodes
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n *node) bool { return !n.up.Load() })
}

// Cluster reports whether operations on different keys can overtake each other
// within one Call.
func (s *Store) Cluster() bool { return s.routes.Load().cluster() }

// NodeStatus describes one Redis master.
type NodeStatus struct {
	Addr string
	Up   bool
	// Fault is why the node is down.
	Fault error
	// Key is a scratch key that lives on the node.
	Key string
	// Time is what the node's clock reads, or zero if it has never been heard.
	Time time.Time
}

// Status describes a Store.
type Status struct {
	Nodes              []NodeStatus
	Subscribed         bool
	RoundTrips, Errors uint64
}

// Status returns the Store's present state.
func (s *Store) Status() Status {
	status := Status{Subscribed: s.subscribed.Load(), RoundTrips: s.roundTrips.Load(), Errors: s.errors.Load()}
	now := s.Clock.Now()
	for _, n := range s.routes.Load().nodes {
		n.mu.Lock()
		node := NodeStatus{Addr: n.addr, Up: n.up.Load(), Fault: n.fault, Key: n.scratch}
		n.mu.Unlock()
		if o := n.offset.Load(); o != nil {
			node.Time = time.Unix(0, int64(now.Add(o.least+(o.most-o.least)/2)))
		}
		status.Nodes = append(status.Nodes, node)
	}
	return status
}

// milliseconds formats d for Redis, rounded up to at least one.
func milliseconds(d time.Duration) string {
	return strconv.FormatInt(max(0, d-1).Milliseconds()+1, 10)
}
