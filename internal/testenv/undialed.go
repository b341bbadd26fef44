package testenv

import (
	"net"
	"testing"
)

// NeverDials gives use a loopback address, and fails the test if use connects to it.
func NeverDials(tb testing.TB, use func(addr string)) {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(tb, err)
	defer listener.Close()
	use(listener.Addr().String())

	// Connections are accepted in order, so ours must be the first.
	ours, err := net.Dial("tcp", listener.Addr().String())
	Check(tb, err)
	defer ours.Close()
	first, err := listener.Accept()
	Check(tb, err)
	defer first.Close()
	if first.RemoteAddr().String() != ours.LocalAddr().String() {
		tb.Fatal("the address was dialed")
	}
}
