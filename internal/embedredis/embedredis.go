// Package embedredis runs a miniredis whose keys expire in real time, for the
// demo and for tests on a machine without Redis.
package embedredis

import (
	"context"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

const (
	tickEvery = 20 * time.Millisecond
	// MaxTick bounds how early a key that was set just before a tick expires.
	MaxTick = 250 * time.Millisecond
)

// A Server is a Redis in this process, listening on loopback.
type Server struct {
	*miniredis.Miniredis
	stop  context.CancelFunc
	clock sync.WaitGroup
}

// Start starts a Server on a free port.
func Start() (*Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{Miniredis: redis, stop: stop}
	s.clock.Go(func() { s.expireKeys(ctx) })
	return s, nil
}

// URL is what a client opens.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Close stops the server and its clock.
func (s *Server) Close() {
	s.stop()
	s.clock.Wait()
	s.Miniredis.Close()
}

// expireKeys moves the TTLs, which otherwise stand still. Each move sorts all
// keys, so it is given at most a tenth of the time; the server's own ClockTTL
// makes one at every command.
func (s *Server) expireKeys(ctx context.Context) {
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(tickEvery, 9*time.Since(last))):
		}
		now := time.Now()
		s.FastForward(min(now.Sub(last), MaxTick))
		last = now
	}
}
