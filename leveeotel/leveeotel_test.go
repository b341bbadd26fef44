package leveeotel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveeotel"
	"github.com/leveecache/levee/leveetest"
)

// A rig is an observed cache with one load slot and a loader that takes 3 ms.
type rig struct {
	client *levee.Client
	cache  *levee.Cache[int64, fleettest.Row]
	origin *fleettest.Origin
	tracer trace.Tracer
	spans  *tracetest.SpanRecorder
	meters *sdkmetric.MeterProvider
	reader *sdkmetric.ManualReader
}

var clientA = attribute.String("client", "a")

func newRig(t *testing.T) *rig {
	r := &rig{origin: fleettest.NewOrigin(10), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.tracer, r.meters = traces.Tracer("test"), sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	observer, err := leveeotel.NewObserver(traces, r.meters, clientA)
	testenv.Check(t, err)
	r.client = leveetest.New(t, levee.ClientOptions{Observer: observer, MaxLoads: 1}).Client
	r.cache = fleettest.Cache(t, r.client, "row", levee.Options[int64, fleettest.Row]{LoadMany: r.origin.LoadMany})
	r.origin.SetHook(fleettest.Delay(3 * time.Millisecond))
	return r
}

// request reads a row under a span, and returns once all is blocked.
func (r *rig) request(t *testing.T, name string, id int64) {
	go func() {
		ctx, span := r.tracer.Start(t.Context(), name)
		defer span.End()
		_, _ = r.cache.Get(ctx, id) // the spans tell
	}()
	synctest.Wait()
}

func (r *rig) ended(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(r.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
}

func linked(from, to sdktrace.ReadOnlySpan) bool {
	return slices.ContainsFunc(from.Links(), func(l sdktrace.Link) bool { return l.SpanContext.Equal(to.SpanContext()) })
}

func TestMergedLoadIsOneSpanLinkedWithItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.request(t, "takes the slot", 0)
		for _, id := range []int64{1, 1, 2} {
			r.request(t, "waits", id)
		}
		time.Sleep(time.Second)

		loads, callers := r.ended("levee.load row"), r.ended("waits")
		if len(loads) != 2 || len(callers) != 3 {
			t.Fatalf("%d loads and %d callers, want 2 and 3", len(loads), len(callers))
		}
		load := loads[1]
		if load.Parent().IsValid() || len(load.Links()) != 3 || !slices.Contains(load.Attributes(), attribute.Int("levee.keys", 2)) {
			t.Errorf("the load has parent %v, %d links and %v", load.Parent(), len(load.Links()), load.Attributes())
		}
		for _, caller := range callers {
			if !linked(load, caller) || !linked(caller, load) {
				t.Error("a caller and its load are not linked both ways")
			}
			if events := caller.Events(); len(events) != 1 || !slices.Contains(events[0].Attributes, attribute.String("levee.source", "origin")) {
				t.Errorf("a caller's events are %v", events)
			}
		}
	})
}

func TestLoaderRunsUnderTheSpanAndOnlyAFailureMarksIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.request(t, "absent", 99)
		time.Sleep(time.Second)
		r.origin.SetHook(func(ctx context.Context, _ []int64) error {
			_, query := r.tracer.Start(ctx, "query")
			query.End()
			return errors.New("disk on fire")
		})
		r.request(t, "fails", 1)

		loads := r.ended("levee.load row")
		if len(loads) != 2 {
			t.Fatalf("%d loads, want 2", len(loads))
		}
		if absent, failed := loads[0].Status(), loads[1].Status(); absent.Code != codes.Unset ||
			failed.Code != codes.Error || !strings.Contains(failed.Description, "disk on fire") {
			t.Errorf("statuses are %v and %v", absent, failed)
		}
		if !r.ended("query")[0].Parent().Equal(loads[1].SpanContext()) {
			t.Error("the query is not a child of the load")
		}
	})
}

// collect returns a line for each series.
func (r *rig) collect(t *testing.T) (lines []string) {
	var data metricdata.ResourceMetrics
	testenv.Check(t, r.reader.Collect(t.Context(), &data))
	for _, m := range data.ScopeMetrics[0].Metrics {
		add := func(kind string, attrs attribute.Set, value float64) {
			lines = append(lines, fmt.Sprintf("%s %s{%s} %v%s", kind, m.Name, attrs.Encoded(attribute.DefaultEncoder()), value, m.Unit))
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add("counter", p.Attributes, float64(p.Value))
			}
		case metricdata.Gauge[int64]:
			for _, p := range data.DataPoints {
				add("gauge", p.Attributes, float64(p.Value))
			}
		case metricdata.Gauge[float64]:
			for _, p := range data.DataPoints {
				add("gauge", p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add("bucket", p.Attributes, p.Bounds[slices.Index(p.BucketCounts, p.Count)])
			}
		}
	}
	return lines
}

func TestMetricsFollowStatsUntilUnregistered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		registration, err := leveeotel.RegisterMetrics(r.client, r.meters, clientA)
		testenv.Check(t, err)
		for range 3 {
			_, err := r.cache.Get(t.Context(), 1)
			testenv.Check(t, err)
		}
		time.Sleep(5 * time.Second) // for the fleet's figures
		const reads = "counter levee.reads{cache=row,client=a} 3"
		lines := r.collect(t)
		for _, want := range []string{
			reads,
			"counter levee.answers{cache=row,client=a,result=local} 2",
			"gauge levee.load_slots.limit{client=a} 1",
			"gauge levee.fleet.baseline{client=a} 0.003s",
			"bucket levee.load.duration{cache=row,client=a} 0.004096s",
			"bucket levee.wait.duration{cache=row,client=a} 0.004096s",
		} {
			if !slices.Contains(lines, want) {
				t.Errorf("no %s in:\n%s", want, strings.Join(lines, "\n"))
			}
		}
		testenv.Check(t, registration.Unregister())
		if slices.Contains(r.collect(t), reads) {
			t.Error("reads are still collected")
		}
	})
}
