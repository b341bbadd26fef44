// Package standin puts miniredis in the place of Redis on a machine that has
// none. It lets the tests run there, and proves little.
package standin

import (
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/leveecache/levee/internal/embedredis"
	"github.com/leveecache/levee/internal/testenv"
)

// New starts a miniredis that is closed with the test.
func New(tb testing.TB) *embedredis.Server {
	tb.Helper()
	server, err := embedredis.Start(miniredis.Run)
	testenv.Check(tb, err)
	tb.Cleanup(server.Close)
	return server
}

// StartRedis starts a plain Redis. Where none is installed and servers are not
// required, it starts a miniredis.
func StartRedis() (testenv.Deployment, error) {
	redis, err := testenv.StartRedis(testenv.RedisOptions{})
	if testenv.Skippable(err) {
		return embedredis.Start(miniredis.Run)
	}
	return redis, err
}
