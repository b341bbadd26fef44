package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/dashboard"
	"github.com/leveecache/levee/leveeprom"
)

// adminHandler has no authentication, and so a listener of its own.
func adminHandler(shop *catalog, client *levee.Client) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(leveeprom.NewCollector(client))

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler("/dashboard/", http.StatusFound))
	mux.Handle("GET /dashboard/", dashboard.New(client))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("PUT /products/{id}", func(w http.ResponseWriter, r *http.Request) {
		if e, err := readEdit(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err := shop.update(r.Context(), productID(r), e); err != nil {
			p := problemOf(err)
			http.Error(w, p.Title, p.Status)
		} else {
			w.WriteHeader(http.StatusNoContent)
		}
	})
	return mux
}

// An edit is a product's new name and price, and its new slug unless that is empty.
type edit struct {
	Name  string `json:"name"`
	Slug  string `json:"slug"`
	Cents int32  `json:"cents"`
}

func readEdit(w http.ResponseWriter, r *http.Request) (e edit, err error) {
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	body.DisallowUnknownFields()
	switch err := body.Decode(&e); {
	case err != nil:
		return e, err
	case !strings.ContainsFunc(e.Name, isVisible) || utf8.RuneCountInString(e.Name) > 200 || strings.ContainsFunc(e.Name, unicode.IsControl):
		return e, errors.New("name must be one line of 1 to 200 characters, and not blank")
	case e.Slug != "" && !validSlug.MatchString(e.Slug):
		return e, errors.New("slug must be 1 to 60 of a-z, 0-9 and -")
	case e.Cents < 1:
		return e, errors.New("cents must be at least 1")
	}
	return e, nil
}

// isVisible is false for spaces, and for characters of no width.
func isVisible(r rune) bool {
	return unicode.In(r, unicode.L, unicode.N, unicode.P, unicode.S) && !unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r)
}
