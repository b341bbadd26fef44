package stage

import (
	"fmt"

	"github.com/leveecache/levee/internal/embedredis"
)

const embeddedName = "embedded Redis (miniredis)"

// startEmbedded runs a Redis in this process.
func startEmbedded() (url string, stop func() error, err error) {
	redis, err := embedredis.Start()
	if err != nil {
		return "", nil, fmt.Errorf("starting the embedded Redis: %w", err)
	}
	return redis.URL(), func() error { redis.Close(); return nil }, nil
}
