// Package backend is how the adapters in this module open a levee client on
// something other than a URL.
package backend

import (
	"sync/atomic"

	"github.com/leveecache/levee/internal/conn"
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
