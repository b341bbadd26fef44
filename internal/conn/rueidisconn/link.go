package rueidisconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	// credentialsTimeout leaves room for a call to a secret store.
	credentialsTimeout = 10 * time.Second

	// doubtTimeout is how long a link in doubt has to show a sign of life.
	doubtTimeout = 750 * time.Millisecond
)

var errBroken = errors.New("the connection to Redis broke")

// A dialer knows how to reach and log in to the nodes of a deployment.
type dialer struct {
	network     string
	option      rueidis.ClientOption
	tls         *tls.Config
	seedHost    string
	credentials func(context.Context) (user, password string, err error)
}

// A link is a rueidis client that lasts as long as its first connection.
// rueidis would redial under one caller's context and hold all others until
// that ends, whatever their deadlines; on a link its redial fails at once.
type link struct {
	rueidis.Client
	ctx context.Context // ends when the link breaks
	cut context.CancelCauseFunc

	reads   atomic.Uint64
	inDoubt atomic.Bool
	direct  directLinks // of a node's shared link
}

// doubt tests a link on which a caller has given up, and breaks it if not one
// byte arrives. A slow server keeps its link; a connection that a firewall or
// a dead host has swallowed is replaced within a second.
func (l *link) doubt(s *scope) {
	if !l.inDoubt.CompareAndSwap(false, true) {
		return
	}
	s.spawn(func() {
		defer l.inDoubt.Store(false)
		before := l.reads.Load()
		// A timer, since rueidis ignores a context while its queue is full.
		verdict := time.AfterFunc(doubtTimeout, func() {
			if l.reads.Load() == before {
				l.cut(errBroken)
			}
		})
		defer verdict.Stop()
		l.Do(context.Background(), l.B().Ping().Build())
	})
}

// dial connects to addr. The link breaks when ctx ends, if not before.
func (d *dialer) dial(ctx context.Context, s *scope, addr string, pingTimeout time.Duration) (*link, error) {
	l := &link{direct: directLinks{idle: make(chan *link, maxDirect)}}
	l.ctx, l.cut = context.WithCancelCause(ctx)

	opt := d.option
	opt.InitAddress = []string{addr}
	opt.ConnWriteTimeout = cmp.Or(opt.ConnWriteTimeout, pingTimeout)
	opt.DialCtxFn = func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
		return d.connect(l, addr)
	}
	if d.credentials != nil {
		opt.AuthCredentialsFn = func(rueidis.AuthCredentialsContext) (rueidis.AuthCredentials, error) {
			ctx, cancel := context.WithTimeout(l.ctx, credentialsTimeout)
			defer cancel()
			user, password, err := d.credentials(ctx)
			if err != nil {
				l.cut(err) // or rueidis would wait for the reply to a parting PING
			}
			return rueidis.AuthCredentials{Username: user, Password: password}, err
		}
	}

	var err error
	if l.Client, err = rueidis.NewClient(opt); err != nil {
		l.cut(err)
		return nil, translate(err)
	}
	if !s.spawn(func() { <-l.ctx.Done(); l.Close() }) {
		l.cut(errClosed)
		l.Close()
		return nil, errClosed
	}
	return l, nil
}

// connect opens a socket that shares the fate of l.
func (d *dialer) connect(l *link, addr string) (net.Conn, error) {
	if l.ctx.Err() != nil {
		return nil, context.Cause(l.ctx)
	}
	ctx, cancel := context.WithTimeout(l.ctx, d.option.Dialer.Timeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, d.network, addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.ctx, func() { raw.Close() })
	if d.tls == nil {
		return socket{raw, raw, l}, nil
	}
	secure := tls.Client(raw, d.tlsFor(addr))
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return socket{secure, raw, l}, nil
}

// tlsFor names the host that addr must prove to be. Cluster and Sentinel
// announce IP addresses, while certificates carry the name in the URL.
func (d *dialer) tlsFor(addr string) *tls.Config {
	if d.tls.ServerName != "" {
		return d.tls
	}
	cfg := d.tls.Clone()
	cfg.ServerName, _, _ = net.SplitHostPort(addr)
	if net.ParseIP(cfg.ServerName) != nil && net.ParseIP(d.seedHost) == nil {
		cfg.ServerName = d.seedHost
	}
	return cfg
}

// A socket tells its link when bytes arrive, and when rueidis closes it.
type socket struct {
	net.Conn
	raw  net.Conn
	link *link
}

func (s socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.link.reads.Add(1)
	return n, err
}

// Close skips the TLS farewell, which can block on a frozen server.
func (s socket) Close() error {
	s.link.cut(errBroken)
	return s.raw.Close()
}
