// Package managed models the proxies of managed Redis services, over real
// servers, for tests. It follows their documentation: none of them was tried.
package managed

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

// A Proxy is one endpoint in front of some servers.
type Proxy struct {
	listener net.Listener
	servers  []string
	failures []atomic.Int64 // of the connections to each server
	// publishers are the indexes of the servers whose messages a subscriber hears.
	publishers []int
	route      func(s *session, name string, args []string) reply
	refusals   atomic.Pointer[func(name string) string]

	stop    context.CancelFunc
	running sync.WaitGroup
}

// A reply waits for the answer to one command.
type reply func() frame

func answer(f frame) reply { return func() frame { return f } }

func (p *Proxy) start() (err error) {
	if p.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	p.failures = make([]atomic.Int64, len(p.servers))
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	p.running.Go(func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(ctx, client) })
		}
	})
	return nil
}

// Addr returns the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL is what a client opens.
func (p *Proxy) URL() string { return "redis://" + p.Addr() }

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.listener.Close()
	p.stop()
	p.running.Wait()
}

// Refuse has the proxy itself answer each command for whose name, in upper case,
// the function returns the text of an error. With nil it stops.
func (p *Proxy) Refuse(refusals func(name string) string) {
	if refusals == nil {
		p.refusals.Store(nil)
	} else {
		p.refusals.Store(&refusals)
	}
}

func (p *Proxy) dispatch(s *session, args []string) reply {
	name := strings.ToUpper(args[0])
	if refusals := p.refusals.Load(); refusals != nil {
		if text := (*refusals)(name); text != "" {
			return answer(refusal(text))
		}
	}
	switch {
	case name == "HELLO" && len(args) > 1 && args[1] != "2":
		return answer(refusal("NOPROTO unsupported protocol version"))
	case name == "SUBSCRIBE":
		return s.subscribe(args)
	case name == "PING" && s.subscribed:
		return answer(array(bulk("pong"), bulk("")))
	}
	return p.route(s, name, args)
}

func unknown(name string) reply { return answer(refusal("ERR unknown command '" + name + "'")) }
