package testenv

import (
	"testing"

	"github.com/leveecache/levee/internal/embedredis"
)

// Miniredis is an in-process stand-in for machines without Redis.
type Miniredis = embedredis.Server

// NewMiniredis starts a Miniredis that is closed with the test.
func NewMiniredis(tb testing.TB) *Miniredis {
	tb.Helper()
	m, err := embedredis.Start()
	return own(tb, m, err)
}

// StartRedisOrMiniredis starts a plain Redis. Where none is installed and
// servers are not required, it starts a miniredis.
func StartRedisOrMiniredis() (Deployment, error) {
	r, err := StartRedis(RedisOptions{})
	if skippable(err) {
		return embedredis.Start()
	}
	return r, err
}
