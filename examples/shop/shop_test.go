package main

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

const (
	hats         = "/categories/hats/1" // product 2 is a hat
	productLoads = `levee_loaded_keys_total{cache="product"}`
	listingLoads = `levee_loads_total{cache="listing"}`
)

// updateShows edits a product through the first shop, and looks for it in all.
func updateShows(t *testing.T, shops ...*process) {
	t.Helper()
	const escaped = `&lt;b&gt;雨帽 🌧&#39;); DROP TABLE products; --`
	for _, p := range shops {
		if p.shows("/products/2", escaped) || p.shows(hats, escaped) || !p.shows("/categories/boots/2", "Cheaper") {
			t.Fatal("the pages are wrong before the update")
		}
	}
	writer := shops[0]
	loads := writer.metric(listingLoads)
	writer.want(http.StatusNoContent, http.MethodPut, writer.admin+"/products/2", `{"name": "<b>雨帽 🌧'); DROP TABLE products; --", "cents": 105}`)
	updated := func(p *process) bool { return p.shows("/products/2", escaped) && p.shows(hats, escaped+"</a> $1.05") }
	if !updated(writer) {
		t.Error("the writer does not read its write")
	}
	if writer.shows("/categories/boots/2", ""); writer.metric(listingLoads) != loads+1 {
		t.Error("another category was loaded again")
	}
	for _, p := range shops[1:] {
		fleettest.Eventually(t, "the update in another shop", func() bool { return updated(p) })
	}
}

// aSlugChangesHands moves the slug of product 7 to product 8.
func aSlugChangesHands(t *testing.T, p *process) {
	t.Helper()
	rename := func(status int, id, slug string) {
		p.want(status, http.MethodPut, p.admin+"/products/"+id, `{"name": "Product `+id+`", "cents": 500, "slug": "`+slug+`"}`)
	}
	if !p.shows("/p/harbour-7", "Harbour no. 7") {
		t.Error("the slug does not find its product")
	}
	p.want(http.StatusNotFound, http.MethodGet, p.shop+"/p/seven", "")
	p.want(http.StatusNotFound, http.MethodGet, p.shop+"/p/%ff%00", "")
	rename(http.StatusBadRequest, "8", "a/b")
	rename(http.StatusConflict, "8", "harbour-7")
	rename(http.StatusNoContent, "7", "seven")
	p.want(http.StatusNotFound, http.MethodGet, p.shop+"/p/harbour-7", "")
	rename(http.StatusNoContent, "8", "harbour-7")
	rename(http.StatusNoContent, "8", "")
	if !p.shows("/p/seven", "Product 7") || !p.shows("/p/harbour-7", "Product 8") || !p.shows("/categories/umbrellas/1", `href="/p/seven"`) {
		t.Error("the slugs have not moved")
	}
}

// flashSale sends four buyers for each item, spread over the shops.
func flashSale(t *testing.T, shops ...*process) {
	t.Helper()
	var (
		buyers   sync.WaitGroup
		mu       sync.Mutex
		statuses = map[int]int{}
	)
	for i := range saleStock {
		buyers.Go(func() {
			p := shops[i%len(shops)]
			for range 4 {
				status, _ := p.do(http.MethodPost, p.shop+"/products/1/orders", "")
				mu.Lock()
				statuses[status]++
				mu.Unlock()
			}
		})
	}
	buyers.Wait()
	if want := map[int]int{http.StatusOK: saleStock, http.StatusConflict: 3 * saleStock}; !maps.Equal(statuses, want) {
		t.Errorf("statuses are %v, want %v", statuses, want)
	}
	for _, p := range shops {
		fleettest.Eventually(t, "the page to say so", func() bool { return p.shows("/products/1", "Sold out") })
	}
}

func wantBooksToBalance(t *testing.T, exec func(string) (string, error)) {
	t.Helper()
	for query, want := range map[string]int{"SELECT stock FROM products WHERE id = 1": 0, "SELECT COUNT(*) FROM orders": saleStock} {
		if got, err := exec(query); err != nil || strings.TrimSpace(got) != fmt.Sprint(want) {
			t.Errorf("%s: %q, %v; want %d", query, got, err, want)
		}
	}
}

func TestRunsWithNothingInstalled(t *testing.T) {
	p := start(t)
	if !p.shows("/", "50 left") {
		t.Error("the front page has no sale")
	}
	p.want(http.StatusOK, http.MethodGet, p.admin+"/dashboard/stats.json", "")
	for _, path := range []string{"/products/0", "/products/x", "/products/99999999999999999999", "/categories/cars/1", "/categories/hats/0", "/categories/hats/99", "/metrics", "/orders/x", "/orders/" + rand.Text()} {
		if page := p.want(http.StatusNotFound, http.MethodGet, p.shop+path, ""); !strings.Contains(page, "<nav>") {
			t.Errorf("%s is no page of the shop: %s", path, page)
		}
	}
	for _, body := range []string{"", `{"cents": 1}`, `{"name": "a"}`, `{"name": "  ", "cents": 1}`, `{"name": "\u200b\u3000\u3164", "cents": 1}`, `{"name": "\u0000", "cents": 1}`, `{"name": "a", "cents": 9999999999}`, `{"name": "a", "cents": 1, "stock": 9}`} {
		p.want(http.StatusBadRequest, http.MethodPut, p.admin+"/products/2", body)
	}
	p.want(http.StatusNotFound, http.MethodPut, p.admin+"/products/5000", `{"name": "a", "cents": 1}`)
	p.want(http.StatusMethodNotAllowed, http.MethodPut, p.shop+"/products/2", `{"name": "a", "cents": 1}`)
	aSlugChangesHands(t, p)
	flashSale(t, p)
	p.stop()
}

func TestTwoShopsOnPostgreSQLAndRedis(t *testing.T) {
	db, redis := testenv.NewPostgres(t), testenv.NewRedis(t, testenv.RedisOptions{})
	args := []string{"-driver=postgres", "-dsn=" + db.DSN(), "-redis=" + redis.URL()}
	a, b := start(t, append(args, "-seed")...), start(t, args...)

	if first, second := a.metric(productLoads), b.metric(productLoads); first != seededProducts || second != 0 {
		t.Errorf("the warm-ups loaded %d and %d products, want all and none", first, second)
	}
	fleettest.Eventually(t, "a made-up id to be stopped by the Bloom filter", func() bool {
		b.want(http.StatusNotFound, http.MethodGet, fmt.Sprint(b.shop, "/products/", 5000+b.metric(`levee_reads_total{cache="product"}`)), "")
		return b.metric(`levee_answers_total{cache="product",result="bloom"}`) > 0
	})
	updateShows(t, a, b)
	aSlugChangesHands(t, a)
	formsPlaceOneOrderEach(t, a, db.Exec)
	flashSale(t, a, b)
	wantBooksToBalance(t, db.Exec)
	b.stop()

	// Without Redis it sells on, and says at its end what Redis never heard.
	redis.Kill()
	a.want(http.StatusOK, http.MethodPost, a.shop+"/products/3/orders", "")
	if !a.shows("/products/3", "999 left") {
		t.Error("the sale does not show")
	}
	a.terminate()
	if err := a.wait(); err == nil || !strings.Contains(a.log.String(), "ERROR shop: levee:") || strings.Contains(a.log.String(), "DATA RACE") {
		t.Errorf("it ended with %v, want a report of the unconfirmed write", err)
	}
}

func TestOnMariaDB(t *testing.T) {
	db := testenv.NewMariaDB(t)
	p := start(t, "-driver=mysql", "-dsn="+db.DSN(), "-seed", "-redis="+testenv.NewRedis(t, testenv.RedisOptions{}).URL())
	updateShows(t, p)
	aSlugChangesHands(t, p)
	formsPlaceOneOrderEach(t, p, db.Exec)
	flashSale(t, p)
	wantBooksToBalance(t, db.Exec)

	// A sale that is under way, held up by a lock, outlasts the signal.
	pool, err := openDatabase(t.Context(), "mysql", db.DSN())
	testenv.Check(t, err)
	defer pool.Close()
	lock, err := pool.BeginTx(t.Context(), nil)
	testenv.Check(t, err)
	_, err = lock.Exec("UPDATE products SET stock = 7 WHERE id = 3")
	testenv.Check(t, err)
	p.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	sold := make(chan int, 1)
	go func() {
		status, _ := p.do(http.MethodPost, p.shop+"/products/3/orders", "")
		sold <- status
	}()
	fleettest.Eventually(t, "the sale to wait", func() bool {
		waiting, _ := db.Exec("SELECT id FROM information_schema.processlist WHERE info LIKE 'UPDATE%'")
		return strings.TrimSpace(waiting) != ""
	})
	p.terminate()
	fleettest.Eventually(t, "the shop to stop listening", func() bool {
		status, _ := p.do(http.MethodGet, p.shop+"/products/1", "")
		return status == 0
	})
	testenv.Check(t, lock.Commit())
	if status := <-sold; status != http.StatusSeeOther {
		t.Errorf("the sale ended with %d", status)
	}
	testenv.Check(t, p.wait())
}

func TestWithFollowAWriteByAnotherShows(t *testing.T) {
	shows := func(t *testing.T, driver, dsn string, exec func(string) (string, error)) {
		p := start(t, "-driver="+driver, "-dsn="+dsn, "-seed", "-follow", "-setup", "-redis="+testenv.NewRedis(t, testenv.RedisOptions{}).URL())
		pages := map[string]string{"/products/2": "Oilskin", "/products/5000": "Beret", "/p/beret": "Beret", "/categories/hats/1": "Beret"}
		all := func(want bool) func() bool {
			return func() bool {
				for path, text := range pages {
					if _, page := p.do(http.MethodGet, p.shop+path, ""); strings.Contains(page, text) != want {
						return false
					}
				}
				return true
			}
		}
		fleettest.Eventually(t, "the old pages to be cached", all(false))
		_, err := exec("UPDATE products SET name = 'Oilskin' WHERE id = 2; INSERT INTO products VALUES (5000, 'hats', 'beret', 'Beret', 1, 10)")
		testenv.Check(t, err)
		fleettest.Eventually(t, "the writes to show", all(true))
		p.stop()
	}
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		db := testenv.NewPostgres(t, "--wal_level=logical")
		shows(t, "postgres", db.DSN(), db.Exec)
	})
	t.Run("MariaDB", func(t *testing.T) {
		t.Parallel()
		db := testenv.NewMariaDB(t)
		shows(t, "mysql", db.DSN(), db.Exec)
	})
}

func TestBadSettingsAreNamedWithoutThePassword(t *testing.T) {
	for want, args := range map[string][]string{
		"must be sqlite": {"-driver=oracle"},
		"-follow needs":  {"-follow"},
		"with a -dsn":    {"-driver=postgres"},
		"needs -seed":    {"-dsn=" + filepath.Join(t.TempDir(), "empty.db")},
		"invalid port":   {"-driver=postgres", "-dsn=postgres://shop:hunter2@127.0.0.1:port/shop"},
	} {
		p := launch(t, args...)
		if err := p.wait(); err == nil || !strings.Contains(p.log.String(), want) || strings.Contains(p.log.String(), "hunter2") {
			t.Errorf("%q ended with %v, want a failure that says %q", args, err, want)
		}
	}
}

func TestImportsNothingInternal(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Imports}}").Output()
	if err != nil || !strings.Contains(string(out), "levee") || strings.Contains(string(out), "/internal/") {
		t.Errorf("%v: %s", err, out)
	}
}
