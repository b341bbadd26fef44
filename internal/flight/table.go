// Package flight answers the reads that the local tier cannot. A flight is the
// work done for all who wait for one key: it reads Redis and, if that is not
// enough, takes the key's lease, loads it and commits the result.
//
// A flight has no goroutine. Replies, timers and the gate move it from state to
// state (flight.go), under the lock of its shard. What a caller may be answered
// with is decided in decide.go.
package flight

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/bloommirror"
	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/gate"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/writes"
)

// Values is the part of a cache that knows its types.
type Values interface {
	NewEntry(key *cached.Key) *cached.Entry
	CopyEntry(e *cached.Entry) *cached.Entry
	// Encode returns the stored form of e's value, and its TTL. With
	// codec.ErrTooLarge it leaves in e what decoding would have.
	Encode(e *cached.Entry) (codec.Payload, time.Duration, error)
	// Decode gives e the value in p, unless e is absent, and its tags and weight.
	Decode(e *cached.Entry, p codec.Payload) error
	Shape() uint64
}

// Local is a local tier with keys of any type.
type Local interface {
	Find(id string) *cached.Entry
	Put(e *cached.Entry)
	Remove(id string)
	Clear()
	Size() (entries int, bytes int64)
}

// Config is a cache's parts, and its options with their defaults filled in.
type Config struct {
	*writes.Namespace
	Values Values
	Local  Local               // nil if it is off
	Bloom  *bloommirror.Mirror // nil if there is none
	Loader *loader.Loader
	Gate   *gate.Gate
	// Overload sheds every load while it is set.
	Overload *atomic.Bool
	// LoadContext, which may be nil, and NotFound are those of levee.Options.
	LoadContext func(context.Context) context.Context
	NotFound    error

	Policy                                        cached.Policy
	Inline                                        bool // OnExpiry is RefreshInline
	VariesTTL                                     bool // TTL is not the longest
	Tagged                                        bool // its values can have tags
	Jitter                                        float64
	MaxLoads, MaxBatch                            int
	TTL, MaxWait, SoftTimeout, MaxAge, ReplicaLag time.Duration
}

// A Table has the flights of one cache.
type Table struct {
	Config
	clock   mono.Clock
	meters  *meter.Cache
	queue   *gate.Queue[*flight]
	written *journal.Ledger // of keys; nil without ReplicaLag
	// directLoader has a breaker of its own, which nobody asks. Else the direct loads of
	// a hot key would use up the rate of its shared ones.
	directLoader *loader.Loader
	// endless says that Redis may hold entries that it will never expire.
	endless  atomic.Bool
	readSize store.ReadSize
	leaseStats

	shards *[shardCount]shard // apart, so that each has a cache line

	callers cached.Pool[Caller]
	flights cached.Pool[flight]
	reads   cached.Pool[read]
}

// shardCount leaves about one flight in a shard when hundreds of callers wait.
const shardCount = 256

// A shard guards the flights and waiters of some keys, and changes to their
// entries in the local tier.
//
// A key can have two flights: one that reads Redis and one that loads. So a
// reader who finds a value that is still good never waits behind its refresh.
type shard struct {
	sync.Mutex
	reads, loads set
	// fallbacks are the waiters that hold an old value. A write has to reach them
	// all, also those whose flight an earlier write has taken out of the sets.
	fallbacks map[string]map[*waiter]struct{}
	// ticks orders arrivals, writes and the starts of reads and loads. A clock
	// could not, since it can read the same twice.
	ticks   tick
	written tick     // of the latest write to any of its keys
	_       [16]byte // fills the cache line
}

// A tick is a moment in the order of a shard's events.
type tick uint64

func (s *shard) tick() tick {
	s.ticks++
	return s.ticks
}

// New returns a Table, and makes it the reader of its Namespace.
func New(cfg Config) *Table {
	t := &Table{Config: cfg, clock: cfg.Store.Clock, meters: cfg.Loader.Meters, shards: new([shardCount]shard)}
	t.endless.Store(t.TTL == mono.Forever || t.Policy.KeepFor() == mono.Forever)
	t.queue = gate.NewQueue(t.Gate, gate.QueueConfig[*flight]{Slots: t.MaxLoads, MaxBatch: t.MaxBatch, Run: t.load, Shed: t.shed})
	l := cfg.Loader
	t.directLoader = &loader.Loader{
		Runner: l.Runner, Load: l.Load, Timeout: l.Timeout, Meters: l.Meters, Warn: l.Warn, Observe: l.Observe,
		Breaker: gate.NewBreaker(t.clock, 0, slog.New(slog.DiscardHandler), t.Name, len(t.Names.Entries)),
	}
	t.missScore.Store(missWeight)
	t.followJournals()
	t.SetReader(t)
	return t
}

func (t *Table) shardOf(key *cached.Key) *shard { return &t.shards[key.Hash%shardCount] }

// Close implements [writes.Reader].
func (t *Table) Close() {
	t.Tags.DropLocalState() // no more local hits
	var fx effects
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		for _, flights := range [...]*set{&s.reads, &s.loads} {
			for flights.root != nil {
				flights.root.abort(&fx)
			}
		}
		s.Unlock()
	}
	if t.apply(&fx); t.Local != nil {
		t.Local.Clear()
	}
}
