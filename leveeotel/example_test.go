package leveeotel_test

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveeotel"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // in place of the service's exporter
	traces, meters := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), otel.GetMeterProvider()

	observer, err := leveeotel.NewObserver(traces, meters)
	if err != nil {
		panic(err)
	}
	client, err := levee.Open("memory://", levee.ClientOptions{Observer: observer})
	if err != nil {
		panic(err)
	}
	defer client.Close()
	if _, err := leveeotel.RegisterMetrics(client, meters); err != nil {
		panic(err)
	}

	squares, err := levee.New(client, "square", levee.Options[int, int]{
		TTL:  time.Hour,
		Load: func(_ context.Context, n int) (int, error) { return n * n, nil },
	})
	if err != nil {
		panic(err)
	}
	ctx, request := traces.Tracer("shop").Start(context.Background(), "GET /square")
	defer request.End()
	if _, err := squares.Get(ctx, 7); err != nil {
		panic(err)
	}

	load := spans.Started()[1]
	fmt.Println(load.Name(), load.Links()[0].SpanContext.Equal(request.SpanContext()))
	// Output: levee.load square true
}
