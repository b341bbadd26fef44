package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// Each direction buffers this many reads, then lets TCP push back.
const (
	backlog  = 1024
	readSize = 32 << 10
)

// A session is one client's connection and its counterpart to the server.
type session struct {
	ctx    context.Context
	cancel context.CancelFunc
	client net.Conn

	silenced, lostReplies bool // guarded by Proxy.mu
}

func (s *session) close() {
	s.cancel()
	s.client.Close()
}

// A chunk is the bytes of one read. One without bytes marks the end.
type chunk struct {
	data []byte
	due  time.Time
	lost bool // a reply read while replies were dropped
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	s := &session{client: client}
	s.ctx, s.cancel = context.WithCancel(ctx)
	defer s.close()

	p.mu.Lock()
	target, muted, refused := p.target, p.muted, p.fault == cut
	s.silenced = p.fault == blackhole
	p.sessions[s] = struct{}{}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		delete(p.sessions, s)
		p.mu.Unlock()
	}()
	if refused {
		return
	}
	server, err := dial(s.ctx, target)
	if err != nil {
		return
	}

	var wg sync.WaitGroup
	requests, replies := make(chan chunk, backlog), make(chan chunk, backlog)
	wg.Go(func() { p.read(s, client, requests, false) })
	wg.Go(func() { p.write(s, server, requests, false) })
	wg.Go(func() { p.read(s, p.without(muted, server), replies, true) })
	wg.Go(func() { p.write(s, client, replies, true) })
	<-s.ctx.Done()
	client.Close()
	server.Close()
	wg.Wait()
}

func (p *Proxy) read(s *session, from io.Reader, queue chan<- chunk, reply bool) {
	buf := make([]byte, readSize)
	for {
		n, _ := from.Read(buf) // a socket returns bytes or an error, never both
		c := chunk{data: bytes.Clone(buf[:n])}
		if reply {
			c.due = time.Now().Add(time.Duration(p.delay.Load()))
			p.mu.Lock()
			c.lost = s.lostReplies || p.fault == droppingReplies
			s.lostReplies = c.lost
			p.mu.Unlock()
		}
		select {
		case queue <- c:
		case <-s.ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

func (p *Proxy) write(s *session, to net.Conn, queue <-chan chunk, reply bool) {
	for {
		var c chunk
		select {
		case c = <-queue:
		case <-s.ctx.Done():
			return
		}
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-s.ctx.Done():
				return
			}
		}
		deliver := !c.lost && p.admit(s)
		if len(c.data) == 0 {
			if deliver || !reply { // a client that gets no replies does not see the server leave
				s.cancel()
			}
			return
		}
		if rate := p.rate.Load(); reply && rate > 0 {
			p.link.Lock()
			time.Sleep(time.Duration(len(c.data)) * time.Second / time.Duration(rate))
			p.link.Unlock()
		}
		if deliver {
			_, _ = to.Write(c.data) // the reader of a broken socket ends the session
		}
	}
}

// admit waits while the next chunk is held, and says whether to deliver it.
func (p *Proxy) admit(s *session) bool {
	for {
		p.mu.Lock()
		drop := s.silenced || s.ctx.Err() != nil
		hold := p.fault == frozen
		changed := p.changed
		p.mu.Unlock()
		if drop || !hold {
			return !drop
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
		}
	}
}
