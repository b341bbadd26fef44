// Package codec turns cached values into bytes and back, and copies and
// weighs them for the local tier.
//
// Reflection builds one plan for each type (plan.go). The check, the shape, the
// encoder, the decoder, the copy and the size estimate all walk that plan, so
// they cannot disagree about what a value consists of. All but the first two
// work on addresses; memory.go has the rules that keep that safe.
//
// No marshaler is trusted, apart from protobuf's and a few of the standard
// library's: what one writes is read back and compared with the value
// (marshaler.go, json.go, compare.go).
//
// The encoding is our own because no library that we measured returns values
// unchanged. fxamacker/cbor and shamaton/msgpack both zero a named type over
// time.Time and flatten a pointer to a nil pointer; cbor drops the other fields
// of a struct that embeds time.Time; msgpack zeroes a big.Int and loses a time's
// offset. Both are also slower to decode, as huandu/go-clone is to copy.
package codec

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"
)

// ErrTooLarge reports a value or payload past the caller's limit.
var ErrTooLarge = errors.New("value is too large")

// Custom is a codec of the user's choice.
type Custom[V any] interface {
	Marshal(V) ([]byte, error)
	Unmarshal([]byte) (V, error)
}

// Payload is an encoded value.
type Payload struct {
	Data       string
	Compressed bool
}

// Codec encodes, decodes, copies and weighs values of one type. It is safe for
// concurrent use.
type Codec[V any] struct {
	plan    *plan
	own     *ownTypes
	custom  Custom[V]
	shape   uint64
	benches sync.Pool
}

// bench is the reusable memory of one call. A value is worked on here because
// its address may reach a marshaler, which would move a local to the heap.
type bench[V any] struct {
	value V
	enc   encoder
	dec   decoder
}

// maxKeptBuffer stops one huge value from pinning its size in a busy pool.
const maxKeptBuffer = 4 << 20

// New returns the codec for V: custom, or the default one if that is nil. The
// version is mixed into Shape. The error names every field that is in the way.
func New[V any](custom Custom[V], version string, fields Fields) (*Codec[V], error) {
	choice := choice{Fields: fields}
	p := newPlan(reflect.TypeFor[V](), &choice)
	if err := errors.Join(choice.check(), checkTags(p)); err != nil {
		return nil, err
	}
	c := &Codec[V]{plan: p, custom: custom}
	var name string
	var err error
	switch custom.(type) {
	case nil:
		name = "default"
		prepareDefault(p)
		c.own, err = checkDefault(p, fields)
	case jsonCodec[V]:
		name, c.custom = jsonName(p), newCheckedJSON[V](p)
		err = checkJSON(p, fields)
	default:
		name = customName(custom)
	}
	if err != nil {
		return nil, err
	}
	c.shape = shapeOf(p, name, version)
	c.benches.New = func() any { return new(bench[V]) }
	return c, nil
}

func customName[V any](custom Custom[V]) string {
	t := reflect.TypeOf(custom)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return "custom " + bareName(t)
}

// Encode returns the payload for v, compressed if that pays. It wraps
// ErrTooLarge if the uncompressed size exceeds maxBytes.
func (c *Codec[V]) Encode(v V, maxBytes int) (p Payload, err error) {
	err = c.marshal(v, maxBytes, func(raw []byte) { p = pack(raw) })
	return p, err
}

// Decode returns the value in p. It wraps ErrTooLarge if the uncompressed size
// exceeds maxBytes. Strings of the value may share memory with a small p.Data.
func (c *Codec[V]) Decode(p Payload, maxBytes int) (V, error) {
	raw, err := unpack(p, maxBytes)
	if err != nil {
		var zero V
		return zero, err
	}
	return c.unmarshal(raw)
}

// Normalize returns what Decode would make of v, whatever its size.
func (c *Codec[V]) Normalize(v V) (V, error) {
	var data string
	if err := c.marshal(v, math.MaxInt, func(raw []byte) { data = string(raw) }); err != nil {
		var zero V
		return zero, err
	}
	return c.unmarshal(data)
}

// marshal hands the encoding of v to use, which must not keep it.
func (c *Codec[V]) marshal(v V, maxBytes int, use func(raw []byte)) (err error) {
	defer c.explain("encode", &err)
	b := c.borrow()
	defer c.release(b)
	b.value = v

	var raw []byte
	if c.custom == nil {
		b.enc.own = c.own
		raw, err = b.enc.run(c.plan, unsafe.Pointer(&b.value), maxBytes)
	} else if err = checkAcyclic(c.plan, unsafe.Pointer(&b.value)); err == nil {
		raw, err = c.custom.Marshal(c.withoutDropped(v))
	}
	if err != nil {
		return err
	}
	if len(raw) > maxBytes {
		return tooLarge(maxBytes)
	}
	use(raw)
	return nil
}

func (c *Codec[V]) unmarshal(raw string) (v V, err error) {
	defer c.explain("decode", &err)
	if c.custom != nil {
		decoded, err := c.custom.Unmarshal([]byte(raw))
		if err != nil {
			return v, err
		}
		return c.withoutDropped(decoded), nil
	}
	b := c.borrow()
	defer c.release(b)
	b.dec.own = c.own
	if err := b.dec.run(c.plan, unsafe.Pointer(&b.value), raw); err != nil {
		return v, err
	}
	return b.value, nil
}

// withoutDropped zeroes the omitted fields, which a custom codec knows nothing
// of, in a copy of v.
func (c *Codec[V]) withoutDropped(v V) V {
	if !c.plan.drops {
		return v
	}
	return *(*V)(c.plan.withoutDropped(unsafe.Pointer(new(v))))
}

// explain, deferred, turns a panic in user code into an error, and says which
// operation an error comes from.
func (c *Codec[V]) explain(verb string, err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
	if *err != nil {
		*err = fmt.Errorf("%s %v: %w", verb, c.plan.typ, withPath(c.plan, *err))
	}
}

func (c *Codec[V]) borrow() *bench[V] { return c.benches.Get().(*bench[V]) }

func (c *Codec[V]) release(b *bench[V]) {
	buf := b.enc.buf[:0]
	if cap(buf) > maxKeptBuffer {
		buf = nil
	}
	*b = bench[V]{enc: encoder{buf: buf}}
	c.benches.Put(b)
}

func tooLarge(maxBytes int) error {
	return fmt.Errorf("%w: over %d bytes", ErrTooLarge, maxBytes)
}

// Flat reports whether assignment makes a private copy of a decoded V.
func (c *Codec[V]) Flat() bool { return c.plan.flat }

// Copy puts in dst a private deep copy of a value that Decode returned. Passing
// the value itself would take several times its size of the caller's stack.
func (c *Codec[V]) Copy(dst, src *V) {
	if *dst = *src; !c.plan.flat && !detach(c.plan, unsafe.Pointer(dst)) {
		c.rebuild(dst, src)
	}
}

func (c *Codec[V]) rebuild(dst, src *V) {
	var err error
	if *dst, err = c.Normalize(*src); err != nil { // the code that built this value knows best how to build another
		*dst = *src
		detachGraph(c.plan, unsafe.Pointer(dst))
	}
}

// Size estimates the heap bytes that v, decoded from p, keeps alive beyond its
// own unsafe.Sizeof.
func (c *Codec[V]) Size(v V, p Payload) int {
	b := c.borrow()
	defer c.release(b)
	b.value = v
	n := unpackedLen(p)
	return weigh(c.plan, unsafe.Pointer(&b.value), n, c.custom == nil && n <= maxAliased)
}

// Shape identifies the structure of V, the codec and the version. Payloads may
// be exchanged only between codecs of equal shape.
func (c *Codec[V]) Shape() uint64 { return c.shape }

// IsNil reports whether V is a pointer type and v is nil.
func (c *Codec[V]) IsNil(v V) bool {
	return c.plan.kind == reflect.Pointer && *(*unsafe.Pointer)(unsafe.Pointer(&v)) == nil
}

// Blank returns the zero V, or a pointer to a zero value if V is a pointer type.
func (c *Codec[V]) Blank() V {
	var v V
	if c.plan.kind == reflect.Pointer {
		*(*unsafe.Pointer)(unsafe.Pointer(&v)) = c.plan.elem.alloc()
	}
	return v
}
