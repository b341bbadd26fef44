package live

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee/cmd/levee/internal/demo"
	"github.com/leveecache/levee/cmd/levee/internal/origin"
	"github.com/leveecache/levee/cmd/levee/internal/stage"
)

var small = demo.Size{Products: 40, Callers: 20, Rate: 100, Span: 400 * time.Millisecond}

func start(t *testing.T) *Show {
	t.Parallel()
	st, err := stage.Open(t.Context(), stage.Config{}, Products(small))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { st.Close() })
	show, err := Start(t.Context(), st, small)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(show.Close)
	return show
}

func (s *Show) outcome() outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

func TestEveryIncidentRunsAloneAndGetsRightAnswers(t *testing.T) {
	show := start(t)
	for _, in := range show.incidents() {
		if !show.begin(in) || show.begin(in) {
			t.Fatalf("%s did not begin exactly once", in.Name)
		}
		if err := stage.Await(t.Context(), in.Name, func() bool { return !show.outcome().Running }); err != nil {
			t.Fatal(err)
		}
		if o := show.outcome(); o.Error != "" || o.Unprotected.Queries == 0 || o.Levee.Requests == 0 || o.Levee.Wrong+o.Unprotected.Wrong > 0 {
			t.Errorf("%+v", o)
		}
		// Only the preloading of the unprotected cache asks for several keys at once.
		if plain := show.outcome().Unprotected; plain.Keys != plain.Queries {
			t.Errorf("%s counts the queries that set its scene: %+v", in.Name, plain)
		}
	}
}

func TestMassExpiryStartsAlikeOnBothSidesWhenRepeated(t *testing.T) {
	t.Parallel()
	size := small
	size.Span = time.Hour // nothing expires
	st, err := stage.Open(t.Context(), stage.Config{RedisTimeout: time.Minute}, Products(size))
	if err != nil {
		t.Fatal(err)
	}
	defer st.Close()
	show := &Show{stage: st, size: size}
	show.ctx, show.stop = context.WithCancel(t.Context())
	defer show.Close()
	if err := show.startSides(); err != nil {
		t.Fatal(err)
	}
	for round := range 2 {
		if err := show.cacheTogether(show.shelf(expiring)); err != nil {
			t.Fatal(err)
		}
		if plain, levee := show.sides.Unprotected.tally.Take(), show.sides.Levee.tally.Take(); plain.Keys != size.Products || levee.Keys != size.Products {
			t.Errorf("round %d cached %d and %d products, want %d each", round, plain.Keys, levee.Keys, size.Products)
		}
	}
}

func TestChartsDropTheIncidentBefore(t *testing.T) {
	show := &Show{ctx: t.Context(), samples: []sample{{Time: 1}, {Time: 2}, {Time: 3}}, calm: 1}
	show.begin(incident{play: func() error { return nil }})
	show.workers.Wait()
	if len(show.samples) != 1 || show.samples[0].Time != 3 {
		t.Errorf("the samples are %+v, want only the one since the last incident", show.samples)
	}
}

func TestIncidentLastsWhileItsQueriesQueue(t *testing.T) {
	for _, c := range []struct {
		peak     int
		sinceEnd time.Duration
		want     bool
	}{
		{origin.Connections, 0, false},
		{origin.Connections + 1, time.Second, true},
		{origin.Connections + 1, longestRecovery, false},
	} {
		var latest pair[stage.Figures]
		latest.Unprotected.Peak = c.peak
		if recovering(latest, c.sinceEnd) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestOnlyThePageItselfCanSetOffAnIncident(t *testing.T) {
	show := start(t)
	for _, c := range []struct {
		request, header string
		want            int
	}{
		{"POST http://127.0.0.1:8080/incidents/hot-key", "Sec-Fetch-Site: cross-site", http.StatusForbidden},
		{"POST http://127.0.0.1:8080/incidents/hot-key", "Origin: http://shop.example", http.StatusForbidden},
		{"POST http://shop.example:8080/incidents/hot-key", "Sec-Fetch-Site: same-origin", http.StatusForbidden},
		{"GET http://localhost.shop.example/dashboard/stats.json", "", http.StatusForbidden},
		{"GET http://127.0.0.1:8080/incidents/hot-key", "", http.StatusMethodNotAllowed},
		{"POST http://127.0.0.1:8080/incidents/other", "", http.StatusNotFound},
		{"POST http://localhost:8080/incidents/hot-key", "Sec-Fetch-Site: same-origin", http.StatusAccepted},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		show.Handler().ServeHTTP(response, request)
		if began := show.outcome().Incident != ""; response.Code != c.want || began != (c.want == http.StatusAccepted) {
			t.Errorf("%s with %q: status %d, began %t", c.request, c.header, response.Code, began)
		}
	}
}
