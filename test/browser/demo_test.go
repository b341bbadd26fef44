// Package browser_test tries the dashboard and the demo's page in Chromium.
package browser_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/test/internal/browsertest"
)

// serveDemo builds the command and runs "levee demo --serve" until stop is called.
func serveDemo(t *testing.T) (url string, stop func()) {
	binary := filepath.Join(t.TempDir(), "levee")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/levee").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	demo := exec.Command(binary, "demo", "--serve", "--json")
	out, err := demo.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, demo.Start())
	stop = sync.OnceFunc(func() {
		testenv.Check(t, demo.Process.Signal(os.Interrupt))
		testenv.Check(t, demo.Wait())
	})
	t.Cleanup(stop)
	var serving struct{ URL string }
	testenv.Check(t, json.NewDecoder(out).Decode(&serving))
	return serving.URL, stop
}

func TestButtonSetsOffAnIncidentWhoseFiguresAppear(t *testing.T) {
	t.Parallel()
	url, stop := serveDemo(t)
	page := browsertest.Open(t, url)
	page.Wait(`document.querySelectorAll("canvas").length === 3 && document.getElementById("status").textContent === "Steady traffic"`)
	want(t, page, shows("about", `Unprotected is .*[^]*levee is `))
	page.Click("#redis-gone")
	page.Wait(shows("story", `drops every connection`) + " || " + shows("latest", `^Redis gone$`)) // a busy machine can miss the story
	page.Wait(`document.getElementById("latest").textContent === "Redis gone"`)
	queries := browsertest.Eval[[]int](page, `[...document.querySelectorAll("#outcome tr:nth-child(2) td")].map((td) => +td.textContent.replaceAll(",", ""))`)
	if len(queries) != 2 || queries[0] <= queries[1] {
		t.Errorf("queries without and with levee: %v", queries)
	}
	want(t, page, `document.activeElement.id === "redis-gone"`)
	want(t, page, shows("story", `No incident`)+" && "+shows("lesson", `Compare “Queries”`))
	want(t, page, `document.querySelector("#outcome .decisive th").textContent === "Queries"`)
	lookAtBothWidths(t, page, "demo")
	page.Resize(360, 740)
	page.Wait(`document.documentElement.scrollWidth <= 360`)
	if errs := page.Errors(); len(errs) > 0 {
		t.Errorf("console: %q", errs)
	}
	stop()
	page.Wait(`!document.getElementById("banner").hidden && document.getElementById("hot-key").ariaDisabled === "true"`)
	want(t, page, `document.activeElement.id === "redis-gone" && !document.activeElement.disabled`)
}
