package rueidisconn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/leveecache/levee/internal/conn"
)

var errRetired = errors.New("the Redis node is no longer a master of this deployment")

// A node is one server, with a shared link for commands that is dialed on demand.
type node struct {
	addr    string
	dialer  *dialer
	scope   *scope
	ctx     context.Context // ends when the node is retired
	cancel  context.CancelCauseFunc
	link    lazy[*link]
	failing atomic.Bool // the last call was not answered
}

func newNode(s *scope, d *dialer, addr string) *node {
	n := &node{addr: addr, dialer: d, scope: s}
	n.ctx, n.cancel = context.WithCancelCause(s.ctx)
	n.link.init(s, func() (*link, error) { return d.dial(n.ctx, s, addr, pingTimeout) })
	return n
}

// retire breaks all of the node's links, subscriptions included, for good.
func (n *node) retire() { n.cancel(errRetired) }

func (n *node) connected(ctx context.Context) (*link, error) {
	l, err := n.link.get(ctx)
	if err == nil && l.ctx.Err() != nil {
		n.link.forget(l)
		return n.link.get(ctx)
	}
	return l, err
}

func (n *node) do(ctx context.Context, cmds []conn.Command, replies []conn.Reply) {
	shared, err := n.connected(ctx)
	if err != nil {
		failAll(replies, err)
		n.note(err)
		return
	}
	var direct *link
	// Only closing a direct link interrupts it, so it is not for calls that
	// expect to run out of time.
	if _, timed := ctx.Deadline(); !timed && !n.failing.Load() && ctx.Err() == nil {
		direct = n.borrow(shared)
	}
	if direct == nil {
		shared.do(ctx, cmds, replies)
	} else {
		// Given a context that can end, rueidis would start its goroutines.
		stop := context.AfterFunc(ctx, func() { direct.cut(errBroken) })
		direct.do(context.Background(), cmds, replies)
		switch inTime, heard := stop(), !unheard(replies[len(replies)-1].Err); {
		case inTime && heard:
			shared.direct.giveBack(direct)
		case inTime:
			shared.cut(errBroken) // what broke one link has likely broken all
		case !heard:
			failAll(replies, ctx.Err())
		}
	}
	last := replies[len(replies)-1].Err
	n.note(last)
	if unheard(last) && ctx.Err() != nil {
		shared.doubt(n.scope)
	}
}

func (l *link) do(ctx context.Context, cmds []conn.Command, replies []conn.Reply) {
	if len(cmds) == 1 {
		replies[0] = toReply(l.Do(ctx, l.build(cmds[0].Args)))
		return
	}
	built := make([]rueidis.Completed, len(cmds))
	for i, cmd := range cmds {
		built[i] = l.build(cmd.Args)
	}
	for i, result := range l.DoMulti(ctx, built...) {
		replies[i] = toReply(result)
	}
}

// query runs a command whose reply is not flat.
func (n *node) query(ctx context.Context, args ...string) (rueidis.RedisMessage, error) {
	l, err := n.connected(ctx)
	if err != nil {
		return rueidis.RedisMessage{}, err
	}
	msg, err := l.Do(ctx, l.build(args)).ToMessage()
	if err == nil {
		n.note(nil)
	}
	return msg, translate(err)
}

func (n *node) note(err error) {
	if failing := unheard(err); failing != n.failing.Load() {
		n.failing.Store(failing)
	}
}

// build copies args, so the caller may reuse them even after a timeout, when
// rueidis may still be writing the command.
func (l *link) build(args []string) rueidis.Completed {
	return l.B().Arbitrary(args...).Build()
}

func (n *node) subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	listening, stop := context.WithCancel(n.ctx)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	err := n.listen(listening, channels, ready, message)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case n.ctx.Err() != nil:
		return context.Cause(n.ctx)
	}
	n.note(err)
	return err
}

// listen has a link to itself: under RESP3 a slow callback would block the
// commands that shared it.
func (n *node) listen(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	l, err := n.dialer.dial(ctx, n.scope, n.addr, subscriptionPingTimeout)
	if err != nil {
		return err
	}

	// The hook runs on rueidis's goroutine. Spending once on the way out
	// keeps ready from running after listen has returned.
	var once sync.Once
	defer once.Do(func() {})
	unconfirmed := len(channels)
	hooked := rueidis.WithOnSubscriptionHook(l.ctx, func(rueidis.PubSubSubscription) {
		if unconfirmed--; unconfirmed == 0 {
			once.Do(ready)
		}
	})
	err = l.Receive(hooked, l.B().Subscribe().Channel(channels...).Build(), func(m rueidis.PubSubMessage) {
		message(m.Channel, m.Message)
	})
	if err == nil || errors.Is(err, context.Canceled) {
		return errBroken
	}
	return translate(err)
}

// firstAnswer puts a question to all nodes at once, so that a frozen one
// delays nothing. An error reply counts only if no node does better.
func firstAnswer(ctx context.Context, s *scope, nodes []*node, args ...string) (*node, rueidis.RedisMessage, error) {
	type answer struct {
		node *node
		msg  rueidis.RedisMessage
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, len(nodes))
	for _, n := range nodes {
		if !s.spawn(func() {
			msg, err := n.query(ctx, args...)
			answers <- answer{n, msg, err}
		}) {
			return nil, rueidis.RedisMessage{}, errClosed
		}
	}
	var errs []error
	for range nodes {
		a := <-answers
		if a.err == nil {
			return a.node, a.msg, nil
		}
		errs = append(errs, a.err)
	}
	return nil, rueidis.RedisMessage{}, errors.Join(errs...)
}
