package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leveecache/levee/internal/testenv"
)

const (
	poolSize = 16

	schema = `CREATE TABLE products (id bigint PRIMARY KEY, slug text, name text, description text,
		price_cents bigint, stock int, active bool, tags text[], related bigint[], attributes jsonb,
		created_at timestamptz, updated_at timestamptz)`
	columns = "id,slug,name,description,price_cents,stock,active,tags,related,attributes,created_at,updated_at"
	byID    = "SELECT " + columns + " FROM products WHERE id = $1"
	byIDs   = "SELECT " + columns + " FROM products WHERE id = ANY($1)"
)

func (p *Product) columns() []any {
	return []any{
		&p.ID, &p.Slug, &p.Name, &p.Description, &p.PriceCents, &p.Stock, &p.Active,
		&p.Tags, &p.Related, &p.Attributes, &p.CreatedAt, &p.UpdatedAt,
	}
}

// A database is a PostgreSQL with a pool for each instance. It starts when a row
// first needs it, and its connections stay open for all subjects.
type database struct {
	server   *testenv.Postgres
	relay    *relay
	pools    []*pgxpool.Pool // those that go through the relay come last
	products int
}

// prepare sees to it that products 1 to n exist.
func (d *database) prepare(ctx context.Context, n int) error {
	if d.server == nil {
		if err := d.start(ctx); err != nil {
			d.close()
			return err
		}
	}
	if n <= d.products {
		return nil
	}
	if err := d.insert(ctx, int64(d.products+1), n-d.products); err != nil {
		return err
	}
	d.products = n
	if _, err := d.pools[0].Exec(ctx, "VACUUM ANALYZE products"); err != nil {
		return err
	}
	// The first subject should not be the one to prepare the statements.
	for _, pool := range d.pools {
		var err error
		for _, conn := range pool.AcquireAllIdle(ctx) {
			if err == nil {
				_, err = conn.Exec(ctx, byID, 1)
			}
			if err == nil {
				_, err = conn.Exec(ctx, byIDs, []int64{1})
			}
			conn.Release()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *database) start(ctx context.Context) (err error) {
	if d.server, err = testenv.StartPostgres(); err != nil {
		return err
	}
	if d.relay, err = startRelay(d.server.Addr()); err != nil {
		return err
	}
	for i := range 2 * fleetSize {
		dsn := d.server.DSN()
		if i >= fleetSize {
			dsn = strings.Replace(dsn, d.server.Addr(), d.relay.addr, 1)
		}
		config, err := pgxpool.ParseConfig(dsn)
		if err != nil {
			return err
		}
		config.MinConns, config.MaxConns = poolSize, poolSize
		pool, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			return err
		}
		d.pools = append(d.pools, pool)
	}
	if _, err := d.pools[0].Exec(ctx, schema); err != nil {
		return err
	}
	return d.insert(ctx, spareIDs, fleetSize*spareEach)
}

func (d *database) insert(ctx context.Context, first int64, n int) error {
	_, err := d.pools[0].CopyFrom(ctx, pgx.Identifier{"products"}, strings.Split(columns, ","),
		pgx.CopyFromSlice(n, func(i int) ([]any, error) { return new(productOf(first + int64(i))).columns(), nil }))
	if err != nil {
		return fmt.Errorf("filling PostgreSQL: %w", err)
	}
	return nil
}

func (d *database) close() {
	for _, pool := range d.pools {
		pool.Close()
	}
	if d.relay.close(); d.server != nil {
		d.server.Close()
	}
	*d = database{}
}

func (d *database) origin(instance int, far bool) *origin {
	if far {
		instance += fleetSize
	}
	pool := d.pools[instance]
	return &origin{
		one: func(ctx context.Context, id int64) (p Product, err error) {
			err = pool.QueryRow(ctx, byID, id).Scan(p.columns()...)
			return p, err
		},
		many: func(ctx context.Context, ids []int64) (map[int64]Product, error) {
			rows, err := pool.Query(ctx, byIDs, ids)
			if err != nil {
				return nil, err
			}
			found := make(map[int64]Product, len(ids))
			var p Product
			_, err = pgx.ForEachRow(rows, p.columns(), func() error {
				found[p.ID], p = p, Product{}
				return nil
			})
			return found, err
		},
	}
}
