package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/leveecache/levee"
)

// A catalog is the database behind its caches. Every write commits first, and
// then invalidates what it changed.
type catalog struct {
	db       *database
	products *levee.Cache[int64, product]
	listings *levee.Cache[listingKey, listing]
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
	listings, err := levee.New(client, "listing", levee.Options[listingKey, listing]{
		TTL:         time.Minute,
		Load:        db.listing,
		OnExpiry:    levee.RefreshInBackground,
		ValidateKey: listingKey.validate,
		// A new price can shift every page of a category, so they share a tag.
		Tags: func(k listingKey, _ listing) []string { return []string{k.Category} },
	})
	return &catalog{db, products, listings}, err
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
	logUnconfirmed(c.products.Clear(ctx), c.listings.Clear(ctx), c.products.RebuildBloom(ctx))
}

func (c *catalog) update(ctx context.Context, id int64, e edit) error {
	p, err := c.products.Get(ctx, id) // for the category, which never changes
	if err != nil {
		return err
	}
	// The write is not cancelled with the request, or it could land after the
	// invalidation. That follows an error too, which may hide a commit.
	err = c.db.update(context.WithoutCancel(ctx), id, e)
	logUnconfirmed(c.products.Invalidate(ctx, id), c.listings.InvalidateTags(ctx, p.Category))
	return err
}

var errSoldOut = errors.New("sold out")

// buy sells one item, and returns the order's id. The cache may only say no:
// it turns the crowd away once the stock is gone, and the database alone
// decides who gets the last one.
func (c *catalog) buy(ctx context.Context, id int64) (string, error) {
	p, err := c.products.Get(ctx, id)
	if err != nil {
		return "", err
	}
	if p.Stock == 0 {
		return "", errSoldOut
	}
	order, err := c.db.sell(ctx, id)
	if !errors.Is(err, errSoldOut) { // any other error may hide a commit
		logUnconfirmed(c.products.Invalidate(ctx, id))
	}
	return order, err
}

// logUnconfirmed does not fail the request: the database has the change, and
// levee replays an invalidation until Redis confirms it.
func logUnconfirmed(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		slog.Warn("other instances may not have heard of a write", "error", err)
	}
}
