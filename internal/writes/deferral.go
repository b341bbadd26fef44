package writes

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// maxHeld is how many keys and tags of one cache a Deferral holds. More collapse into
// one Clear, as replays do.
const maxHeld = maxReplays

// A Kind is a kind of write.
type Kind uint8

// The kinds. The first two are of ids, the third of tags.
const (
	Invalidate Kind = iota
	MarkStale
	InvalidateTags
	Clear
)

// A Deferral holds the writes that are made with one context, until its flush.
type Deferral struct {
	registry *Registry

	mu     sync.Mutex
	caches map[*Namespace]*held
	state  deferralState
	// joined counts the inner Defers that have not been flushed. One that outlives the
	// outer may commit after the outer's flush, so its own sends the writes again.
	joined int
}

type deferralState uint8

const (
	holding  deferralState = iota
	flushing               // new writes go out at once; the old still cover reads
	flushed
)

// held is the writes of one cache.
type held struct {
	ids              map[string]Kind
	tags             map[string]struct{}
	clear, collapsed bool
	marks            marks
}

type deferralKey struct{ *Registry }

// Defer is levee.Client's.
func (r *Registry) Defer(ctx context.Context) (context.Context, func() error) {
	d := r.deferralOf(ctx)
	r.deferrals.Add(1)
	if d != nil && d.join() {
		return ctx, sync.OnceValue(d.flushInner)
	}
	d = &Deferral{registry: r}
	return context.WithValue(ctx, deferralKey{r}, d), sync.OnceValue(d.flush)
}

func (r *Registry) deferralOf(ctx context.Context) *Deferral {
	if r.deferrals.Load() == 0 {
		return nil
	}
	d, _ := ctx.Value(deferralKey{r}).(*Deferral)
	return d
}

// WithDeferralOf returns ctx with the Deferral of another context, if that has one.
func (r *Registry) WithDeferralOf(ctx, other context.Context) context.Context {
	if d := r.deferralOf(other); d != nil {
		return context.WithValue(ctx, deferralKey{r}, d)
	}
	return ctx
}

// WithoutDeferrals hides the Deferrals of every client.
func WithoutDeferrals(ctx context.Context) context.Context { return undeferred{ctx} }

type undeferred struct{ context.Context }

func (c undeferred) Value(key any) any {
	if _, ok := key.(deferralKey); ok {
		return nil
	}
	return c.Context.Value(key)
}

func (d *Deferral) join() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state == holding {
		d.joined++
	}
	return d.state == holding
}

func (d *Deferral) flush() error {
	defer d.registry.deferrals.Add(-1)
	d.mu.Lock()
	d.state = flushing
	all := d.writeSets()
	d.mu.Unlock()

	err := d.registry.writeTogether(all)

	d.mu.Lock()
	defer d.mu.Unlock()
	for n, h := range d.caches {
		n.Diversions.unmark(&h.marks)
	}
	if d.state = flushed; d.joined == 0 {
		d.caches = nil
	}
	return err
}

func (d *Deferral) flushInner() error {
	defer d.registry.deferrals.Add(-1)
	var all map[*Namespace]writeSet
	d.mu.Lock()
	if d.joined--; d.state != holding {
		all = d.writeSets()
	}
	if d.state == flushed && d.joined == 0 {
		d.caches = nil
	}
	d.mu.Unlock()
	return d.registry.writeTogether(all)
}

func (d *Deferral) writeSets() map[*Namespace]writeSet {
	if len(d.caches) == 0 {
		return nil
	}
	all := make(map[*Namespace]writeSet, len(d.caches))
	for n, h := range d.caches {
		w := writeSet{clear: h.clear, collapsed: h.collapsed}
		for id, kind := range h.ids {
			if kind == MarkStale {
				w.stale = append(w.stale, id)
			} else {
				w.ids = append(w.ids, id)
			}
		}
		for tag := range h.tags {
			w.tags = append(w.tags, tag)
		}
		all[n] = w
	}
	return all
}

// Hold gives a write to the Deferral of ctx. It reports false if the write has to go
// out now.
func (n *Namespace) Hold(ctx context.Context, kind Kind, names ...string) bool {
	d := n.deferralOf(ctx)
	if d == nil || n.Closed() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state == holding || d.joined > 0 {
		d.add(n, kind, names)
	}
	return d.state == holding
}

func (d *Deferral) add(n *Namespace, kind Kind, names []string) {
	if d.caches == nil {
		d.caches = map[*Namespace]*held{}
	}
	h := d.caches[n]
	if h == nil {
		h = &held{ids: map[string]Kind{}, tags: map[string]struct{}{}}
		d.caches[n] = h
	}
	h.clear = h.clear || kind == Clear
	for _, name := range names {
		h.add(n, kind, name)
	}
	switch {
	case d.state != holding:
	case h.clear || len(h.tags) > 0:
		n.Diversions.markAll(&h.marks)
	default:
		n.Diversions.markKeys(&h.marks, names)
	}
}

func (h *held) add(n *Namespace, kind Kind, name string) {
	switch earlier, has := h.ids[name]; {
	case h.collapsed && kind == InvalidateTags:
	case h.collapsed:
		n.tell(Announced, name)
	case kind == InvalidateTags:
		h.tags[strings.Clone(TagName(name))] = struct{}{} // the caller may reuse its bytes
	case !has || earlier == MarkStale:
		h.ids[name] = kind
	}
	if len(h.ids)+len(h.tags) <= maxHeld {
		return
	}
	n.Store.Logger.Warn("levee: too many deferred writes; the cache will be cleared instead", "cache", n.Name)
	for id := range h.ids { // a Clear does not add them to this instance's Bloom filter
		n.tell(Announced, id)
	}
	h.ids, h.tags, h.clear, h.collapsed = nil, nil, true, true
}

// cover says what the held writes mean for a read of an id. Its value has the given
// tags, as far as they are known.
func (d *Deferral) cover(n *Namespace, id string, tags []string) Cover {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.caches[n]
	if h == nil || d.state == flushed {
		return Uncovered
	}
	_, hasID := h.ids[id]
	switch {
	case hasID, h.clear, slices.ContainsFunc(tags, func(tag string) bool { _, ok := h.tags[tag]; return ok }):
		return Covered
	case len(h.tags) > 0:
		return DependsOnTags
	}
	return Uncovered
}
