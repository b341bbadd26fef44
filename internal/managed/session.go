package managed

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/tasks"
)

const (
	// backlog is how many commands of one client may be unanswered.
	backlog = 1 << 13
	// redialEvery is how often a subscription tries a server that is down.
	redialEvery = 20 * time.Millisecond
)

var unavailable = refusal("ERR backend is unavailable")

// A session is one client's connection. Commands go to their servers at once, so
// those for different servers can overtake each other. Replies keep their order.
type session struct {
	proxy      *Proxy
	ctx        context.Context
	links      []*link // by server
	replies    chan reply
	relays     sync.WaitGroup
	subscribed bool
}

// A link is a connection to one server.
type link struct {
	*bufio.ReadWriter
	close func()
	// failures is the server's count, and dialedAt what that was when the link was
	// made. A proxy that has lost one connection to a server replaces them all.
	failures *atomic.Int64
	dialedAt int64
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { client.Close() })
	s := &session{proxy: p, ctx: ctx, links: make([]*link, len(p.servers)), replies: make(chan reply, backlog)}
	s.relays.Go(func() { s.writeReplies(bufio.NewWriter(client)) })
	defer s.relays.Wait()
	defer cancel()
	for r := bufio.NewReader(client); ; {
		request, err := readFrame(r)
		if err != nil || len(request.items) == 0 {
			return
		}
		s.queue(p.dispatch(s, request.strings()))
	}
}

func (s *session) queue(r reply) {
	select {
	case s.replies <- r:
	case <-s.ctx.Done():
	}
}

func (s *session) writeReplies(w *bufio.Writer) {
	for {
		select {
		case r := <-s.replies:
			// The zero frame is for a command that has queued its own replies.
			if f := r(); f.kind != 0 {
				f.write(w)
			}
			if len(s.replies) == 0 {
				_ = w.Flush() // the reader of a broken socket ends the session
			}
		case <-s.ctx.Done():
			return
		}
	}
}

// dial returns nil if the server is down.
func (s *session) dial(server int) *link {
	failures := &s.proxy.failures[server]
	dialedAt := failures.Load()
	c, err := new(net.Dialer).DialContext(s.ctx, "tcp", s.proxy.servers[server])
	if err != nil {
		return nil
	}
	stop := context.AfterFunc(s.ctx, func() { c.Close() })
	return &link{
		ReadWriter: bufio.NewReadWriter(bufio.NewReader(c), bufio.NewWriter(c)),
		close:      func() { stop(); c.Close() }, failures: failures, dialedAt: dialedAt,
	}
}

func (l *link) send(args []string) {
	command(args).write(l.Writer)
	_ = l.Flush() // the reply fails too
}

func (l *link) receive() frame {
	f, err := readFrame(l.Reader)
	if err != nil {
		if !errors.Is(err, net.ErrClosed) {
			l.failures.CompareAndSwap(l.dialedAt, l.dialedAt+1)
		}
		l.close()
		return unavailable
	}
	return f
}

// forward sends a command to a server. Replies must be awaited in the order sent.
func (s *session) forward(server int, args ...string) reply {
	l := s.links[server]
	if l == nil || l.failures.Load() != l.dialedAt {
		if l = s.dial(server); l == nil {
			return answer(unavailable)
		}
		s.links[server] = l
	}
	l.send(args)
	return l.receive
}

// subscribe confirms once each publisher that is up has done so.
func (s *session) subscribe(args []string) reply {
	s.subscribed = true
	var confirmations []frame
	links := map[int]*link{}
	for _, server := range s.proxy.publishers {
		var replies []frame
		if links[server], replies = s.subscribeOn(server, args); links[server] != nil {
			confirmations = replies
		}
	}
	if confirmations == nil {
		return answer(unavailable)
	}
	for _, f := range confirmations {
		s.queue(answer(f))
	}
	for server, l := range links {
		s.relays.Go(func() { s.relay(server, l, args) })
	}
	return answer(frame{})
}

// subscribeOn returns no link if the server is down or refuses.
func (s *session) subscribeOn(server int, args []string) (l *link, confirmations []frame) {
	if l = s.dial(server); l == nil {
		return nil, nil
	}
	l.send(args)
	for range args[1:] {
		f := l.receive()
		if f.failed() {
			l.close()
			return nil, nil
		}
		confirmations = append(confirmations, f)
	}
	return l, confirmations
}

// relay passes on a server's messages, and subscribes there again if need be.
func (s *session) relay(server int, l *link, args []string) {
	for {
		for l != nil {
			if f := l.receive(); f.failed() {
				l = nil
			} else {
				s.queue(answer(f))
			}
		}
		if !tasks.Sleep(s.ctx, redialEvery) {
			return
		}
		l, _ = s.subscribeOn(server, args)
	}
}
