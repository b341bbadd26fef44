package store

import (
	"time"

	"github.com/leveecache/levee/internal/limit"
)

// A Reporter is an instance's side of the fleet's load limit. Its methods must not wait.
type Reporter interface {
	// Report returns false if the instance has nothing to say.
	Report() (limit.Report, bool)
	// One of these follows each Report.
	Answered(limit.Answer)
	Unanswered()
}

// A LimitLink carries one instance's Reports to the fleet's record.
type LimitLink struct {
	store    *Store
	key      string
	reporter Reporter
}

// LinkLimit has the probes of one node carry a Reporter's regular Reports.
func (s *Store) LinkLimit(r Reporter) *LimitLink {
	l := &LimitLink{store: s, key: s.Prefix + ":#limit", reporter: r}
	s.limit.Store(l)
	return l
}

// Send starts an exchange that cannot wait for a probe.
func (l *LimitLink) Send(r limit.Report) {
	x := &limitExchange{link: l}
	x.Ops, x.Receiver = []Op{l.op(r, l.store.routes.Load().nodeOf(l.key))}, x
	l.store.Submit(&x.Call)
}

type limitExchange struct {
	Call
	link *LimitLink
}

func (x *limitExchange) Replied() { x.link.finish(&x.Ops[0]) }

func (l *LimitLink) op(r limit.Report, n *node) Op {
	if n == nil || n.offset.Load() == nil {
		return Skip()
	}
	now := time.Duration(n.offset.Load().toSequence(l.store.Clock.Now())) * time.Microsecond
	return Op{kind: kindLimit, key: l.key, args: r.Encode(now)}
}

func (l *LimitLink) finish(op *Op) {
	if answer, err := limit.DecodeAnswer(op.values); err == nil {
		l.reporter.Answered(answer)
	} else {
		l.reporter.Unanswered()
	}
}

// sendWithReport is send, with the instance's Report in the same round trip if this
// node has the record. How that fares says nothing about the node.
func (p *prober) sendWithReport(ops []Op) []Op {
	l, probes := p.store.limit.Load(), len(ops)
	if l != nil && p.store.routes.Load().nodeOf(l.key) == p.node {
		if r, ok := l.reporter.Report(); ok && p.up.Load() {
			ops = append(ops, l.op(r, p.node))
		} else if ok { // at once, so that the whole fleet gives up its grants together
			l.reporter.Unanswered()
		}
	}
	if p.send(ops); len(ops) > probes {
		l.finish(&ops[probes])
	}
	return ops[:probes]
}
