package leveeprom_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/leveeprom"
)

func ExampleNewCollector() {
	client, err := levee.Open("memory://", levee.ClientOptions{})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(leveeprom.NewCollector(client))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // serve it at /metrics

	squares, err := levee.New(client, "square", levee.Options[int, int]{
		TTL:  time.Hour,
		Load: func(_ context.Context, n int) (int, error) { return n * n, nil },
	})
	if err != nil {
		panic(err)
	}
	for range 3 {
		if _, err := squares.Get(context.Background(), 7); err != nil {
			panic(err)
		}
	}

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "levee_reads_total") || strings.HasPrefix(line, "levee_loads_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// levee_loads_total{cache="square"} 1
	// levee_reads_total{cache="square"} 3
}
