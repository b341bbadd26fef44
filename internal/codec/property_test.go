package codec

import (
	"log/slog"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"
)

// record has what gob loses: unexported fields, pointers to zero and empty lists.
type record struct {
	Count  *int
	Labels []string
	hidden map[string]float64
}

type document struct{ Body any }

// drawnCommonTypes stops short of big.Rat, whose fields fill would make invalid.
const drawnCommonTypes = 80

// drawType makes up a type that the default codec has to accept.
func drawType(t *rapid.T, depth int) reflect.Type {
	leaves := []any{
		false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		float32(0), 0.0, complex64(0), struct{}{}, time.Time{}, big.Int{}, slog.Level(0),
		viaGob[record]{}, masked[record]{}, viaGob[[]masked[string]]{}, optional[map[string]*int8]{}, words{}, url.URL{}, document{},
	}
	leaf := func(from []any) reflect.Type { return reflect.TypeOf(rapid.SampledFrom(from).Draw(t, "leaf")) }
	if depth == 0 {
		return leaf(leaves)
	}
	inner := func() reflect.Type { return drawType(t, rapid.IntRange(0, depth-1).Draw(t, "depth")) }
	switch rapid.IntRange(0, 4).Draw(t, "kind") {
	case 0:
		return reflect.PointerTo(inner())
	case 1:
		return reflect.SliceOf(inner())
	case 2:
		return reflect.ArrayOf(rapid.IntRange(0, 3).Draw(t, "length"), inner())
	case 3:
		return reflect.MapOf(leaf([]any{"", 0, uint8(0), variant{}, struct{}{}}), inner())
	default:
		return reflect.StructOf([]reflect.StructField{{Name: "A", Type: inner()}, {Name: "B", Type: inner()}, {Name: "kept", PkgPath: "codec", Type: inner()}})
	}
}

func fill(t *rapid.T, v reflect.Value) {
	n := rapid.Int64().Draw(t, "n")
	length := int(uint64(n) % 4)
	switch kind := v.Kind(); {
	case v.Type() == timeType:
		v.Set(reflect.ValueOf(time.Unix(n>>8, n&0xffffff).UTC()))
	case v.Type() == bigIntType:
		if n != 0 {
			v.Addr().Interface().(*big.Int).Lsh(big.NewInt(n), uint(n&127))
		}
	case kind == reflect.Interface:
		if n > 0 {
			held := reflect.New(rapid.SampledFrom(commonTypes().plans[:drawnCommonTypes]).Draw(t, "held").typ).Elem()
			if !strings.Contains(held.Type().String(), "interface") || n%4 == 0 {
				fill(t, held)
			}
			v.Set(held)
		}
	case kind == reflect.Bool:
		v.SetBool(n&1 == 1)
	case kind == reflect.String:
		v.SetString(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
	case v.CanInt():
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.CanFloat():
		v.SetFloat(float64(n) / 3)
	case v.CanComplex():
		v.SetComplex(complex(float64(n), 0.5))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(t, settable(v.Field(i)))
		}
	case kind != reflect.Array && n < 0: // stays nil
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range length {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key)
			fill(t, elem)
			v.SetMapIndex(key, elem)
		}
	default:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), length, length))
		}
		for i := range v.Len() {
			fill(t, v.Index(i))
		}
	}
}

func settable(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

func wipeCopy(v reflect.Value) {
	shallow := reflect.New(v.Type()).Elem()
	shallow.Set(v)
	wipe(shallow)
}

// wipe zeroes v and everything that it refers to.
func wipe(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.Type() == timeType:
	case v.Type() == bigIntType:
		clear(v.Addr().Interface().(*big.Int).Bits())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			wipe(settable(v.Field(i)))
		}
	case kind == reflect.Pointer && !v.IsNil():
		wipe(v.Elem())
	case kind == reflect.Interface && !v.IsNil():
		wipeCopy(v.Elem())
	case kind == reflect.Slice, kind == reflect.Array:
		for i := range v.Len() {
			wipe(v.Index(i))
		}
	case kind == reflect.Map:
		for _, elem := range v.Seq2() {
			wipeCopy(elem)
		}
		v.Clear()
	}
	v.SetZero()
}

func TestAnyValueOfAnyTypeRoundTripsAndClones(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ := drawType(t, 4)
		p := newPlan(typ, &choice{Fields: Fields{Keep: []string{"kept"}}})
		prepareDefault(p)
		own, err := checkDefault(p, Fields{})
		if err != nil {
			t.Fatal(err)
		}
		want, decoded, clone := reflect.New(typ), reflect.New(typ), reflect.New(typ)
		fill(t, want.Elem())

		raw, err := (&encoder{own: own}).run(p, want.UnsafePointer(), noLimit)
		if err == nil {
			err = (&decoder{own: own}).run(p, decoded.UnsafePointer(), string(raw))
		}
		if err != nil {
			t.Fatal(err)
		}
		clone.Elem().Set(decoded.Elem())
		if !detach(p, clone.UnsafePointer()) {
			if !slices.ContainsFunc(p.family(), (*plan).isOpaque) {
				t.Fatal("plain data was not copied in memory")
			}
			detachGraph(p, clone.UnsafePointer())
		}
		if !reflect.DeepEqual(clone.Interface(), want.Interface()) {
			t.Fatalf("the clone is %#v, want %#v", clone, want)
		}
		wipe(clone.Elem())
		if !reflect.DeepEqual(decoded.Interface(), want.Interface()) {
			t.Fatalf("decoded %#v, want %#v", decoded, want)
		}
	})
}

func TestAnyTimeKeepsInstantAndOffset(t *testing.T) {
	c := mustNew[time.Time](t, nil)
	rapid.Check(t, func(t *rapid.T) {
		zone := time.FixedZone("", rapid.IntRange(-20, 20).Draw(t, "offset")*1799)
		want := time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "s"), rapid.Int64Range(0, 1e9).Draw(t, "ns")).In(zone)
		if got, _ := stored(t, c, want); !got.Equal(want) || got.String() != want.String() {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// everything has a field for each path through the decoder.
type everything struct {
	Product product
	Tree    *tree
	Bytes   []byte
	Small   [2]int16
	Empty   []struct{}
	Complex complex64
	Keys    map[variant]**uint32
	Int     *big.Int
	Addr    netip.Addr
	Words   []words
	Message *structpb.Value
	Held    any
	Level   slog.Level
	Zone    *time.Location
	Lock    *sync.Mutex
}

func FuzzDecode(f *testing.F) {
	c := mustNew[everything](f, nil)
	for _, seed := range []everything{
		{},
		{Bytes: make([]byte, 2*compressFrom)},
		{
			Product: sampleProduct(), Tree: &tree{Children: []tree{{}}, ByName: map[string]*tree{"a": {}}},
			Empty: make([]struct{}, 2), Keys: map[variant]**uint32{{"a", 1}: new(new(uint32(1)))},
			Int: big.NewInt(-199), Addr: netip.IPv6Loopback(), Words: []words{{[]string{"a"}}, {[]string{"a b"}}},
			Message: structpb.NewStringValue("a"), Held: map[string]any{"a": []any{1.5, variant{}, noon}},
			Level: slog.LevelWarn, Zone: mustLoad(f, "America/New_York"), Lock: new(sync.Mutex),
		},
	} {
		_, p := stored(f, c, seed)
		f.Add(p.Data, p.Compressed)
	}
	f.Fuzz(func(t *testing.T, data string, compressed bool) {
		p := Payload{data, compressed}
		before := heapAllocs()
		v, err := c.Decode(p, 1<<20)
		if used := heapAllocs() - before; used > 4<<20+2048*uint64(len(data)) {
			t.Fatalf("%d bytes allocated for %d of input", used, len(data))
		}
		if err != nil {
			if strings.Contains(err.Error(), "panic") {
				t.Fatal(err)
			}
			return
		}
		c.Size(v, p)
		if _, err := c.Normalize(cloneOf(c, v)); err != nil {
			t.Fatalf("a decoded value does not encode: %v", err)
		}
	})
}

// heapAllocs is coarser than runtime.ReadMemStats, but does not stop the world.
func heapAllocs() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
