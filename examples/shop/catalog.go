package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/leveecache/levee"
)

// A catalog is the database behind its caches.
type catalog struct {
	db       *database
	client   *levee.Client
	products *levee.Cache[int64, product]
	slugs    *levee.Index[string, int64, product]
	listings *levee.Cache[listingKey, listing]
	orders   *levee.Cache[string, order]
}

// A listingKey names one page of a category.
type listingKey struct {
	Category string
	Page     int
}

const maxPages = 100

// validate keeps made-up pages from being cached, or costing a query each.
func (k listingKey) validate() error {
	if !slices.Contains(categories, k.Category) || k.Page < 1 || k.Page > maxPages {
		return errors.New("no such page")
	}
	return nil
}

// orderID matches what rand.Text returns, and fits the column.
var orderID = regexp.MustCompile(`^[A-Z2-7]{26}$`)

var errBadOrderID = errors.New("not an order id")

func validateOrderID(id string) error {
	if !orderID.MatchString(id) {
		return errBadOrderID
	}
	return nil
}

var validSlug = regexp.MustCompile(`^[a-z0-9-]{1,60}$`)

func newCatalog(client *levee.Client, db *database) (*catalog, error) {
	products, err := levee.New(client, "product", levee.Options[int64, product]{
		TTL:          10 * time.Minute,
		LoadMany:     db.products,                             // concurrent misses share a query
		Bloom:        levee.BloomOptions[int64]{Keys: db.ids}, // made-up ids stop here
		StaleIfError: time.Hour,                               // pages outlive the database
	})
	if err != nil {
		return nil, err
	}
	slugs, err := levee.NewIndex(products, "product-by-slug", levee.IndexOptions[string, int64, product]{
		Load: db.productBySlug,
		Keys: func(p product) (string, int64) { return p.Slug, p.ID },
	})
	if err != nil {
		return nil, err
	}
	listings, err := levee.New(client, "listing", levee.Options[listingKey, listing]{
		TTL:         time.Minute,
		Load:        db.listing,
		OnExpiry:    levee.RefreshInBackground,
		ValidateKey: listingKey.validate,
		// A new price can shift every page of a category, so they share a tag.
		Tags: func(k listingKey, _ listing) []string { return []string{k.Category} },
	})
	if err != nil {
		return nil, err
	}
	orders, err := levee.New(client, "order", levee.Options[string, order]{
		TTL:         time.Minute,
		LoadMany:    db.orders,
		ValidateKey: validateOrderID,
	})
	return &catalog{db, client, products, slugs, listings, orders}, err
}

// warm preloads products. A shop that could not is slower, and still opens.
func (c *catalog) warm(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	result, err := c.products.Warm(ctx, c.db.ids(ctx), levee.WarmOptions{MaxKeys: 10_000})
	if err != nil {
		slog.Warn("the warm-up was cut short", "error", err)
	}
	slog.Info("warmed", "loaded", result.Loaded, "fresh", result.Fresh)
}

// imported tells the caches of rows that were written behind their back.
func (c *catalog) imported(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	logUnconfirmed(c.products.Clear(ctx), c.listings.Clear(ctx), c.orders.Clear(ctx), c.products.RebuildBloom(ctx))
}

func (c *catalog) productBySlug(ctx context.Context, slug string) (product, error) {
	if !validSlug.MatchString(slug) {
		return product{}, levee.ErrNotFound
	}
	return c.slugs.Get(ctx, slug)
}

// transact runs write in a transaction, and holds its invalidations until that has
// ended. They go out even if the commit reports an error, since it may have happened.
// A write invalidates last, so that pages stay cached while the database is down.
func (c *catalog) transact(ctx context.Context, write func(context.Context, *sql.Tx) error) error {
	ctx, flush := c.client.Defer(ctx)
	defer func() { logUnconfirmed(flush()) }()
	return c.db.transact(ctx, write)
}

func (c *catalog) update(ctx context.Context, id int64, e edit) error {
	p, err := c.products.Get(ctx, id) // for the category, which never changes
	if err != nil {
		return err
	}
	return c.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		err := c.db.update(ctx, tx, id, e)
		if err == nil && e.Slug != "" { // it may be cached as absent; the old one needs nothing
			err = c.slugs.Invalidate(ctx, e.Slug)
		}
		if err != nil {
			return err
		}
		return errors.Join(c.products.Invalidate(ctx, id), c.listings.InvalidateTags(ctx, p.Category))
	})
}

// buy places an order, once however often it is called. The cache may only say
// no: it turns the crowd away once the stock is gone, and the database alone
// decides who gets the last one.
func (c *catalog) buy(ctx context.Context, o order) error {
	if err := validateOrderID(o.ID); err != nil {
		return err
	}
	p, err := c.products.Get(ctx, o.ProductID)
	if err != nil {
		return err
	}
	if p.Stock == 0 { // perhaps through this very order
		if _, err = c.orders.Get(ctx, o.ID); errors.Is(err, levee.ErrNotFound) {
			return errSoldOut
		}
		return err
	}
	err = c.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := c.db.sell(ctx, tx, o); err != nil {
			return err
		}
		return errors.Join(c.products.Invalidate(ctx, o.ProductID), c.orders.Invalidate(ctx, o.ID))
	})
	if errors.Is(err, errAlreadyPlaced) {
		return nil
	}
	return err
}

// logUnconfirmed does not fail the request: the database has the change, and
// levee replays an invalidation until Redis confirms it.
func logUnconfirmed(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		slog.Warn("other instances may not have heard of a write", "error", err)
	}
}
