package proxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/leveecache/levee/internal/proxy"
	"github.com/leveecache/levee/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a proxy with the test at both of its ends.
type rig struct {
	*proxy.Proxy
	t      testing.TB
	server net.Listener
}

func newRig(t testing.TB) rig {
	r := rig{t: t}
	var err error
	r.server, err = net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(r.t, err)
	t.Cleanup(func() { r.server.Close() })
	r.Proxy = testenv.NewProxy(t, r.server.Addr().String())
	return r
}

func (r rig) dial() net.Conn {
	client, err := net.Dial("tcp", r.Addr())
	testenv.Check(r.t, err)
	r.t.Cleanup(func() { client.Close() })
	return client
}

func (r rig) connect() (client, server net.Conn) {
	client = r.dial()
	server, err := r.server.Accept()
	testenv.Check(r.t, err)
	r.t.Cleanup(func() { server.Close() })
	return client, server
}

func (r rig) send(c net.Conn, text string) {
	r.t.Helper()
	_, err := io.WriteString(c, text)
	testenv.Check(r.t, err)
}

func (r rig) read(c net.Conn, n int, limit time.Duration) (string, error) {
	testenv.Check(r.t, c.SetReadDeadline(time.Now().Add(limit)))
	buf := make([]byte, n)
	n, err := io.ReadFull(c, buf)
	return string(buf[:n]), err
}

func (r rig) want(c net.Conn, text string) {
	r.t.Helper()
	if got, err := r.read(c, len(text), 20*time.Second); got != text {
		r.t.Fatalf("read %q, %v; want %q", got, err, text)
	}
}

func (r rig) wantSilence(c net.Conn) {
	r.t.Helper()
	if got, err := r.read(c, 1, 30*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("read %q, %v; want silence", got, err)
	}
}

func (r rig) wantClosed(c net.Conn) {
	r.t.Helper()
	if got, err := r.read(c, 1, 20*time.Second); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("read %q, %v; want the end", got, err)
	}
}

func (r rig) wantHealthy() {
	r.t.Helper()
	client, server := r.connect()
	r.send(client, "ping")
	r.want(server, "ping")
	r.send(server, "pong!")
	server.Close()
	r.want(client, "pong!")
	r.wantClosed(client)
}

func TestForwardsBothWays(t *testing.T) { newRig(t).wantHealthy() }

func TestCutClosesOldAndNewConnections(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Cut()
	r.wantClosed(client)
	r.wantClosed(server)
	r.wantClosed(r.dial())
	r.Heal()
	r.wantHealthy()
}

func TestFreezeDeliversAfterHeal(t *testing.T) {
	r := newRig(t)
	r.Freeze()
	client, server := r.connect()
	r.send(client, "up")
	r.send(server, "down")
	r.wantSilence(server)
	r.wantSilence(client)
	r.Heal()
	r.want(server, "up")
	r.want(client, "down")
}

func TestBlackholedConnectionStaysSilent(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.Blackhole()
	r.Heal()
	r.send(client, "up")
	r.wantSilence(server)
	server.Close()
	r.wantSilence(client)
	r.wantHealthy()
}

func TestConnectionThatLostRepliesIsClosedAtHeal(t *testing.T) {
	r := newRig(t)
	client, server := r.connect()
	r.DropReplies()
	r.send(server, "down")
	for !r.HasLostReplies() {
		r.wantSilence(client)
	}
	r.send(client, "up")
	r.want(server, "up")
	r.Heal()
	r.wantClosed(client)
	r.wantHealthy()
}

func TestDelayKeepsPipelining(t *testing.T) {
	const replies, delay = 100, 300 * time.Millisecond
	r := newRig(t)
	client, server := r.connect()
	r.SetDelay(delay)
	start := time.Now()
	for range replies {
		r.send(server, "x")
		time.Sleep(time.Millisecond) // keeps the replies apart
	}
	if got, err := r.read(client, replies, replies*delay/2); err != nil || time.Since(start) < delay {
		t.Fatalf("read %d replies in %v: %v", len(got), time.Since(start), err)
	}
}

// BenchmarkDelay shows how close a round trip comes to the delay asked for.
func BenchmarkDelay(b *testing.B) {
	for _, delay := range []time.Duration{0, time.Millisecond, 5 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			r := newRig(b)
			client, server := r.connect()
			r.SetDelay(delay)
			for b.Loop() {
				r.send(client, "x")
				r.want(server, "x")
				r.send(server, "y")
				r.want(client, "y")
			}
		})
	}
}
