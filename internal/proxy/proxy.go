// Package proxy is a loopback TCP proxy that injects network faults, for tests
// and the demo. One fault is in force at a time, until the next or Heal.
package proxy

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

type fault int

const (
	healthy fault = iota
	cut
	frozen
	blackhole
	droppingReplies
)

// A Proxy forwards connections to one server. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	stop     context.CancelFunc
	wg       sync.WaitGroup

	delay, rate, lostMessages atomic.Int64
	// link is held for the time that a reply takes at the rate.
	link sync.Mutex

	mu       sync.Mutex
	target   string
	muted    string // the channel whose messages are lost
	fault    fault
	changed  chan struct{} // closed and replaced when fault changes
	sessions map[*session]struct{}
}

// Start listens on a free loopback port and forwards to target: a host and
// port, or the absolute path of a unix socket.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{
		listener: listener, stop: stop, target: target,
		changed: make(chan struct{}), sessions: map[*session]struct{}{},
	}
	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(ctx, client) })
		}
	})
	return p, nil
}

// Addr returns the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL returns the URL of a Redis behind the proxy.
func (p *Proxy) URL() string { return "redis://" + p.Addr() }

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.listener.Close()
	p.stop()
	p.wg.Wait()
}

// Cut closes all connections, and new ones as they arrive. The port stays
// bound, so that no other program can take it.
func (p *Proxy) Cut() { p.inject(cut) }

// Freeze accepts connections and holds all bytes, to deliver them after Heal.
func (p *Proxy) Freeze() { p.inject(frozen) }

// Blackhole swallows all bytes. The connections it touches stay open and
// silent for good, as behind a firewall that has lost its state.
func (p *Proxy) Blackhole() { p.inject(blackhole) }

// DropReplies lets requests pass and discards replies. Heal closes the
// connections that lost some, as their later replies would be out of step.
func (p *Proxy) DropReplies() { p.inject(droppingReplies) }

// Heal ends the fault in force. It leaves the delay as it is.
func (p *Proxy) Heal() { p.inject(healthy) }

func (p *Proxy) inject(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	for s := range p.sessions {
		if f == cut || s.lostReplies && f != droppingReplies {
			s.close()
		}
		s.silenced = s.silenced || f == blackhole
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

// DropConnections closes the current connections, with any bytes held for them.
func (p *Proxy) DropConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.sessions {
		s.close()
	}
}

// SetDelay adds d to every round trip, by making replies that much later.
// Replies do not wait for one another, so a pipeline is delayed once.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// SetRate limits the replies of all connections together to so many bytes a second.
func (p *Proxy) SetRate(bytesPerSecond int64) { p.rate.Store(bytesPerSecond) }

// SetTarget sends new connections elsewhere, as a changed DNS record would.
func (p *Proxy) SetTarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

func dial(ctx context.Context, target string) (net.Conn, error) {
	network := "tcp"
	if filepath.IsAbs(target) {
		network = "unix"
	}
	return new(net.Dialer).DialContext(ctx, network, target)
}
