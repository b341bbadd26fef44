package writes

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/leveecache/levee/internal/store"
)

// A Fleet is the way by which a write reaches other instances.
type Fleet interface {
	// Shared reports whether there can be other instances.
	Shared() bool
	// Degraded reports whether some writes cannot be confirmed at present.
	Degraded() bool

	// up reports whether a write of a Redis key is worth trying.
	up(key string) bool
	// sendKeys applies op to entries. It returns the ids for which that is in doubt.
	sendKeys(n *Namespace, ids []string, op func(id string) store.Op) (failed []string, err error)
	// These also apply the write to the Namespace's mirror, if they succeed.
	sendTags(n *Namespace, names []string) error
	sendClear(n *Namespace, dropKeyJournal bool) error
}

// Memory is the Fleet of an instance that has no Redis.
type Memory struct {
	// Outage makes every write fail, as if there were a Redis and it were down.
	Outage *atomic.Bool
}

// Shared implements [Fleet].
func (Memory) Shared() bool { return false }

// Degraded implements [Fleet].
func (m Memory) Degraded() bool { return m.Outage.Load() }

func (m Memory) up(string) bool { return !m.Degraded() }

func (m Memory) sendKeys(_ *Namespace, ids []string, _ func(string) store.Op) ([]string, error) {
	if m.Degraded() {
		return slices.Clone(ids), store.ErrUnavailable
	}
	return nil, nil
}

func (m Memory) sendTags(n *Namespace, names []string) error {
	if m.Degraded() {
		return store.ErrUnavailable
	}
	n.Tags.Note(names...)
	return nil
}

func (m Memory) sendClear(n *Namespace, _ bool) error {
	if m.Degraded() {
		return store.ErrUnavailable
	}
	n.Tags.NoteAll()
	return nil
}

// Redis is the Fleet of the instances that share a Redis.
type Redis struct{ Store *store.Store }

// Shared implements [Fleet].
func (Redis) Shared() bool { return true }

// Degraded implements [Fleet].
func (r Redis) Degraded() bool { return !r.Store.Healthy() }

func (r Redis) up(key string) bool { return r.Store.Up(key) }

// sendKeys also announces the keys. Every write does, because it cannot know
// whether some instance keeps a Bloom filter or reads from a replica.
func (r Redis) sendKeys(n *Namespace, ids []string, op func(id string) store.Op) (failed []string, err error) {
	ops, unannounced := r.announceAndSend(n, ids, op)
	// The node of a journal that the cache does not have must not hold up its writes.
	if unannounced != nil && r.Store.Layout() != store.Single && !n.journaled.Load() && n.Tags.LacksKeyJournal() {
		unannounced = nil
	}
	for i, id := range ids {
		if cause := cmp.Or(unannounced, ops[i].Err); cause != nil {
			failed, err = append(failed, id), cmp.Or(err, cause)
		}
	}
	if len(failed) < len(ids) {
		n.recent.add(r.Store, true, ids...)
	}
	return failed, err
}

// announceAndSend returns the operation of each id, and the announcement's error.
//
// Whoever finds an entry gone must find its key announced. With several shards that
// takes two round trips, which are spent only if the journal exists.
func (r Redis) announceAndSend(n *Namespace, ids []string, op func(id string) store.Op) ([]store.Op, error) {
	texts, ops := make([]string, len(ids)), make([]store.Op, 1+len(ids))
	for i, id := range ids {
		texts[i], ops[1+i] = n.KeyText(id), op(id)
	}
	ops[0] = store.Announce(n.Names.Keys, texts)

	redis, journaled := r.Store, n.journaled.Load()
	sharded := redis.Layout() != store.Single
	if sharded && journaled && redis.Up(n.Names.Keys) {
		_, _ = redis.Do(ops[:1]), redis.Do(ops[1:]) // each has its own error
		n.journaled.Store(ops[0].Err != nil || ops[0].Raw() != "")
	} else if _ = redis.Do(ops); sharded && !journaled && ops[0].Raw() != "" {
		n.journaled.Store(true)
		return r.announceAndSend(n, ids, op)
	}
	return ops[1:], ops[0].Err
}

func (r Redis) sendTags(n *Namespace, names []string) error {
	return n.Tags.Write(names).Wait()
}

func (r Redis) sendClear(n *Namespace, dropKeyJournal bool) error {
	if dropKeyJournal {
		if _, err := r.Store.DoOne(store.Drop(n.Names.Keys)); err != nil {
			return err
		}
	}
	return n.Tags.Reset().Wait()
}
