package leveepg_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveepg"
)

func ExampleFollow() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := levee.Open(os.Getenv("REDIS_URL"), levee.ClientOptions{})
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	rules := []leveepg.Rule{
		{Table: "products", Cache: "product", Key: []string{"id"}},
		{Table: "products", Cache: "listing", Tags: []string{"category:{category_id}"}},
	}
	if err := leveepg.Follow(ctx, client, os.Getenv("DATABASE_URL"), rules, leveepg.Options{}); err != nil {
		log.Print(err) // such as the SQL that Setup would run
	}
}

func ExampleRuleError() {
	rules := []leveepg.Rule{{Table: "products", Cache: "listing", Tags: []string{"category:{category_id"}}}
	_, err := leveepg.SetupSQL(context.Background(), "postgres://localhost/shop", rules, leveepg.Options{})
	if mistake, ok := errors.AsType[*leveepg.RuleError](err); ok {
		fmt.Println(mistake.Index, mistake.Err)
	}
	// Output: 0 tags: "category:{category_id" has a { that is not closed
}
