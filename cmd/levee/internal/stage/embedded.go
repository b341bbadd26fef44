package stage

import (
	"fmt"

	"github.com/alicebob/miniredis/v2"

	"github.com/leveecache/levee/internal/embedredis"
)

const embeddedName = "embedded Redis (miniredis)"

// startEmbedded runs a Redis in this process.
func startEmbedded() (url string, stop func() error, err error) {
	redis, err := embedredis.Start(miniredis.Run)
	if err != nil {
		return "", nil, fmt.Errorf("starting the embedded Redis: %w", err)
	}
	return redis.URL(), func() error { redis.Close(); return nil }, nil
}
