package conn

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// MaxPipelines is how many pipelines a caller should have in flight to one
	// server. Each takes a connection, and that many are kept open.
	MaxPipelines = 16
	// poolSize leaves room for pipelines that their callers have given up.
	poolSize = 4 * MaxPipelines
	// bufferSize holds a usual round trip. Each connection has two.
	bufferSize = 16 << 10

	// credentialsTimeout leaves room for a call to a secret store.
	credentialsTimeout = 10 * time.Second
)

// A dialer makes the go-redis clients of one Conn, and owns their sockets.
type dialer struct {
	*config
	ctx   context.Context // ends at Close
	clock mono.Clock

	mu      sync.Mutex
	sockets map[*socket]struct{}
}

// A peer is what the sockets of one go-redis client share.
type peer struct {
	addr string // the client's, which need not be the one that is dialed
	// waitingSince is when the oldest unanswered request was sent, or zero.
	waitingSince atomic.Int64
	// answered is when the request that was answered last had been sent.
	answered atomic.Int64
	// certifiesIP says that the certificate lacks the host name of the URL.
	certifiesIP atomic.Bool
}

func newDialer(ctx context.Context, cfg *config) *dialer {
	return &dialer{config: cfg, ctx: ctx, clock: mono.NewClock(), sockets: map[*socket]struct{}{}}
}

// newClient returns a client of the server at addr, or with a locate, at the
// address which that returns at each dial.
func (d *dialer) newClient(addr string, login login, locate func() string) *redis.Client {
	p := &peer{addr: addr}
	if locate == nil {
		locate = func() string { return addr }
	}
	opts := &redis.Options{
		Network: d.network, Addr: addr, DB: login.db,
		Dialer:                     func(ctx context.Context, _, _ string) (net.Conn, error) { return d.dial(ctx, p, locate()), nil },
		CredentialsProviderContext: func(context.Context) (string, string, error) { return d.credentials(login) },
		OnConnect:                  d.setName,

		// RESP3 and CLIENT SETINFO bring commands that the documented ACL denies.
		Protocol: 2, DisableIdentity: true,

		MaxRetries: -1, ContextTimeoutEnabled: true,
		DialTimeout: d.dialTimeout, ReadTimeout: d.replyTimeout, WriteTimeout: d.replyTimeout, PoolTimeout: d.replyTimeout,
		PoolSize: poolSize, MaxIdleConns: MaxPipelines, ConnMaxIdleTime: -1,
		ReadBufferSize: bufferSize, WriteBufferSize: bufferSize,
	}
	// Newer versions would keep a second pool for pipelines, with large buffers.
	// Naming the option would force such a version on users.
	if size := reflect.ValueOf(opts).Elem().FieldByName("PipelinePoolSize"); size.CanInt() {
		size.SetInt(-1)
	}
	return redis.NewClient(opts)
}

// credentials does not use the context of the command that needs the connection:
// a secret store may be slower than any command's deadline.
func (d *dialer) credentials(login login) (user, password string, err error) {
	ctx, cancel := context.WithTimeout(d.ctx, credentialsTimeout)
	defer cancel()
	if user, password, err = login.credentials(ctx); user != "" && password == "" {
		// go-redis would not log in at all. A user with nopass takes any password.
		password = "nopass"
	}
	return user, password, err
}

// setName uses HELLO, which needs no right. go-redis's ClientName needs one.
func (d *dialer) setName(ctx context.Context, cn *redis.Conn) error {
	if d.clientName == "" {
		return nil
	}
	err := cn.Hello(ctx, 2, "", "", d.clientName).Err()
	if IsServerError(translate(err)) {
		err = cn.ClientSetName(ctx, d.clientName).Err()
	}
	return err
}

// dial never fails: it returns a socket whose first use does. go-redis answers a
// failed dial with a line on stderr and with pauses, and after several it leaves
// the server alone for a second, on a goroutine that outlives Close.
func (d *dialer) dial(caller context.Context, p *peer, addr string) net.Conn {
	// A dial ends at its caller's deadline, but outlives a cancellation, so that
	// a distant server is reached even if each command is given up first.
	deadline := time.Now().Add(d.dialTimeout)
	if theirs, ok := caller.Deadline(); ok && theirs.Before(deadline) {
		deadline = theirs
	}
	s, err := d.connect(p, addr, deadline)
	if err != nil {
		unused, _ := net.Pipe()
		return failedSocket{unused, fmt.Errorf("%w", err)} // go-redis takes one wrapping off
	}
	return s
}

func (d *dialer) connect(p *peer, addr string, deadline time.Time) (*socket, error) {
	ctx, cancel := context.WithDeadline(d.ctx, deadline)
	defer cancel()
	s := &socket{dialer: d, peer: p, dialed: addr}
	var err error
	if d.tls == nil {
		s.raw, err = new(net.Dialer).DialContext(ctx, d.network, addr)
		s.Conn = s.raw
	} else {
		s.Conn, s.raw, err = d.connectTLS(ctx, p, addr)
	}
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		s.raw.Close()
		return nil, errClosed
	}
	d.sockets[s] = struct{}{}
	return s, nil
}

func (d *dialer) eachSocket(f func(*socket)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for s := range d.sockets {
		f(s)
	}
}

// retire keeps the present sockets of the clients of addr from being used again.
// Commands that are under way go on.
func (d *dialer) retire(addr string) {
	d.eachSocket(func(s *socket) {
		if s.peer.addr == addr {
			s.retired.Store(true)
		}
	})
}

// disconnectOthers breaks the sockets of the client of addr that were dialed
// elsewhere than to current.
func (d *dialer) disconnectOthers(addr, current string) {
	d.eachSocket(func(s *socket) {
		if s.peer.addr == addr && s.dialed != current {
			s.raw.Close()
		}
	})
}

// close breaks every socket, which ends the commands that wait on them. The
// context has ended, so there will be no more.
func (d *dialer) close() { d.eachSocket(func(s *socket) { s.raw.Close() }) }
