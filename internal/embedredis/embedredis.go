// Package embedredis runs a miniredis whose keys expire in real time, for the
// demo and for tests on a machine without Redis. The caller brings miniredis,
// so that this module does not require it.
package embedredis

import (
	"context"
	"sync"
	"time"
)

const (
	tickEvery = 20 * time.Millisecond
	// MaxTick bounds how early a key that was set just before a tick expires.
	MaxTick = 250 * time.Millisecond
)

// Miniredis is what this package needs of a miniredis.
type Miniredis interface {
	Addr() string
	FastForward(time.Duration)
	Close()
}

// A Server is a Redis in this process, listening on loopback.
type Server struct {
	Miniredis
	stop  context.CancelFunc
	clock sync.WaitGroup
}

// Start starts a Server on a free port, given miniredis.Run.
func Start[M Miniredis](run func() (M, error)) (*Server, error) {
	redis, err := run()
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
