package typed

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/errs"
	"github.com/leveecache/levee/internal/loader"
)

// An Origin is a cache's loaders. Its functions and NotFound are those of levee.Options.
type Origin[K comparable, V any] struct {
	Keys   *Keys[K]
	Values *Values[K, V]
	Runner *loader.Runner

	Load       func(context.Context, K) (V, error)
	LoadMany   func(context.Context, []K) (map[K]V, error)
	IsNotFound func(error) bool
	NotFound   error
}

// Call makes one call of the user's loader.
func (o *Origin[K, V]) Call(ctx context.Context, keys []*cached.Key, rows []loader.Row) error {
	for i, k := range keys {
		rows[i].Entry = o.Values.NewEntry(k)
		rows[i].Entry.Absent = true
	}
	if len(keys) > 1 || o.Load == nil {
		return o.callMany(ctx, rows)
	}
	value, err := o.Load(ctx, cached.KeyOf[K](keys[0]))
	if err != nil {
		return o.failure(ctx, err)
	}
	o.Values.Give(rows[0].Entry, value)
	return nil
}

// failure returns nil for an error of Load that means that there is no row.
func (o *Origin[K, V]) failure(ctx context.Context, err error) error {
	_, nested := errors.AsType[*errs.Failure](err)
	switch {
	case nested && o.readsAsAbsence(err):
		return errors.New(err.Error())
	case nested:
		return err
	case o.readsAsAbsence(err), errors.Is(err, sql.ErrNoRows), o.IsNotFound != nil && o.IsNotFound(err),
		o.Runner.RunOf(ctx).IsNestedAbsence(err):
		return nil
	}
	return err
}

// readsAsAbsence reports whether callers would take an error for a missing row. A
// failure must not wrap such an error.
func (o *Origin[K, V]) readsAsAbsence(err error) bool {
	return errors.Is(err, errs.ErrNotFound) || errors.Is(err, o.NotFound)
}

func (o *Origin[K, V]) callMany(ctx context.Context, rows []loader.Row) error {
	keys := make([]K, len(rows))
	for i, row := range rows {
		keys[i] = cached.KeyOf[K](row.Entry.Key)
	}
	found, err := o.LoadMany(ctx, keys)
	if o.readsAsAbsence(err) {
		return fmt.Errorf("LoadMany must leave absent keys out, but failed with: %s", err.Error())
	} else if err != nil {
		return err
	}
	matched := 0
	for _, row := range rows {
		if value, ok := found[cached.KeyOf[K](row.Entry.Key)]; ok {
			o.Values.Give(row.Entry, value)
			matched++
		}
	}
	if matched < len(rows) && (matched < len(found) || matched > 0 && o.Keys.HasStrings()) {
		byID := make(map[string]V, len(found))
		for key, value := range found {
			id, _ := o.Keys.appendID(nil, key) // a key without a text is one more that nobody asked for
			byID[string(id)] = value
		}
		loader.Match(rows, byID, o.Values.Give)
	}
	return nil
}
