package codec

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
)

// survives checks that v is deeply equal after storing, cloning and normalizing.
func survives[V any](t *testing.T, values ...V) {
	t.Helper()
	c := mustNew[V](t, nil)
	for _, want := range values {
		decoded, _ := stored(t, c, want)
		normal, err := c.Normalize(want)
		if err != nil {
			t.Fatal(err)
		}
		for way, got := range map[string]V{"Decode": decoded, "Clone": cloneOf(c, decoded), "Normalize": normal} {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s of %T gave %#v, want %#v", way, want, got, want)
			}
		}
	}
}

var noon = time.Date(2025, 6, 1, 12, 0, 0, 999_999_999, time.UTC)

func TestBasicTypesComeBackEqual(t *testing.T) {
	survives(t, sampleProduct(), product{})
	survives(t, "", "缓存击穿", "\xff\xfe\x00", strings.Repeat("long ", 5000))
	survives(t, math.MinInt, 0, math.MaxInt)
	survives[uint64](t, math.MaxUint64)
	survives(t, complex(1.5, math.Inf(-1)))
	survives(t, []byte(nil), []byte{}, []byte{0, 255})
	survives(t, [][]int{nil, {}, {1}})
	survives(t, map[string]string(nil), map[string]string{}, map[string]string{"": ""})
	survives(t, map[variant][]int{{"a", 1}: nil, {"a", 2}: {}, {}: {3}})
	survives(t, map[[2]int8]struct{}{{1, -1}: {}})
	survives(t, make([]struct{}, 3))
	survives(t, make([][0]*int, 3))
	survives(t, struct{}{})
	survives(t, nil, new(*int), new(new(0)))
	survives(t, tree{Next: &tree{Children: []tree{{Name: "leaf"}}}, ByName: map[string]*tree{"none": nil, "one": {}}})
}

func TestFloatsKeepEveryBit(t *testing.T) {
	c := mustNew[float64](t, nil)
	for _, bits := range []uint64{math.Float64bits(math.NaN()), 0x7ff0_0000_0000_0001, 1 << 63} {
		if got, _ := stored(t, c, math.Float64frombits(bits)); math.Float64bits(got) != bits {
			t.Errorf("got %#x, want %#x", math.Float64bits(got), bits)
		}
	}
}

func TestLibraryTypesComeBackEqual(t *testing.T) {
	huge, _ := new(big.Int).SetString("-123456789012345678901234567890123456789", 10)
	survives(t, uuid.Nil, uuid.New())
	survives(t, nil, huge, big.NewInt(0), big.NewInt(1))
	survives(t, *huge)
	survives(t, big.NewRat(-1, 3))
	survives(t, big.NewFloat(0.1))
	survives(t, netip.Addr{}, netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("::ffff:10.0.0.1"), netip.MustParseAddr("fe80::1%eth0"))
	survives(t, netip.Prefix{}, netip.MustParsePrefix("10.0.0.0/8"))
	survives(t, net.IP{10, 0, 0, 1}, net.IPv4(10, 0, 0, 1))
	survives(t, &url.URL{Scheme: "https", User: url.User("ann"), Host: "example.com", Path: "/a"})
	survives(t, json.RawMessage(nil), json.RawMessage(`{ "a" : 1 }`))
	survives(t, sql.NullString{String: "left over"}, sql.NullString{Valid: true})
	survives(t, sql.NullTime{}, sql.NullTime{Time: noon, Valid: true})
	survives(t, sql.Null[*big.Int]{V: huge, Valid: true})
}

func TestTimesKeepInstantOffsetAndAbbreviation(t *testing.T) {
	c := mustNew[time.Time](t, nil)
	for _, want := range []time.Time{
		{}, time.Now(), noon.AddDate(20_000, 0, 0), noon.AddDate(-5000, 0, 0),
		noon.In(time.FixedZone("CST", 8*3600)), noon.In(time.FixedZone("", -3599)),
		noon.In(time.FixedZone(strings.Repeat("z", 100), 60)),
	} {
		const layout = "2006-01-02 15:04:05.999999999 -07:00:00 MST"
		if got, _ := stored(t, c, want); got.Format(layout) != want.Format(layout) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	survives(t, time.Time{}, noon, noon.Local())
}

func TestLocalTimeOfAnotherZoneKeepsItsOffset(t *testing.T) {
	written := encoder{maxBytes: noLimit}
	written.int(noon.Unix())
	written.uint(0)
	written.uint(zoneLocal)
	written.int(1234)
	written.string("FAR")
	got, err := mustNew[time.Time](t, nil).Decode(Payload{Data: string(written.buf)}, noLimit)
	if name, offset := got.Zone(); err != nil || name != "FAR" || offset != 1234 {
		t.Errorf("got %v, %v", got, err)
	}
}

// secret has marshalers that must not be used: its content is plain data.
type secret string

func (secret) MarshalText() ([]byte, error) { return []byte("***"), nil }
func (*secret) UnmarshalText([]byte) error  { return nil }

// words marshals itself on pointer receivers.
type words struct{ list []string }

func (w *words) MarshalBinary() ([]byte, error) { return []byte(strings.Join(w.list, " ")), nil }
func (w *words) UnmarshalBinary(data []byte) error {
	w.list = strings.Split(string(data), " ")
	return nil
}

// optional is stored through its JSON methods, and has a hidden pointer.
type optional[T any] struct{ value *T }

func (o optional[T]) MarshalJSON() ([]byte, error)     { return json.Marshal(o.value) }
func (o *optional[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &o.value) }

func TestMarshalersAreUsedOnlyWhereFieldsCannotBe(t *testing.T) {
	type date time.Time
	type base struct{ ID int }
	type embedding struct {
		time.Time
		*base
		Note string
	}
	type embeddingWords struct {
		words
		Note string
	}
	survives(t, date(noon))
	survives(t, embedding{noon, &base{1}, "kept"}, embedding{})
	survives(t, embeddingWords{words{[]string{"a"}}, "kept"})
	survives(t, secret("hunter2"))
	survives(t, words{}, words{[]string{"a", "b"}})
	survives(t, map[string]words{"k": {[]string{"a"}}})
	survives(t, optional[int]{}, optional[int]{new(0)})
}

type account struct {
	Name    string
	Hash    string      `json:"-" levee:"keep"`
	Token   string      `levee:"-"`
	mu      *sync.Mutex `levee:"-"`
	visits  int         `levee:"keep"`
	Friends []account
}

func TestTagsKeepAndDropFields(t *testing.T) {
	got, p := stored(t, mustNew[account](t, nil), account{"ann", "hash", "token", new(sync.Mutex), 3, []account{{Token: "token"}}})
	if want := (account{Name: "ann", Hash: "hash", visits: 3, Friends: []account{{}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if strings.Contains(p.Data, "token") {
		t.Errorf("payload %q holds a dropped field", p.Data)
	}
}

func refusal[V any]() error {
	_, err := New[V](nil, "", Fields{})
	return err
}

// apiView has JSON methods beside an exported field.
type apiView struct {
	Name string
	note string
}

func (v apiView) MarshalJSON() ([]byte, error) { return json.Marshal(v.Name + v.note) }
func (v *apiView) UnmarshalJSON([]byte) error  { return nil }

func TestNewRefusesWhatItCannotCarry(t *testing.T) {
	type line struct{ Meta map[string]error }
	type order struct{ Lines []*line }
	type stamped struct {
		time.Time
		note string //nolint:unused // here to be refused
	}
	type user struct {
		Password string `json:"-"`
	}
	type typo struct {
		N int `levee:"skip"`
	}
	wantError(t, refusal[*order](), "order.Lines[].Meta[]", `levee:"-"`, "Options.Codec")
	wantError(t, refusal[fmt.Stringer](), "fmt.Stringer", "Options.Codec")
	wantError(t, refusal[struct{ C chan int }](), "V.C", "chan int")
	wantError(t, refusal[struct{ F func() }](), "V.F", "func()")
	wantError(t, refusal[map[*int]int](), "keys of type *int")
	wantError(t, refusal[stamped](), "stamped.note", "embedded")
	wantError(t, refusal[apiView](), "apiView.note")
	wantError(t, refusal[user](), "user.Password", `levee:"keep"`, `levee:"-"`)
	wantError(t, refusal[typo](), "typo.N", "skip")
}

func TestFlatMeansAssignmentCopies(t *testing.T) {
	type flat struct {
		S    [2]string
		At   time.Time
		Addr netip.Prefix
		ID   uuid.UUID
		Conn *sql.DB `levee:"-"`
	}
	if !mustNew[flat](t, nil).Flat() {
		t.Error("a struct of immutable parts is not flat")
	}
	if mustNew[big.Int](t, nil).Flat() || mustNew[*int](t, nil).Flat() || mustNew[words](t, nil).Flat() {
		t.Error("a type with references is flat")
	}
}

func TestNilAndBlank(t *testing.T) {
	pointers, slices := mustNew[*product](t, nil), mustNew[[]int](t, nil)
	if !pointers.IsNil(nil) || pointers.IsNil(&product{}) || slices.IsNil(nil) {
		t.Error("IsNil is true for something other than a nil pointer")
	}
	if !reflect.DeepEqual(pointers.Blank(), &product{}) || slices.Blank() != nil {
		t.Error("Blank is neither zero nor points to zero")
	}
}
