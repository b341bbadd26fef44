package stage

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

const (
	embeddedName = "embedded Redis (miniredis)"

	tickEvery = 20 * time.Millisecond
	// maxTick bounds how early a key that was set just before a tick expires.
	maxTick = 250 * time.Millisecond
)

// startEmbedded runs a Redis in this process.
func startEmbedded() (url string, stop func() error, err error) {
	redis, err := miniredis.Run()
	if err != nil {
		return "", nil, fmt.Errorf("starting the embedded Redis: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var clock sync.WaitGroup
	clock.Go(func() { expireKeys(ctx, redis) })
	return "redis://" + redis.Addr(), func() error {
		cancel()
		clock.Wait()
		redis.Close()
		return nil
	}, nil
}

// expireKeys moves the TTLs, which otherwise stand still. Each move sorts all
// keys, so it is given at most a tenth of the time; the server's own ClockTTL
// makes one at every command.
func expireKeys(ctx context.Context, redis *miniredis.Miniredis) {
	for last := time.Now(); Sleep(ctx, max(tickEvery, 9*time.Since(last))) == nil; {
		now := time.Now()
		redis.FastForward(min(now.Sub(last), maxTick))
		last = now
	}
}
