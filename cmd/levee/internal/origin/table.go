// Package origin is the demo's database: a table of products, readers that
// count what reaches it, and a judge that knows what each row holds.
//
// Its statements carry their values inline, which suits all three dialects.
// Those values are integers, or text made from integers, and never input.
package origin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// Connections is the size of each Reader's pool.
	Connections = 32

	insertBatch    = 500
	statementLimit = 10 * time.Second
)

// A Product is a row.
type Product struct {
	ID       int64
	Name     string
	Cents    int64
	Revision int64
}

func product(id, revision int64) Product {
	return Product{ID: id, Name: fmt.Sprintf("Product %d", id), Cents: 100 + id*7919%9900 + revision, Revision: revision}
}

// A Table holds the products whose ids are 0 to Rows-1.
type Table struct {
	Kind string
	Name string
	Rows int
	// Latency is how much longer each query of a Reader holds its connection.
	Latency time.Duration

	db        *sql.DB
	mu        sync.RWMutex
	revisions map[int64]int64
}

// Create makes and fills a table. If it fails, it leaves none behind.
func Create(ctx context.Context, dsn, name string, rows int) (*Table, error) {
	db, kind, err := open(dsn)
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(2 * Connections) // two Readers can work side by side
	t := &Table{Kind: kind, Name: name, Rows: rows, db: db, revisions: map[int64]int64{}}
	if err = t.connect(ctx); err == nil {
		err = t.define("CREATE TABLE " + name + " (id BIGINT PRIMARY KEY, name VARCHAR(40) NOT NULL, cents BIGINT NOT NULL, revision BIGINT NOT NULL)")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if err := t.fill(ctx); err != nil {
		return nil, errors.Join(err, t.Drop())
	}
	return t, nil
}

// connect opens a pool's worth of connections, so that the first cache to be
// measured does not pay for them.
func (t *Table) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementLimit)
	defer cancel()
	for i := range Connections {
		c, err := t.db.Conn(ctx)
		if err != nil {
			return fmt.Errorf("opening connection %d of %d: %w", i+1, Connections, err)
		}
		defer c.Close()
	}
	return nil
}

// define cannot be interrupted, which would leave in doubt whether the table exists.
func (t *Table) define(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), statementLimit)
	defer cancel()
	_, err := t.db.ExecContext(ctx, statement)
	return err
}

func (t *Table) fill(ctx context.Context) error {
	for first := 0; first < t.Rows; first += insertBatch {
		var rows []string
		for id := first; id < min(first+insertBatch, t.Rows); id++ {
			p := product(int64(id), 0)
			rows = append(rows, fmt.Sprintf("(%d, '%s', %d, 0)", p.ID, p.Name, p.Cents))
		}
		if _, err := t.db.ExecContext(ctx, "INSERT INTO "+t.Name+" VALUES "+strings.Join(rows, ",")); err != nil {
			return err
		}
	}
	return nil
}

// Drop removes the table and closes the connections.
func (t *Table) Drop() error {
	defer t.db.Close()
	if err := t.define("DROP TABLE " + t.Name); err != nil {
		return fmt.Errorf("the table %s is left behind: %w", t.Name, err)
	}
	return nil
}

// Revise changes a product's price, and tells no cache.
func (t *Table) Revise(ctx context.Context, id int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := product(id, t.revisions[id]+1)
	_, err := t.db.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET cents = %d, revision = %d WHERE id = %d", t.Name, p.Cents, p.Revision, id))
	if err == nil {
		t.revisions[id] = p.Revision
	}
	return err
}

// Revision returns how often a product has been revised.
func (t *Table) Revision(id int64) int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.revisions[id]
}
