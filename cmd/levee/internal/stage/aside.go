package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/server"
	"github.com/leveecache/levee/internal/conn"
)

const (
	// LockSleep is how long a caller who finds the lock taken waits to look again.
	LockSleep = 50 * time.Millisecond
	lockLife  = 3 * time.Second

	preloadBatch = 100
)

// Aside is the cache that people write by hand: read Redis, and on a miss or an
// error query the database and store the row.
type Aside struct {
	// Lock lets only the caller who wins a SETNX query. The others sleep.
	Lock bool
}

type asideInstance struct {
	Aside
	fleet *Fleet
	redis conn.Conn
}

func (d Aside) start(f *Fleet) (instance, error) {
	redis, err := server.Target{URL: f.url, Timeout: adminTimeout}.Dial(context.Background())
	return asideInstance{Aside: d, fleet: f, redis: redis}, err
}

func (in asideInstance) get(ctx context.Context, id int64) (origin.Product, error) {
	for holding := false; ; {
		var p origin.Product
		cached, err := in.do(ctx, server.OnKey("GET", in.key(id)))
		switch {
		case err != nil:
			return in.fleet.Origin.Product(ctx, id) // and spare the caller a second timeout
		case cached != "":
			err = json.Unmarshal([]byte(cached), &p)
			return p, err
		case holding || !in.Lock:
			return in.load(ctx, id)
		}
		// The winner reads again: the last holder may have just stored the row.
		lock := in.key(id) + ":lock"
		won, _ := in.do(ctx, server.OnKey("SET", lock, "1", "NX", "PX", milliseconds(lockLife)))
		if holding = won != ""; holding {
			defer func() { _, _ = in.do(ctx, server.OnKey("DEL", lock)) }() // else it expires
		} else if err := Sleep(ctx, LockSleep); err != nil {
			return p, err
		}
	}
}

func (in asideInstance) load(ctx context.Context, id int64) (origin.Product, error) {
	p, err := in.fleet.Origin.Product(ctx, id)
	if err == nil {
		_, _ = in.do(ctx, in.store(p)) // the caller has its answer either way
	}
	return p, err
}

func (in asideInstance) preload(ctx context.Context, ids []int64) error {
	var stores []conn.Command
	for batch := range slices.Chunk(ids, preloadBatch) {
		products, err := in.fleet.Origin.Products(ctx, batch)
		if err != nil {
			return err
		}
		for _, p := range products {
			stores = append(stores, in.store(p))
		}
	}
	_, err := in.fleet.stage.admin.Run(ctx, stores...)
	return err
}

func (in asideInstance) invalidate(ctx context.Context, ids []int64) error {
	deletes := make([]conn.Command, len(ids))
	for i, id := range ids {
		deletes[i] = server.OnKey("DEL", in.key(id))
	}
	_, err := in.fleet.stage.admin.Run(ctx, deletes...)
	return err
}

func (in asideInstance) store(p origin.Product) conn.Command {
	value, _ := json.Marshal(p) // numbers and a string
	return server.OnKey("SET", in.key(p.ID), string(value), "PX", milliseconds(in.fleet.ttl(p)))
}

func (in asideInstance) do(ctx context.Context, cmd conn.Command) (string, error) {
	// An interrupted write could land after the demo has deleted its keys.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), in.fleet.stage.timeout)
	defer cancel()
	reply := in.redis.Do(ctx, []conn.Command{cmd})[0]
	if reply.Err != nil {
		return "", reply.Err
	}
	return reply.Values[0], nil
}

func (in asideInstance) key(id int64) string {
	return fmt.Sprintf("%s:product:%d", in.fleet.prefix, id)
}
func (in asideInstance) ready() bool { return true }
func (in asideInstance) close()      { in.redis.Close() }

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
