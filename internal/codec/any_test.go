package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"
)

func TestAnyKeepsTypeAndValue(t *testing.T) {
	survives[any](t, nil, true, "\xff", 1.5, float32(1.5), 3, int8(3), uint64(math.MaxUint64), int64(4244637855813302974),
		json.Number("1.10"), json.RawMessage(" 1"), []byte{}, []byte(nil), [16]byte{1}, big.NewInt(-5), (*string)(nil), new("a"),
		noon, noon.In(mustLoad(t, "Europe/Berlin")), time.Minute, []string{"a"}, map[string][]string{"a": nil},
		[]any{}, []any(nil), []map[string]any{{"a": []any{nil, map[string]any{}}}})
	for _, p := range commonTypes().plans {
		survives(t, reflect.Zero(p.typ).Interface())
	}
}

func TestTheTagsOfCommonTypesArePinned(t *testing.T) {
	var names strings.Builder
	for _, p := range commonTypes().plans {
		fmt.Fprintln(&names, p.typ)
	}
	if got := xxh3.HashString(names.String()); got != 0x516af82cf12f7272 {
		t.Errorf("got %#x for\n%s", got, &names)
	}
}

func TestAnyMayHoldATypeThatVHasElsewhere(t *testing.T) {
	type object map[string]any
	type page struct {
		Body object
		Best variant
	}
	survives(t, page{Body: object{"nested": object{"first": variant{"a", 1}}}})
}

func TestAnyThatHoldsAnotherTypeNamesThePathAndTheType(t *testing.T) {
	type event struct{ Meta map[string]any }
	err := encodeError(t, nil, []event{{}, {map[string]any{"items": []any{1, variant{}}}}})
	wantError(t, err, `V[1].Meta["items"][1]`, "codec.variant", `Omit: []string{"event.Meta"}`)
	wantError(t, encodeError[any](t, nil, io.EOF), "*errors.errorString")
}

func TestNestingInAnyIsBounded(t *testing.T) {
	self := map[string]any{}
	self["self"] = self
	cyclicError(t, nil, self)
	if err := encodeError(t, nil, self); len(err.Error()) > 500 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}

	c := mustNew[document](t, nil)
	var deep document
	for range maxDepth {
		deep = document{deep}
	}
	_, p := stored(t, c, deep)
	raw, _ := unpack(p, noLimit)
	_, decodeErr := c.Decode(Payload{Data: raw[:len(raw)-1] + raw}, noLimit)
	if encodeErr := encodeError(t, nil, document{deep}); !errors.Is(encodeErr, errTooDeep) || !errors.Is(decodeErr, errTooDeep) {
		t.Errorf("got %.200v and %.200v", encodeErr, decodeErr)
	}

	list := string(rune(commonTypes().tags[reflect.TypeFor[[]any]()]))
	rejects[any](t, Payload{Data: strings.Repeat(list+"\x02", 100_000) + "\x00"})
	rejects[any](t, Payload{Data: strings.Repeat(list+"\xff\x0f", 5000)})
	rejects[any](t, Payload{Data: "\xff\x7f"})
	rejects[any](t, Payload{Data: "\x01\x01?\x00"})
	rejects[masked[error]](t, Payload{Data: "\x00\x01\x02\x01\x00"})
}

func TestAnyIsClonedInMemory(t *testing.T) {
	build := func() map[string]any {
		return map[string]any{"list": []any{[]byte{1}, new("a")}, "at": noon, "n": big.NewInt(1)}
	}
	c := mustNew[map[string]any](t, nil)
	original := build()
	clone := reflect.ValueOf(new(original))
	if !detach(c.plan, clone.UnsafePointer()) || !reflect.DeepEqual(clone.Elem().Interface(), build()) {
		t.Fatalf("got %v", clone.Elem())
	}
	if wipe(clone.Elem()); !reflect.DeepEqual(original, build()) {
		t.Errorf("changing the clone changed the original: %v", original)
	}
}

func TestAnyMayHoldCollectionsOfCollections(t *testing.T) {
	survives[any](t, [][]float64{{1, 2}, nil, {}}, map[int]string{1: "a"}, []map[string]string{{"a": "b"}},
		map[string]map[string]int{"a": {"b": 1}}, map[int64]any{1: [][]any{{nil, 2}}}, []*time.Time{nil, &noon})

	type login struct{ Name, Token string }
	type page struct {
		Owner login
		Extra any
	}
	c, err := New[page](nil, "", Fields{Omit: []string{"login.Token"}})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := stored(t, c, page{Extra: []*login{{"ann", "hunter2"}}})
	if cloneOf(c, got).Extra.([]*login)[0].Name = "changed"; !reflect.DeepEqual(got.Extra, []*login{{Name: "ann"}}) {
		t.Errorf("got %+v", got.Extra)
	}

	wantError(t, encodeError[any](t, nil, [][]variant{}), "[][]codec.variant")
	for _, name := range []string{"interface {}", "map[interface {}]int", "map[[]uint8]int", "map[int", "[]", strings.Repeat("*", 100) + "int"} {
		rejects[any](t, Payload{Data: "\x01" + string(rune(len(name))) + name + "\x00"})
	}
}
