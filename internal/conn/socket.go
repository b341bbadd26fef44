package conn

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/leveecache/levee/internal/mono"
)

const (
	// alertWait is how long a failed write waits for the TLS alert that explains it.
	alertWait = 50 * time.Millisecond
	// trustedFor is how long after a reply a socket is used again without asking the
	// kernel whether it is still open, which costs a lone read several percent.
	trustedFor = time.Millisecond
	// timePerByte allows for a request that the kernel is still sending, at 8 Mbit/s.
	timePerByte = time.Microsecond
	// lastLook is enough to read what has arrived.
	lastLook = time.Millisecond
	// deadlineSlack is how much later than asked a deadline may be. Moving one for each
	// command costs a lone read several percent.
	deadlineSlack = 4 * time.Millisecond
)

var errRetired = errors.New("the connection to Redis is not to be used again")

// A socket is a connection that knows how the others to its server fare.
type socket struct {
	net.Conn
	raw     net.Conn // Conn, or what is under its TLS
	dialer  *dialer
	peer    *peer
	dialed  string
	retired atomic.Bool
	heardAt atomic.Int64

	// patience is how long one read may wait, or zero for ever. go-redis sets a
	// deadline for a whole reply, which would cut off a large one on a slow link.
	patience atomic.Int64
	// sentAt is when the request that has no answer yet was written, or zero, and
	// sent is its length.
	sentAt, sent atomic.Int64

	readBy, writeBy deadline
}

// A deadline is the time that was last set for one direction of a socket, or zero.
type deadline struct{ at atomic.Int64 }

// move makes it at least wait from now.
func (d *deadline) move(clock mono.Clock, wait time.Duration, set func(time.Time) error) error {
	want := clock.Now().Add(wait)
	if at := mono.Time(d.at.Load()); want <= at && at <= want.Add(deadlineSlack) {
		return nil
	}
	d.at.Store(int64(want.Add(deadlineSlack)))
	return set(clock.Time(want.Add(deadlineSlack)))
}

// SetDeadline is called only to clear the deadlines before go-redis checks a socket.
// One that has not passed is not in the way of that.
func (s *socket) SetDeadline(t time.Time) error {
	if t.IsZero() && s.dialer.clock.Now().Add(deadlineSlack) < mono.Time(s.readBy.at.Load()) {
		return nil
	}
	s.readBy.at.Store(0)
	s.writeBy.at.Store(0)
	return s.Conn.SetDeadline(t)
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	if t.IsZero() {
		s.writeBy.at.Store(0)
		return s.Conn.SetWriteDeadline(t)
	}
	return s.writeBy.move(s.dialer.clock, time.Until(t), s.Conn.SetWriteDeadline)
}

// SetReadDeadline gives each read that follows as long as t is from now.
func (s *socket) SetReadDeadline(t time.Time) error {
	if t.IsZero() {
		s.patience.Store(0)
		s.readBy.at.Store(0)
		return s.Conn.SetReadDeadline(t)
	}
	s.patience.Store(int64(max(time.Until(t), time.Millisecond)))
	return nil
}

func (s *socket) Write(p []byte) (int, error) {
	now := int64(s.dialer.clock.Now())
	s.sentAt.Store(now)
	if s.sent.Add(int64(len(p))); s.peer.waitingSince.Load() == 0 {
		s.peer.waitingSince.Store(now)
	}
	n, err := s.Conn.Write(p)
	if err == nil {
		return n, nil
	}
	// In TLS 1.3 a server rejects a client's certificate after the handshake has
	// returned, and may hang up before the first write.
	if s.Conn != s.raw && s.Conn.SetReadDeadline(time.Now().Add(alertWait)) == nil {
		if _, alert := s.Conn.Read(make([]byte, 1)); isTLSRefusal(alert) {
			err = alert
		}
	}
	return n, s.failed(err)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.readPatiently(p)
	if n > 0 {
		s.peer.waitingSince.Store(0)
		s.heardAt.Store(int64(s.dialer.clock.Now()))
		if sentAt := s.sentAt.Swap(0); sentAt != 0 {
			s.sent.Store(0)
			s.peer.answered.Store(sentAt)
		}
	}
	if err != nil {
		err = s.failed(err)
	}
	return n, err
}

// readPatiently gives up early on a request that a later one has overtaken: the
// server answers, so it is this connection that is dead.
func (s *socket) readPatiently(p []byte) (int, error) {
	left := time.Duration(s.patience.Load())
	if left == 0 {
		return s.Conn.Read(p)
	}
	wait := min(left, s.dialer.silence)
	wait = max(wait, wait+time.Duration(s.sent.Load())*timePerByte) // unless that overflows
	for lastTry := false; ; wait = min(wait, left) {
		if err := s.readBy.move(s.dialer.clock, wait, s.Conn.SetReadDeadline); err != nil {
			return 0, err
		}
		n, err := s.Conn.Read(p)
		if n > 0 || lastTry || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		// A deadline also passes while this process cannot run, with the reply there.
		sentAt := s.sentAt.Load()
		if left -= wait; left <= 0 || sentAt != 0 && s.peer.answered.Load() > sentAt {
			lastTry, left = true, lastLook
		}
	}
}

// failed retires the server's other sockets, unless this side ended the call.
// What broke one has likely broken all, and each would fail a command.
func (s *socket) failed(err error) error {
	if !errors.Is(err, net.ErrClosed) && !errors.Is(err, os.ErrDeadlineExceeded) {
		s.dialer.retire(s.peer.addr)
	}
	if isTLSRefusal(err) {
		return fmt.Errorf("%w", err) // go-redis takes one wrapping off
	}
	return err
}

// SyscallConn is what go-redis calls to check a connection that it takes from its
// pool, and an error makes it take another. While a server is silent its idle
// sockets are refused: a firewall that has swallowed one has likely swallowed all.
func (s *socket) SyscallConn() (syscall.RawConn, error) {
	now, since := s.dialer.clock.Now(), mono.Time(s.peer.waitingSince.Load())
	switch {
	case s.retired.Load(), since != 0 && now.Sub(since) >= s.dialer.silence:
		return nil, errRetired
	case now.Sub(mono.Time(s.heardAt.Load())) < trustedFor:
		return unchecked{}, nil
	}
	return s.raw.(syscall.Conn).SyscallConn() // TCP and unix sockets have one
}

// unchecked is a RawConn on which go-redis's check does nothing, and passes.
type unchecked struct{}

func (unchecked) Control(func(uintptr)) error    { return nil }
func (unchecked) Read(func(uintptr) bool) error  { return nil }
func (unchecked) Write(func(uintptr) bool) error { return nil }

// Close skips the TLS farewell, which can block on a frozen server.
func (s *socket) Close() error {
	s.dialer.mu.Lock()
	delete(s.dialer.sockets, s)
	s.dialer.mu.Unlock()
	return s.raw.Close()
}

// A failedSocket stands for a connection that could not be made.
type failedSocket struct {
	net.Conn
	err error
}

func (s failedSocket) Read([]byte) (int, error)              { return 0, s.err }
func (s failedSocket) Write([]byte) (int, error)             { return 0, s.err }
func (s failedSocket) SyscallConn() (syscall.RawConn, error) { return nil, s.err }
