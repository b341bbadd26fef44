package writes

import (
	"cmp"
	"slices"
	"sync"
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
	// sendKeys sends writes together, and notes in each what has failed.
	sendKeys(writes []keyWrite)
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

func (m Memory) sendKeys(writes []keyWrite) {
	for i := range writes {
		if w := &writes[i]; m.Degraded() {
			w.failed, w.err = slices.Clone(w.ids), store.ErrUnavailable
		}
	}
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
func (r Redis) sendKeys(writes []keyWrite) {
	if r.Store.Layout() != store.Single {
		var others sync.WaitGroup
		for i := range writes[1:] {
			others.Go(func() { r.sendToShards(&writes[1+i]) })
		}
		r.sendToShards(&writes[0])
		others.Wait()
		return
	}
	var ops []store.Op
	for i := range writes {
		ops = writes[i].appendOps(ops)
	}
	_ = r.Store.Do(ops) // each has its own error
	for i := range writes {
		w := &writes[i]
		r.noteResults(w, ops[1:], ops[0].Err)
		ops = ops[1+len(w.ids):]
	}
}

// appendOps appends the announcement, and then the operation of each id.
func (w *keyWrite) appendOps(ops []store.Op) []store.Op {
	texts := make([]string, len(w.ids))
	for i, id := range w.ids {
		texts[i] = w.cache.KeyText(id)
	}
	ops = append(slices.Grow(ops, 1+len(w.ids)), store.Announce(w.cache.Names.Keys, texts))
	for _, id := range w.ids {
		ops = append(ops, w.op(id))
	}
	return ops
}

func (r Redis) noteResults(w *keyWrite, ops []store.Op, unannounced error) {
	for i, id := range w.ids {
		if cause := cmp.Or(unannounced, ops[i].Err); cause != nil {
			w.failed, w.err = append(w.failed, id), cmp.Or(w.err, cause)
		}
	}
	if len(w.failed) < len(w.ids) {
		w.cache.recent.add(r.Store, true, w.ids...)
	}
}

func (r Redis) sendToShards(w *keyWrite) {
	ops, unannounced := r.announceAndSend(w)
	// The node of a journal that the cache does not have must not hold up its writes.
	if n := w.cache; unannounced != nil && !n.journaled.Load() && n.Tags.LacksKeyJournal() {
		unannounced = nil
	}
	r.noteResults(w, ops, unannounced)
}

// announceAndSend returns the operation of each id, and the announcement's error.
//
// Whoever finds an entry gone must find its key announced. With several shards that
// takes two round trips, which are spent only if the journal exists.
func (r Redis) announceAndSend(w *keyWrite) ([]store.Op, error) {
	n, ops := w.cache, w.appendOps(nil)
	redis, journaled := r.Store, n.journaled.Load()
	if journaled && redis.Up(n.Names.Keys) {
		_, _ = redis.Do(ops[:1]), redis.Do(ops[1:]) // each has its own error
		n.journaled.Store(ops[0].Err != nil || ops[0].Raw() != "")
	} else if _ = redis.Do(ops); !journaled && ops[0].Raw() != "" {
		n.journaled.Store(true)
		return r.announceAndSend(w)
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
