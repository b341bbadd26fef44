// Package metrics is the one list of metrics that leveeprom and leveeotel
// export. Names are OpenTelemetry's. The usual translation, which adds the unit
// and "_total", gives Prometheus's, so alert rules work by either route.
package metrics

import (
	"strings"
	"time"

	"github.com/leveecache/levee"
)

// A Kind says whether a metric only grows.
type Kind uint8

// The kinds.
const (
	Counter Kind = iota
	Gauge
)

// The units, as OpenTelemetry writes them.
const (
	Bytes   = "By"
	Seconds = "s"
)

// CacheLabel is the label that holds a cache's name.
const CacheLabel = "cache"

// A Metric is a counter or a gauge.
type Metric struct {
	Name, Unit, Help string
	Kind             Kind
	Labels           []string
	// Read emits each of the metric's series, which may be none. A time is in nanoseconds: see Value.
	Read func(*levee.ClientStats, Emit)
}

// Value returns an emitted value in the Metric's Unit.
func (m Metric) Value(emitted int64) float64 {
	if m.Unit == Seconds {
		return time.Duration(emitted).Seconds()
	}
	return float64(emitted)
}

// Emit takes the value of one series, and a value for each of Metric.Labels.
type Emit func(value int64, labels ...string)

// A Histogram is a distribution of seconds in each cache.
type Histogram struct {
	Name, Help string
	Read       func(*levee.Stats) levee.Histogram
}

// CacheName returns a cache's name as a label, which must be UTF-8.
func CacheName(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func ofClient(kind Kind, name, help string, value func(*levee.ClientStats) int64) Metric {
	return Metric{Name: name, Help: help, Kind: kind, Read: func(s *levee.ClientStats, emit Emit) { emit(value(s)) }}
}

// eachCache makes a Read that puts the cache's name before the other labels.
func eachCache(read func(*levee.Stats, Emit)) func(*levee.ClientStats, Emit) {
	return func(s *levee.ClientStats, emit Emit) {
		for i := range s.Caches {
			read(&s.Caches[i], func(value int64, labels ...string) {
				emit(value, append([]string{CacheName(s.Caches[i].Name)}, labels...)...)
			})
		}
	}
}

func ofCache(kind Kind, name, unit, help string, read func(*levee.Stats, Emit)) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Kind: kind, Labels: []string{CacheLabel}, Read: eachCache(read)}
}

func counter(name, help string, value func(*levee.Stats) uint64) Metric {
	return ofCache(Counter, name, "", help, func(s *levee.Stats, emit Emit) { emit(int64(value(s))) })
}

func gauge(name, unit, help string, value func(*levee.Stats) int64) Metric {
	return ofCache(Gauge, name, unit, help, func(s *levee.Stats, emit Emit) { emit(value(s)) })
}

// counterBy is a counter of each cache, split by one more label.
func counterBy(label, name, help string, values func(*levee.Stats) map[string]uint64) Metric {
	m := ofCache(Counter, name, "", help, func(s *levee.Stats, emit Emit) {
		for part, value := range values(s) {
			emit(int64(value), part)
		}
	})
	m.Labels = append(m.Labels, label)
	return m
}

// ofBloom has no series for a cache without a filter, so that an alert on a
// filter that is not ready stays quiet there.
func ofBloom(kind Kind, name, unit, help string, value func(levee.BloomStats) int64) Metric {
	return ofCache(kind, name, unit, help, func(s *levee.Stats, emit Emit) {
		if s.Bloom.Enabled {
			emit(value(s.Bloom))
		}
	})
}

// ofFleet has no series if FleetMaxLoads is Off.
func ofFleet(name, unit, help string, value func(levee.FleetStats) int64) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Kind: Gauge, Read: func(s *levee.ClientStats, emit Emit) {
		if s.Fleet.Instances > 0 {
			emit(value(s.Fleet))
		}
	}}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
