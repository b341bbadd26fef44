package values_test

import (
	"log/slog"
	"math/big"
	"net/netip"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/structpb"
	"gorm.io/gorm"

	"github.com/leveecache/levee/internal/codec"
)

type product struct {
	gorm.Model
	Name   string
	Tags   []string
	Stock  map[string]int
	Parent *product
	Wait   time.Duration
	Token  string `levee:"-"`
	Email  string `json:"-" levee:"keep"`
}

type tidy struct {
	ID    uuid.UUID `json:"id"`
	Price decimal.Decimal
	At    time.Time
	Addr  netip.Addr
	Extra map[string]any
	sync.Mutex
}

// nameCodec is a user's codec, for a type that the default one once refused.
type nameCodec struct{}

type named struct {
	Name  string
	Level slog.Level
	Zone  *time.Location
	Link  *url.URL
	Lock  *sync.RWMutex
	Held  any
}

func (nameCodec) Marshal(n named) ([]byte, error)      { return []byte(n.Name), nil }
func (nameCodec) Unmarshal(data []byte) (named, error) { return named{Name: string(data)}, nil }

// samples are the values whose entries testdata/released.txt holds.
func samples(t *testing.T) (hits, misses map[string]sample) {
	hits = map[string]sample{
		"struct": sampleOf(t, nil, product{
			Model: gorm.Model{ID: 7, CreatedAt: noon}, Name: "水壶", Tags: []string{}, Stock: map[string]int{"a": -1}, Parent: &product{}, Email: "a@b",
		}),
		"utc":      sampleOf(t, nil, noon),
		"offset":   sampleOf(t, nil, noon.In(time.FixedZone("", 5*3600+45*60))),
		"decimal":  sampleOf(t, nil, decimal.RequireFromString("-19.900")),
		"int":      sampleOf(t, nil, new(big.Int).Lsh(big.NewInt(-3), 200)),
		"rat":      sampleOf(t, nil, big.NewRat(-1, 3)),
		"float":    sampleOf(t, nil, big.NewFloat(0.1)),
		"addr":     sampleOf(t, nil, []netip.Addr{{}, netip.MustParseAddr("fe80::1%eth0")}),
		"port":     sampleOf(t, nil, netip.MustParseAddrPort("10.0.0.1:80")),
		"prefix":   sampleOf(t, nil, netip.MustParsePrefix("10.0.0.0/8")),
		"uuid":     sampleOf(t, nil, uuid.NameSpaceURL),
		"numeric":  sampleOf(t, nil, pgtype.Numeric{Int: big.NewInt(1300), Exp: -2, Valid: true}),
		"protobuf": sampleOf(t, nil, structpb.NewStringValue("a")),
		"json":     sampleOf(t, codec.JSON[*tidy](), &tidy{ID: uuid.Max, Price: decimal.New(199, -2), At: noon, Extra: map[string]any{"n": 1.5}}),
		"custom":   sampleOf(t, nameCodec{}, named{Name: "ann"}),
	}
	misses = map[string]sample{
		"url":       sampleOf(t, nil, url.URL{Host: "bucket", Path: "img/1.png"}),
		"mask":      sampleOf(t, nil, secret{"hunter2"}),
		"json-mask": sampleOf(t, codec.JSON[secret](), secret{"<secret>"}),
		"enum":      sampleOf(t, nil, role(1)),
		"zone":      sampleOf(t, nil, noon.In(newYork(t))),
		"fixed":     sampleOf(t, nil, noon.In(time.FixedZone("EDT", -4*3600))),
	}
	return hits, misses
}
