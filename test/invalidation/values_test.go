package invalidation_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"gorm.io/gorm"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// fromEveryTier returns a value as the first load, the local tier and another
// instance give it. Each copy goes to use before the next is read.
func fromEveryTier[V any](t *testing.T, site fleettest.Site, codec levee.Codec[V], value V, use func(got V)) {
	t.Helper()
	caches := fleettest.Caches(site.Fleet(t), 2, levee.Options[int, V]{
		Codec: codec, Load: func(context.Context, int) (V, error) { return value, nil },
	})
	for i, source := range []levee.Source{levee.SourceOrigin, levee.SourceLocal, levee.SourceRedis, levee.SourceLocal} {
		e, err := caches[i/2].Lookup(t.Context(), 0)
		if err != nil || e.Source != source {
			t.Fatalf("a %T from %v, want from %v: %v", value, e.Source, source, err)
		}
		use(e.Value)
	}
}

type category struct {
	Name     string
	Parent   *category
	Children []category
}

type order struct {
	gorm.Model
	Shipped              time.Time
	Total                decimal.Decimal
	Token                uuid.UUID
	Points               *big.Int
	Client               netip.Addr
	Note, NoNote         sql.NullString
	Count                sql.Null[int64]
	Tax                  pgtype.Numeric
	Paid                 pgtype.Timestamptz
	Coupon               pgtype.Text
	Extra                json.RawMessage
	NilList, EmptyList   []string
	NilMap, EmptyMap     map[string]int
	NilPointer, ToZero   *int
	Category             category
	Empty, Chinese, Junk string
}

func newOrder() order {
	at := time.Date(2026, 11, 11, 0, 0, 1, 123456789, time.UTC)
	return order{
		Model:   gorm.Model{ID: 7, CreatedAt: at, DeletedAt: gorm.DeletedAt{Time: at, Valid: true}},
		Shipped: at.In(time.FixedZone("NPT", 5*3600+45*60)), Total: decimal.RequireFromString("-19.9900"),
		Token: uuid.NameSpaceURL, Points: new(big.Int).Lsh(big.NewInt(-3), 200), Client: netip.MustParseAddr("fe80::1%eth0"),
		Note: sql.NullString{Valid: true}, Count: sql.Null[int64]{V: math.MinInt64, Valid: true},
		Tax:  pgtype.Numeric{Int: big.NewInt(1300), Exp: -2, Valid: true},
		Paid: pgtype.Timestamptz{InfinityModifier: pgtype.Infinity, Valid: true}, Coupon: pgtype.Text{String: "半价", Valid: true},
		Extra: json.RawMessage(`{ "b": 1,  "a": 9007199254740993 }`), EmptyList: []string{}, EmptyMap: map[string]int{}, ToZero: new(0),
		Category: category{Name: "kettles", Parent: &category{Name: "kitchen"}, Children: []category{{Name: "electric"}}},
		Chinese:  "秒杀 🛒", Junk: "\xff\x00\xc3",
	}
}

func TestValuesComeBackEqualFromEveryTierAndAreTheCallersOwn(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		fromEveryTier(t, site, nil, newOrder(), func(got order) {
			if want := newOrder(); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
			got.Points.SetBit(got.Points, 0, 1)
			got.Tax.Int.SetInt64(0)
			got.Extra[0], got.EmptyMap["a"], *got.ToZero, got.Category.Parent.Name = '!', 1, 1, "changed"
		})
		odd := []uint64{math.Float64bits(math.NaN()), 1 << 63, math.Float64bits(math.Inf(-1))}
		fromEveryTier(t, site, nil, []float64{math.NaN(), math.Copysign(0, -1), math.Inf(-1)}, func(got []float64) {
			for i, bits := range odd {
				if math.Float64bits(got[i]) != bits {
					t.Errorf("got %v", got)
				}
			}
		})
		message, err := structpb.NewStruct(map[string]any{"name": "水壶", "sizes": []any{1.5, nil}})
		testenv.Check(t, err)
		fromEveryTier(t, site, nil, proto.CloneOf(message), func(got *structpb.Struct) {
			if !proto.Equal(got, message) {
				t.Errorf("got %v, want %v", got, message)
			}
			clear(got.Fields)
		})
		// None of these may be taken for an absent row.
		comesBack(t, site, "")
		comesBack(t, site, []byte(nil))
		comesBack(t, site, []int{})
		comesBack(t, site, map[string]int(nil))
		comesBack(t, site, struct{}{})
	})
}

func comesBack[V any](t *testing.T, site fleettest.Site, want V) {
	t.Helper()
	fromEveryTier(t, site, nil, want, func(got V) {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %#.100v, want %#.100v", got, want)
		}
	})
}

func TestWithAChosenCodecEvenTheFirstLoadIsDecoded(t *testing.T) {
	fromEveryTier(t, sites.Standalone(t), levee.JSON[map[string]any](), map[string]any{"stock": int64(3)}, func(got map[string]any) {
		if got["stock"] != 3.0 {
			t.Errorf("got %#v", got)
		}
		clear(got)
	})
}

func TestNewNamesTheFieldThatItCannotCarry(t *testing.T) {
	client := fleettest.New(t, "memory://", levee.ClientOptions{}).Client()
	for field, err := range map[string]error{
		"balance": refusal[struct{ balance int }](client),
		"Payload": refusal[[]struct{ Payload error }](client),
		"Updates": refusal[struct{ Updates chan int }](client),
		"OnSave":  refusal[*struct{ OnSave func() }](client),
	} {
		if err == nil || !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), `levee:"-"`) {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func refusal[V any](client *levee.Client) error {
	_, err := levee.New(client, "refused", levee.Options[int, V]{
		TTL: time.Hour, Load: func(context.Context, int) (v V, _ error) { return v, nil },
	})
	return err
}

func TestKeysOfAnyTextStayApartAndCanBeInvalidated(t *testing.T) {
	type scoped struct{ Tenant, ID string }
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		keysStayApart(t, site, "", " ", "a b", "a:b", "a", "{a}", "{}", "}{a}", "a\r\nb", "\x00", "\xff\xfe", "商品", "#tags", "3:abc", "*",
			strings.Repeat("k", 1024))
		keysStayApart(t, site, scoped{"a:b", "c"}, scoped{"a", "b:c"}, scoped{"a%3Ab", "c"}, scoped{}, scoped{":", ""}, scoped{"", ":"})
		keysStayApart(t, site, uuid.Nil, uuid.Max)
	})
}

func keysStayApart[K comparable](t *testing.T, site fleettest.Site, keys ...K) {
	origin, ids := fleettest.NewOrigin(len(keys)), map[K]int64{}
	for id, key := range keys {
		ids[key] = int64(id)
	}
	caches := fleettest.Caches(site.Fleet(t), 2, levee.Options[K, fleettest.Row]{
		Load:  func(ctx context.Context, key K) (fleettest.Row, error) { return origin.Load(ctx, ids[key]) },
		Local: levee.LocalOptions{MaxAge: time.Hour},
	})
	for _, c := range caches {
		for key, id := range ids {
			if row := get(t, c, key); row.ID != id || origin.Loads(id) != 1 {
				t.Errorf("key %#v gave %+v after %d loads", key, row, origin.Loads(id))
			}
		}
	}
	for key, id := range ids {
		row := origin.Write(id)
		testenv.Check(t, caches[0].Invalidate(t.Context(), key))
		fleettest.Eventually(t, "the other instance hears of key "+strconv.Itoa(int(id)), func() bool { return get(t, caches[1], key).Version == row.Version })
	}
}

func TestBigValuesAreCompressedIfThatHelps(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		values, fleet := [][]byte{bytes.Repeat([]byte("kettle, "), 1<<17), noise}, site.Fleet(t)
		caches := fleettest.Caches(fleet, 2, levee.Options[int, []byte]{Load: func(_ context.Context, i int) ([]byte, error) { return values[i], nil }})
		for i, most := range []int{1 << 17, 1<<20 + 100} {
			if !bytes.Equal(get(t, caches[0], i), values[i]) || !bytes.Equal(get(t, caches[1], i), values[i]) || caches[1].Stats().Loads > 0 {
				t.Errorf("value %d did not come back through Redis", i)
			}
			if size, _ := strconv.Atoi(site.Do(t, "STRLEN", fleet.Options.Prefix+":row:"+strconv.Itoa(i))); size > most {
				t.Errorf("value %d takes %d bytes, want at most %d", i, size, most)
			}
		}
	})
}

func TestAValueOverMaxValueBytesIsReturnedAndReportedButNotCached(t *testing.T) {
	large := strings.Repeat("a", 10_000) // which would fit once compressed
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		fleet := site.Fleet(t)
		opts := levee.Options[int, string]{Load: func(context.Context, int) (string, error) { return large, nil }}
		generous := fleettest.Caches(fleet, 1, opts)[0]
		opts.MaxValueBytes = 5000
		c := fleettest.Caches(fleet, 1, opts)[0]
		testenv.Check(t, c.Set(t.Context(), 0, "small"))
		if c.Set(t.Context(), 0, large) == nil {
			t.Error("Set did not report the size")
		}
		get(t, generous, 1) // an entry that decompresses past the limit
		for _, key := range []int{0, 0, 1} {
			if get(t, c, key) != large {
				t.Errorf("key %d did not give the large value", key)
			}
		}
		if stats := c.Stats(); stats.Loads != 3 || stats.Oversize != 4 || stats.LocalEntries != 0 {
			t.Errorf("%d loads, %d oversize, %d in the local tier", stats.Loads, stats.Oversize, stats.LocalEntries)
		}
	})
}

func TestAValueThatCannotBeEncodedIsAnErrorAndHarmsNoOther(t *testing.T) {
	cyclic := &category{Name: "loop"}
	cyclic.Parent = cyclic
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		c := fleettest.Caches(site.Fleet(t), 1, levee.Options[int, *category]{
			LoadMany: func(context.Context, []int) (map[int]*category, error) {
				return map[int]*category{0: cyclic, 1: {Name: "loaded"}}, nil
			},
		})[0]
		got, err := c.GetMany(t.Context(), []int{0, 1})
		if len(got) != 1 || got[1] == nil || err == nil || errors.Is(err, levee.ErrNotFound) || c.Stats().Unencodable != 1 {
			t.Errorf("got %v, %v", got, err)
		}
		testenv.Check(t, c.Set(t.Context(), 1, &category{Name: "set"}))
		if err := c.Set(t.Context(), 1, cyclic); err == nil || get(t, c, 1).Name != "loaded" {
			t.Errorf("a Set that fails must still invalidate: %v", err)
		}
	})
}
