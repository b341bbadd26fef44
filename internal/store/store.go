// Package store is levee's side of Redis: the format of an entry, the scripts
// that change one, the combining of operations into round trips, the health
// and clock of each node, and the events that instances send each other.
//
// It holds no policy. What an entry's state means is the caller's to decide.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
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
	// Timeout is the silence that takes a node down.
	Timeout  time.Duration
	Clock    mono.Clock
	Logger   *slog.Logger
	Listener Listener
	// Instance says that the Store is that of a cache or a writer. It then watches
	// for rollbacks, by a key on each node that outlives it: see stamp.go.
	Instance bool
	// LeaveMark makes reads of a single server faster, for a key that outlives the
	// Store by LeaseLife: see reads.go.
	LeaveMark bool
}

// A Store is one instance's access to Redis.
type Store struct {
	Config
	conn       conn.Conn
	id         string
	commonArgs []string // see lua/common.lua
	markKey    string   // see reads.go
	routes     atomic.Pointer[routes]
	rerouting  sync.Mutex // orders changes of the routes against Close
	calls      sync.Pool  // of *waitedCall

	ctx     context.Context
	stop    context.CancelFunc
	workers *tasks.Group

	started    atomic.Bool
	closing    atomic.Bool
	subscribed atomic.Bool
	heardSince atomic.Int64 // no message has been missed since, as far as is known
	stamps     stamps
	heartbeats heartbeats
	limit      atomic.Pointer[LimitLink]
	// These call for a new look at the topology.
	nodeFailed   chan struct{}
	batchRefused atomic.Bool

	roundTrips atomic.Uint64
	errors     atomic.Uint64
	errorLog   rate.Sometimes
}

// Open starts a Store, which then owns c. It fails only for an error that is
// known to be permanent; otherwise Redis is tried again in the background.
// With a nil c there is no Redis, and every operation fails at once.
func Open(c conn.Conn, cfg Config) (*Store, error) {
	s := &Store{Config: cfg, conn: c, id: rand.Text()[:12], workers: tasks.NewGroup(), errorLog: rate.Sometimes{Interval: time.Minute}}
	s.commonArgs = []string{s.channel(), s.id, milliseconds(LeaseLife)}
	s.markKey, s.nodeFailed = s.Prefix+":#master", make(chan struct{}, 1)
	s.routes.Store(&routes{})
	s.stamps.byKey = map[string]*stampWatch{}
	s.ctx, s.stop = context.WithCancel(context.Background())
	if c == nil {
		return s, nil
	}
	err := s.start()
	if conn.IsPermanent(err) {
		s.Close()
		return nil, err
	}
	s.started.Store(true)
	if err != nil && len(s.routes.Load().nodes) == 0 {
		s.Logger.Warn("levee: Redis cannot be reached; starting without it", "error", err)
	}
	return s, nil
}

// start returns the first error on the way to a working Store, or a later one if
// that is permanent.
func (s *Store) start() error {
	discovered, subscribed := make(chan error, 1), make(chan error, 1)
	s.workers.Go(func() { s.followTopology(discovered) })
	ctx, cancel := context.WithTimeout(s.ctx, startLimit)
	defer cancel()
	await := func(step <-chan error) error {
		select {
		case err := <-step:
			return err
		case <-ctx.Done():
			return ErrTimeout
		}
	}
	err := await(discovered)
	s.workers.Go(func() { s.listen(subscribed) })
	if err != nil {
		return err
	}
	errs := []error{await(subscribed)}
	for _, n := range s.routes.Load().nodes {
		_ = await(n.probed) // a node that is late has no fault yet
		if fault := n.status().Fault; fault != nil && s.Layout() == Cluster {
			errs = append(errs, fmt.Errorf("%s: %w", n.addr, fault))
		} else {
			errs = append(errs, fault)
		}
	}
	if i := slices.IndexFunc(errs, conn.IsPermanent); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}

// BeginClose has the writes that follow sent to a silent node too, since they will
// have no other chance.
func (s *Store) BeginClose() { s.closing.Store(true) }

// Close fails what is still waiting, and returns when the Store's goroutines
// have ended. Those that a user's go-redis client holds get startLimit.
func (s *Store) Close() {
	s.rerouting.Lock()
	closed := s.ctx.Err() != nil
	s.stop()
	s.rerouting.Unlock()
	if closed {
		return
	}
	for _, n := range s.routes.Load().nodes {
		n.retire()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	s.workers.Close(startLimit)
}

// noteError counts a failed command, which had so many keys. A refusal, such as
// that of a full Redis, does not take the node down, so it is logged here.
func (s *Store) noteError(err error, keys int) {
	s.errors.Add(1)
	if !conn.IsServerError(err) {
		return
	}
	if keys > 1 {
		s.batchRefused.Store(true)
	}
	if s.Healthy() {
		s.logRefusal(err)
	}
}

// logIfPermanent tells of an error that would have failed Open, had Redis been
// reached in time.
func (s *Store) logIfPermanent(err error) {
	if s.started.Load() && conn.IsPermanent(err) {
		s.logRefusal(err)
	}
}

func (s *Store) logRefusal(err error) {
	s.errorLog.Do(func() { s.Logger.Warn("levee: Redis refuses commands", "error", err) })
}

// Up reports whether the node that holds key is on the read path.
func (s *Store) Up(key string) bool {
	n := s.routes.Load().nodeOf(key)
	return n != nil && n.up.Load()
}

// Healthy reports whether every key has a node that serves it.
func (s *Store) Healthy() bool {
	r := s.routes.Load()
	return len(r.nodes) > 0 && r.unserved == 0 && !slices.ContainsFunc(r.nodes, func(n *node) bool { return !n.up.Load() || n.partial.Load() })
}

// Layout says how Redis divides its keys. Unless that is Single, operations on
// different keys can overtake each other within one Call.
func (s *Store) Layout() Layout { return s.routes.Load().layout }

// NodeStatus describes one Redis master.
type NodeStatus struct {
	Addr string
	Up   bool
	// Fault is why the node is down, or why one of its shards fails.
	Fault error
	// Keys are a scratch key on the node, or on each of the shards behind it.
	Keys []string
	// Time is what the node's clock reads, or zero if it has never been heard.
	Time time.Time
	// ReadsByScript says that a plain read might come from a replica.
	ReadsByScript bool
}

// Status describes a Store.
type Status struct {
	Nodes []NodeStatus
	// Unserved counts the slots of a Cluster that have no master.
	Unserved           int
	Subscribed         bool
	RoundTrips, Errors uint64
}

// Status returns the Store's present state.
func (s *Store) Status() Status {
	routes := s.routes.Load()
	status := Status{
		Unserved: routes.unserved, Subscribed: s.Subscribed(),
		RoundTrips: s.roundTrips.Load(), Errors: s.errors.Load(),
	}
	for _, n := range routes.nodes {
		status.Nodes = append(status.Nodes, n.status())
	}
	return status
}

func (n *node) status() NodeStatus {
	now := n.store.Clock.Now()
	n.mu.Lock()
	status := NodeStatus{Addr: n.addr, Up: n.up.Load(), Fault: n.fault, Keys: n.scratch, ReadsByScript: !n.readsPlainly(n.store.Layout(), now)}
	n.mu.Unlock()
	if o := n.offset.Load(); o != nil {
		status.Time = time.Unix(0, int64(now.Add(o.least+(o.most-o.least)/2)))
	}
	return status
}

// milliseconds formats d for Redis, rounded up to at least one.
func milliseconds(d time.Duration) string {
	return strconv.FormatInt(max(0, d-1).Milliseconds()+1, 10)
}
