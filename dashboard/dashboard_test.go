package dashboard_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/dashboard"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/leveetest"
)

func serve(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func newDashboard(t *testing.T) http.Handler {
	return dashboard.New(leveetest.New(t, levee.ClientOptions{}).Client)
}

func TestLinksResolveUnderAnyPrefix(t *testing.T) {
	h := newDashboard(t)
	for name, mount := range map[string]struct {
		path    string
		handler http.Handler
	}{
		"root":                {"/", h},
		"subtree":             {"/a/b.c/", h},
		"no slash":            {"/a/levee", h},
		"stripped":            {"/a/levee/?x=/y", http.StripPrefix("/a/levee", h)},
		"stripped with slash": {"/a/levee/", http.StripPrefix("/a/levee/", h)},
		"stripped, no slash":  {"/a/levee", http.StripPrefix("/a/levee", h)},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(mount.handler)
			defer server.Close()
			get := func(url, want string) *http.Request {
				response, err := server.Client().Get(url)
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
				if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), want) {
					t.Errorf("%s gave %s without %q", url, response.Status, want)
				}
				return response.Request
			}
			page := get(server.URL+mount.path, "<title>levee</title>").URL
			for link, want := range map[string]string{"charts.js": "function timeChart", "stats.json": `"MaxLoads":32`} {
				url, _ := page.Parse(link)
				get(url.String(), want)
			}
		})
	}
}

func TestEveryAssetIsServedWithATypeAndThePolicy(t *testing.T) {
	h := newDashboard(t)
	files, err := os.ReadDir("assets")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		w := serve(h, http.MethodGet, "/"+file.Name())
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" ||
			!strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: %d %v", file.Name(), w.Code, w.Header())
		}
	}
	for _, target := range []string{"/missing.js", "/../dashboard.go", "/.."} {
		if w := serve(h, http.MethodGet, target); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d, want 404", target, w.Code)
		}
	}
}

func TestOnlyReadsAreAllowed(t *testing.T) {
	h := newDashboard(t)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		if w := serve(h, method, "/stats.json"); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("%s: %d, want 405", method, w.Code)
		}
	}
}

func TestStartsNoGoroutine(t *testing.T) {
	client := leveetest.New(t, levee.ClientOptions{})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	serve(dashboard.New(client.Client), http.MethodGet, "/stats.json")
}

func TestStatsHaveEscapedKeysAndNoValues(t *testing.T) {
	client := leveetest.New(t, levee.ClientOptions{})
	cache := fleettest.Cache(t, client.Client, "session", levee.Options[string, string]{
		TTL:  time.Hour,
		Load: func(context.Context, string) (string, error) { return "a private value", nil },
	})
	if _, err := cache.Get(t.Context(), "\xff\x00\u202e商品"); err != nil {
		t.Fatal(err)
	}
	body := serve(dashboard.New(client.Client), http.MethodGet, "/stats.json").Body.String()
	var stats levee.ClientStats
	if err := json.Unmarshal([]byte(body), &stats); err != nil {
		t.Fatal(err)
	}
	if big := stats.Caches[0].BigKeys; len(big) != 1 || big[0].Key != `\xff\x00\u202e商品` {
		t.Errorf("big keys = %+v", big)
	}
	if strings.Contains(body, "private") {
		t.Errorf("a value is shown: %s", body)
	}
}
