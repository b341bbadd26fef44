package codec

import (
	"math"
	"strings"
	"testing"
	"time"
)

const noLimit = math.MaxInt

// product is about 450 bytes as JSON.
type product struct {
	ID, CategoryID          int64
	Slug, Name, Description string
	Price                   float64
	Stock                   int
	Active                  bool
	Tags                    []string
	Variants                []variant
	Attributes              map[string]string
	Created, Updated        time.Time
}

type variant struct {
	SKU   string
	Stock int
}

func sampleProduct() product {
	return product{
		ID: 48213, CategoryID: 17, Slug: "walnut-desk-lamp", Name: "Walnut desk lamp",
		Description: strings.Repeat("Warm light, solid base. ", 3), Price: 79.9, Stock: 31, Active: true,
		Tags:       []string{"lighting", "office", "wood"},
		Variants:   []variant{{"WDL-S", 11}, {"WDL-L", 20}},
		Attributes: map[string]string{"colour": "brown", "socket": "E27", "cable": "2 m"},
		Created:    time.Date(2024, 3, 1, 9, 30, 0, 123456789, time.UTC),
		Updated:    time.Date(2025, 7, 4, 18, 0, 5, 0, time.UTC),
	}
}

type tree struct {
	Name     string
	Next     *tree
	Children []tree
	ByName   map[string]*tree
}

func mustNew[V any](t testing.TB, custom Custom[V]) *Codec[V] {
	t.Helper()
	c, err := New(custom, "", Fields{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// stored returns v as another instance would read it, and its payload.
func stored[V any](t interface{ Fatal(...any) }, c *Codec[V], v V) (V, Payload) {
	p, err := c.Encode(v, noLimit)
	if err != nil {
		t.Fatal(err)
	}
	got, err := c.Decode(p, noLimit)
	if err != nil {
		t.Fatal(err)
	}
	return got, p
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got error %v, want one that says %q", err, phrase)
		}
	}
}

// funcCodec is a custom codec made of two functions.
type funcCodec[V any] struct {
	marshal   func(V) ([]byte, error)
	unmarshal func([]byte) (V, error)
}

func (c funcCodec[V]) Marshal(v V) ([]byte, error)      { return c.marshal(v) }
func (c funcCodec[V]) Unmarshal(data []byte) (V, error) { return c.unmarshal(data) }

func mustLoad(t testing.TB, zone string) *time.Location {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

// encodeError returns the error of encoding v.
func encodeError[V any](t *testing.T, custom Custom[V], v V) error {
	t.Helper()
	_, err := mustNew(t, custom).Encode(v, noLimit)
	return err
}
