package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// diagnoseTimeout bounds each of the connections that diagnose makes.
const diagnoseTimeout = 400 * time.Millisecond

// diagnose explains the failure of a first contact with a server that accepted
// the connection and then did not answer. A load balancer in front of a dead
// Redis does that too, so only an answer in another form proves a wrong setting.
// Nothing secret is sent.
func (d *dialer) diagnose(ctx context.Context, server *redis.Client, cause error) error {
	addr := server.Options().Addr
	hungUp := errors.Is(cause, io.EOF) || errors.Is(cause, syscall.ECONNRESET) || errors.Is(cause, syscall.EPIPE)
	switch {
	case IsPermanent(cause):
	case errors.Is(cause, errNoHandshake):
		if d.answers(ctx, addr, "PING") {
			return setupError{fmt.Errorf("the server does not speak TLS: use redis://, with no ClientOptions.TLS: %w", cause)}
		}
	case !hungUp || d.tls != nil:
	case d.answers(ctx, addr, "PING"):
		// Redis may have come up in between, or gone down again.
		if !d.answers(ctx, addr, "HELLO") && d.answers(ctx, addr, "PING") {
			return setupError{errors.New("the server answers PING but hangs up on other commands, as twemproxy does: levee needs Pub/Sub, so connect past the proxy")}
		}
	case d.network == "tcp" && speaksTLS(ctx, addr):
		return setupError{errors.New("the server speaks only TLS: use rediss://")}
	}
	return cause
}

// answers reports whether a command without arguments gets a reply, without TLS.
// An error reply will do.
func (d *dialer) answers(ctx context.Context, addr, command string) bool {
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	c, err := new(net.Dialer).DialContext(ctx, d.network, addr)
	if err != nil {
		return false
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	fmt.Fprintf(c, "*1\r\n$%d\r\n%s\r\n", len(command), command)
	var kind [1]byte
	_, err = c.Read(kind[:])
	return err == nil && strings.ContainsRune("+-*%", rune(kind[0]))
}

// speaksTLS reports whether the server presents a certificate, trusted or not.
func speaksTLS(ctx context.Context, addr string) bool {
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(addr)
	_, raw, err := handshake(ctx, addr, &tls.Config{ServerName: host})
	if err == nil {
		raw.Close()
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err == nil || untrusted
}
