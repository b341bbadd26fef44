package leveemysql_test

import (
	"context"
	"log"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveemysql"
)

func ExampleFollow() {
	client, err := levee.Open("redis://localhost:6379", levee.ClientOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	rules := []leveemysql.Rule{
		{Table: "products", Cache: "product", Key: []string{"id"}},
		{Table: "products", Cache: "listing", Tags: []string{"category:{category_id}"}},
	}
	// A service runs this in a goroutine, in every instance.
	if err := leveemysql.Follow(context.Background(), client, "levee@tcp(localhost)/shop", rules, leveemysql.Options{}); err != nil {
		log.Print(err)
	}
}
