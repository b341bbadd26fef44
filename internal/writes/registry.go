package writes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/journal"
	"github.com/leveecache/levee/internal/store"
	"github.com/leveecache/levee/internal/tasks"
)

const maxNameBytes = 200

// A Registry has the Namespaces of one instance, and routes the fleet's events to
// them. Its exported fields are set before Start.
type Registry struct {
	// Ctx ends when the client is closed.
	Ctx   context.Context
	Store *store.Store
	Tasks *tasks.Group
	Fleet Fleet

	mu      sync.Mutex                            // orders additions to byBase
	byBase  atomic.Pointer[map[string]*Namespace] // by store.Names.Base
	recent  recent
	started atomic.Bool
	bypass  bypass // guarded by mu
	// deferrals counts the Defers that have not been flushed.
	deferrals atomic.Int64
	// writing lets Close wait for the writes under way, which may need a replay.
	writing sync.RWMutex
}

// Start has the Registry take notice of what it hears.
func (r *Registry) Start() {
	r.recent.journals = map[string]*journal.Feed{}
	r.started.Store(true)
}

// Closed reports whether the client has been closed.
func (r *Registry) Closed() bool { return r.Ctx.Err() != nil }

func (r *Registry) namespaces() map[string]*Namespace {
	if all := r.byBase.Load(); all != nil {
		return *all
	}
	return nil
}

// All returns the Namespaces in the order of their names.
func (r *Registry) All() []*Namespace {
	return slices.SortedFunc(maps.Values(r.namespaces()), func(a, b *Namespace) int { return strings.Compare(a.Name, b.Name) })
}

// With calls setUp with the Namespace of a cache name, which it makes if need be.
// Close waits for it.
func (r *Registry) With(name string, setUp func(*Namespace) error) error {
	if name == "" || len(name) > maxNameBytes {
		return fmt.Errorf("the name must have 1 to %d bytes", maxNameBytes)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Closed() {
		return errs.ErrClosed
	}
	names := r.Store.Names(name)
	if r.namespaces()[names.Base] == nil {
		all := map[string]*Namespace{names.Base: newNamespace(r, strings.Clone(name), names)}
		maps.Copy(all, r.namespaces())
		r.byBase.Store(&all)
	}
	return setUp(r.namespaces()[names.Base])
}

// Close closes the Namespaces, once Ctx has ended. The error names the writes that
// are lost.
func (r *Registry) Close() error {
	r.mu.Lock()
	all := r.All()
	r.mu.Unlock()
	lost := make([]error, len(all))
	var closed sync.WaitGroup
	for i, n := range all {
		closed.Go(func() { lost[i] = n.close() })
	}
	closed.Wait()
	return errors.Join(lost...)
}

// Heard implements [store.Listener].
func (r *Registry) Heard(event store.Event, key string, from store.Sender) {
	if !r.started.Load() {
		return
	}
	if (event == store.Dropped || event == store.MarkedStale) && from != store.Replayer && r.Store.IsEntry(key) {
		r.recent.add(r.Store, false, key)
	}
	if n := r.namespaces()[r.Store.Base(key)]; n != nil {
		for _, feed := range n.feedsOf(key) {
			feed.Changed(from)
		}
		n.tell(event, key)
	}
}

// HeardJournal implements [store.Listener].
func (r *Registry) HeardJournal(key string, w store.JournalWrite) {
	if !r.started.Load() {
		return
	}
	var feeds []*journal.Feed
	if n := r.namespaces()[r.Store.Base(key)]; n != nil {
		feeds = n.feedsOf(key)
	}
	for _, feed := range feeds {
		feed.Heard(w)
	}
	if len(feeds) > 0 {
		return
	}
	if feed := r.journalOf(key); feed != nil {
		feed.Heard(w)
	}
}

// Missed implements [store.Listener].
func (r *Registry) Missed() {
	for _, n := range r.namespaces() {
		n.Tags.Missed()
		n.Tags.DropLocalState()
	}
}
