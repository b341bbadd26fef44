// Package leveeotel connects levee to OpenTelemetry. [RegisterMetrics] exports
// a client's counters and gauges, and [NewObserver] adds a span for each load
// and the histograms of latency. No attribute holds a key.
package leveeotel

import (
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/metrics"
)

const scope = "github.com/leveecache/levee/leveeotel"

// RegisterMetrics has the provider call [levee.Client.Stats] once in each
// collection, until the registration is undone. Every series gets attrs, by
// which several clients can be told apart.
func RegisterMetrics(client *levee.Client, provider metric.MeterProvider, attrs ...attribute.KeyValue) (metric.Registration, error) {
	meter := provider.Meter(scope)
	var instruments []metric.Observable
	for _, m := range metrics.All {
		instrument, err := newInstrument(meter, m)
		if err != nil {
			return nil, fmt.Errorf("leveeotel: %s: %w", m.Name, err)
		}
		instruments = append(instruments, instrument)
	}
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		stats := client.Stats()
		for i, m := range metrics.All {
			m.Read(&stats, func(value int64, labels ...string) {
				series := slices.Clone(attrs)
				for j, label := range labels {
					series = append(series, attribute.String(m.Labels[j], label))
				}
				switch instrument := instruments[i].(type) {
				case metric.Int64Observable:
					observer.ObserveInt64(instrument, value, metric.WithAttributes(series...))
				case metric.Float64Observable:
					observer.ObserveFloat64(instrument, m.Value(value), metric.WithAttributes(series...))
				}
			})
		}
		return nil
	}, instruments...)
}

func newInstrument(meter metric.Meter, m metrics.Metric) (metric.Observable, error) {
	help, unit := metric.WithDescription(m.Help), metric.WithUnit(m.Unit)
	switch {
	case m.Kind == metrics.Counter:
		return meter.Int64ObservableCounter(m.Name, help, unit)
	case m.Unit == metrics.Seconds:
		return meter.Float64ObservableGauge(m.Name, help, unit)
	}
	return meter.Int64ObservableGauge(m.Name, help, unit)
}
