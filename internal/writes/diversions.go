package writes

import (
	"context"
	"math"
	"strings"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee/internal/cached"
)

// A Cover says whether a read has to go past the cache, straight to the loader.
type Cover uint8

// The Covers.
const (
	Uncovered Cover = iota
	// DependsOnTags says that some tags are held, and the value may have one.
	DependsOnTags
	Covered
)

const buckets = math.MaxUint8 + 1

// BucketOf returns the [cached.Entry.Bucket] of an id.
func BucketOf(id string) uint8 { return uint8(xxh3.HashString(id)) }

// Diversions counts the reasons for which reads of a cache may be Covered. A look
// at a context costs a tenth of a local hit or more, and these spare most hits that.
type Diversions struct {
	_        [64]byte // every local hit reads total, so it has its own cache line
	total    atomic.Int64
	_        [56]byte
	bypassed atomic.Bool
	all      atomic.Int32 // the Deferrals that may cover any key
	byBucket [buckets]atomic.Int32
}

// marks is what one Deferral has added to Diversions.
type marks struct {
	counted, all bool
	buckets      []uint8
	has          [buckets]bool
}

// Any reports whether any read may be Covered.
func (ds *Diversions) Any() bool { return ds.total.Load() != 0 }

func (ds *Diversions) mark(m *marks) {
	if !m.counted {
		m.counted = true
		ds.total.Add(1)
	}
}

func (ds *Diversions) markAll(m *marks) {
	if ds.mark(m); !m.all {
		m.all = true
		ds.all.Add(1)
	}
}

func (ds *Diversions) markKeys(m *marks, ids []string) {
	ds.mark(m)
	for _, id := range ids {
		if b := BucketOf(id); !m.has[b] {
			m.has[b], m.buckets = true, append(m.buckets, b)
			ds.byBucket[b].Add(1)
		}
	}
}

func (ds *Diversions) unmark(m *marks) {
	for _, b := range m.buckets {
		ds.byBucket[b].Add(-1)
	}
	if m.all {
		ds.all.Add(-1)
	}
	if m.counted {
		ds.total.Add(-1)
	}
}

// MayCover reports whether any read of an entry in the local tier may be Covered.
func (ds *Diversions) MayCover(e *cached.Entry) bool {
	return ds.Any() && (ds.byBucket[e.Bucket].Load() != 0 || ds.all.Load() != 0 || ds.bypassed.Load())
}

// Cover judges a read of an id, whose value has the tags as far as they are known.
func (n *Namespace) Cover(ctx context.Context, id string, tags []string) Cover {
	if n.Diversions.bypassed.Load() {
		return Covered
	}
	if d := n.deferralOf(ctx); d != nil {
		return d.cover(n, id, tags)
	}
	return Uncovered
}

// bypass is the setting of SetBypass, also for caches that are yet to be made.
type bypass struct {
	byDefault bool
	byName    map[string]bool
}

func (b *bypass) on(name string) bool {
	if on, named := b.byName[name]; named {
		return on
	}
	return b.byDefault
}

// SetBypass is levee.Client's.
func (r *Registry) SetBypass(on bool, caches []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(caches) == 0 || r.bypass.byName == nil {
		r.bypass.byName = map[string]bool{}
	}
	if len(caches) == 0 {
		r.bypass.byDefault = on
	}
	for _, name := range caches {
		if _, named := r.bypass.byName[name]; !named && r.namespaces()[r.Store.Names(name).Base] == nil {
			r.Store.Logger.Warn("levee: SetBypass names a cache that this client does not have yet", "cache", strings.Clone(name))
		}
		r.bypass.byName[strings.Clone(name)] = on
	}
	for _, n := range r.namespaces() {
		n.applyBypass()
	}
}

// applyBypass needs the Registry's lock.
func (n *Namespace) applyBypass() {
	on := n.bypass.on(n.Name) || n.rows != nil && n.bypass.on(n.rows.Name)
	switch ds := &n.Diversions; {
	case ds.bypassed.Swap(on) == on:
	case on:
		ds.total.Add(1)
		n.Store.Logger.Info("levee: reads bypass the cache", "cache", n.Name)
	default:
		ds.total.Add(-1)
		n.Store.Logger.Info("levee: reads use the cache again", "cache", n.Name)
	}
}
