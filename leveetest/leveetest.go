// Package leveetest gives unit tests a levee client that needs no server. It
// runs the real read path, works inside a [testing/synctest] bubble, and can be
// put into an outage or an overload.
package leveetest

import (
	"log/slog"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/backend"
)

// A Client is a levee client with switches. Pass its Client field to
// [levee.New] or to the code under test.
type Client struct {
	*levee.Client
	faults backend.Faults
}

// New returns a client that is closed when the test ends. Inside a synctest
// bubble, call it with the bubble's t. It logs to the test's output unless opts
// has a Logger.
func New(tb testing.TB, opts levee.ClientOptions) *Client {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
	}
	c := &Client{}
	var err error
	if c.Client, err = backend.Open[*levee.Client](backend.Backend{Faults: &c.faults}, opts); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = c.Close() }) // a test may end during its outage
	return c
}

// SetOutage starts or ends an outage of Redis. During one, reads are answered,
// writes take effect and return [levee.ErrUnconfirmed], and Stats report the
// client as degraded. Afterwards the writes are replayed.
func (c *Client) SetOutage(on bool) { c.faults.Outage.Store(on) }

// SetOverload starts or ends an overload. During one, a read that needs the
// origin gets [levee.ErrOverloaded], or a stale value where its cache allows.
func (c *Client) SetOverload(on bool) { c.faults.Overload.Store(on) }
