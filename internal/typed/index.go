package typed

import (
	"context"
	"errors"
	"fmt"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/loader"
)

var errKeysOmitted = errors.New("IndexOptions.Keys depends on a field that is not cached")

// A Ref is what an index stores for a key.
type Ref[K comparable] struct {
	Primary K
	// Secondary is the text of the row's own secondary key. The origin may have found
	// the row under another spelling.
	Secondary string
}

// NewRefCodec returns a codec that keeps every field of a primary key.
func NewRefCodec[K comparable](version string) (*codec.Codec[Ref[K]], error) {
	if c, err := codec.New[Ref[K]](nil, version, codec.Fields{}); err == nil {
		return c, nil
	}
	return codec.New[Ref[K]](nil, version, codec.Fields{KeepAll: true})
}

// An Index is the loader of a cache of Refs. Its functions are those of levee.IndexOptions.
type Index[I, K comparable, V any] struct {
	Refs *Origin[I, Ref[K]]
	Rows *Origin[K, V]
	Load func(context.Context, I) (V, error)
	Keys func(V) (I, K)
}

// Call loads one key. Its entry has a Ref, and also the row.
func (x *Index[I, K, V]) Call(ctx context.Context, keys []*cached.Key, rows []loader.Row) error {
	e := x.Refs.Values.NewEntry(keys[0])
	rows[0].Entry, e.Absent = e, true
	value, err := x.Load(ctx, cached.KeyOf[I](keys[0]))
	if err != nil {
		return x.Refs.failure(ctx, err)
	} else if x.Rows.Values.Codec.IsNil(value) {
		return nil
	}
	secondary, primary := x.Keys(value)
	text, err := x.Refs.Keys.Append(nil, secondary)
	if err != nil {
		return fmt.Errorf("the row's secondary key: %w", err)
	}
	ref, row := Ref[K]{Primary: primary, Secondary: string(text)}, x.Rows.Values.NewEntry(nil)
	if value, err = x.Rows.Values.Codec.Normalize(value); err != nil {
		return err
	} else if !x.Matches(ref, value) { // nor would the row in any tier
		return errKeysOmitted
	}
	x.Rows.Values.Give(row, value)
	x.Refs.Values.Give(e, ref)
	e.Row = row
	return nil
}

// Matches reports whether a row has the secondary key that it had when ref was loaded.
func (x *Index[I, K, V]) Matches(ref Ref[K], row V) bool {
	var scratch Scratch
	secondary, _ := x.Keys(row)
	text, err := x.Refs.Keys.Append(scratch[:0], secondary)
	return err == nil && string(text) == ref.Secondary
}
