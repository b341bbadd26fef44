package codec

import (
	"encoding/hex"
	"log/slog"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The bytes and shapes in this file are stored format 1. Running services have
// them in Redis: a change here needs a new format version.

func encodesAs[V any](t *testing.T, v V, want string) {
	t.Helper()
	c := mustNew[V](t, nil)
	got, p := stored(t, c, v)
	if text := hex.EncodeToString([]byte(p.Data)); text != strings.ReplaceAll(want, " ", "") {
		t.Errorf("%T encodes as %s, want %s", v, text, want)
	}
	if _, again := stored(t, c, got); again != p {
		t.Errorf("%#v came back as %#v", v, got)
	}
}

func TestWireFormatIsPinned(t *testing.T) {
	encodesAs(t, [2]bool{true, false}, "01 00")
	encodesAs(t, int8(-1), "ff")
	encodesAs(t, [3]int{0, -1, 300}, "00 01 d804")
	encodesAs(t, uint16(300), "ac02")
	encodesAs(t, float32(1), "0000803f")
	encodesAs(t, complex(1, -2), "000000000000f03f 00000000000000c0")
	encodesAs(t, variant{"ab", 1}, "02 6162 02")
	encodesAs(t, struct{}{}, "00")
	encodesAs(t, [0]int{}, "00")
	encodesAs(t, [][]byte{nil, {}, {0xff}}, "04 00 01 02ff")
	encodesAs(t, [2]*int{nil, new(1)}, "00 01 02")
	encodesAs(t, map[string]string{"a": "b"}, "02 0161 0162")
	encodesAs(t, map[int]bool{1: true}, "02 02 01")
	encodesAs(t, time.Unix(1, 2).UTC(), "02 02 00")
	encodesAs(t, time.Unix(1, 2).In(time.FixedZone("", 3600)), "02 02 02 a038 00")
	encodesAs(t, time.Unix(1, 2).In(time.FixedZone("CET", 3600)), "02 02 03 a038 03434554")
	encodesAs(t, time.Unix(1, 2).In(mustLoad(t, "Asia/Tokyo")), "02 02 04 a0fa03 034a5354 0a417369612f546f6b796f")
	encodesAs(t, [2]*time.Location{nil, time.UTC}, "00 02 80c8deef0b 00 00")
	encodesAs(t, new(sync.RWMutex), "01 00")
	encodesAs(t, []any{nil, true, "a", int64(-1)}, "05 00 0201 060161 2e01")
	encodesAs(t, slog.LevelWarn, "08 045741524e")
	encodesAs(t, [2]words{{}, {[]string{"a"}}}, "00 00  02 61 00")
	encodesAs(t, words{[]string{"a b"}}, "04 612062  01 02 03612062  00")
	encodesAs(t, *big.NewInt(-258), "03 0102")
	encodesAs(t, [2]netip.Addr{{}, netip.MustParseAddr("10.0.0.1")}, "00 05 0a000001")
	encodesAs(t, wrapperspb.Int64(5), "01 03 0805")
}

func TestCompressedPayloadIsASnappyBlock(t *testing.T) {
	block := "\x0b" + "\x04\x0aa" + "\x22\x01\x00" // length, two literal bytes, a copy of nine
	got, err := mustNew[string](t, nil).Decode(Payload{block, true}, noLimit)
	if err != nil || got != "aaaaaaaaaa" {
		t.Errorf("got %q, %v", got, err)
	}
}

func shape[V any](t *testing.T, custom Custom[V], version string) uint64 {
	t.Helper()
	c, err := New(custom, version, Fields{})
	if err != nil {
		t.Fatal(err)
	}
	return c.Shape()
}

func TestShapesArePinned(t *testing.T) {
	type numbers struct {
		Int  *big.Int
		Rat  big.Rat
		Addr netip.Addr
		ID   [16]byte
	}
	got := []uint64{
		shape[product](t, nil, ""), shape[tree](t, nil, "v2"), shape[numbers](t, nil, ""),
		shape(t, JSON[product](), ""), shape[*structpb.Struct](t, nil, ""), shape[words](t, nil, ""),
	}
	want := []uint64{0x4b77f3bb20802ee2, 0xe9a500769c6e97dd, 0x27436b58d9944506, 0xb7120040514bfbaa, 0xd434529e206e4910, 0xded7b98d7caf0e13}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#x, want %#x", got, want)
	}
}

func TestShapeChangesWithWhatIsStored(t *testing.T) {
	type tagged = struct {
		A int `json:"a"`
		B int
	}
	type pair = struct{ A, B int }
	seen := map[uint64]int{}
	for i, s := range []uint64{
		shape[pair](t, nil, ""),
		shape[pair](t, nil, "2"),
		shape[*pair](t, nil, ""),
		shape[[]pair](t, nil, ""),
		shape[[1]pair](t, nil, ""),
		shape[struct{ B, A int }](t, nil, ""),
		shape[struct{ A, C int }](t, nil, ""),
		shape[struct{ A, B int64 }](t, nil, ""),
		shape[struct{ A, B, C int }](t, nil, ""),
		shape[optional[int]](t, nil, ""),
		shape[optional[string]](t, nil, ""),
		shape[*wrapperspb.Int64Value](t, nil, ""),
		shape[*wrapperspb.UInt64Value](t, nil, ""),
		shape(t, JSON[pair](), ""),
		shape(t, JSON[tagged](), ""),
		shape(t, funcCodec[pair]{}, ""),
	} {
		if j, ok := seen[s]; ok {
			t.Errorf("shapes %d and %d are equal", j, i)
		}
		seen[s] = i
	}
}

func TestShapeIgnoresWhatIsNotStored(t *testing.T) {
	type count int
	type renamed struct {
		SKU   string `db:"sku"`
		Stock count
		Cache []int `levee:"-"`
	}
	if shape[variant](t, nil, "") != shape[renamed](t, nil, "") {
		t.Error("type names, foreign tags or dropped fields changed the shape")
	}
}
