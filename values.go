package levee

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/loader"
	"github.com/leveecache/levee/internal/local"
	"github.com/leveecache/levee/internal/writes"
)

// This file is all that the engine needs done with typed keys and values.

// load makes one call of the user's loader.
func (c *Cache[K, V]) load(ctx context.Context, keys []*cached.Key, rows []loader.Row) error {
	for i, k := range keys {
		rows[i].Entry = c.values.NewEntry(k)
		rows[i].Entry.Absent = true
	}
	if len(keys) > 1 || c.opts.Load == nil {
		return c.loadMany(ctx, rows)
	}
	value, err := c.opts.Load(ctx, cached.KeyOf[K](keys[0]))
	if err == nil {
		c.values.give(rows[0].Entry, value)
	} else if !c.isNotFound(err) {
		return err
	}
	return nil
}

func (c *Cache[K, V]) isNotFound(err error) bool {
	if _, nested := errors.AsType[*errs.Failure](err); nested {
		return false
	}
	return errors.Is(err, ErrNotFound) || errors.Is(err, sql.ErrNoRows) || c.opts.IsNotFound != nil && c.opts.IsNotFound(err)
}

func (c *Cache[K, V]) loadMany(ctx context.Context, rows []loader.Row) error {
	keys := make([]K, len(rows))
	for i, row := range rows {
		keys[i] = cached.KeyOf[K](row.Entry.Key)
	}
	found, err := c.opts.LoadMany(ctx, keys)
	if errors.Is(err, ErrNotFound) { // callers must not take it for absence
		return fmt.Errorf("LoadMany must leave absent keys out, but failed with: %s", err.Error())
	} else if err != nil {
		return err
	}
	matched := 0
	for _, row := range rows {
		if value, ok := found[cached.KeyOf[K](row.Entry.Key)]; ok {
			c.values.give(row.Entry, value)
			matched++
		}
	}
	if matched < len(rows) && (matched < len(found) || matched > 0 && c.writer.keys.HasStrings()) {
		byID := make(map[string]V, len(found))
		for key, value := range found {
			id, _ := c.writer.appendID(nil, key) // a key without a text is one more that nobody asked for
			byID[string(id)] = value
		}
		loader.Match(rows, byID, c.values.give)
	}
	return nil
}

// values implements flight.Values.
type values[K comparable, V any] struct {
	cached.Entries[V]
	opts  *Options[K, V]
	codec *codec.Codec[V]
}

// give puts a value in an entry, as the user gave it. A nil pointer is no row.
func (vs *values[K, V]) give(e *cached.Entry, value V) {
	*cached.ValueOf[V](e), e.Absent = value, vs.codec.IsNil(value)
}

func (vs *values[K, V]) Shape() uint64 { return vs.codec.Shape() }

func (vs *values[K, V]) Encode(e *cached.Entry) (p codec.Payload, ttl time.Duration, err error) {
	if e.Absent {
		return p, vs.opts.NotFoundTTL, nil
	}
	value := cached.ValueOf[V](e)
	if ttl = vs.opts.TTL; vs.opts.TTLFor != nil {
		ttl = vs.opts.TTLFor(cached.KeyOf[K](e.Key), *value)
	}
	if p, err = vs.codec.Encode(*value, vs.opts.MaxValueBytes); errors.Is(err, codec.ErrTooLarge) {
		var other error
		if *value, other = vs.codec.Normalize(*value); other != nil {
			return p, ttl, other
		}
		vs.tag(e)
	}
	return p, ttl, err
}

func (vs *values[K, V]) Decode(e *cached.Entry, p codec.Payload) (err error) {
	defer errs.Catch(&err) // of Tags
	value := cached.ValueOf[V](e)
	if !e.Absent {
		if *value, err = vs.codec.Decode(p, vs.opts.MaxValueBytes); err != nil {
			return err
		}
	}
	if vs.tag(e); vs.opts.Local.MaxBytes == 0 {
		return nil
	}
	bytes := local.Overhead + e.Size() + int(unsafe.Sizeof(*value)+unsafe.Sizeof(*new(K)))
	if !e.Absent {
		bytes += vs.codec.Size(*value, p)
	}
	e.Weight = uint32(min(bytes, math.MaxInt32))
	return nil
}

// tag works out an entry's tags. They follow from its value, so they are never
// stored.
func (vs *values[K, V]) tag(e *cached.Entry) {
	if vs.opts.Tags == nil {
		return
	}
	value := *cached.ValueOf[V](e)
	if e.Absent {
		value = vs.codec.Blank()
	}
	tags := vs.opts.Tags(cached.KeyOf[K](e.Key), value)
	e.Tags = make([]string, len(tags))
	for i, tag := range tags {
		e.Tags[i] = writes.TagName(tag)
	}
}
