package levee

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/leveecache/levee/internal/bloom"
	"github.com/leveecache/levee/internal/bloommirror"
	"github.com/leveecache/levee/internal/mono"
	"github.com/leveecache/levee/internal/store"
)

// RebuildBloom scans the origin's keys again, and waits until the result is in
// use here. Call it after inserts that nobody announced, such as a
// bulk import. The other instances follow within about a second.
func (c *Cache[K, V]) RebuildBloom(ctx context.Context) error {
	if c.bloom == nil {
		return fmt.Errorf("levee: cache %q has no Bloom.Keys", c.space.name)
	}
	ctx, cancel := c.client.bind(ctx)
	defer cancel()
	if err := c.bloom.Rebuild(ctx); err != nil {
		return fmt.Errorf("levee: cache %q: rebuilding the Bloom filter: %w", c.space.name, err)
	}
	return nil
}

func (c *Cache[K, V]) startBloom() {
	o, client := c.opts.Bloom, c.client
	if o.Keys == nil {
		return
	}
	if o.ChecksPerSecond > 0 {
		c.checks.interval = mono.Interval(o.ChecksPerSecond)
	}
	names := c.space.names
	if c.writer.keys.Revised() { // a filter of the other texts would hide every row
		names.Bloom += "2"
	}
	c.bloom = bloommirror.Start(client.ctx, bloommirror.Config{
		Cache: c.space.name, Store: client.store, Names: names, Tasks: client.tasks, Alone: client.alone, Scan: c.scanKeys,
		FalsePositiveRate: o.FalsePositiveRate, RebuildEvery: o.RebuildEvery,
		MaxAge: c.opts.Local.MaxAge, ReplicaLag: c.opts.ReplicaLag,
	})
}

func (c *Cache[K, V]) scanKeys(ctx context.Context) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		var text []byte
		for key, err := range c.opts.Bloom.Keys(ctx) {
			if err != nil {
				yield(0, err)
				return
			}
			// A key that has no text cannot be asked for either.
			if text, err = c.writer.keys.Append(text[:0], key); err == nil && !yield(bloom.Hash(text), nil) {
				return
			}
		}
	}
}

// bloomRejects reports whether the filter is sure that there is no such row. It
// cannot be for a key whose announcement is still to be replayed.
func (c *Cache[K, V]) bloomRejects(id []byte, now mono.Time) bool {
	// In this order, because a replay adds its key and then leaves the queue.
	return c.bloom != nil && (c.space.replay.count.Load() == 0 || !c.space.distrusts(string(id))) &&
		c.bloom.Rejects(bloom.Hash(id[len(c.space.names.Entries):]), now) && !c.client.closed()
}

// announceHidden mends the filter for a row that it had rejected.
func (c *Cache[K, V]) announceHidden(id string) {
	text := c.space.keyText(id)
	c.meters.unannounced.Add(1)
	c.client.store.Send(store.Announce(c.space.names.Keys, []string{text}))
	c.bloom.Add(bloom.HashString(text))
	c.bloom.Suspect()
	c.logTrouble("the Bloom filter hid a row; does every writer announce its inserts?", fmt.Errorf("key %.100q", text))
}

// spotChecks lets some rejected keys through, with a second of burst. A refusal
// takes no lock, so a flood does not contend for it.
type spotChecks struct {
	interval  time.Duration // zero if there are none
	paidUntil atomic.Int64
}

func (s *spotChecks) allow(now mono.Time) bool {
	paid := mono.Time(s.paidUntil.Load())
	return s.interval > 0 && paid.Sub(now) <= max(0, time.Second-s.interval) &&
		s.paidUntil.CompareAndSwap(int64(paid), int64(max(paid, now).Add(s.interval)))
}
