package leveeotel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/meter"
	"github.com/leveecache/levee/internal/metrics"
)

// NewObserver returns an Observer for [levee.ClientOptions].
//
// A load serves many callers and outlives any of them, so its span is the root
// of a trace of its own, linked to and from the spans of its callers. The
// loader's context carries that span. A read that leaves the process adds an
// event to its caller's span.
//
// It also records how long reads and loads take, with attrs on every series.
// For only spans or only histograms, pass a no-op provider for the other.
func NewObserver(traces trace.TracerProvider, meters metric.MeterProvider, attrs ...attribute.KeyValue) (levee.Observer, error) {
	waits, waitErr := newHistogram(meters, metrics.WaitDuration)
	loads, loadErr := newHistogram(meters, metrics.LoadDuration)
	if err := errors.Join(waitErr, loadErr); err != nil {
		return nil, fmt.Errorf("leveeotel: %w", err)
	}
	return &observer{tracer: traces.Tracer(scope), waits: waits, loads: loads, attrs: metric.WithAttributes(attrs...)}, nil
}

// newHistogram makes one with the buckets of [levee.Stats]. It cannot be read
// from there, since OpenTelemetry has no observable histogram.
func newHistogram(provider metric.MeterProvider, h metrics.Histogram) (metric.Float64Histogram, error) {
	bounds := make([]float64, meter.Buckets)
	for i := range bounds {
		bounds[i] = meter.Bound(i).Seconds()
	}
	return provider.Meter(scope).Float64Histogram(h.Name,
		metric.WithDescription(h.Help), metric.WithUnit(metrics.Seconds), metric.WithExplicitBucketBoundaries(bounds...))
}

type observer struct {
	tracer       trace.Tracer
	waits, loads metric.Float64Histogram
	attrs        metric.MeasurementOption
}

func (o *observer) LoadStarted(ctx context.Context, load levee.LoadInfo) (context.Context, func(error)) {
	var links []trace.Link
	for _, caller := range load.Callers {
		if link := trace.LinkFromContext(caller); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	ctx, span := o.tracer.Start(ctx, "levee.load "+metrics.CacheName(load.Cache),
		trace.WithNewRoot(), trace.WithLinks(links...), trace.WithAttributes(describe(load.Cache, load.Keys)...))
	for _, caller := range load.Callers { // few backends can follow a link backwards
		trace.SpanFromContext(caller).AddLink(trace.Link{SpanContext: span.SpanContext()})
	}
	start := time.Now()
	return ctx, func(err error) {
		o.record(ctx, o.loads, load.Cache, time.Since(start))
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

func (o *observer) ReadFinished(ctx context.Context, read levee.ReadInfo) {
	o.record(ctx, o.waits, read.Cache, read.Duration)
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent("levee.read", trace.WithAttributes(describe(read.Cache, read.Keys)...), trace.WithAttributes(
			attribute.Stringer("levee.source", read.Source),
			attribute.Bool("levee.stale", read.Stale),
			attribute.Bool("levee.failed", read.Err != nil),
			attribute.Float64("levee.seconds", read.Duration.Seconds()),
		))
	}
}

func (o *observer) record(ctx context.Context, h metric.Float64Histogram, cache string, d time.Duration) {
	h.Record(ctx, d.Seconds(), o.attrs, metric.WithAttributes(attribute.String(metrics.CacheLabel, metrics.CacheName(cache))))
}

func describe(cache string, keys int) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("levee.cache", metrics.CacheName(cache)), attribute.Int("levee.keys", keys)}
}
