package testenv

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
)

// Miniredis is an in-process stand-in for machines without Redis.
type Miniredis struct{ *miniredis.Miniredis }

// NewMiniredis is [StartMiniredis] for a test.
func NewMiniredis(tb testing.TB) *Miniredis {
	tb.Helper()
	m, err := StartMiniredis()
	return own(tb, m, err)
}

// StartMiniredis starts a miniredis whose keys expire in real time.
func StartMiniredis() (*Miniredis, error) {
	m, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	m.ClockTTL(true)
	return &Miniredis{m}, nil
}

// URL returns a URL for the server.
func (m *Miniredis) URL() string { return "redis://" + m.Addr() }

// StartRedisOrMiniredis starts a plain Redis. Where none is installed and
// servers are not required, it starts a miniredis.
func StartRedisOrMiniredis() (Deployment, error) {
	r, err := StartRedis(RedisOptions{})
	if skippable(err) {
		return StartMiniredis()
	}
	return r, err
}
