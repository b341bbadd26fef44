package store

import (
	"errors"
	"sync/atomic"
	"time"
)

var (
	// ErrUnavailable says that an operation was not sent, or was given up,
	// because its node is down.
	ErrUnavailable = errors.New("redis is unavailable")
	// ErrTimeout says that an operation met a silent node. It may still run.
	ErrTimeout = errors.New("redis did not answer in time")

	errBadReply = errors.New("redis sent a reply of the wrong form")
)

// An urgency says in which states of its node an operation is sent.
type urgency uint8

const (
	ifUp urgency = iota
	// unlessSilent is that of a write. A node that was down may be back by now, and
	// one that is not refuses at once, but a silent one would keep the writer waiting.
	unlessSilent
	always
)

func urgencyOf(write bool) urgency {
	if write {
		return unlessSilent
	}
	return ifUp
}

// An Op is one operation on one key. It is used once, and its results may be
// read when its Call is done.
type Op struct {
	kind     kind
	urgency  urgency
	finished bool // guarded by the node's lock
	key      string
	args     []string
	node     *node
	call     *Call

	values []string
	// Err says why the operation has no result.
	Err error
}

// Read fetches a key.
func Read(key string) Op { return Op{kind: kindRead, key: key} }

// Skip holds a place in a Call, and fails without being sent.
func Skip() Op { return Op{kind: kindRead} }

// Put stores a plain value for a time.
func Put(key, value string, life time.Duration) Op {
	return Op{kind: kindPut, key: key, args: []string{value, milliseconds(life)}}
}

// Swap is Put, on condition that the key is missing or has the expected value. An empty
// value deletes it. The [Op.Result] is Done or Lost.
func Swap(key, expected, value string, life time.Duration) Op {
	return Op{kind: kindSwap, key: key, args: []string{expected, value, milliseconds(life)}}
}

// Raw returns what a Read found, or "" if it found nothing.
func (op *Op) Raw() string {
	if len(op.values) == 0 {
		return ""
	}
	return op.values[0]
}

// A Receiver hears that a Call is done. It must not block, for it runs on a
// goroutine that has other Calls to answer.
type Receiver interface{ Replied() }

// A Call is a set of operations that are waited for together. It has no deadline:
// they fail if their node falls silent.
type Call struct {
	Ops []Op
	// Receiver may be nil. It may be told before Submit returns.
	Receiver Receiver
	// ReadSize is for a Call of a cache's reads, and otherwise nil.
	ReadSize *ReadSize

	pending atomic.Int32
}

func (c *Call) finish(ops int) {
	if c.pending.Add(int32(-ops)) == 0 && c.Receiver != nil {
		c.Receiver.Replied()
	}
}

// Submit starts a call without waiting for it.
func (s *Store) Submit(call *Call) {
	ops, routes := call.Ops, s.routes.Load()
	unsent := 1 // the one that keeps the call open until all are handed over
	call.pending.Store(int32(len(ops) + unsent))
	for i := range ops {
		op := &ops[i]
		if op.call = call; op.key != "" {
			op.node = routes.nodeOf(op.key)
		}
		if op.node == nil {
			op.Err = ErrUnavailable
			unsent++
		}
	}
	for _, n := range routes.nodes {
		unsent += n.enqueue(call)
	}
	call.finish(unsent)
}

// A waitedCall is a Call that Do waits for, kept for reuse.
type waitedCall struct {
	Call
	done chan struct{}
}

func (c *waitedCall) Replied() { c.done <- struct{}{} }

// Do runs operations and waits for them. It returns the first of their errors.
func (s *Store) Do(ops []Op) error {
	call, _ := s.calls.Get().(*waitedCall)
	if call == nil {
		call = &waitedCall{done: make(chan struct{}, 1)}
	}
	call.Ops, call.Receiver = ops, call
	s.Submit(&call.Call)
	<-call.done
	call.Ops = nil
	s.calls.Put(call)
	for i := range ops {
		if ops[i].Err != nil {
			return ops[i].Err
		}
	}
	return nil
}

// DoOne is Do for a single operation.
func (s *Store) DoOne(op Op) (*Op, error) {
	ops := []Op{op}
	return &ops[0], s.Do(ops)
}

// Send starts operations whose results nobody needs.
func (s *Store) Send(ops ...Op) { s.Submit(&Call{Ops: ops}) }
