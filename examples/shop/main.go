// Shop is a small web shop that reads its database through levee.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"golang.org/x/sync/errgroup"

	"github.com/leveecache/levee"
)

type config struct {
	listen, admin string
	driver, dsn   string
	redis         string
	redisTimeout  time.Duration
	seed          bool
	follow, setup bool
}

func main() {
	var c config
	flag.StringVar(&c.listen, "listen", "127.0.0.1:8080", "`address` of the shop")
	flag.StringVar(&c.admin, "admin", "127.0.0.1:8081", "`address` of updates, metrics and the dashboard, which have no authentication")
	flag.StringVar(&c.driver, "driver", "sqlite", "sqlite, postgres or mysql")
	flag.StringVar(&c.dsn, "dsn", "", "the driver's data source name (default $SHOP_DSN, or a temporary SQLite file)")
	flag.StringVar(&c.redis, "redis", "", "Redis `URL` (default $LEVEE_REDIS_URL, or an embedded stand-in)")
	flag.DurationVar(&c.redisTimeout, "redis-timeout", 250*time.Millisecond, "the longest that Redis holds up a call")
	flag.BoolVar(&c.seed, "seed", false, "first create the tables and fill them")
	flag.BoolVar(&c.follow, "follow", false, "follow the database's log, so that writes by others show too")
	flag.BoolVar(&c.setup, "setup", false, "with -follow, first run the SQL that it needs")
	flag.Parse()
	c.dsn, c.redis = cmp.Or(c.dsn, os.Getenv("SHOP_DSN")), cmp.Or(c.redis, os.Getenv("LEVEE_REDIS_URL"))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, c); err != nil {
		slog.Error("shop: " + err.Error())
		os.Exit(1)
	}
}

// run closes things in the reverse of the order that it opens them: requests
// need levee, and levee's loaders need the database.
func run(ctx context.Context, c config) (err error) {
	if c.dsn == "" && c.driver == "sqlite" {
		dir, err := os.MkdirTemp("", "shop")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		c.dsn, c.seed = filepath.Join(dir, "shop.db"), true
	}
	if c.redis == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer embedded.Close()
		clock, stop := context.WithCancel(ctx)
		defer stop()
		go expireKeys(clock, embedded)
		c.redis = "redis://" + embedded.Addr()
		c.redisTimeout = max(c.redisTimeout, 2*time.Second) // its scripts are far slower than those of Redis
	}

	db, err := openDatabase(ctx, c.driver, c.dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	if c.seed {
		if err := db.seed(ctx); err != nil {
			return fmt.Errorf("seeding: %w", err)
		}
	} else if _, err := db.idsAfter(ctx, 0); err != nil {
		return fmt.Errorf("reading products (a new database needs -seed): %w", err)
	}

	client, err := levee.Open(c.redis, levee.ClientOptions{
		Prefix:       "shop",
		MaxLoads:     maxConnections / 2, // so that a cold cache leaves connections for sales
		RedisTimeout: c.redisTimeout,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }() // it reports writes that never reached Redis

	shop, err := newCatalog(client, db)
	if err != nil {
		return err
	}
	if c.seed {
		shop.imported(ctx)
	}

	servers, ctx := errgroup.WithContext(ctx)
	if c.follow {
		// The very first follower clears the caches, which would undo the warm-up.
		waiting, caughtUp := context.WithTimeout(ctx, 10*time.Second)
		defer caughtUp()
		servers.Go(func() error { return follow(ctx, c, client, caughtUp) })
		if <-waiting.Done(); ctx.Err() != nil {
			return servers.Wait()
		}
	}
	shop.warm(ctx)
	servers.Go(func() error { return serve(ctx, "shop", c.listen, shopHandler(shop)) })
	servers.Go(func() error { return serve(ctx, "admin", c.admin, adminHandler(shop, client)) })
	return servers.Wait()
}

// serve answers requests until ctx ends, and then lets those under way finish.
func serve(ctx context.Context, name, addr string, handler http.Handler) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	slog.Info("listening", name, "http://"+listener.Addr().String())
	server := &http.Server{
		Handler:      http.NewCrossOriginProtection().Handler(handler),
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 30 * time.Second,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.Background(), 15*time.Second)
		defer cancel()
		return server.Shutdown(grace)
	}
}

// expireKeys moves the embedded Redis's TTLs, which otherwise stand still. Its
// own ClockTTL would walk every key at every command.
func expireKeys(ctx context.Context, embedded *miniredis.Miniredis) {
	const tick = 100 * time.Millisecond
	for ctx.Err() == nil {
		time.Sleep(tick)
		embedded.FastForward(tick)
	}
}
