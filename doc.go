// Package levee keeps a database standing behind Redis. It is a read-through
// cache that is safe with no tuning against breakdown (a hot key expires and
// everyone queries at once), penetration (requests for rows that do not exist)
// and avalanche (mass expiry, or Redis going away).
//
// [Open] a [Client], make a [Cache] with [New], read with [Cache.Get], and call
// [Cache.Invalidate] after each write has committed. [Client.Defer] holds writes
// until a transaction has ended, and an [Index] finds rows by a secondary key.
// The modules leveepg and leveemysql invalidate from the database's own log.
//
// # Words
//
// The origin is the database, reached through a loader. An instance is one
// Client; those with the same Redis and prefix form a fleet. Inside each
// instance is a cache of its own, the local tier. A flight is the work that one
// instance does for all who ask for one key, and a lease is the right of one
// flight in the fleet to load that key.
package levee
