package main

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/leveecache/levee"
)

//go:embed pages.html
var pagesText string

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"categories": func() []string { return categories },
	"price":      func(cents int) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) },
	"newOrderID": rand.Text,
	"add":        func(a, b int) int { return a + b },
}).Parse(pagesText))

const maxBodyBytes = 4 << 10

func shopHandler(shop *catalog) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler(fmt.Sprint("/products/", saleID), http.StatusFound))
	mux.Handle("GET /products/{id}", page("product", func(r *http.Request) (product, error) {
		return shop.products.Get(r.Context(), productID(r))
	}))
	mux.Handle("GET /p/{slug}", page("product", func(r *http.Request) (product, error) {
		return shop.productBySlug(r.Context(), r.PathValue("slug"))
	}))
	mux.HandleFunc("POST /products/{id}/orders", func(w http.ResponseWriter, r *http.Request) {
		// The form carries the order's id, so sending it twice places one order.
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		o := order{ID: cmp.Or(r.PostFormValue("order"), rand.Text()), ProductID: productID(r)}
		if err := shop.buy(r.Context(), o); err != nil {
			fail(w, err)
			return
		}
		http.Redirect(w, r, "/orders/"+o.ID, http.StatusSeeOther)
	})
	mux.Handle("GET /orders/{id}", page("order", func(r *http.Request) (order, error) {
		return shop.orders.Get(r.Context(), r.PathValue("id"))
	}))
	mux.Handle("GET /categories/{category}/{page}", page("listing", func(r *http.Request) (view listingView, err error) {
		view.Category = r.PathValue("category")
		view.Page, _ = strconv.Atoi(r.PathValue("page")) // what is no number is out of range, and refused
		view.listing, err = shop.listings.Get(r.Context(), view.listingKey)
		return view, err
	}))
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fail(w, levee.ErrNotFound) })
	return mux
}

type listingView struct {
	listingKey
	listing
}

// productID gives an id that no product has for what is no number.
func productID(r *http.Request) int64 {
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	return id
}

// page renders a template with what fetch returns.
func page[T any](name string, fetch func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := fetch(r)
		if err != nil {
			fail(w, err)
			return
		}
		render(w, http.StatusOK, name, data)
	}
}

func render[T any](w http.ResponseWriter, status int, name string, data T) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store") // no two visits may share a form's order id
	w.WriteHeader(status)
	_ = pages.ExecuteTemplate(w, name, data) // it fails only if the visitor has gone
}

// A problem is what a visitor is told of an error.
type problem struct {
	Status      int
	Title, Text string
}

// problemOf leaves out the error's text, which may hold SQL. Only the log gets that.
func problemOf(err error) problem {
	switch {
	case errors.Is(err, levee.ErrNotFound), errors.Is(err, levee.ErrInvalidKey):
		return problem{http.StatusNotFound, "Not found", "There is no such page."}
	case errors.Is(err, errBadOrderID):
		return problem{http.StatusBadRequest, "Bad form", "Open the product's page again, and order from there."}
	case errors.Is(err, errSlugTaken):
		return problem{http.StatusConflict, "Slug taken", "Another product has that slug."}
	case errors.Is(err, errSoldOut):
		return problem{http.StatusConflict, "Sold out", "The last one has been sold."}
	case errors.Is(err, levee.ErrOverloaded), errors.Is(err, context.Canceled):
		return problem{http.StatusServiceUnavailable, "The shop is busy", "Please reload this page in a moment."}
	}
	slog.Error("a request failed", "error", err)
	return problem{http.StatusInternalServerError, "Something went wrong", "Please reload this page in a moment. That never places an order twice."}
}

// fail answers with an error page.
func fail(w http.ResponseWriter, err error) {
	p := problemOf(err)
	if p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	render(w, p.Status, "problem", p)
}
