// Package follow turns a database's log into invalidations. It holds all that
// leveepg and leveemysql have in common: the rules, the texts of keys, batching, the
// saved position, and the choice of the one instance that works.
//
// A change takes these steps:
//
//  1. A [Stream] reads it from the log and gives it to the [Sink], which applies the
//     rules and adds keys and tags to a batch. A full batch blocks the Stream.
//  2. The writer takes the batch, and waits until its transactions are visible. A
//     database streams a commit before other connections can see it, and a reload in
//     between would cache the old row again.
//  3. It makes the writes, and once Redis has confirmed them the position counts as
//     reached.
//  4. Twice a second that position is saved in Redis, and only then is the database
//     told that it may forget the log before it.
package follow

import "context"

// A Position is a place in a database's log, in a text of the Source's choosing. It
// is stored in Redis. The empty one is none.
type Position string

// A Source is a database. A T identifies a transaction, as far as that is needed to
// tell when it is visible.
type Source[T any] interface {
	// Database tells this database from the others that a fleet may follow. It is the
	// same in every instance, needs no connection, and holds no password.
	Database() string

	// Check is called by every instance before it starts. A [Refusal], a [RuleError] or
	// a [SetupError] ends Follow, and after any other error it is called again.
	Check(ctx context.Context) error

	// Open connects, in the instance that works. The Stream begins after saved. If that
	// is empty, or the log no longer reaches back to it, it begins at the log's end
	// and calls [Sink.Gap]. Either way it calls [Sink.Advance] with where it begins.
	// After any error, here or in the Stream, Open is called again.
	Open(ctx context.Context, saved Position, sink *Sink[T]) (Stream[T], error)
}

// A Stream is an open connection to the log. Read, AwaitVisible and the pair of Confirm
// and End each have a goroutine of their own. All return once ctx has ended.
type Stream[T any] interface {
	// Read gives what the log has to the Sink, until it fails.
	Read(ctx context.Context) error

	// AwaitVisible returns once every other connection can see the transactions,
	// which are in the order of their commits. There is at least one.
	AwaitVisible(ctx context.Context, transactions []T) error

	// Confirm says that the log up to a position will not be asked for again. It is
	// called twice a second, with an empty position if there is none yet, also while Read
	// is blocked in the Sink.
	Confirm(ctx context.Context, saved Position) error

	// End returns the position of the latest commit in the database. It is called twice
	// a second, for the lag, and to find a connection that has died.
	End(ctx context.Context) (Position, error)

	// Covers reports whether a Stream that is at a position has passed an End. It must
	// not block.
	Covers(at, end Position) bool

	// Close is called once the other calls have returned.
	Close()
}
