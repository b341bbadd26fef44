package store

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/mono"
)

var (
	leaveMark = []string{"mark"}
	noMark    = []string{""}
	scanOne   = []string{"0", "COUNT", "1"}
)

// A prober tests one node, and reads its clock and its stamp.
type prober struct {
	*node
	// otherClock says that the usual way of reading the clock was refused.
	otherClock bool
	// resumeAt, unless it is zero, is when the stamp calls for the next probe.
	resumeAt mono.Time
}

// probe records whether the node works.
func (p *prober) probe() {
	s, keys := p.store, p.scratchKeys()
	layout, sentAt := s.Layout(), s.Clock.Now()
	ops := p.sendWithReport(p.probeOps(layout, keys, sentAt))
	clock, probes := &ops[0], ops[1:1+len(keys)]
	p.readClock(clock, probes[0].Err == nil, layout, sentAt)
	if probes[0].kind == kindStamp {
		if rb := p.readStamps(probes, sentAt); rb.Name != "" {
			defer s.Listener.RolledBack(rb) // once the node is up
		}
	}

	last := &ops[len(ops)-1]
	if last.kind == kindScan && layout == Sharded && conn.IsServerError(last.Err) && !conn.IsDenied(last.Err) {
		last.Err = nil // a proxy without SCAN fails only what scans, and says so there
	}
	fatal, fault := judgeProbe(ops, len(keys))
	if fatal || p.offset.Load() == nil {
		if p.markDown(fault); errors.Is(fault, ErrTimeout) { // the subscription may be as silent
			s.heartbeats.expect(sentAt, s.Clock.Now())
		}
		return
	}
	s.heartbeats.expect(sentAt, s.Clock.Now())
	for i := range probes {
		if probes[i].Err == nil {
			s.heartbeats.sent(keys[i])
		}
	}
	p.noteMark(last.key == s.markKey && last.Result() == Done)
	p.markUp(fault)
}

// probeOps returns a reading of the clock, and a write to each shard. A node that is
// down also has to show that it allows every command that levee needs. The master's
// mark comes last.
func (p *prober) probeOps(layout Layout, keys []string, now mono.Time) []Op {
	s, ops := p.store, []Op{clockOp(layout, p.otherClock, keys[0])}
	if s.Instance && p.offset.Load() != nil {
		ops = append(ops, p.stampOps(keys, now)...)
	} else {
		for _, key := range keys {
			ops = append(ops, Op{kind: kindProbe, key: key, args: noMark})
		}
	}
	if !p.up.Load() {
		for _, key := range keys {
			ops = append(ops, Op{kind: kindCheck, key: key})
		}
		ops = append(ops, Op{kind: kindScan, key: keys[0], args: scanOne})
	}
	if layout == Single && s.LeaveMark && !p.idle(now) {
		ops = append(ops, Op{kind: kindProbe, key: s.markKey, args: leaveMark})
	}
	return ops
}

// send runs operations on the node, even if it is down.
func (p *prober) send(ops []Op) {
	for i := range ops {
		ops[i].urgency = always
	}
	_ = p.store.Do(ops) // each has its own error
}

// judgeProbe returns what went wrong with the operations of a probe: the clock's,
// one for each shard, then any checks. That is fatal to the node unless it only
// concerns some shards, for which the endpoint answers with errors.
func judgeProbe(ops []Op, shards int) (fatal bool, fault error) {
	working := 0
	for i := range ops {
		err := ops[i].Err
		switch {
		case conn.IsPermanent(err):
			return true, err
		case err != nil:
			fault, fatal = cmp.Or(fault, err), fatal || !conn.IsServerError(err)
		case ops[i].kind == kindProbe, ops[i].kind == kindStamp:
			working++
		}
	}
	return fatal || fault != nil && (shards == 1 || working == 0), fault
}

// clockOp returns a plain TIME, since some services allow none in a script. With
// shards behind the endpoint a script comes first, since its key leads every
// instance to the same clock.
func clockOp(layout Layout, other bool, key string) Op {
	if (layout == Sharded) != other {
		return Op{kind: kindClock, key: key}
	}
	return Op{kind: kindTime, key: key}
}

// readClock applies a reading of the clock, or records in op why there is none. If
// a shard that works refuses one way of reading, the other is used from then on.
// If the shard is down, the other is only borrowed for a first reading.
func (p *prober) readClock(op *Op, shardWorks bool, layout Layout, sentAt mono.Time) {
	if conn.IsServerError(op.Err) && (shardWorks || p.offset.Load() == nil) {
		other := []Op{clockOp(layout, !p.otherClock, op.key)}
		sentAt = p.store.Clock.Now()
		if p.send(other); shardWorks && other[0].Err == nil {
			p.otherClock = !p.otherClock
		}
		if !conn.IsPermanent(other[0].Err) {
			op.values, op.Err = other[0].values, other[0].Err
		}
	}
	if op.Err != nil {
		return
	}
	theirs, err := parseTime(op.values)
	if op.Err = err; err == nil {
		p.offset.Store(p.offset.Load().refine(theirs, sentAt, p.store.Clock.Now()))
	}
}

func parseTime(reply []string) (time.Duration, error) {
	if len(reply) != 2 {
		return 0, errBadReply
	}
	seconds, err := strconv.ParseInt(reply[0], 10, 64)
	micros, err2 := strconv.ParseInt(reply[1], 10, 64)
	if err != nil || err2 != nil {
		return 0, errBadReply
	}
	return time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond, nil
}
