// Package conn reaches a Redis deployment through go-redis. [Open] builds a
// client from a URL, and [Wrap] takes the user's. Nothing here knows what
// levee's commands mean.
package conn

import "context"

// A Conn reaches one Redis deployment. It connects on first use and again after
// a failure, and is safe for concurrent use. It is an interface so that tests
// can put faults between a store and Redis.
type Conn interface {
	// Masters reads a Cluster's topology, which is also how Do learns of a
	// failover. A deployment that is not a Cluster has none. It fails while
	// Redis has never been reached.
	Masters(ctx context.Context) ([]Master, error)

	// Do sends the commands as one pipeline, in order, to the master of the
	// first, and returns a reply for each. It follows Cluster redirections and
	// resends nothing else.
	//
	// Do may outlast ctx: go-redis does not interrupt a command that it has
	// sent, and a user's client may ignore deadlines too. A command that timed
	// out may still run.
	Do(ctx context.Context, cmds []Command) []Reply

	// Subscribe listens on a connection of its own until ctx ends or that
	// connection breaks, and returns why. It never reconnects: the caller has
	// to know that messages may have been lost. It calls ready once every
	// subscription stands, and message from one goroutine at a time.
	Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error

	// Close releases what the Conn itself opened.
	Close()
}

// A Master is a node of a Cluster that serves slots. No two have one address.
type Master struct {
	Addr string
	// Slots holds the first and the last slot of each range.
	Slots [][2]int
}

// Each yields the master's slots.
func (m Master) Each(yield func(slot int) bool) {
	for _, span := range m.Slots {
		for slot := span[0]; slot <= span[1]; slot++ {
			if !yield(slot) {
				return
			}
		}
	}
}

// A Command is a Redis command whose keys are Args[FirstKey:FirstKey+Keys].
// On a Cluster they share one slot.
type Command struct {
	Args           []string
	FirstKey, Keys int
	// Near chooses the master for a command without keys: that of this key.
	Near string
}

// routingKey returns the key whose master is to run the command.
func (c *Command) routingKey() string {
	if c.Keys == 0 {
		return c.Near
	}
	return c.Args[c.FirstKey]
}

// A Reply is the answer to a Command: a flat array, or a lone value as an
// array of one. An integer is in decimal and a nil is the empty string. The
// reply to SCAN is the cursor and then the keys.
type Reply struct {
	Values []string
	Err    error
}
