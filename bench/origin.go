package main

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/leveecache/levee"
)

var (
	errAbsent = sql.ErrNoRows
	errWrong  = errors.New("wrong answer")
)

func isAbsent(err error) bool { return errors.Is(err, errAbsent) || errors.Is(err, levee.ErrNotFound) }

// An origin is the database behind a subject. It counts its queries.
type origin struct {
	one func(context.Context, int64) (Product, error)
	// many is nil except in the rows that name LoadMany.
	many    func(context.Context, []int64) (map[int64]Product, error)
	queries atomic.Int64
}

func instantOrigin() *origin {
	return &origin{one: func(_ context.Context, id int64) (Product, error) { return productOf(id), nil }}
}

func (o *origin) load(ctx context.Context, id int64) (Product, error) {
	o.queries.Add(1)
	return o.one(ctx, id)
}

func (o *origin) loadMany(ctx context.Context, ids []int64) (map[int64]Product, error) {
	o.queries.Add(1)
	return o.many(ctx, ids)
}
