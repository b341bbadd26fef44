package faults

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/conn"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// A bridge is a Conn from a synctest bubble to a real Redis. The bubble's clock
// stands still while a goroutine waits for a mutex or for a channel made outside
// it. So a round trip takes exactly its delay.
//
// Redis's own clock does not follow, and no events are delivered.
type bridge struct {
	turn     sync.Mutex
	requests chan []conn.Command
	replies  chan []conn.Reply

	// delay passes before each reply, whatever the caller's context says.
	delay atomic.Int64
	ended chan struct{}
	fleet *fleettest.Fleet
}

// inBubble runs a test on a simulated clock, with a Redis of its own.
func inBubble(t *testing.T, test func(*testing.T, *bridge)) {
	redis, err := conn.Open(testenv.NewRedis(t, testenv.RedisOptions{}).URL(), conn.Options{})
	testenv.Check(t, err)
	defer redis.Close()
	b := &bridge{requests: make(chan []conn.Command), replies: make(chan []conn.Reply)}
	defer close(b.requests)
	go func() {
		for cmds := range b.requests {
			b.replies <- redis.Do(context.Background(), cmds)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		b.ended, b.fleet = make(chan struct{}), fleettest.New(t, "", levee.ClientOptions{RedisTimeout: redisTimeout})
		defer close(b.ended)
		test(t, b)
	})
}

// cache opens an instance.
func (b *bridge) cache(t *testing.T, opts options) *cache {
	return fleettest.Cache(t, b.fleet.ClientOver(b), "row", opts)
}

func (b *bridge) setDelay(d time.Duration) { b.delay.Store(int64(d)) }

func (b *bridge) Do(_ context.Context, cmds []conn.Command) []conn.Reply {
	b.turn.Lock()
	b.requests <- slices.Clone(cmds)
	replies := <-b.replies
	b.turn.Unlock()
	select {
	case <-time.After(time.Duration(b.delay.Load())):
	case <-b.ended:
	}
	return replies
}

// Subscribe delivers heartbeats, on the last channel, and nothing else.
func (b *bridge) Subscribe(ctx context.Context, channels []string, ready func(), message func(channel, payload string)) error {
	for ready(); ; message(channels[len(channels)-1], b.fleet.Options.Prefix+":#master") {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(redisTimeout):
		}
	}
}

func (b *bridge) Masters(context.Context) ([]conn.Master, error) { return nil, nil }

func (b *bridge) Close() {}

// alone returns a cache with no Redis.
func alone(t *testing.T, clientOpts levee.ClientOptions, opts options) (*levee.Client, *cache) {
	client := fleettest.New(t, "memory://", clientOpts).Client()
	return client, fleettest.Cache(t, client, "row", opts)
}

// timed returns how long a call takes.
func timed(call func()) time.Duration {
	start := time.Now()
	call()
	return time.Since(start)
}
