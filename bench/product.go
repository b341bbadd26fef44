package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Product is the value that every subject caches: about 450 bytes as JSON.
type Product struct {
	ID          int64             `json:"id"`
	Slug        string            `json:"slug"`
	Name        string            `json:"name"`
	Description string            `json:"description"`
	PriceCents  int64             `json:"price_cents"`
	Stock       int               `json:"stock"`
	Active      bool              `json:"active"`
	Tags        []string          `json:"tags"`
	Related     []int64           `json:"related"`
	Attributes  map[string]string `json:"attributes"`
	CreatedAt   time.Time         `json:"created_at"`
	UpdatedAt   time.Time         `json:"updated_at"`
}

var attributeNames = [...]string{"color", "size", "material"}

// models are built once, so that making and checking a product allocates nothing.
var models = func() (models [256]Product) {
	created := time.Date(2024, time.March, 9, 8, 30, 15, 123456000, time.UTC)
	for i := range models {
		n := strconv.Itoa(1000 + i)
		models[i] = Product{
			Slug:        "trail-jacket-" + n,
			Name:        "Trail jacket " + n,
			Description: "A light shell for wet days, with taped seams, two zipped pockets and a hood that folds away. Model " + n + ".",
			PriceCents:  int64(4999 + 25*i),
			Stock:       i,
			Active:      true,
			Tags:        []string{"outdoor", "jackets", "line-" + n},
			Related:     []int64{int64(70000 + i), int64(81000 + i), int64(92000 + i)},
			Attributes:  map[string]string{"color": "green " + n, "size": "M", "material": "nylon"},
			CreatedAt:   created.Add(time.Duration(i) * time.Hour),
			UpdatedAt:   created.Add(time.Duration(i) * 31 * time.Hour),
		}
	}
	return models
}()

func modelOf(id int64) *Product { return &models[uint64(id)%uint64(len(models))] }

func productOf(id int64) Product {
	p := *modelOf(id)
	p.ID = id
	return p
}

// verify compares every field with the row that id has in the origin.
func (p *Product) verify(id int64) error {
	m := modelOf(id)
	same := p.ID == id && p.Slug == m.Slug && p.Name == m.Name && p.Description == m.Description &&
		p.PriceCents == m.PriceCents && p.Stock == m.Stock && p.Active == m.Active &&
		slices.Equal(p.Tags, m.Tags) && slices.Equal(p.Related, m.Related) &&
		p.CreatedAt.Equal(m.CreatedAt) && p.UpdatedAt.Equal(m.UpdatedAt) &&
		len(p.Attributes) == len(m.Attributes)
	for _, name := range attributeNames {
		same = same && p.Attributes[name] == m.Attributes[name]
	}
	if !same {
		return wrongAnswer(id, p)
	}
	return nil
}

func wrongAnswer(id int64, p *Product) error {
	return fmt.Errorf("%w for product %d: %+v", errWrong, id, *p)
}

// A key names a product both ways, so that a library that needs a string does
// not pay for making one.
type key struct {
	id   int64
	text string
}

const keyPrefix = "product:"

func keyOf(id int64) key { return key{id, keyPrefix + strconv.FormatInt(id, 10)} }

// firstKeys returns the keys of products 1 to n.
func firstKeys(n int) []key {
	keys := make([]key, n)
	for i := range keys {
		keys[i] = keyOf(int64(i + 1))
	}
	return keys
}

// idOf is the inverse of keyOf. Other text gives 0, which no product has.
func idOf(text string) int64 {
	id, _ := strconv.ParseInt(strings.TrimPrefix(text, keyPrefix), 10, 64)
	return id
}
