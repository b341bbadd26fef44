package rueidisconn

import (
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/tasks"
)

const (
	// maxDirect is how many direct links a node may have beside its shared one.
	maxDirect = 4
	// directRetry is the wait before a direct link that has failed is replaced.
	directRetry = 5 * time.Second
)

// directLinks carry one pipeline at a time, which rueidis then writes and reads
// on the caller's own goroutine. That saves two hand-overs in each round trip,
// and a large reply holds up no other. They are only a short cut: nobody waits
// for one, and they end with the shared link, which is the one that notices
// when the server has gone.
type directLinks struct {
	idle chan *link
	open atomic.Int32
}

// borrow returns an idle direct link, or nil. Then it starts dialing another.
func (n *node) borrow(shared *link) *link {
	d := &shared.direct
	for len(d.idle) > 0 {
		select {
		case l := <-d.idle:
			if l.ctx.Err() == nil {
				return l
			}
		default:
		}
	}
	if d.open.Add(1) > maxDirect || !n.scope.spawn(func() { n.keepDirect(shared) }) {
		d.open.Add(-1)
	}
	return nil
}

// keepDirect dials a direct link, and counts it until it may be replaced.
func (n *node) keepDirect(shared *link) {
	defer shared.direct.open.Add(-1)
	dialer := *n.dialer
	dialer.option.AlwaysPipelining = false
	if l, err := dialer.dial(shared.ctx, n.scope, n.addr, pingTimeout); err == nil {
		shared.direct.giveBack(l)
		<-l.ctx.Done()
	}
	tasks.Sleep(shared.ctx, directRetry)
}

func (d *directLinks) giveBack(l *link) {
	select {
	case d.idle <- l:
	default: // it is full of broken ones
		l.cut(errBroken)
	}
}
