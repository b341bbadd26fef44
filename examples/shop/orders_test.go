package main

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/leveecache/levee/internal/testenv"
)

// orderForm returns the id in the Buy form of a product's page.
func (p *process) orderForm(path string) string {
	p.t.Helper()
	match := regexp.MustCompile(`name="order" value="(\w+)"`).FindStringSubmatch(p.want(http.StatusOK, http.MethodGet, p.shop+path, ""))
	if match == nil {
		p.t.Fatalf("%s has no order id", path)
	}
	return match[1]
}

// sendRepeatedly sends one Buy form several times at once, and once more afterwards.
func sendRepeatedly(t *testing.T, p *process, path string) {
	t.Helper()
	id := p.orderForm(path)
	send := func() {
		if status, page := p.do(http.MethodPost, p.shop+path+"/orders", "order="+id); status != http.StatusOK || !strings.Contains(page, "Your order is "+id) {
			t.Errorf("%s: %d %s", path, status, page)
		}
	}
	var clicks sync.WaitGroup
	for range 4 {
		clicks.Go(send)
	}
	clicks.Wait()
	send()
}

// formsPlaceOneOrderEach takes the database's Exec, and leaves it with no orders.
func formsPlaceOneOrderEach(t *testing.T, p *process, exec func(string) (string, error)) {
	t.Helper()
	_, err := exec("UPDATE products SET stock = 1 WHERE id = 5")
	testenv.Check(t, err)
	sendRepeatedly(t, p, "/products/4")
	sendRepeatedly(t, p, "/products/4")
	sendRepeatedly(t, p, "/products/5")
	if !p.shows("/products/4", "998 left") || !p.shows("/products/5", "Sold out") {
		t.Error("the stock is not less by one for each form")
	}
	if got, err := exec("SELECT COUNT(*) FROM orders"); err != nil || strings.TrimSpace(got) != "3" {
		t.Errorf("three forms placed %q orders: %v", got, err)
	}
	p.want(http.StatusBadRequest, http.MethodPost, p.shop+"/products/4/orders", "order=1")
	_, err = exec("DELETE FROM orders")
	testenv.Check(t, err)
}

func TestFailedWritesLeavePagesCached(t *testing.T) {
	db := testenv.NewPostgres(t)
	link := testenv.NewProxy(t, db.Addr())
	p := start(t, "-driver=postgres", "-dsn="+strings.Replace(db.DSN(), db.Addr(), link.Addr(), 1), "-seed")
	p.shows(hats, "")
	form := "order=" + p.orderForm("/")

	link.Cut()
	if page := p.want(http.StatusInternalServerError, http.MethodPost, p.shop+"/products/1/orders", form); !strings.Contains(page, "<h1>Something went wrong") {
		t.Errorf("the error page is %s", page)
	}
	p.want(http.StatusInternalServerError, http.MethodPut, p.admin+"/products/2", `{"name": "a", "cents": 1}`)
	if !p.shows("/", "50 left") || !p.shows("/products/2", "1000 left") || !p.shows(hats, "More") {
		t.Error("a page has changed")
	}
	p.stop()
}
