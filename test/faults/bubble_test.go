package faults

import (
	"context"
	"fmt"
	"io"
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
// TIME tells the bubble's time, but keys expire by the real one. No events are delivered.
type bridge struct {
	turn     sync.Mutex
	requests chan []conn.Command
	replies  chan []conn.Reply

	// delay passes before each reply, whatever the caller's context says.
	delay atomic.Int64
	// broken makes every round trip fail.
	broken atomic.Bool
	ended  chan struct{}
	fleet  *fleettest.Fleet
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

func (b *bridge) client() *levee.Client { return b.fleet.ClientOver(b) }

// cache opens an instance.
func (b *bridge) cache(t *testing.T, opts options) *cache {
	return fleettest.Cache(t, b.client(), "row", opts)
}

func (b *bridge) setDelay(d time.Duration) { b.delay.Store(int64(d)) }

func (b *bridge) Do(_ context.Context, cmds []conn.Command) []conn.Reply {
	if b.broken.Load() {
		return slices.Repeat([]conn.Reply{{Err: io.ErrUnexpectedEOF}}, len(cmds))
	}
	b.turn.Lock()
	b.requests <- slices.Clone(cmds)
	replies := <-b.replies
	b.turn.Unlock()
	for i, cmd := range cmds {
		if now := time.Now(); cmd.Args[0] == "TIME" {
			replies[i].Values = []string{fmt.Sprint(now.Unix()), fmt.Sprint(now.Nanosecond() / 1000)}
		}
	}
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
