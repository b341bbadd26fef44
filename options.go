package levee

import (
	"context"
	"crypto/tls"
	"iter"
	"log/slog"
	"math"
	"time"

	"github.com/leveecache/levee/internal/codec"
)

// Off turns off a numeric option that is on by default.
const Off = -1

const (
	// Forever is a duration that never ends, for StaleFor, StaleIfError and TTL.
	Forever time.Duration = math.MaxInt64
	// NoWait is the MaxWait that fails a caller at once, rather than let it wait for
	// another's load.
	NoWait time.Duration = math.MinInt64
)

// ClientOptions configure an instance. The zero value is safe.
type ClientOptions struct {
	// Prefix starts every Redis key and channel. The default is "levee".
	Prefix string
	// MaxLoads is how many loader calls this instance may have running, whichever
	// caches they are for. The default is 32.
	MaxLoads int
	// FleetMaxLoads is how many loader calls the whole fleet may have running. By default
	// that is found by measurement, and only while the origin is overloaded. A number
	// is a further ceiling at all times. Off leaves only the limits of each instance.
	FleetMaxLoads int
	// LoadsPerSecond limits the rate of this instance's calls. By default nothing does.
	LoadsPerSecond float64
	// QueueTimeout is the longest wait for a load slot. The default is 2 s.
	QueueTimeout time.Duration
	// RedisTimeout is the longest that Redis may answer nothing before the
	// instance goes on without it. The default is 250 ms.
	RedisTimeout time.Duration
	// LocalMaxBytes is the memory for the values of all caches that set no Local.MaxBytes.
	// It goes to those that are read. The default is 256 MiB; Off is as Local.MaxBytes's.
	LocalMaxBytes int64
	// TLS replaces the configuration that a rediss:// URL implies.
	TLS *tls.Config
	// Credentials is asked at each new connection, in place of the URL's.
	Credentials func(context.Context) (user, password string, err error)
	// Logger hears of changes of state, never of single requests, on a goroutine
	// of its own. The default is [slog.Default].
	Logger *slog.Logger
	// Observer is where tracing attaches.
	Observer Observer
}

// Options configure a cache. TTL and one loader are required; every other zero
// value is safe.
type Options[K comparable, V any] struct {
	// Load reads one row. It reports a missing one by ErrNotFound, by
	// sql.ErrNoRows, or with a nil pointer. One load answers many callers, so all
	// that decides its result must be in the key.
	Load func(context.Context, K) (V, error)
	// LoadMany reads many rows, and leaves out those that do not exist. Any
	// error is a failure. Concurrent misses merge into one call. If both loaders
	// are set, Load is used for a batch of one key.
	LoadMany func(context.Context, []K) (map[K]V, error)
	// IsNotFound recognises more errors of Load that mean there is no row.
	IsNotFound func(error) bool
	// NotFoundError is exactly what a read returns for an absent row, such as
	// sql.ErrNoRows. From Load it means that there is no row. The default is ErrNotFound.
	NotFoundError error
	// LoadContext gives the loader the values of its result, such as a trace id, and never
	// a deadline or cancellation. It runs on the goroutine of a caller who may start a
	// load, before that call returns. A merged batch has its first caller's. The result
	// outlives the call, and must not hold a transaction. By default a loader gets no values.
	LoadContext func(caller context.Context) context.Context
	// MaxBatch is the most keys in one LoadMany call. The default is 100.
	MaxBatch int
	// MaxLoads caps this cache's share of the client's MaxLoads, which leaves
	// the rest to other caches when this one is slow.
	MaxLoads int
	// KeyLoadsPerSecond limits the loads of one key in one instance, with a
	// second of burst. Callers wait for the next load. The default is 20.
	KeyLoadsPerSecond float64
	// LoadTimeout is the deadline of a loader's context. The default is 10 s.
	LoadTimeout time.Duration
	// MaxWait is the longest that a caller waits for another caller's load
	// before it gets ErrOverloaded. By default it waits for the load to end.
	MaxWait time.Duration

	// TTL is the longest that a value is fresh, from the start of its load.
	TTL time.Duration
	// TTLFor gives each value a TTL of its own. Zero or less means that the
	// value is not cached.
	TTLFor func(K, V) time.Duration
	// Jitter is the largest share by which a TTL is shortened at random, so that
	// values loaded together do not expire together. The default is 0.2.
	Jitter float64
	// RefreshAhead is the last share of a value's life, in which a hit reloads
	// it in the background. The default is 0.1.
	RefreshAhead float64
	// OnExpiry says what callers get while an expired value is reloaded.
	OnExpiry ExpiryMode
	// StaleFor is how long past its expiry the two refresh modes may serve a
	// value. The default is TTL. With Forever, Redis never expires the value.
	StaleFor time.Duration
	// StaleIfError answers a load that fails or is shed with a value that ran out
	// at most this long ago: by its TTL, or in an outage of Redis by Local.MaxAge.
	StaleIfError time.Duration
	// SoftTimeout, with StaleIfError, serves the old value to a caller who has
	// waited this long. The load goes on.
	SoftTimeout time.Duration
	// NotFoundTTL is how long absence is cached. The default is the lesser of
	// TTL and 30 s. Absence is never served stale.
	NotFoundTTL time.Duration

	// ValidateKey can refuse a key, with ErrInvalidKey, before it costs any I/O.
	ValidateKey func(K) error
	// Bloom keeps keys that do not exist from Redis and the origin.
	Bloom BloomOptions[K]
	// Local configures the local tier.
	Local LocalOptions
	// Tags returns the tags by which InvalidateTags finds a value. It must
	// depend on its arguments alone, and not change or keep them. An absent row
	// is passed as a zero V, or if V is a pointer type, as a pointer to a zero.
	Tags func(K, V) []string
	// ReplicaLag is how far the loader's database may be behind the writers'. A
	// value loaded that soon after an invalidation is kept only until then.
	ReplicaLag time.Duration

	// Key gives a key's text, of at most 1 KiB. Keys with the same text are one
	// key. Strings, integers, text marshalers, the ids of database drivers and
	// structs of those need none.
	Key func(K) string
	// Codec replaces the default, which is binary and detects protobuf.
	Codec Codec[V]
	// Keep names unexported or json:"-" fields that are stored in Redis, as the tag
	// levee:"keep" does. "token" is that field in any struct within V, and
	// "User.token" in one type. A name that matches nothing is an error.
	Keep []string
	// Omit names, in the same way, fields that are zero in every tier, as the tag
	// levee:"-" does.
	Omit []string
	// Version marks a change in the meaning of V that its type does not show.
	// Values written under another Version are misses.
	Version string
	// MaxValueBytes is the largest encoded value that is cached. A read returns a
	// larger one, and counts and logs it; Set fails. The default is 8 MiB.
	MaxValueBytes int
}

// LocalOptions configure the local tier.
type LocalOptions struct {
	// MaxBytes is the memory for this cache's values. By default it shares the
	// client's LocalMaxBytes. Off sends every read to Redis; without Redis the local tier stays on.
	MaxBytes int64
	// MaxAge is the longest that an instance trusts what it holds without word
	// from Redis, and so bounds staleness when messages are lost. The default
	// is 10 s.
	MaxAge time.Duration
	// NoCopy hands every caller the same value, which is then read-only.
	NoCopy bool
}

// BloomOptions configure a Bloom filter of the keys that exist. Every writer
// must announce each insert, by Invalidate or Set.
type BloomOptions[K comparable] struct {
	// Keys yields every key in the origin. Setting it turns the filter on.
	Keys func(context.Context) iter.Seq2[K, error]
	// FalsePositiveRate is the share of absent keys that get through. The
	// default is 0.001.
	FalsePositiveRate float64
	// RebuildEvery is the time between scans. The default is an hour.
	RebuildEvery time.Duration
	// ChecksPerSecond is how many rejected keys an instance loads anyway, to
	// find rows that nobody announced. The default is 10.
	ChecksPerSecond float64
}

// A Codec turns values into bytes and back. Every tier returns the decoded form
// of a value, the first load too.
type Codec[V any] interface {
	Marshal(V) ([]byte, error)
	Unmarshal([]byte) (V, error)
}

// JSON returns a Codec that stores values as JSON. New refuses fields that JSON
// leaves out unless they are omitted, and a value that JSON would change is an
// error. An any holds JSON's types: a number in it is a float64, unless it is an
// integer that would lose digits.
func JSON[V any]() Codec[V] { return codec.JSON[V]() }
