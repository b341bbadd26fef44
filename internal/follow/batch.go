package follow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/keyenc"
	"github.com/leveecache/levee/internal/writes"
)

// A batch is full at so many keys, tags and transactions. Each text is at most 1 KiB, and
// there are two batches at a time, which is all the memory that following takes.
const batchSize = 4 * writes.Window

var errUnshown = errors.New("the database's log does not show a column that a rule needs")

// A batch is the writes for a stretch of the log.
type batch[T any] struct {
	caches       map[*writes.Namespace]*changes
	transactions []T
	size         int
	// position is reached once the writes are confirmed, and then every commit before
	// caughtUp has had its effect. Either may be zero.
	position Position
	caughtUp time.Time
}

// changes are the writes of one cache.
type changes struct {
	ids, tags map[string]struct{}
	// rebuild says that there may be rows that the Bloom filter lacks. It implies clear.
	clear, rebuild bool
	// loss, unless it is empty, is why changes are unknown. It is for the log.
	loss string
	// unshown says that a row lacked a column that a rule needs.
	unshown bool
}

func (b *batch[T]) changesOf(cache *writes.Namespace) *changes {
	if b.caches == nil {
		b.caches = map[*writes.Namespace]*changes{}
	}
	c := b.caches[cache]
	if c == nil {
		c = &changes{ids: map[string]struct{}{}, tags: map[string]struct{}{}}
		b.caches[cache] = c
	}
	return c
}

// apply adds what a rule makes of the old or the new version of a row. What the log
// does not show could be any key or tag.
func (b *batch[T]) apply(r *rule, cache *writes.Namespace, row []Value, isNew bool) {
	c := b.changesOf(cache)
	before := len(c.ids) + len(c.tags)
	switch {
	case r.key != nil && r.key.shownBy(row):
		r.key.expand(cache.Names.Entries, row, func(id string) {
			if len(cache.KeyText(id)) <= keyenc.MaxBytes { // a longer one cannot be cached
				c.ids[id] = struct{}{}
			}
		})
	case r.key != nil:
		c.clear, c.rebuild, c.unshown = true, c.rebuild || isNew, true
	case len(r.tags) == 0:
		c.clear, c.rebuild = true, c.rebuild || isNew && r.keyless
	}
	for i := range r.tags {
		if tag := &r.tags[i]; tag.shownBy(row) {
			tag.expand("", row, func(name string) { c.tags[strings.Clone(writes.TagName(name))] = struct{}{} })
		} else {
			c.clear, c.unshown = true, true
		}
	}
	b.size += len(c.ids) + len(c.tags) - before
}

// write makes the writes of all caches side by side. One that Redis does not confirm
// is no error: the cache replays it.
func (b *batch[T]) write() error {
	var (
		all      sync.WaitGroup
		failures = make([]error, 0, len(b.caches))
	)
	for cache, c := range b.caches {
		failures = append(failures, nil)
		failure := &failures[len(failures)-1]
		all.Go(func() { *failure = c.write(cache) })
	}
	all.Wait()
	return errors.Join(slices.DeleteFunc(failures, func(err error) bool { return errors.Is(err, errs.ErrUnconfirmed) })...)
}

func (c *changes) write(cache *writes.Namespace) error {
	if c.loss != "" {
		cache.Store.Logger.Warn("levee: clearing the cache, since its changes are not known", "cache", cache.Name, "cause", c.loss)
	} else if c.unshown {
		cache.Warn("a change has cleared the cache", errUnshown)
	}
	if c.rebuild {
		return cache.Reset()
	}
	ctx := context.Background() // not the caller's, which may hold writes back
	err := cache.Write(ctx, writes.Invalidate, slices.Collect(maps.Keys(c.ids))...)
	if c.clear { // the keys were still needed, for the Bloom filter
		return errors.Join(err, cache.Write(ctx, writes.Clear))
	}
	return errors.Join(err, cache.Write(ctx, writes.InvalidateTags, slices.Collect(maps.Keys(c.tags))...))
}
