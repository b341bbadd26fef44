package testenv

import (
	"testing"

	"github.com/leveecache/levee/internal/proxy"
)

// NewProxy starts a proxy to a server's address, and closes it with the test.
func NewProxy(tb testing.TB, target string) *proxy.Proxy {
	tb.Helper()
	p, err := proxy.Start(target)
	return own(tb, p, err)
}
