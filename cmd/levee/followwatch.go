package main

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leveecache/levee/internal/follow"
)

const (
	// statusEvery is how often the lag is logged while the follower's role stays the same.
	statusEvery = 30 * time.Second
	// scrapeTimeout bounds the reading of a request for metrics.
	scrapeTimeout = 10 * time.Second
)

// A followWatch shows a follower's status, in the log and as metrics.
type followWatch struct {
	log    *slog.Logger
	status atomic.Pointer[follow.Status]
	// role is the one that was logged at loggedAt.
	role     string
	loggedAt time.Time
}

func newFollowWatch(log *slog.Logger) *followWatch {
	w := &followWatch{log: log, loggedAt: time.Now()}
	w.status.Store(&follow.Status{})
	return w
}

func roleOf(s follow.Status) string {
	switch {
	case s.Active:
		return "active"
	case s.Err != nil:
		return "failing"
	case s.CaughtUp.IsZero():
		return "" // not yet known
	}
	return "standby"
}

func (w *followWatch) note(s follow.Status) {
	w.status.Store(&s)
	role := roleOf(s)
	if role == w.role && time.Since(w.loggedAt) < statusEvery {
		return
	}
	w.role, w.loggedAt = role, time.Now()
	if role == "" {
		role = "waiting"
	}
	w.log.Info("levee: status", "role", role, "lag_seconds", s.Lag.Round(time.Millisecond).Seconds(), "rows", s.Rows, "resets", s.Resets)
}

func (w *followWatch) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, value func(*follow.Status) float64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value(w.status.Load()) }))
	}
	counter := func(name, help string, value func(*follow.Status) uint64) {
		registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(value(w.status.Load())) }))
	}
	oneIf := map[bool]float64{true: 1}
	gauge("levee_follow_lag_seconds", "Every commit that is older has been invalidated, by any follower.", func(s *follow.Status) float64 { return s.Lag.Seconds() })
	gauge("levee_follow_active", "1 if this follower is the one that reads the log.", func(s *follow.Status) float64 { return oneIf[s.Active] })
	gauge("levee_follow_failing", "1 if its latest attempt has failed, or a rule no longer fits.", func(s *follow.Status) float64 { return oneIf[s.Err != nil] })
	counter("levee_follow_rows_total", "Changed rows that it has read.", func(s *follow.Status) uint64 { return s.Rows })
	counter("levee_follow_resets_total", "Times that it has cleared a cache and had its Bloom filter rebuilt.", func(s *follow.Status) uint64 { return s.Resets })
	return registry
}

func (w *followWatch) serveMetrics(address string) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(w.registry(), promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadTimeout: scrapeTimeout}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends when it is closed
	w.log.Info("levee: serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return func() { server.Close(); serving.Wait() }, nil
}
