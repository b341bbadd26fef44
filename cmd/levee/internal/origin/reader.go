package origin

import (
	"context"
	"iter"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leveecache/levee"
)

// Counts are what has reached the table through one Reader.
type Counts struct {
	Queries int `json:"queries"`
	// Keys counts the ids in those queries.
	Keys int `json:"keys_loaded"`
	// Peak is the most queries that were running or waiting for a connection.
	Peak int `json:"peak_queries"`
	// MostLoads is the most times that one row was asked for.
	MostLoads int `json:"most_loads_of_a_key"`
}

// A Reader is one fleet's pool of connections to the table.
type Reader struct {
	table *Table
	pool  chan struct{}
	// Before, if set, stands in for the table's Latency, and comes before the pool.
	Before func(context.Context) error

	mu      sync.Mutex
	counts  Counts
	loads   []int // by id
	running int
}

// NewReader returns a Reader that has counted nothing.
func (t *Table) NewReader() *Reader {
	return &Reader{table: t, pool: make(chan struct{}, Connections), loads: make([]int, t.Rows)}
}

// Take returns the counts, and starts them anew.
func (r *Reader) Take() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.counts
	r.counts = Counts{Peak: r.running}
	clear(r.loads)
	return counts
}

func (r *Reader) count(ids []int64) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running++
	r.counts.Queries++
	r.counts.Keys += len(ids)
	r.counts.Peak = max(r.counts.Peak, r.running)
	for _, id := range ids {
		if 0 <= id && id < int64(len(r.loads)) {
			r.loads[id]++
			r.counts.MostLoads = max(r.counts.MostLoads, r.loads[id])
		}
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running--
	}
}

// Product reads one row, or returns [levee.ErrNotFound].
func (r *Reader) Product(ctx context.Context, id int64) (Product, error) {
	found, err := r.Products(ctx, []int64{id})
	p, ok := found[id]
	if err == nil && !ok {
		err = levee.ErrNotFound
	}
	return p, err
}

// Products reads many rows in one query.
func (r *Reader) Products(ctx context.Context, ids []int64) (map[int64]Product, error) {
	defer r.count(ids)()
	latency := r.table.Latency
	if r.Before != nil {
		if err := r.Before(ctx); err != nil {
			return nil, err
		}
		latency = 0
	}
	select {
	case r.pool <- struct{}{}:
		defer func() { <-r.pool }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	time.Sleep(latency)

	list := make([]string, len(ids))
	for i, id := range ids {
		list[i] = strconv.FormatInt(id, 10)
	}
	found := make(map[int64]Product, len(ids))
	for p, err := range r.table.query(ctx, " WHERE id IN ("+strings.Join(list, ",")+")") {
		if err != nil {
			return nil, err
		}
		found[p.ID] = p
	}
	return found, nil
}

// IDs scans the table for a Bloom filter. That is one query, of no keys.
func (r *Reader) IDs(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		defer r.count(nil)()
		for p, err := range r.table.query(ctx, "") {
			if !yield(p.ID, err) {
				return
			}
		}
	}
}

func (t *Table) query(ctx context.Context, where string) iter.Seq2[Product, error] {
	return func(yield func(Product, error) bool) {
		// A query that has begun is left to finish, so that none still holds a
		// lock on the table when it is dropped.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementLimit)
		defer cancel()
		rows, err := t.db.QueryContext(ctx, "SELECT id, name, cents, revision FROM "+t.Name+where)
		if err != nil {
			yield(Product{}, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			var p Product
			err := rows.Scan(&p.ID, &p.Name, &p.Cents, &p.Revision)
			if !yield(p, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(Product{}, err)
		}
	}
}
