package levee

import (
	"context"
	"fmt"

	"github.com/leveecache/levee/internal/cached"
	"github.com/leveecache/levee/internal/flight"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/typed"
	"github.com/leveecache/levee/internal/writes"
)

// IndexOptions configure an Index. Both are required.
type IndexOptions[I, K comparable, V any] struct {
	// Load reads the row that has a secondary key, and reports a missing one as
	// [Options.Load] does.
	Load func(context.Context, I) (V, error)
	// Keys returns a row's own secondary and primary keys. It must not change the row.
	Keys func(V) (I, K)
}

// An Index finds the rows of a Cache by a unique secondary key, such as an e-mail
// address. It stores only the primary key, so an update or a delete needs only
// the Cache's Invalidate. It is safe for concurrent use.
type Index[I, K comparable, V any] struct {
	rows   *Cache[K, V]
	refs   *Cache[I, typed.Ref[K]]
	origin typed.Index[I, K, V]
}

// NewIndex makes an index of rows, and takes its other options from them. The name
// is that of a cache, and shows as one in Stats.
func NewIndex[I, K comparable, V any](rows *Cache[K, V], name string, opts IndexOptions[I, K, V]) (*Index[I, K, V], error) {
	if rows == nil || opts.Load == nil || opts.Keys == nil {
		return nil, fmt.Errorf("levee: index %.200q: rows, Load and Keys are required", name)
	}
	o := &rows.opts
	refs := &Cache[I, typed.Ref[K]]{client: rows.client, meters: new(meter.Cache), opts: Options[I, typed.Ref[K]]{
		IsNotFound: o.IsNotFound, NotFoundError: o.NotFoundError, LoadContext: o.LoadContext, MaxBatch: 1, MaxLoads: o.MaxLoads,
		KeyLoadsPerSecond: o.KeyLoadsPerSecond, LoadTimeout: o.LoadTimeout, MaxWait: o.MaxWait, TTL: o.TTL, Jitter: o.Jitter,
		RefreshAhead: o.RefreshAhead, OnExpiry: o.OnExpiry, StaleFor: o.StaleFor, StaleIfError: o.StaleIfError, SoftTimeout: o.SoftTimeout,
		NotFoundTTL: o.NotFoundTTL, Local: o.Local, ReplicaLag: o.ReplicaLag, MaxValueBytes: maxRedisString,
	}}
	x := &Index[I, K, V]{rows, refs, typed.Index[I, K, V]{Refs: &refs.origin, Rows: &rows.origin, Load: opts.Load, Keys: opts.Keys}}
	if err := rows.client.setUp(name, func(n *writes.Namespace) (err error) {
		refs.values.Codec, err = typed.NewRefCodec[K](fmt.Sprintf("%q%q%q", name, o.Version, rows.table.Name))
		if err = refs.start(n, x.origin.Call, err); err == nil {
			rows.table.AddIndex(n)
		}
		return err
	}); err != nil {
		return nil, err
	}
	return x, nil
}

// Get is [Cache.Get] by the secondary key. It never returns a row that the Cache
// shows to have lost that key. A key that is not cached costs one call of Load.
func (x *Index[I, K, V]) Get(ctx context.Context, key I) (V, error) {
	e, hit := x.refs.localHit(ctx, key)
	row, outdated, err := x.follow(ctx, x.refs.read(ctx, key, e, hit, 0, new(flight.Answer)))
	if outdated == nil {
		return row, err
	}
	// These writes are never held, and one that is unconfirmed has its effect here.
	_ = x.refs.writer.Invalidate(context.Background(), key)
	a := x.refs.read(ctx, key, nil, false, 0, new(flight.Answer))
	if a.Entry != nil && !a.Entry.Absent && *cached.ValueOf[typed.Ref[K]](a.Entry) == *outdated {
		_ = x.rows.Invalidate(context.Background(), outdated.Primary) // it is the row that is old
	}
	if row, outdated, err = x.follow(ctx, a); outdated != nil { // it keeps changing
		row, _, err = x.follow(ctx, x.refs.read(ctx, key, nil, false, flight.Direct, new(flight.Answer)))
	}
	return row, err
}

// follow returns the row that an answer refers to, or else the reference if that
// row is gone or has another key.
func (x *Index[I, K, V]) follow(ctx context.Context, a *flight.Answer) (row V, outdated *typed.Ref[K], err error) {
	if a.Row != nil {
		err = x.rows.copyValue(&row, &flight.Answer{Entry: a.Row})
		return row, nil, err
	}
	var ref typed.Ref[K]
	if err := x.refs.copyValue(&ref, a); err != nil {
		return row, nil, err
	}
	e, hit := x.rows.localHit(ctx, ref.Primary)
	a = x.rows.read(ctx, ref.Primary, e, hit, 0, new(flight.Answer))
	if a.Absent() || a.Entry != nil && !x.origin.Matches(ref, *cached.ValueOf[V](a.Entry)) {
		return row, new(ref), nil
	}
	err = x.rows.copyValue(&row, a)
	return row, nil, err
}

// Invalidate is for keys that may be cached as absent: that of a new row, or the
// new one of a row that has changed it.
func (x *Index[I, K, V]) Invalidate(ctx context.Context, keys ...I) error {
	return x.refs.Invalidate(ctx, keys...)
}
