package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"iter"
	"strings"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
)

const (
	maxConnections = 16
	pageSize       = 20
)

type product struct {
	ID             int64
	Category, Name string
	Cents, Stock   int
}

// A listing is a page of a category, cheapest first. It has no stock in it, so
// a sale leaves it valid.
type listing struct {
	Offers []offer
	More   bool
}

type offer struct {
	ID    int64
	Name  string
	Cents int
}

// A database is the shop's SQL. It knows nothing of caching.
type database struct {
	*sql.DB
	driver string
}

var drivers = map[string]string{"sqlite": "sqlite", "postgres": "pgx", "mysql": "mysql"}

func openDatabase(ctx context.Context, driver, dsn string) (*database, error) {
	if drivers[driver] == "" || dsn == "" {
		return nil, fmt.Errorf("-driver is %q: it must be sqlite, or postgres or mysql with a -dsn", driver)
	}
	pool, err := sql.Open(drivers[driver], dsn)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	if driver == "sqlite" {
		pool.SetMaxOpenConns(1) // a second writer would fail rather than wait
	}
	if err := pool.PingContext(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("connecting to the database: %w", err)
	}
	return &database{pool, driver}, nil
}

// bind rewrites each ? of a query as the driver wants it.
func (db *database) bind(query string) string {
	if db.driver != "postgres" {
		return query
	}
	parts := strings.Split(query, "?")
	for n := 1; n < len(parts); n++ {
		parts[n] = fmt.Sprintf("$%d%s", n, parts[n])
	}
	return strings.Join(parts, "")
}

// selectAll runs a query. fields says where the columns of a row go.
func selectAll[T any](ctx context.Context, db *database, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, db.bind(query), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func (db *database) products(ctx context.Context, ids []int64) (map[int64]product, error) {
	args := make([]any, len(ids))
	for i, id := range ids {
		args[i] = id
	}
	rows, err := selectAll(ctx, db, func(p *product) []any { return []any{&p.ID, &p.Category, &p.Name, &p.Cents, &p.Stock} },
		"SELECT id, category, name, cents, stock FROM products WHERE id IN (?"+strings.Repeat(", ?", len(ids)-1)+")", args...)
	found := make(map[int64]product, len(rows))
	for _, p := range rows {
		found[p.ID] = p
	}
	return found, err
}

func (db *database) listing(ctx context.Context, k listingKey) (listing, error) {
	offers, err := selectAll(ctx, db, func(o *offer) []any { return []any{&o.ID, &o.Name, &o.Cents} },
		"SELECT id, name, cents FROM products WHERE category = ? ORDER BY cents, id LIMIT ? OFFSET ?",
		k.Category, pageSize+1, (k.Page-1)*pageSize)
	if err == nil && len(offers) == 0 {
		err = sql.ErrNoRows
	}
	return listing{Offers: offers[:min(len(offers), pageSize)], More: len(offers) > pageSize}, err
}

// ids yields every product's id. It reads them a batch at a time, so that it
// holds no connection while a warm-up needs one for its loads.
func (db *database) ids(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for last := int64(0); ; {
			batch, err := db.idsAfter(ctx, last)
			if err != nil {
				yield(0, err)
			}
			if err != nil || len(batch) == 0 {
				return
			}
			for _, last = range batch {
				if !yield(last, nil) {
					return
				}
			}
		}
	}
}

func (db *database) idsAfter(ctx context.Context, last int64) ([]int64, error) {
	return selectAll(ctx, db, func(id *int64) []any { return []any{id} },
		"SELECT id FROM products WHERE id > ? ORDER BY id LIMIT 500", last)
}

func (db *database) update(ctx context.Context, id int64, e edit) error {
	_, err := db.ExecContext(ctx, db.bind("UPDATE products SET name = ?, cents = ? WHERE id = ?"), e.Name, e.Cents, id)
	return err
}

// sell takes one item out of stock and records its order, or returns errSoldOut.
func (db *database) sell(ctx context.Context, id int64) (order string, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	ctx = context.WithoutCancel(ctx) // a buyer may leave the queue, but not halfway through a commit
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	taken, err := tx.ExecContext(ctx, db.bind("UPDATE products SET stock = stock - 1 WHERE id = ? AND stock > 0"), id)
	if err != nil {
		return "", err
	}
	if n, err := taken.RowsAffected(); err != nil {
		return "", err
	} else if n == 0 {
		return "", errSoldOut
	}
	order = rand.Text()
	if _, err := tx.ExecContext(ctx, db.bind("INSERT INTO orders (id, product_id) VALUES (?, ?)"), order, id); err != nil {
		return "", err
	}
	return order, tx.Commit()
}
