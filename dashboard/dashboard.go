// Package dashboard serves a live, read-only page about one levee client. It
// shows keys and never values. It has no authentication: mount it on a private
// listener, or behind the service's own.
//
// # Reuse
//
// Another page on the same origin can draw in the same style with these files,
// which are served beside the dashboard:
//
//	levee.css          colours for light and dark, cards, tiles and tables
//	uPlot.iife.min.js  a classic script that charts.js needs
//	charts.js          a module: timeChart, poll, element, and formats of numbers and times
//	stats.json         the client's [levee.ClientStats]
package dashboard

import (
	"crypto/rand"
	"embed"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/leveecache/levee"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'"

//go:embed assets
var assets embed.FS

// contentTypes are spelled out because Windows takes them from its registry,
// and a browser refuses a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	".txt":  "text/plain; charset=utf-8",
}

// New returns the dashboard of a client. Mount it on a subtree under any
// prefix, with or without [http.StripPrefix]. It does no work while nobody
// looks: the history in the charts is kept by the browser.
func New(client *levee.Client) http.Handler {
	return &handler{client: client, instance: rand.Text(), started: time.Now()}
}

type handler struct {
	client   *levee.Client
	instance string
	started  time.Time
}

// A snapshot is the body of stats.json.
type snapshot struct {
	// Instance changes when counts come from another process, and so cannot be
	// subtracted from the last ones.
	Instance string
	// Seconds is a monotonic clock, from which the page works out rates.
	Seconds float64
	levee.ClientStats
}

// ServeHTTP goes by the last element of the path alone, and the page's links
// are relative, so the prefix need not be known.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		return
	}
	requested, _, _ := strings.Cut(r.RequestURI, "?") // as it was before any StripPrefix
	_, name := path.Split(r.URL.Path)
	if name == "" {
		_, name = path.Split(requested)
	}
	switch {
	case name == "":
		serveAsset(w, r, "index.html")
	case name == "stats.json":
		h.serveStats(w)
	case path.Ext(name) == "":
		// Not http.Redirect, which would resolve this against the stripped path.
		w.Header().Set("Location", "./"+url.PathEscape(name)+"/")
		w.WriteHeader(http.StatusFound)
	default:
		serveAsset(w, r, name)
	}
}

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // it fails only if the browser has gone
}

func (h *handler) serveStats(w http.ResponseWriter) {
	stats := h.client.Stats()
	for _, cache := range stats.Caches {
		for i, hot := range cache.HotKeys {
			cache.HotKeys[i].Key = printable(hot.Key)
		}
		for i, big := range cache.BigKeys {
			cache.BigKeys[i].Key = printable(big.Key)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(snapshot{h.instance, time.Since(h.started).Seconds(), stats}) // likewise
}

// printable writes a key with Go's escapes, so that binary keys stay distinct
// and control characters can be seen.
func printable(key string) string {
	quoted := strconv.Quote(key)
	return quoted[1 : len(quoted)-1]
}
