package store

import (
	"context"
	"strconv"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	probeEvery     = 500 * time.Millisecond
	probeDownEvery = 100 * time.Millisecond
)

// health is a node's breaker. One silence or broken connection takes the node
// off the read path, and only a probe puts it back: no caller is ever used to
// find out whether Redis has returned.
type health struct {
	scratch string // a key that lives on the node
	fault   error  // why the node is down; nil if it is up or was never tried
	retired bool
	recheck chan struct{}
}

func (s *Store) newNode(addr string) *node {
	n := &node{store: s, addr: addr}
	n.recheck = make(chan struct{}, 1)
	n.ctx, n.giveUp = context.WithCancel(s.ctx)
	n.alarm = s.Clock.NewAlarm(n.expire)
	return n
}

func (n *node) scratchKey() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.scratch
}

// monitor probes the node until it is retired.
func (n *node) monitor() {
	for {
		wait := probeEvery
		if !n.up.Load() {
			wait = probeDownEvery
		}
		select {
		case _, open := <-n.recheck:
			if !open {
				return
			}
		case <-time.After(wait):
		}
		_ = n.probe() // it records its own outcome
	}
}

func (n *node) probe() error {
	s := n.store
	sentAt := s.Clock.Now()
	op, err := s.DoOne(Op{kind: kindProbe, key: n.scratchKey(), insist: true})
	if err == nil {
		err = n.readClock(op.values, sentAt)
	}
	if err != nil {
		n.markDown(err)
		return err
	}
	s.probedAt.Store(int64(sentAt))
	n.markUp()
	return nil
}

func (n *node) readClock(reply []string, sentAt mono.Time) error {
	if len(reply) != 2 {
		return errBadReply
	}
	seconds, err := strconv.ParseInt(reply[0], 10, 64)
	micros, err2 := strconv.ParseInt(reply[1], 10, 64)
	if err != nil || err2 != nil {
		return errBadReply
	}
	theirs := time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond
	n.offset.Store(n.offset.Load().refine(theirs, sentAt, n.store.Clock.Now()))
	return nil
}

func (n *node) markUp() {
	n.mu.Lock()
	recovered := n.fault != nil && !n.retired
	n.fault = nil
	n.up.Store(!n.retired)
	n.mu.Unlock()
	if recovered {
		n.store.Logger.Info("levee: Redis is back", "node", n.addr)
	}
}

func (n *node) markDown(cause error) {
	n.mu.Lock()
	news := n.fault == nil && !n.retired
	n.fault = cause
	n.up.Store(false)
	waiting := n.abandon(func(op *Op) bool { return !op.insist })
	if news {
		select {
		case n.recheck <- struct{}{}: // one broken connection is not an outage
		default:
		}
	}
	n.mu.Unlock()
	fail(waiting, ErrUnavailable)
	if news && (n.store.started.Load() || !isRefusal(cause)) { // Open returns those
		n.store.Logger.Warn("levee: Redis is down; serving without it", "node", n.addr, "error", cause)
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
