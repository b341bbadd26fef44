// Package backend is how the adapters in this module open a levee client on
// something other than a URL, and reach the writes of one.
package backend

import (
	"sync/atomic"

	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/writes"
)

// A Backend is what a client stands on.
type Backend struct {
	// Conn reaches Redis. With nil there is no Redis.
	Conn conn.Conn
	// Faults, if not nil, are consulted by a client that has no Redis.
	Faults *Faults
}

// Faults are switches that make a client act as it would in an incident.
type Faults struct {
	// Outage leaves every write unconfirmed.
	Outage atomic.Bool
	// Overload sheds every load.
	Overload atomic.Bool
}

// opener is the levee package's constructor. Its type names that package's, which
// cannot be imported here.
var opener any

// SetOpener is called by the levee package as it is initialised.
func SetOpener[Client, Options any](open func(Backend, Options) (Client, error)) { opener = open }

// Open returns a *levee.Client on b, given its levee.ClientOptions.
func Open[Client, Options any](b Backend, opts Options) (Client, error) {
	return opener.(func(Backend, Options) (Client, error))(b, opts)
}

// caches is a function of the levee package, as opener is.
var caches any

// SetCaches is called by the levee package as it is initialised.
func SetCaches[Client any](of func(*Client) *writes.Registry) { caches = of }

// Caches returns the Registry of a *levee.Client, or nil if that is nil.
func Caches[Client any](c *Client) *writes.Registry {
	if c == nil {
		return nil
	}
	return caches.(func(*Client) *writes.Registry)(c)
}
