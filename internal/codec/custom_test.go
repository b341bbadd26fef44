package codec

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func TestCustomCodecGivesItsDecodedForm(t *testing.T) {
	got, err := mustNew(t, JSON[map[string]any]()).Normalize(map[string]any{"n": int64(1)})
	if err != nil || got["n"] != 1.0 {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestDroppedFieldsAreHiddenFromACustomCodec(t *testing.T) {
	type session struct {
		Token string `levee:"-"`
	}
	type user struct{ Sessions map[string]*session }
	build := func() user { return user{map[string]*session{"web": {"token"}}} }
	c := mustNew(t, JSON[user]())

	loaded := build()
	if _, p := stored(t, c, loaded); strings.Contains(p.Data, "token") {
		t.Errorf("payload %s holds a dropped field", p.Data)
	}
	if !reflect.DeepEqual(loaded, build()) {
		t.Error("Encode changed the loader's value")
	}
	got, err := c.Decode(Payload{Data: `{"Sessions":{"web":{"Token":"token"}}}`}, noLimit)
	if err != nil || got.Sessions["web"].Token != "" {
		t.Errorf("got %+v, %v", got.Sessions["web"], err)
	}
}

func TestJSONRefusesAFieldThatItCannotKeep(t *testing.T) {
	_, err := New(JSON[account](), "", Fields{})
	wantError(t, err, "account.Hash", "default codec")
}

func TestCustomCodecMayWriteToItsInput(t *testing.T) {
	c := mustNew(t, funcCodec[[]byte]{
		func(v []byte) ([]byte, error) { return v, nil },
		func(data []byte) ([]byte, error) { data[0]++; return data, nil },
	})
	if _, p := stored(t, c, []byte("a")); p.Data != "a" {
		t.Errorf("the payload became %q", p.Data)
	}
}

var errBroken = errors.New("broken")

// faulty fails or panics in its marshalers.
type faulty struct{ panics bool }

func (f faulty) MarshalText() ([]byte, error) {
	if f.panics {
		panic("boom")
	}
	return nil, nil
}
func (f *faulty) UnmarshalText([]byte) error { return errBroken }

func TestFailuresOfUserCodeAreErrors(t *testing.T) {
	builtIn := mustNew[faulty](t, nil)
	_, err := builtIn.Encode(faulty{panics: true}, noLimit)
	wantError(t, err, "encode codec.faulty", "boom")
	if _, err := builtIn.Decode(Payload{Data: "\x01\x00"}, noLimit); !errors.Is(err, errBroken) {
		t.Errorf("got %v, want the marshaler's error", err)
	}

	custom := mustNew(t, funcCodec[int]{
		func(int) ([]byte, error) { return nil, errBroken },
		func([]byte) (int, error) { panic("boom") },
	})
	if _, err := custom.Encode(1, noLimit); !errors.Is(err, errBroken) {
		t.Errorf("got %v, want the codec's error", err)
	}
	_, err = custom.Decode(Payload{}, noLimit)
	wantError(t, err, "decode int", "boom")
}

func TestProtobufMessagesAreDetected(t *testing.T) {
	want := protodesc.ToFileDescriptorProto(structpb.File_google_protobuf_struct_proto)
	want.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1})
	c := mustNew[*descriptorpb.FileDescriptorProto](t, nil)
	decoded, _ := stored(t, c, want)
	clone := cloneOf(c, decoded)
	if !proto.Equal(clone, want) {
		t.Fatalf("got %v", clone)
	}
	*clone.MessageType[0].Name = "changed"
	if !proto.Equal(decoded, want) {
		t.Error("changing the clone changed the original")
	}
}

func TestProtobufMessagesWorkInsideOtherTypes(t *testing.T) {
	type page struct {
		Items []*structpb.Value
		Total wrapperspb.Int64Value
	}
	c := mustNew[*page](t, nil)
	decoded, _ := stored(t, c, &page{[]*structpb.Value{structpb.NewStringValue("a"), nil, {}}, wrapperspb.Int64Value{Value: 3}})
	got := cloneOf(c, decoded)
	if got.Items[0].GetStringValue() != "a" || got.Items[0] == decoded.Items[0] || got.Items[1] != nil || got.Items[2] == nil || got.Total.Value != 3 {
		t.Errorf("got %v", got)
	}
}

func TestProtobufThatCannotBeStoredIsAnError(t *testing.T) {
	_, err := mustNew[*wrapperspb.StringValue](t, nil).Encode(wrapperspb.String("\xff"), noLimit)
	wantError(t, err, "UTF-8")
	wantError(t, refusal[*dynamicpb.Message](), "Options.Codec")
}
