package leveegoredis_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveegoredis"
)

func ExampleOpen() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	client, err := leveegoredis.Open(rdb, levee.ClientOptions{})
	if err != nil {
		panic(err)
	}
	defer client.Close() // before rdb, which it needs for its last writes

	squares, err := levee.New(client, "square", levee.Options[int, int]{
		TTL:  time.Hour,
		Load: func(_ context.Context, n int) (int, error) { return n * n, nil },
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(squares.Get(context.Background(), 7))
}
