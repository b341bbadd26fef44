package codec

import (
	"encoding/json"
	"io"
	"math"
	"math/big"
	"net"
	"reflect"
	"regexp"
	"sync"
	"testing"
	"time"
)

// stamp embeds a marshaler, and has its own that covers both fields.
type stamp struct {
	time.Time
	Note string
}

func (s stamp) MarshalJSON() ([]byte, error) { return json.Marshal([]any{s.Time, s.Note}) }
func (s *stamp) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&s.Time, &s.Note})
}

func TestJSONRefusesWhatItLeavesOutUntilThatIsOmitted(t *testing.T) {
	type date time.Time
	type visit struct {
		time.Time
		Page string
	}
	type left struct{ ID, Name string }
	type right struct{ ID string }
	type extra struct{ Note string }
	type user struct {
		sync.Mutex
		left
		right
		*extra
		Name     string
		Password string `json:"-"`
		Visits   []visit
		Born     date
		Zone     *time.Location
		Err      error
		Stamp    stamp
		balance  int
	}
	c, fields := pasted(t, JSON[*user](), Fields{})
	wantFields(t, fields, "", "user.extra user.Password user.balance ID left.Name visit.Page user.Born user.Zone user.Err")
	got, _ := stored(t, c, &user{
		left: left{"l", "l"}, right: right{"r"}, extra: &extra{}, Name: "ann", Password: "hunter2", Visits: []visit{{noon, "/"}},
		Born: date(noon), Zone: time.UTC, Err: io.EOF, Stamp: stamp{noon, "kept"}, balance: 1,
	})
	if want := (&user{Name: "ann", Visits: []visit{{Time: noon}}, Stamp: stamp{noon, "kept"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}

	_, err := New(JSON[box[int]](), "", Fields{Keep: []string{"content"}})
	wantError(t, err, "box.content", "default codec")
	_, err = New(JSON[struct{ F func() }](), "", Fields{Omit: []string{"F"}})
	wantError(t, err, "V.F", "rejects")
}

func TestJSONKeepsTheDigitsOfBigIntegers(t *testing.T) {
	type event struct {
		Count json.Number
		Meta  map[string]any
	}
	build := func(small any) event {
		return event{"4244637855813302974", map[string]any{
			"id": int64(4244637855813302974), "round": int64(4244637855813303000), "small": small, "float": float64(1 << 60),
			"list": []any{uint64(math.MaxUint64), int64(math.MinInt64), json.Number("123456789012345678901234567890"), 0.1, float64(1 << 53)},
		}}
	}
	loaded := build(3)
	if got, _ := stored(t, mustNew(t, JSON[event]()), loaded); !reflect.DeepEqual(got, build(3.0)) || !reflect.DeepEqual(loaded, build(3)) {
		t.Errorf("got %#v, and the loader has %#v", got, loaded)
	}
}

// maskedText is a secret that takes its mask for its value.
type maskedText string

func (maskedText) MarshalText() ([]byte, error) { return []byte("<secret>"), nil }

// byID drops its password, and its Equal would not notice.
type byID struct {
	ID       int
	Password string
}

func (b byID) Equal(other byID) bool        { return b.ID == other.ID }
func (b byID) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]int{"ID": b.ID}) }

func TestAValueThatJSONWouldChangeNamesTheField(t *testing.T) {
	type row struct {
		Keys  []maskedText
		User  byID
		Name  string
		At    time.Time
		Ratio []float64
		Held  any
	}
	for path, v := range map[string]row{
		"row.Keys[0]":       {Keys: []maskedText{"hunter2"}},
		"row.User.Password": {User: byID{1, "hunter2"}},
		"row.Name":          {Name: "\xff"},
		"row.At":            {At: noon.In(mustLoad(t, "America/New_York"))},
		"row.Ratio":         {Ratio: []float64{math.NaN()}},
		"row.Held.content":  {Held: box[int]{1}},
		`row.Held["n"]`:     {Held: map[string]any{"n": json.Number("0.12345678901234567890123")}},
	} {
		wantError(t, encodeError(t, JSON[row](), v), path+":", "Omit", "Options.Codec")
	}
}

func TestJSONAcceptsAnotherFormOfTheSameValue(t *testing.T) {
	type row struct {
		Empty     []int   `json:",omitempty"`
		Zero      float64 `json:",omitempty"`
		Raw, None json.RawMessage
		Number    json.Number
		IP        net.IP
		Times     []time.Time
		ByTime    map[time.Time]int
		Rat       *big.Rat
		Pattern   *regexp.Regexp
		Held      []any
	}
	got, _ := stored(t, mustNew(t, JSON[row]()), row{
		Empty: []int{}, Zero: math.Copysign(0, -1), Raw: json.RawMessage(`{ "a": "<" }`), IP: net.IP{10, 0, 0, 1},
		Times:  []time.Time{time.Now(), noon.In(time.FixedZone("CET", 3600)), noon.In(mustLoad(t, "Asia/Shanghai"))},
		ByTime: map[time.Time]int{time.Now(): 1}, Rat: new(big.Rat), Pattern: regexp.MustCompile("a+"),
		Held: []any{3, float32(0.1), json.Number("1.10"), []string{"a"}, []byte{1}, noon, variant{"a", 1}, (*int)(nil), []map[string]any{{"n": 1}}},
	})
	if !got.IP.Equal(net.IP{10, 0, 0, 1}) || !got.Times[2].Equal(noon) || got.Held[0] != 3.0 {
		t.Errorf("got %+v", got)
	}
}
