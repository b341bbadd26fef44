package live

import (
	"embed"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"github.com/leveecache/levee/dashboard"
)

const policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

//go:embed assets
var assets embed.FS

// Handler returns the page, with the dashboard of one instance of levee below
// it. It answers only requests that are addressed to loopback.
func (s *Show) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /dashboard/", dashboard.New(s.sides.Levee.Client()))
	mux.Handle("GET /{$}", asset("index.html", "text/html"))
	mux.Handle("GET /live.css", asset("live.css", "text/css"))
	mux.Handle("GET /live.js", asset("live.js", "text/javascript"))
	mux.HandleFunc("GET /state.json", s.serveState)
	mux.HandleFunc("POST /incidents/{name}", s.serveIncident)
	return loopbackOnly(http.NewCrossOriginProtection().Handler(mux))
}

// loopbackOnly keeps out a site whose name has been made to resolve to this
// machine, which the browser would take for the same origin.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); host != "127.0.0.1" && host != "localhost" && host != "::1" {
			http.Error(w, "open the demo as 127.0.0.1 or localhost", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func asset(name, contentType string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType+"; charset=utf-8")
		http.ServeFileFS(w, r, assets, "assets/"+name)
	})
}

type state struct {
	Stage     string     `json:"stage"`
	Rate      int        `json:"rate"`
	Incidents []incident `json:"incidents"`
	Latest    outcome    `json:"latest"`
	Samples   []sample   `json:"samples"`
}

func (s *Show) serveState(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	now := state{s.stage.String(), s.size.Rate, s.incidents(), s.latest, append([]sample{}, s.samples...)}
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(now) // it fails only if the browser has gone
}

func (s *Show) serveIncident(w http.ResponseWriter, r *http.Request) {
	incidents := s.incidents()
	switch i := slices.IndexFunc(incidents, func(in incident) bool { return in.Name == r.PathValue("name") }); {
	case i < 0:
		http.NotFound(w, r)
	case incidents[i].Obstacle != "":
		http.Error(w, incidents[i].Obstacle, http.StatusConflict)
	case !s.begin(incidents[i]):
		http.Error(w, "another incident is under way", http.StatusConflict)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}
