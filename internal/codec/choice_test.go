package codec

import (
	"database/sql"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/descriptorpb"
)

var (
	proposal = regexp.MustCompile(`(Keep|Omit): \[\]string\{(.*?)\},`)
	quoted   = regexp.MustCompile(`"(.*?)"`)
)

// pasted returns the codec that the line in New's error leads to, and that line.
func pasted[V any](t *testing.T, custom Custom[V], given Fields) (*Codec[V], Fields) {
	t.Helper()
	_, err := New(custom, "", given)
	if err == nil {
		t.Fatal("New accepted the type")
	}
	var fields Fields
	for _, option := range proposal.FindAllStringSubmatch(err.Error(), -1) {
		list := map[string]*[]string{"Keep": &fields.Keep, "Omit": &fields.Omit}[option[1]]
		for _, name := range quoted.FindAllStringSubmatch(option[2], -1) {
			*list = append(*list, name[1])
		}
	}
	c, again := New(custom, "", fields)
	if again != nil {
		t.Fatalf("%v\nled to\n%v", err, again)
	}
	return c, fields
}

func wantFields(t *testing.T, got Fields, keep, omit string) {
	t.Helper()
	if strings.Join(got.Keep, " ") != keep || strings.Join(got.Omit, " ") != omit {
		t.Errorf("got %+v, want Keep %+v and Omit %+v", got, keep, omit)
	}
}

type box[T any] struct{ content T }

func TestTheProposedLineKeepsDataAndOmitsTheRest(t *testing.T) {
	type state struct {
		count    int
		onChange func()
	}
	type team struct {
		DB  *sql.DB
		Key string
	}
	type member struct {
		Name    string
		Hash    []byte       `json:"-"`
		Deleted sql.NullTime `json:"-"`
		DB      *sql.DB
		Teams   []team
		log     *slog.Logger
		state   state
	}
	c, fields := pasted[member](t, nil, Fields{Omit: []string{"Key"}})
	wantFields(t, fields, "member.Deleted member.state state.count", "Key member.Hash DB member.log state.onChange")
	deleted := sql.NullTime{Time: noon, Valid: true}
	got, _ := stored(t, c, member{"ann", []byte("hash"), deleted, new(sql.DB), []team{{Key: "k"}}, slog.Default(), state{3, func() {}}})
	if want := (member{Name: "ann", Deleted: deleted, Teams: []team{{}}, state: state{count: 3}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestTheProposedLineTellsTypesOfOneNameApart(t *testing.T) {
	type key struct {
		Tenant string `json:"-"`
	}
	type boxes struct {
		A box[int]
		B box[chan int]
		C map[key]int
	}
	_, fields := pasted[boxes](t, nil, Fields{})
	wantFields(t, fields, "codec.box[int].content key.Tenant", "codec.box[chan int].content")
}

func TestANameMustMatchAndMustNotContradict(t *testing.T) {
	refused := func(fields Fields) error {
		_, err := New[account](nil, "", fields)
		return err
	}
	wantError(t, refused(Fields{Keep: []string{"Nickname"}, Omit: []string{"user.Name"}}), `Keep has "Nickname"`, `Omit has "user.Name"`, `did you mean "account.Name"`)
	wantError(t, refused(Fields{Keep: []string{"Name"}, Omit: []string{"account.Name"}}), "account.Name is in Keep, and also in Omit")
	wantError(t, refused(Fields{Keep: []string{"Token"}}), "account.Token is in Keep")
	_, err := New[*time.Location](nil, "", Fields{Omit: []string{"name"}})
	wantError(t, err, "matches no field")
}

func TestKeepAndOmitHaveTheShapesOfTheirTags(t *testing.T) {
	type plain struct {
		SKU, Note string
		stock     int //nolint:unused // here to be kept
	}
	type tagged struct {
		SKU   string
		stock int `levee:"keep"` //nolint:unused // likewise
	}
	c, err := New[plain](nil, "", Fields{Keep: []string{"stock"}, Omit: []string{"plain.Note"}})
	if err != nil || c.Shape() != shape[tagged](t, nil, "") {
		t.Errorf("the shapes differ, or %v", err)
	}
}

func TestOmitReachesIntoAMessage(t *testing.T) {
	type file = *descriptorpb.FileDescriptorProto
	c, err := New[file](nil, "", Fields{Omit: []string{"DescriptorProto.Name"}})
	if err != nil {
		t.Fatal(err)
	}
	loaded := &descriptorpb.FileDescriptorProto{Name: new("file"), MessageType: []*descriptorpb.DescriptorProto{{Name: new("hunter2")}}}
	got, p := stored(t, c, loaded)
	if got.GetName() != "file" || len(got.MessageType) != 1 || strings.Contains(p.Data, "hunter2") || loaded.MessageType[0].Name == nil {
		t.Errorf("got %v from %q", got, p.Data)
	}
	if c.Shape() == shape[file](t, nil, "") {
		t.Error("the shape is that of the whole message")
	}
}

func TestOmitReachesBehindAHiddenPointerUnderACustomCodec(t *testing.T) {
	var seen variant
	c, err := New(funcCodec[box[*variant]]{
		func(v box[*variant]) ([]byte, error) { seen = *v.content; return nil, nil },
		func([]byte) (box[*variant], error) { return box[*variant]{&variant{"b", 2}}, nil },
	}, "", Fields{Omit: []string{"SKU"}})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := stored(t, c, box[*variant]{&variant{"a", 1}}); seen != (variant{Stock: 1}) || *got.content != (variant{Stock: 2}) {
		t.Errorf("the codec saw %v, and the caller %v", seen, got.content)
	}
}

func TestLocksComeBackUnlocked(t *testing.T) {
	type guarded struct {
		sync.RWMutex
		mu     sync.Mutex
		shared *sync.Mutex
		None   *sync.RWMutex `json:"-"`
		N      int
	}
	held := &guarded{shared: new(sync.Mutex), N: 1}
	held.RLock()
	held.mu.Lock()
	held.shared.Lock()
	c := mustNew[*guarded](t, nil)
	decoded, _ := stored(t, c, held)
	for _, got := range []*guarded{cloneOf(c, decoded), cloneOf(c, decoded), decoded} {
		if !got.TryLock() || !got.mu.TryLock() || !got.shared.TryLock() || got.None != nil || got.N != 1 {
			t.Errorf("got %+v", got)
		}
	}
}
