package main

import (
	"context"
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
	"add":        func(a, b int) int { return a + b },
}).Parse(pagesText))

func shopHandler(shop *catalog) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler(fmt.Sprint("/products/", saleID), http.StatusFound))
	mux.Handle("GET /products/{id}", page("product", func(r *http.Request) (product, error) {
		return shop.products.Get(r.Context(), productID(r))
	}))
	mux.Handle("POST /products/{id}/orders", page("order", func(r *http.Request) (string, error) {
		return shop.buy(r.Context(), productID(r))
	}))
	mux.Handle("GET /categories/{category}/{page}", page("listing", func(r *http.Request) (view listingView, err error) {
		view.Category = r.PathValue("category")
		view.Page, _ = strconv.Atoi(r.PathValue("page")) // what is no number is out of range, and refused
		view.listing, err = shop.listings.Get(r.Context(), view.listingKey)
		return view, err
	}))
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
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = pages.ExecuteTemplate(w, name, data) // it fails only if the visitor has gone
	}
}

// fail turns an error into a status. Its text may hold SQL, so only the log gets it.
func fail(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, levee.ErrNotFound), errors.Is(err, levee.ErrInvalidKey):
		http.Error(w, "There is no such page.", http.StatusNotFound)
	case errors.Is(err, errSoldOut):
		http.Error(w, "Sold out.", http.StatusConflict)
	case errors.Is(err, levee.ErrOverloaded), errors.Is(err, context.Canceled):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "The shop is busy. Please try again.", http.StatusServiceUnavailable)
	default:
		slog.Error("a request failed", "error", err)
		http.Error(w, "Something went wrong.", http.StatusInternalServerError)
	}
}
