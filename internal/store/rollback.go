package store

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

// stamps are an instance's stampWatches. They go by key, since a stamp stays with
// its slot when another node takes that over.
type stamps struct {
	sync.Mutex
	byKey map[string]*stampWatch
}

// stampKey returns the key of the stamp that is in the slot of a scratch key.
func (s *Store) stampKey(scratch string) string { return s.Prefix + ":#stamp:{" + scratch + "}" }

// eachStamp calls f, under their lock, for the stamps of a node or of its shards.
func (n *node) eachStamp(f func(i int, key string, w *stampWatch)) {
	s, scratch := n.store, n.scratchKeys()
	s.stamps.Lock()
	defer s.stamps.Unlock()
	for i := range scratch {
		key := s.stampKey(scratch[i])
		if s.stamps.byKey[key] == nil {
			s.stamps.byKey[key] = newStampWatch()
		}
		f(i, key, s.stamps.byKey[key])
	}
}

// stampOps returns the operations that probe the node by way of its stamps.
func (p *prober) stampOps(scratch []string, now mono.Time) []Op {
	ops, interrupted := make([]Op, len(scratch)), p.interrupted.Swap(false)
	theirs := strconv.FormatInt(p.offset.Load().toSequence(now), 10)
	p.eachStamp(func(i int, key string, w *stampWatch) {
		if interrupted {
			w.interrupt()
		}
		if i < len(ops) {
			ops[i] = Op{kind: kindStamp, key: key, args: []string{theirs, scratch[i], w.seen.String(), string(w.mode(now))}}
		}
	})
	return ops
}

// readStamps takes in their replies, and returns a Rollback that has a Name if they show
// one. With several shards, a rollback of any counts as one of all.
func (p *prober) readStamps(ops []Op, sentAt mono.Time) Rollback {
	s := p.store
	now, all, lost := s.Clock.Now(), Rollback{Since: mono.Never, node: p.node}, redisTime(0)
	p.resumeAt = 0
	p.eachStamp(func(i int, key string, w *stampWatch) {
		if i >= len(ops) || ops[i].key != key { // the routes have changed
			return
		}
		found := stampReply{sentAt: sentAt, heardAt: now, heardSince: mono.Time(s.heardSince.Load())}
		if found.parse(ops[i].values) != nil {
			w.interrupt()
		} else if rb, broken := w.observe(found); broken {
			all.Since, all.Until, all.HeardSince = min(all.Since, rb.Since), max(all.Until, rb.Until), max(all.HeardSince, rb.HeardSince)
			all.Certain, all.Name = all.Certain || rb.Certain, fmt.Sprintf("%s:%d", key, found.to)
		}
		p.resumeAt = max(p.resumeAt, w.resumesAt())
		lost = max(lost, w.seen.lostBefore(time.Duration(now.Add(p.offset.Load().most))))
	})
	if p.lostBefore.Swap(uint64(lost)) < uint64(lost) && s.started.Load() {
		s.Listener.Missed()
	}
	return all
}

// ProbeNow has the node of a key probed ahead of time.
func (s *Store) ProbeNow(key string) {
	if n := s.routes.Load().nodeOf(key); n != nil {
		n.probeNow()
	}
}

// StampNow moves every node's stamp, also one that the instance was to leave alone.
func (s *Store) StampNow() {
	for _, n := range s.routes.Load().nodes {
		n.eachStamp(func(_ int, _ string, w *stampWatch) { w.overdue = true })
		n.probeNow()
	}
}

// Covers reports whether a key is on the node that a Rollback is of.
func (s *Store) Covers(rb Rollback, key string) bool {
	r := s.routes.Load()
	return r.nodeOf(key) == r.nodeOf(rb.node.scratchKeys()[0])
}

// Discard invalidates, for the whole fleet, all that a node held at a Rollback.
func (s *Store) Discard(rb Rollback) {
	lost := uint64(rb.node.offset.Load().toSequence(rb.Until))
	rb.node.eachStamp(func(_ int, _ string, w *stampWatch) { w.seen.lost = max(w.seen.lost, lost) })
	rb.node.probeNow()
}

// Replay is Drop, for a write that a Rollback may have undone.
func Replay(key string) Op { return Op{kind: kindReplay, key: key} }
