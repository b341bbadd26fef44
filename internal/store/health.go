package store

import (
	"context"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	probeEvery = time.Second
	// A node that has had nothing but probes for idleAfter is probed less often.
	idleAfter      = 3 * time.Second
	probeIdleEvery = 3 * time.Second
	// These bound the pause before Redis is tried again. The longest leaves time to
	// repair a rollback within 3 s of its return.
	shortestRetry = 100 * time.Millisecond
	longestRetry  = 500 * time.Millisecond
)

func retryAfter(failingFor time.Duration) time.Duration {
	return tasks.RetryAfter(failingFor, shortestRetry, longestRetry)
}

// health is a node's breaker. One silence or broken connection takes the node
// off the read path, and only a probe puts it back: no caller is ever used to
// find out whether Redis has returned.
type health struct {
	scratch []string // a key that lives on the node, or on each of its shards
	// fault is why the node is down, or why one of its shards fails while it is up.
	fault   error
	retired bool
	recheck chan struct{}
	probed  chan error // closed after the first probe
}

func (s *Store) newNode(addr string) *node {
	n := &node{store: s, addr: addr}
	n.recheck, n.probed = make(chan struct{}, 1), make(chan error)
	n.ctx, n.giveUp = context.WithCancel(s.ctx)
	n.alarm = s.Clock.NewAlarm(n.checkSilence)
	n.plainReadsFrom.Store(int64(mono.Never))
	n.interrupted.Store(true)
	n.usedAt.Store(int64(s.Clock.Now()))
	return n
}

func (n *node) scratchKeys() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.scratch
}

func (n *node) setScratchKeys(keys []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.scratch = keys
}

// monitor probes the node until it is retired.
func (n *node) monitor() {
	p := prober{node: n}
	last := n.store.Clock.Now()
	if p.probe(); n.up.Load() && n.store.Instance {
		p.probe() // the stamp needs a reading of the clock
	}
	close(n.probed)
	for upAt := last; ; {
		now, wait := n.store.Clock.Now(), probeEvery
		if !n.up.Load() {
			// A probe that timed out is followed at once, so that one is always waiting.
			wait = retryAfter(now.Sub(upAt)) - now.Sub(last)
		} else if upAt = now; p.resumeAt != 0 {
			wait = p.resumeAt.Sub(now)
		} else if n.idle(now) {
			wait = probeIdleEvery
		}
		select {
		case _, open := <-n.recheck:
			if !open {
				return
			}
		case <-time.After(wait):
		}
		last = n.store.Clock.Now()
		p.probe()
	}
}

func (n *node) idle(now mono.Time) bool { return now.Sub(mono.Time(n.usedAt.Load())) > idleAfter }

// noteUse needs the node's lock.
func (n *node) noteUse(now mono.Time) {
	if n.idle(now) && !n.retired {
		signal(n.recheck)
	}
	n.usedAt.Store(int64(now))
}

func (n *node) probeNow() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.retired {
		signal(n.recheck)
	}
}

// markUp puts the node on the read path. With a shardFault it serves only some
// of its keys, and refuses the others at once.
func (n *node) markUp(shardFault error) {
	n.mu.Lock()
	news := (n.fault == nil) != (shardFault == nil) && !n.retired
	n.fault = shardFault
	n.partial.Store(shardFault != nil)
	n.up.Store(!n.retired)
	n.mu.Unlock()
	if news && shardFault == nil {
		n.store.Logger.Info("levee: Redis is back", "node", n.addr)
	} else if news {
		n.store.Logger.Warn("levee: a shard of Redis is down; serving without it", "error", shardFault)
	}
}

func (n *node) markDown(cause error) {
	n.mu.Lock()
	news := (n.fault == nil || n.up.Load()) && !n.retired
	n.fault = cause
	n.up.Store(false)
	n.interrupted.Store(true)
	waiting := n.abandon(func(op *Op) bool { return op.urgency == ifUp })
	if news {
		signal(n.recheck) // one broken connection is not an outage
		signal(n.store.nodeFailed)
	}
	n.mu.Unlock()
	fail(waiting, ErrUnavailable)
	if !news {
		n.store.logIfPermanent(cause)
	} else if n.store.started.Load() || !conn.IsPermanent(cause) { // Open returns those
		n.store.Logger.Warn("levee: Redis is down; serving without it", "node", n.addr, "error", cause)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// retire ends a node that has left the Cluster, or whose Store is closing.
func (n *node) retire() {
	n.mu.Lock()
	n.retired = true
	n.up.Store(false)
	n.alarm.Stop()
	n.giveUp()
	close(n.recheck)
	waiting := n.abandon(func(*Op) bool { return true })
	n.mu.Unlock()
	fail(waiting, ErrUnavailable)
}
