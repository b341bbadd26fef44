package local

import (
	"maps"
	"slices"

	"github.com/leveecache/levee/internal/cached"
)

// These are the ways in which a Pool takes memory from a Tier.

func (t *Tier[K]) setOnPut(onPut func(bytes int64)) { t.onPut = onPut }

func (t *Tier[K]) limit() int64 { return t.maxBytes.Load() }

func (t *Tier[K]) setLimit(bytes int64) {
	t.resizing.Lock()
	defer t.resizing.Unlock()
	if t.maxBytes.Swap(bytes) != bytes {
		t.byKey.Load().SetMaximum(uint64(bytes))
	}
}

func (x *index) all() []*cached.Entry {
	x.Lock()
	defer x.Unlock()
	return slices.AppendSeq(make([]*cached.Entry, 0, len(x.entries)), maps.Values(x.entries))
}

func (t *Tier[K]) removeIf(dead func(*cached.Entry) bool) (removed int) {
	t.slack() // which notes the peak
	for i := range t.byID {
		for _, e := range t.byID[i].all() {
			if dead(e) {
				t.remove(e)
				removed++
			}
		}
	}
	return removed
}

// slack returns the bytes that the tables keep for entries that have gone.
func (t *Tier[K]) slack() (bytes int64, worthFreeing bool) {
	entries := int64(t.byKey.Load().EstimatedSize())
	peak := max(t.peak.Load(), entries)
	t.peak.Store(peak)
	bytes = (peak - entries) * tableBytes
	return bytes, bytes >= leastSlack && entries < peak/2
}

// compact moves the entries to new tables, if that is worth it. It holds up one index
// at a time. Until its turn, an entry is found only by its Redis key.
func (t *Tier[K]) compact() {
	if !t.compacting.TryLock() {
		return
	}
	defer t.compacting.Unlock()
	if _, worthFreeing := t.slack(); !worthFreeing {
		return
	}
	t.renewByKey()
	byKey := t.byKey.Load()
	for i := range t.byID {
		x := &t.byID[i]
		x.changing.Lock()
		x.Lock()
		x.entries = maps.Collect(maps.All(x.entries)) // Clone would keep the size
		x.Unlock()
		for _, e := range x.all() {
			byKey.SetIfAbsent(cached.KeyOf[K](e.Key), e)
		}
		x.changing.Unlock()
	}
	t.peak.Store(0)
}
