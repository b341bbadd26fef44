package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoimpl"
)

// methods is one convention by which a type marshals itself. Its functions
// take a pointer to the value, so that either kind of receiver is found.
type methods struct {
	name      string
	out, in   reflect.Type
	marshal   func(ptr any) ([]byte, error)
	unmarshal func(ptr any, data []byte) error
}

func convention[Out, In any](name string, out func(Out) ([]byte, error), in func(In, []byte) error) *methods {
	return &methods{
		name: name, out: reflect.TypeFor[Out](), in: reflect.TypeFor[In](),
		marshal:   func(ptr any) ([]byte, error) { return out(ptr.(Out)) },
		unmarshal: func(ptr any, data []byte) error { return in(ptr.(In), data) },
	}
}

// These spare every program the import of encoding/gob.
type (
	gobEncoder interface{ GobEncode() ([]byte, error) }
	gobDecoder interface{ GobDecode([]byte) error }
)

var (
	messageMethods = convention("protobuf", proto.MarshalOptions{AllowPartial: true}.Marshal,
		func(m proto.Message, data []byte) error {
			return proto.UnmarshalOptions{AllowPartial: true, Merge: true}.Unmarshal(data, m)
		})
	textMethods = convention("MarshalText", encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText)
	jsonMethods = convention("MarshalJSON", json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON)

	// conventions has the most faithful first.
	conventions = []*methods{
		messageMethods,
		convention("MarshalBinary", encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
		convention("GobEncode", gobEncoder.GobEncode, gobDecoder.GobDecode),
		textMethods,
		jsonMethods,
	}

	messageStateType = reflect.TypeFor[protoimpl.MessageState]()
)

// exactTypes are the standard library's whose marshalers keep all of a value, in
// a form that no Go release changes. Only theirs and protobuf's go unchecked.
var exactTypes = []reflect.Type{
	reflect.TypeFor[big.Rat](), reflect.TypeFor[big.Float](),
	reflect.TypeFor[netip.Addr](), reflect.TypeFor[netip.AddrPort](), reflect.TypeFor[netip.Prefix](),
}

func exactTypeOf(t reflect.Type) reflect.Type {
	if i := slices.IndexFunc(exactTypes, t.ConvertibleTo); i >= 0 {
		return exactTypes[i]
	}
	return nil
}

// isExact reports whether the struct's marshaler is known to lose nothing.
func (p *plan) isExact() bool { return p.standard != nil || p.isMessage() }

// try calls code that is not ours, and turns its panic into an error.
func try(call func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return call()
}

// methodsOf returns the convention that covers the whole of struct t, or nil.
func methodsOf(t reflect.Type) *methods {
	for _, m := range conventions {
		if m.offeredBy(t) && m.covers(t) {
			return m
		}
	}
	return nil
}

func (m *methods) offeredBy(t reflect.Type) bool {
	ptr := reflect.PointerTo(t)
	return ptr.Implements(m.out) && ptr.Implements(m.in)
}

func (m *methods) covers(t reflect.Type) bool {
	for f := range t.Fields() {
		// A method promoted from an embedded field ignores the other fields,
		// and reflection cannot tell it from one that overrides it.
		if f.Anonymous && (m.partlyOfferedBy(f.Type) || m.partlyOfferedBy(reflect.PointerTo(f.Type))) {
			return false
		}
		// Beside exported fields, MarshalJSON is a view for an API, and often
		// leaves things out on purpose.
		if m == jsonMethods && f.IsExported() {
			return false
		}
	}
	// A dynamic message has no descriptor until it is given one.
	return m != messageMethods || descriptorOf(t) != nil
}

func (m *methods) partlyOfferedBy(t reflect.Type) bool {
	return t.Implements(m.out) || t.Implements(m.in)
}

func descriptorOf(message reflect.Type) protoreflect.MessageDescriptor {
	return reflect.New(message).Interface().(proto.Message).ProtoReflect().Descriptor()
}

// write marshals the value at the address.
func (m *methods) write(p *plan, at unsafe.Pointer) (data []byte, err error) {
	err = try(func() (err error) {
		data, err = m.marshal(p.pointer(at))
		return err
	})
	return data, err
}

// read unmarshals a copy of data, since the method may keep it or write to it.
func (m *methods) read(p *plan, at unsafe.Pointer, data string) error {
	return try(func() error { return m.unmarshal(p.pointer(at), []byte(data)) })
}
