package keys_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// serve runs a Fiber service over a cache. Fiber's strings point into buffers
// that it uses again for the next request.
func serve(t *testing.T, products *levee.Cache[string, string]) (url string) {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Get("/products/:id", func(c *fiber.Ctx) error {
		entry, err := products.Lookup(c.UserContext(), c.Params("id"))
		if err != nil {
			return err
		}
		c.Set("Source", entry.Source.String())
		return c.SendString(entry.Value)
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = app.Listener(listener) })
	t.Cleanup(func() {
		testenv.Check(t, app.Shutdown())
		serving.Wait()
	})
	return "http://" + listener.Addr().String()
}

func TestBehindFiberEveryTierGivesEachKeyItsOwnValue(t *testing.T) {
	fleet := fleettest.New(t, testenv.NewRedis(t, testenv.RedisOptions{}).URL(), levee.ClientOptions{})
	caches := fleettest.Caches(fleet, 2, levee.Options[string, string]{
		OnExpiry: levee.RefreshInBackground,
		Load: func(_ context.Context, id string) (string, error) {
			time.Sleep(time.Millisecond) // a refresh outlives its request
			return "product " + id, nil
		},
	})
	urls, sources := []string{serve(t, caches[0]), serve(t, caches[1])}, map[string]int{}
	for round := range 10 {
		for i := range 40 {
			id := fmt.Sprintf("%02d", i/2)
			response, err := http.Get(urls[i%2] + "/products/" + id)
			testenv.Check(t, err)
			body, err := io.ReadAll(response.Body)
			response.Body.Close()
			if sources[response.Header.Get("Source")]++; err != nil || string(body) != "product "+id {
				t.Fatalf("round %d: %s gave %q, %v", round, id, body, err)
			}
			testenv.Check(t, caches[i%2].MarkStale(t.Context(), id))
		}
	}
	if len(sources) != 3 {
		t.Errorf("the answers came from %v, want all three tiers", sources)
	}
}
