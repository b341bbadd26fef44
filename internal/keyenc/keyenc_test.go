package keyenc

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type tenantKey struct {
	Tenant string
	ID     int64
}

func mustNew[K comparable](t testing.TB, custom func(K) string) *Encoder[K] {
	t.Helper()
	e, err := New(custom)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func hasForm[K comparable](t *testing.T, k K, want string) {
	t.Helper()
	e := mustNew[K](t, nil)
	if got, err := e.Append([]byte("p:"), k); err != nil || string(got) != "p:"+want {
		t.Errorf("Append(%#v) = %q, %v; want %q", k, got, err, "p:"+want)
	}
}

// level has methods that give many values the same text.
type level int

func (level) String() string               { return "level" }
func (level) MarshalText() ([]byte, error) { return []byte("level"), nil }

// code has MarshalText on a pointer receiver, and fails for a negative number.
type code struct{ n int }

var errNegative = errors.New("negative")

func (c *code) MarshalText() ([]byte, error) {
	if c.n < 0 {
		return nil, errNegative
	}
	return []byte("c:" + strconv.Itoa(c.n)), nil
}

func TestTextForm(t *testing.T) {
	for _, s := range []string{"", "a b:{c}%\n", "\x00\xff", "商品"} {
		hasForm(t, s, s)
	}
	hasForm(t, int8(-128), "-128")
	hasForm(t, int16(-2), "-2")
	hasForm(t, int32(math.MaxInt32), "2147483647")
	hasForm(t, int64(math.MinInt64), "-9223372036854775808")
	hasForm(t, uint64(math.MaxUint64), "18446744073709551615")
	hasForm(t, level(3), "3")
	hasForm(t, code{7}, "c:7")
	hasForm(t, netip.MustParseAddr("::1"), "::1")
	hasForm(t, time.Unix(0, 0).UTC(), "1970-01-01T00:00:00Z")
	hasForm(t, tenantKey{"a:b%3A", 42}, "a%3Ab%253A:42")
	hasForm(t, struct{ S string }{":"}, "%3A")
	hasForm(t, struct{}{}, "")
	hasForm(t, struct {
		inner tenantKey
		_     int
		on    bool
		grid  [2]uint8
		code  code
	}{inner: tenantKey{"", 1}, on: true, grid: [2]uint8{2, 3}, code: code{4}}, ":1:true:2:3:c%3A4")
}

func TestPromotedMarshalTextDoesNotHideFields(t *testing.T) {
	type sibling struct {
		netip.Addr
		Port int
	}
	hasForm(t, sibling{netip.MustParseAddr("::1"), 80}, "%3A%3A1:80")
	hasForm(t, struct{ sibling }{sibling{netip.MustParseAddr("::1"), 80}}, "%3A%3A1:80")
	hasForm(t, struct{ level }{3}, "3")
	hasForm(t, struct{ netip.Addr }{netip.MustParseAddr("::1")}, "::1")
}

type (
	// day means a date, which depends on the zone.
	day struct{ time.Time }
	// stamp means an instant, in a form of its own.
	stamp struct{ at time.Time }
	// option has its JSON for its text, as generic wrappers do.
	option struct{ at time.Time }
)

func (o option) MarshalText() ([]byte, error) { return o.at.MarshalJSON() }

func (d day) MarshalText() ([]byte, error) { return d.AppendFormat(nil, time.DateOnly), nil }
func (s stamp) MarshalText() ([]byte, error) {
	return s.at.AppendFormat(nil, "2006-01-02T15:04:05.000Z07:00"), nil
}

func TestAnInstantHasOneTextInEveryZone(t *testing.T) {
	utc := time.Date(2030, 5, 1, 20, 0, 0, 0, time.UTC)
	for _, at := range []time.Time{utc, utc.In(time.FixedZone("JST", 9*3600))} {
		hasForm(t, at, "2030-05-01T20:00:00Z")
		hasForm(t, struct{ time.Time }{at}, "2030-05-01T20:00:00Z")
		hasForm(t, sql.NullTime{Time: at, Valid: true}, "2030-05-01T20:00:00Z")
		hasForm(t, option{at}, `"2030-05-01T20:00:00Z"`)
		hasForm(t, stamp{at}, "2030-05-01T20:00:00.000Z")
		hasForm(t, struct {
			ID int
			At time.Time
		}{7, at}, "7:2030-05-01T20%3A00%3A00Z")
		hasForm(t, day{at}, at.Format(time.DateOnly))
	}
}

func TestZeroHasOneText(t *testing.T) {
	type point struct {
		X float32
		Y [1]float64
		Z complex128
	}
	minus := math.Copysign(0, -1)
	e := mustNew(t, func(p point) string { return fmt.Sprint(p) })
	if got, err := e.Append(nil, point{float32(minus), [1]float64{minus}, complex(-1, minus)}); string(got) != "{0 [0] (-1+0i)}" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNullDiffersFromEveryValue(t *testing.T) {
	type named sql.NullInt64
	type coupon struct {
		UserID int
		Valid  bool
	}
	hasForm(t, named{42, true}, "42")
	hasForm(t, named{}, `\N0`)
	hasForm(t, sql.Null[string]{V: "a:b", Valid: true}, "a:b")
	hasForm(t, sql.NullString{Valid: true}, "")
	hasForm(t, sql.NullString{}, `\N`)
	hasForm(t, sql.NullString{String: `\N`, Valid: true}, `\\N`)
	hasForm(t, [2]sql.NullString{{String: ":", Valid: true}}, `%3A:\N`)
	hasForm(t, sql.Null[named]{V: named{1, true}}, "1:false")
	hasForm(t, coupon{42, true}, "42:true")
}

func TestCustomTextIsUsedAsItIs(t *testing.T) {
	e := mustNew(t, func(k float64) string { return "%:" + strconv.FormatFloat(k, 'f', 1, 64) })
	if got, err := e.Append(nil, 1.5); err != nil || string(got) != "%:1.5" {
		t.Errorf("got %q, %v", got, err)
	}
}

func refuses[K comparable](t *testing.T, custom func(K) string, phrase string) {
	t.Helper()
	if _, err := New(custom); err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want an error that says %q", err, phrase)
	}
}

func TestNewRefusesWhatItCannotDerive(t *testing.T) {
	type point struct{ At [2]float64 }
	type date time.Time
	refuses[point](t, nil, "point.At[] has type float64")
	refuses[point](t, nil, "Options.Key")
	refuses[struct{ P *netip.Addr }](t, nil, ".P has type *netip.Addr")
	refuses[struct{ *code }](t, nil, ".code has type")
	refuses[struct{ V any }](t, nil, ".V has type")
	refuses[date](t, nil, "has type keyenc.date")
	refuses[[MaxBytes + 1]byte](t, nil, "cannot fit")
	refuses(t, func(*int) string { return "" }, "*int")
	refuses(t, func(any) string { return "" }, "interface")
	refuses(t, func(chan int) string { return "" }, "chan int")
}

func fails[K comparable](t *testing.T, custom func(K) string, k K, want error) {
	t.Helper()
	e := mustNew(t, custom)
	if got, err := e.Append([]byte("p:"), k); string(got) != "p:" || !errors.Is(err, want) {
		t.Errorf("got %.20q, %v; want %v", got, err, want)
	}
}

func TestBadKeysAreErrors(t *testing.T) {
	longest := strings.Repeat("a", MaxBytes)
	hasForm(t, longest, longest)
	hasForm(t, tenantKey{longest[2:], 1}, longest[2:]+":1")
	fails(t, nil, longest+"a", errTooLong)
	fails(t, nil, tenantKey{longest[2:], 10}, errTooLong)
	fails(t, nil, tenantKey{strings.Repeat(":", 400), 1}, errTooLong)
	fails(t, func(int) string { return longest + "a" }, 1, errTooLong)
	fails(t, nil, code{-1}, errNegative)
	fails(t, func([2]float32) string { return "" }, [2]float32{1: float32(math.NaN())}, errNotEqual)
	for _, held := range []any{math.NaN(), []int{1}} {
		fails(t, func(struct{ V any }) string { return "" }, struct{ V any }{held}, errNotEqual)
	}
}

// A text that can be split back into its key cannot be the text of another.
func TestDistinctKeysNeverCollide(t *testing.T) {
	type key struct {
		a    string
		Rest [2]tenantKey
	}
	e := mustNew[key](t, nil)
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{":", "%", "%3A", "%25", "1", "\xff", "键"}), 0, 5),
		func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		want := key{a: text.Draw(t, "a")}
		for i := range want.Rest {
			want.Rest[i] = tenantKey{text.Draw(t, "tenant"), rapid.Int64().Draw(t, "id")}
		}
		encoded, err := e.Append(nil, want)
		parts := strings.Split(string(encoded), ":")
		if err != nil || len(parts) != 5 {
			t.Fatalf("got %q, %v", encoded, err)
		}
		var got key
		got.a, _ = url.PathUnescape(parts[0])
		for i := range got.Rest {
			got.Rest[i].Tenant, _ = url.PathUnescape(parts[1+2*i])
			got.Rest[i].ID, _ = strconv.ParseInt(parts[2+2*i], 10, 64)
		}
		if got != want {
			t.Fatalf("%q reads back as %+v, want %+v", encoded, got, want)
		}
	})
}

func TestCommonKeysAllocateNothing(t *testing.T) {
	ints, texts, structs := mustNew[int64](t, nil), mustNew[string](t, nil), mustNew[tenantKey](t, nil)
	n := testing.AllocsPerRun(100, func() {
		var buf [64]byte
		_, _ = ints.Append(buf[:0], 1234567)
		_, _ = texts.Append(buf[:0], "slug")
		_ = texts.Own("slug", "slug")
		_ = structs.Own(tenantKey{"acme", 7}, "acme:7")
		_, _ = structs.Append(buf[:0], tenantKey{"a:b", 1234567})
	})
	if n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

func benchmarkAppend[K comparable](k K) func(*testing.B) {
	return func(b *testing.B) {
		e := mustNew[K](b, nil)
		b.ReportAllocs()
		var buf [64]byte
		for b.Loop() {
			_, _ = e.Append(buf[:0], k)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	b.Run("int", benchmarkAppend(int64(1234567)))
	b.Run("string", benchmarkAppend("walnut-desk-lamp"))
	b.Run("struct", benchmarkAppend(tenantKey{"acme", 1234567}))
	b.Run("uuid", benchmarkAppend([16]byte{15: 1}))
}
