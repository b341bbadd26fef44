package values_test

import (
	"database/sql"
	"math/big"
	"net/mail"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/RoaringBitmap/roaring/v2"
	"github.com/bojanz/currency"
	"github.com/cockroachdb/apd/v3"
	"github.com/google/uuid"
	"github.com/hashicorp/go-version"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/oklog/ulid/v2"
	"github.com/shopspring/decimal"
	orderedmap "github.com/wk8/go-ordered-map/v2"
	textlanguage "golang.org/x/text/language"
	"gorm.io/gorm"

	"github.com/leveecache/levee/internal/codec"
	"github.com/leveecache/levee/internal/testenv"
)

func TestDecimalsAndDatabaseTypesComeBackEqual(t *testing.T) {
	type money decimal.Decimal
	huge, _ := new(big.Int).SetString("-123456789012345678901234567890123456789", 10)
	survives(t, decimal.Decimal{}, decimal.RequireFromString("-19.900"))
	survives(t, decimal.NullDecimal{}, decimal.NewNullDecimal(decimal.New(5, 20)))
	survives(t, money(decimal.New(1, 1)))
	survives(t, sql.Null[decimal.Decimal]{V: decimal.New(1, -2), Valid: true})
	survives(t, gorm.Model{}, gorm.Model{ID: 7, CreatedAt: noon, DeletedAt: gorm.DeletedAt{Time: noon, Valid: true}})

	type row struct {
		Text     pgtype.Text
		Numeric  pgtype.Numeric
		At       pgtype.Timestamptz
		Date     pgtype.Date
		Interval pgtype.Interval
		UUID     pgtype.UUID
		Range    pgtype.Range[pgtype.Int8]
		Array    pgtype.Array[pgtype.Float8]
		Hstore   pgtype.Hstore
		Polygon  pgtype.Polygon
	}
	survives(t, row{}, row{
		Text:     pgtype.Text{String: "\xff", Valid: true},
		Numeric:  pgtype.Numeric{Int: huge, Exp: -4, Valid: true},
		At:       pgtype.Timestamptz{Time: noon, Valid: true},
		Date:     pgtype.Date{InfinityModifier: pgtype.Infinity, Valid: true},
		Interval: pgtype.Interval{Months: 1, Microseconds: -1, Valid: true},
		UUID:     pgtype.UUID{Bytes: uuid.New(), Valid: true},
		Range:    pgtype.Range[pgtype.Int8]{Lower: pgtype.Int8{Int64: 1, Valid: true}, LowerType: pgtype.Inclusive, Valid: true},
		Array:    pgtype.Array[pgtype.Float8]{Elements: []pgtype.Float8{{}}, Dims: []pgtype.ArrayDimension{{Length: 1}}},
		Hstore:   pgtype.Hstore{"null": nil, "text": new("x")},
		Polygon:  pgtype.Polygon{P: []pgtype.Vec2{{X: 1, Y: 2}}, Valid: true},
	})
}

func TestADecimalIsCopiedAndWeighed(t *testing.T) {
	one, list := newCodec[decimal.Decimal](t, nil), newCodec[[]decimal.Decimal](t, nil)
	price, copied := decimal.New(5, 0), decimal.Decimal{}
	if one.Copy(&copied, &price); one.Flat() || reflect.ValueOf(copied).Field(0).Pointer() == reflect.ValueOf(price).Field(0).Pointer() {
		t.Error("the decimals share their big.Int")
	}

	prices := make([]decimal.Decimal, 50)
	for i := range prices {
		prices[i] = decimal.New(int64(950+i), -2)
	}
	p, err := list.Encode(prices, maxBytes)
	testenv.Check(t, err)
	decoded, err := list.Decode(p, maxBytes)
	testenv.Check(t, err)
	estimate := list.Size(decoded, p)
	kept := make([][]decimal.Decimal, 2<<20/estimate)
	before := testenv.LiveHeap()
	for i := range kept {
		kept[i], _ = list.Decode(codec.Payload{Data: strings.Clone(p.Data)}, maxBytes)
	}
	ratio := float64(testenv.LiveHeap()-before) / float64(estimate*len(kept))
	if runtime.KeepAlive(kept); ratio > 1.5 || ratio < 0.4 {
		t.Errorf("the heap is %.2f times the estimate of %d bytes", ratio, estimate)
	}
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func TestValueTypesOfPublicLibrariesComeBackEqual(t *testing.T) {
	survives(t, semver.MustParse("v1.2"), semver.MustParse("1.2.3-rc.1+build")) // its marshaler loses Original
	survives(t, must(version.NewVersion("v1.2-beta")))
	survives(t, ulid.Make())
	survives(t, must(currency.NewAmount("19.90", "EUR")), must(must(currency.NewAmount("1", "JPY")).Div("3")))
	survives(t, must(mail.ParseAddress(`"Ann, B." <ann@example.com>`)))
	survives(t, []textlanguage.Tag{
		{}, textlanguage.BritishEnglish, textlanguage.SimplifiedChinese, textlanguage.MustParse("de-CH-1996-u-co-phonebk"),
		textlanguage.MustParse("iw"), textlanguage.Make("sr-Latn-x-mine"), textlanguage.Raw.MustParse("no-bok"),
	})
	for _, text := range []string{"0", "-19.900", "1E+400", "NaN", strings.Repeat("9", 80)} {
		want, _, err := apd.NewFromString(text)
		testenv.Check(t, err)
		fromEveryTier(t, loading(want), func(got *apd.Decimal) {
			if got.CmpTotal(want) != 0 || got.String() != text {
				t.Errorf("got %v, want %v", got, want)
			}
			got.Coeff.SetInt64(1)
		})
	}
}

func TestCollectionsOfPublicLibrariesComeBackEqualOrFail(t *testing.T) {
	bitmap := roaring.BitmapOf(1, 1<<20, 1<<30)
	bitmap.AddRange(100, 100_000)
	bitmap.RemoveRange(200, 65_000)
	bitmap.SetCopyOnWrite(true)
	fromEveryTier(t, loading(bitmap), func(got *roaring.Bitmap) {
		if !got.Equals(bitmap) {
			t.Errorf("got %d members, want %d", got.GetCardinality(), bitmap.GetCardinality())
		}
		got.Remove(1)
	})

	ordered := orderedmap.New[string, any]()
	ordered.Set("z", "first")
	ordered.Set("a", 1.5)
	survives(t, ordered)
	ordered.Set("id", int64(4244637855813302974)) // which its MarshalJSON turns into a float64
	mentions(t, readError(t, loading(ordered)), "OrderedMap.pairs", "MarshalJSON")
}

func TestJSONAcceptsNumbersThatItStoresInAnotherForm(t *testing.T) {
	type row struct {
		Price decimal.Decimal
		Tax   pgtype.Numeric
		Paid  pgtype.Timestamptz
		Model gorm.Model
	}
	want := row{
		decimal.RequireFromString("19.900"), pgtype.Numeric{Int: big.NewInt(13), Exp: 2, Valid: true},
		pgtype.Timestamptz{Time: noon, Valid: true}, gorm.Model{ID: 7, CreatedAt: noon.Local()},
	}
	fromEveryTier(t, asJSON(want), func(got row) {
		if !got.Price.Equal(want.Price) || must(got.Tax.Int64Value()).Int64 != 1300 || got.Paid != want.Paid || !got.Model.CreatedAt.Equal(noon) {
			t.Errorf("got %+v", got)
		}
	})
}
