package main

import (
	"context"
	"database/sql"
	"errors"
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
	ID                   int64
	Category, Slug, Name string
	Cents, Stock         int
}

// A listing is a page of a category, cheapest first. It has no stock in it, so
// a sale leaves it valid.
type listing struct {
	Offers []offer
	More   bool
}

type offer struct {
	Slug, Name string
	Cents      int
}

// An order is the sale of one item. The buyer's form chooses its id.
type order struct {
	ID        string
	ProductID int64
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

// inList returns "(?, ?)" with a mark for each key, and the keys as arguments.
func inList[K comparable](keys []K) (marks string, args []any) {
	for _, key := range keys {
		args = append(args, key)
	}
	return "(?" + strings.Repeat(", ?", len(keys)-1) + ")", args
}

const selectProducts = "SELECT id, category, slug, name, cents, stock FROM products"

func (p *product) columns() []any {
	return []any{&p.ID, &p.Category, &p.Slug, &p.Name, &p.Cents, &p.Stock}
}

func (db *database) productBySlug(ctx context.Context, slug string) (p product, err error) {
	err = db.QueryRowContext(ctx, db.bind(selectProducts+" WHERE slug = ?"), slug).Scan(p.columns()...)
	return p, err
}

func (db *database) products(ctx context.Context, ids []int64) (map[int64]product, error) {
	marks, args := inList(ids)
	rows, err := selectAll(ctx, db, (*product).columns, selectProducts+" WHERE id IN "+marks, args...)
	found := make(map[int64]product, len(rows))
	for _, p := range rows {
		found[p.ID] = p
	}
	return found, err
}

func (db *database) orders(ctx context.Context, ids []string) (map[string]order, error) {
	marks, args := inList(ids)
	rows, err := selectAll(ctx, db, func(o *order) []any { return []any{&o.ID, &o.ProductID} },
		"SELECT id, product_id FROM orders WHERE id IN "+marks, args...)
	found := make(map[string]order, len(rows))
	for _, o := range rows {
		found[o.ID] = o
	}
	return found, err
}

func (db *database) listing(ctx context.Context, k listingKey) (listing, error) {
	offers, err := selectAll(ctx, db, func(o *offer) []any { return []any{&o.Slug, &o.Name, &o.Cents} },
		"SELECT slug, name, cents FROM products WHERE category = ? ORDER BY cents, id LIMIT ? OFFSET ?",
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

// transact commits what write does, unless that fails. A caller may leave the queue
// for a connection, but not a transaction: its commit could land after the invalidation.
func (db *database) transact(ctx context.Context, write func(context.Context, *sql.Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = context.WithoutCancel(ctx)
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := write(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}

var (
	errSlugTaken     = errors.New("another product has that slug")
	errSoldOut       = errors.New("sold out")
	errAlreadyPlaced = errors.New("the order has been placed before")
)

// update edits a product, or returns errSlugTaken.
func (db *database) update(ctx context.Context, tx *sql.Tx, id int64, e edit) error {
	var others int // for a clear answer: it is the unique index that decides a race
	if err := tx.QueryRowContext(ctx, db.bind("SELECT COUNT(*) FROM products WHERE slug = ? AND id <> ?"), e.Slug, id).Scan(&others); err != nil {
		return err
	} else if others > 0 {
		return errSlugTaken
	}
	_, err := tx.ExecContext(ctx, db.bind("UPDATE products SET name = ?, cents = ?, slug = COALESCE(NULLIF(?, ''), slug) WHERE id = ?"),
		e.Name, e.Cents, e.Slug, id)
	return err
}

// sell takes one item out of stock and records its order, or returns
// errAlreadyPlaced or errSoldOut.
func (db *database) sell(ctx context.Context, tx *sql.Tx, o order) error {
	// This locks the product, so the second of two clicks sees the first one's order.
	taken, err := tx.ExecContext(ctx, db.bind("UPDATE products SET stock = stock - 1 WHERE id = ? AND stock > 0"), o.ProductID)
	if err != nil {
		return err
	}
	var placed int
	if err := tx.QueryRowContext(ctx, db.bind("SELECT COUNT(*) FROM orders WHERE id = ?"), o.ID).Scan(&placed); err != nil {
		return err
	}
	switch n, err := taken.RowsAffected(); {
	case err != nil:
		return err
	case placed > 0:
		return errAlreadyPlaced
	case n == 0:
		return errSoldOut
	}
	_, err = tx.ExecContext(ctx, db.bind("INSERT INTO orders (id, product_id) VALUES (?, ?)"), o.ID, o.ProductID)
	return err
}
