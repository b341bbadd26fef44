package levee_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/leveecache/levee"
)

type Product struct {
	ID       int64
	Name     string
	Category string
}

// A table stands in for a database, and prints each query.
type table map[int64]Product

func newTable() table {
	return table{1: {1, "kettle", "kitchen"}, 2: {2, "toaster", "kitchen"}, 3: {3, "spade", "garden"}}
}

func (t table) ProductByID(_ context.Context, id int64) (Product, error) {
	fmt.Println("query", id)
	if p, ok := t[id]; ok {
		return p, nil
	}
	return Product{}, levee.ErrNotFound
}

func (t table) ProductsByID(_ context.Context, ids []int64) (map[int64]Product, error) {
	fmt.Println("query", ids)
	found := maps.Clone(t)
	maps.DeleteFunc(found, func(id int64, _ Product) bool { return !slices.Contains(ids, id) })
	return found, nil
}

func (t table) ProductIDs(context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for _, id := range slices.Sorted(maps.Keys(t)) {
			if !yield(id, nil) {
				return
			}
		}
	}
}

// openProducts keeps the examples short. A service passes its Redis URL.
func openProducts(opts levee.Options[int64, Product]) (*levee.Client, *levee.Cache[int64, Product]) {
	client, err := levee.Open("memory://", levee.ClientOptions{})
	if err != nil {
		log.Fatal(err)
	}
	products, err := levee.New(client, "product", opts)
	if err != nil {
		log.Fatal(err)
	}
	return client, products
}

func Example() {
	ctx, db := context.Background(), newTable()
	client, products := openProducts(levee.Options[int64, Product]{TTL: 10 * time.Minute, Load: db.ProductByID})
	defer client.Close()

	fmt.Println(products.Get(ctx, 1))
	fmt.Println(products.Get(ctx, 1))

	db[1] = Product{1, "steel kettle", "kitchen"}
	fmt.Println(products.Invalidate(ctx, 1))
	fmt.Println(products.Get(ctx, 1))

	_, err := products.Get(ctx, 9)
	fmt.Println(errors.Is(err, levee.ErrNotFound))
	// Output:
	// query 1
	// {1 kettle kitchen} <nil>
	// {1 kettle kitchen} <nil>
	// <nil>
	// query 1
	// {1 steel kettle kitchen} <nil>
	// query 9
	// true
}

func ExampleCache_GetMany() {
	client, products := openProducts(levee.Options[int64, Product]{TTL: time.Minute, LoadMany: newTable().ProductsByID})
	defer client.Close()

	fmt.Println(products.GetMany(context.Background(), []int64{1, 3, 9}))
	// Output:
	// query [1 3 9]
	// map[1:{1 kettle kitchen} 3:{3 spade garden}] <nil>
}

func ExampleCache_Set() {
	ctx := context.Background()
	client, products := openProducts(levee.Options[int64, Product]{TTL: time.Minute, Load: newTable().ProductByID})
	defer client.Close()

	fmt.Println(products.Set(ctx, 4, Product{4, "rake", "garden"}))
	fmt.Println(products.Get(ctx, 4))
	// Output:
	// <nil>
	// {4 rake garden} <nil>
}

// With StaleIfError, an old value stands in for an origin that fails.
func ExampleCache_Lookup() {
	ctx := context.Background()
	client, products := openProducts(levee.Options[int64, Product]{
		TTL:          time.Minute,
		StaleIfError: time.Hour,
		Load:         func(context.Context, int64) (Product, error) { return Product{}, errors.New("database is down") },
	})
	defer client.Close()
	if err := errors.Join(products.Set(ctx, 1, Product{ID: 1, Name: "kettle"}), products.MarkStale(ctx, 1)); err != nil {
		log.Print(err)
	}

	entry, err := products.Lookup(ctx, 1)
	fmt.Println(entry.Value.Name, entry.Source, entry.Stale, err)
	// Output: kettle local true <nil>
}

// In a refresh mode, an expired value is served while it is reloaded.
func ExampleCache_MarkStale() {
	ctx, reloading := context.Background(), make(chan struct{})
	client, products := openProducts(levee.Options[int64, Product]{
		TTL:      time.Minute,
		OnExpiry: levee.RefreshInBackground,
		Load: func(context.Context, int64) (Product, error) {
			defer close(reloading)
			return Product{ID: 1, Name: "steel kettle"}, nil
		},
	})
	defer client.Close()
	fmt.Println(products.Set(ctx, 1, Product{ID: 1, Name: "kettle"}), products.MarkStale(ctx, 1))

	entry, err := products.Lookup(ctx, 1)
	fmt.Println(entry.Value.Name, entry.Stale, err)
	<-reloading
	// Output:
	// <nil> <nil>
	// kettle true <nil>
}

func ExampleCache_Clear() {
	ctx := context.Background()
	client, products := openProducts(levee.Options[int64, Product]{TTL: time.Minute, Load: newTable().ProductByID})
	defer client.Close()

	fmt.Println(products.Get(ctx, 3))
	fmt.Println(products.Clear(ctx))
	fmt.Println(products.GetCached(ctx, 3))
	// Output:
	// query 3
	// {3 spade garden} <nil>
	// <nil>
	// {0  } levee: not cached
}

func ExampleJSON() {
	client, products := openProducts(levee.Options[int64, Product]{
		TTL: time.Minute, Load: newTable().ProductByID, Codec: levee.JSON[Product](),
	})
	defer client.Close()

	fmt.Println(products.Get(context.Background(), 2))
	// Output:
	// query 2
	// {2 toaster kitchen} <nil>
}

func ExampleCache_InvalidateTags() {
	ctx := context.Background()
	client, products := openProducts(levee.Options[int64, Product]{
		TTL:      time.Minute,
		LoadMany: newTable().ProductsByID,
		Tags:     func(_ int64, p Product) []string { return []string{p.Category} },
	})
	defer client.Close()

	_, before := products.GetMany(ctx, []int64{1, 2, 3})
	err := products.InvalidateTags(ctx, "kitchen")
	_, after := products.GetMany(ctx, []int64{1, 2, 3})
	fmt.Println(before, err, after)
	// Output:
	// query [1 2 3]
	// query [1 2]
	// <nil> <nil> <nil>
}

// Preloaded data is read with GetCached, which never waits for the origin.
func ExampleCache_Warm() {
	ctx, db := context.Background(), newTable()
	client, products := openProducts(levee.Options[int64, Product]{
		TTL:      time.Minute,
		OnExpiry: levee.RefreshInBackground,
		StaleFor: levee.Forever,
		LoadMany: db.ProductsByID,
	})
	defer client.Close()

	result, err := products.Warm(ctx, db.ProductIDs(ctx), levee.WarmOptions{MaxKeys: 2})
	fmt.Println(result.Loaded, err)
	fmt.Println(products.GetCached(ctx, 2))
	_, err = products.GetCached(ctx, 3)
	fmt.Println(err)
	// Output:
	// query [1 2]
	// 2 <nil>
	// {2 toaster kitchen} <nil>
	// levee: not cached
}

func ExampleCache_KeepWarm() {
	db := newTable()
	client, products := openProducts(levee.Options[int64, Product]{TTL: time.Minute, LoadMany: db.ProductsByID})
	defer client.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	fmt.Println(products.KeepWarm(ctx, db.ProductIDs, levee.WarmOptions{
		Progress: func(levee.WarmResult) { stop() }, // a service lets it run
	}))
	// Output:
	// query [1 2 3]
	// context canceled
}

func ExampleBloomOptions() {
	ctx, db := context.Background(), newTable()
	client, products := openProducts(levee.Options[int64, Product]{
		TTL:   time.Minute,
		Load:  db.ProductByID,
		Bloom: levee.BloomOptions[int64]{Keys: db.ProductIDs, ChecksPerSecond: levee.Off},
	})
	defer client.Close()
	fmt.Println(products.RebuildBloom(ctx)) // or let it be built in the background

	_, err := products.Get(ctx, 4)
	fmt.Println(err)

	db[4] = Product{4, "rake", "garden"}
	fmt.Println(products.Invalidate(ctx, 4)) // announces the insert
	fmt.Println(products.Get(ctx, 4))
	// Output:
	// <nil>
	// levee: not found
	// <nil>
	// query 4
	// {4 rake garden} <nil>
}

func ExampleNewInvalidator() {
	client, err := levee.Open("memory://", levee.ClientOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	products, err := levee.NewInvalidator[int64](client, "product")
	if err == nil {
		err = products.Invalidate(context.Background(), 1, 2, 3)
	}
	fmt.Println(err)
	// Output: <nil>
}

func ExampleCache_Stats() {
	client, products := openProducts(levee.Options[int64, Product]{TTL: time.Minute, Load: newTable().ProductByID})
	defer client.Close()

	for range 3 {
		_, _ = products.Get(context.Background(), 1)
	}
	stats := products.Stats()
	fmt.Println(stats.Reads, "reads,", stats.LocalHits, "local hits,", stats.Loads, "load")
	// Output:
	// query 1
	// 3 reads, 2 local hits, 1 load
}

func ExampleClient_Defer() {
	db := newTable()
	client, products := openProducts(levee.Options[int64, Product]{TTL: time.Minute, Load: db.ProductByID})
	defer client.Close()
	fmt.Println(products.Get(context.Background(), 1))

	ctx, flush := client.Defer(context.Background())
	_ = products.Invalidate(ctx, 1) // inside the transaction
	fmt.Println(products.Get(context.Background(), 1))
	db[1] = Product{1, "teapot", "kitchen"} // the commit
	if err := flush(); err != nil {
		log.Print(err)
	}
	fmt.Println(products.Get(context.Background(), 1))
	// Output:
	// query 1
	// {1 kettle kitchen} <nil>
	// {1 kettle kitchen} <nil>
	// query 1
	// {1 teapot kitchen} <nil>
}
