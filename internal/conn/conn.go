// Package conn is all that levee asks of a Redis client library. Nothing here
// knows what the commands mean, so an adapter holds no protocol logic.
package conn

import "context"

// A Conn reaches one Redis deployment: standalone, Cluster or Sentinel. It
// connects on first use and again after a failure, and is safe for concurrent
// use.
type Conn interface {
	// Cluster reports whether the deployment is a Redis Cluster. It fails
	// while Redis has never been reached.
	Cluster(ctx context.Context) (bool, error)

	// Do sends the commands as one pipeline, in order, to masters only, and
	// returns a reply for each. It follows Cluster redirections and resends
	// nothing else. The deadline of ctx is not a hard bound, and a command
	// that timed out may still run.
	Do(ctx context.Context, cmds []Command) []Reply

	// Subscribe listens on a connection of its own until ctx ends or that
	// connection breaks, and returns why. It never reconnects: the caller has
	// to know that messages may have been lost. It calls ready once every
	// subscription stands, and message from one goroutine at a time.
	Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error

	// Close releases what the Conn itself opened.
	Close()
}

// A Command is a Redis command whose keys are Args[FirstKey:FirstKey+Keys].
// On a Cluster they share one slot.
type Command struct {
	Args           []string
	FirstKey, Keys int
}

// A Reply is the answer to a Command: a flat array, or a lone value as an
// array of one. An integer is in decimal and a nil is the empty string.
type Reply struct {
	Values []string
	Err    error
}

// A ServerError is an error reply, such as "NOSCRIPT ..." or "WRONGPASS ...",
// to a command or to the handshake. Any other error means that the server was
// not heard.
type ServerError string

func (e ServerError) Error() string { return string(e) }
