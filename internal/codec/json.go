package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// JSON returns a codec backed by encoding/json.
func JSON[V any]() Custom[V] { return jsonCodec[V]{} }

// jsonCodec is what a user holds. New puts a checkedJSON in its place.
type jsonCodec[V any] struct{}

func (jsonCodec[V]) Marshal(v V) ([]byte, error) {
	// Through a pointer, so that MarshalJSON on a pointer receiver is found.
	return json.Marshal(&v)
}

func (jsonCodec[V]) Unmarshal(data []byte) (V, error) {
	var v V
	err := json.Unmarshal(data, &v)
	return v, err
}

// checkedJSON keeps the digits of big integers, and fails for a value that would
// come back changed.
type checkedJSON[V any] struct{ plan *plan }

func newCheckedJSON[V any](root *plan) checkedJSON[V] {
	filled := root.familyUpTo((*plan).marshalsJSON)
	if slices.ContainsFunc(filled, func(p *plan) bool { return p.isAny }) {
		for _, p := range filled {
			p.jsonAny = !p.marshalsJSON() && slices.ContainsFunc(p.familyUpTo((*plan).marshalsJSON), func(q *plan) bool { return q.isAny })
		}
	}
	return checkedJSON[V]{root}
}

func (c checkedJSON[V]) Marshal(v V) ([]byte, error) {
	data, err := json.Marshal(&v)
	if err == nil && c.plan.jsonAny && hasLongInteger(data) {
		data, err = json.Marshal((*V)(replaceNumbers(c.plan, unsafe.Pointer(&v), markFloat)))
	}
	if err != nil {
		return nil, blameJSON(c.plan, unsafe.Pointer(&v), err, maxBlameDepth)
	}
	back, err := c.Unmarshal(data)
	if err != nil {
		return nil, blameJSON(c.plan, unsafe.Pointer(&v), err, maxBlameDepth)
	}
	if err := (&comparer{loose: true, json: true}).compare(c.plan, unsafe.Pointer(&v), unsafe.Pointer(&back)); err != nil {
		part := asPart(err)
		part.cause = fmt.Errorf("through JSON %w", part.cause)
		return nil, part
	}
	return data, nil
}

func (c checkedJSON[V]) Unmarshal(data []byte) (v V, err error) {
	if !c.plan.jsonAny || !hasLongInteger(data) {
		err = json.Unmarshal(data, &v)
		return v, err
	}
	if err := unmarshalWithNumbers(data, &v); err != nil {
		return v, err
	}
	return *(*V)(replaceNumbers(c.plan, unsafe.Pointer(&v), parseNumber)), nil
}

// convertible checks that back, which is JSON's form of a value that an any held,
// still has all of that value.
func (c *comparer) convertible(p *plan, from unsafe.Pointer, back any) error {
	converted := reflect.New(p.typ)
	data, err := json.Marshal(back)
	if err == nil {
		err = unmarshalWithNumbers(data, converted.Interface())
	}
	if err != nil {
		return fmt.Errorf("a %v cannot be read back", p.typ)
	}
	return (&comparer{loose: true, json: true}).compare(p, from, converted.UnsafePointer())
}

// maxBlameDepth bounds the work of blameJSON, which marshals at every level.
const maxBlameDepth = 32

// blameJSON adds to an error of encoding/json, which names no field, the path of
// the innermost part that fails by itself.
func blameJSON(p *plan, at unsafe.Pointer, err error, depth int) error {
	if depth == 0 || p.marshalsJSON() {
		return err
	}
	if p.isStruct() {
		for i := range p.fields {
			if f := &p.fields[i]; !f.hidden() && failsAsJSON(f.plan, f.in(at)) {
				return inField(f, blameJSON(f.plan, f.in(at), err, depth-1))
			}
		}
		return err
	}
	eachPart(p, at, func(part *plan, at unsafe.Pointer, _ bool) bool {
		if !failsAsJSON(part, at) {
			return true
		}
		if err = blameJSON(part, at, err, depth-1); p.step() != "" && p.kind != reflect.Interface {
			err = inPart(p.step(), nil, err)
		}
		return false
	})
	return err
}

func failsAsJSON(p *plan, at unsafe.Pointer) bool {
	data, err := json.Marshal(reflect.NewAt(p.typ, at).Interface())
	return err != nil || json.Unmarshal(data, reflect.New(p.typ).Interface()) != nil
}

// marshalsJSON reports whether encoding/json leaves the type to its methods.
func (p *plan) marshalsJSON() bool { return marshalsJSON(reflect.PointerTo(p.typ)) }

func marshalsJSON(t reflect.Type) bool {
	return jsonMethods.partlyOfferedBy(t) || textMethods.partlyOfferedBy(t)
}

// jsonName is the codec's name in the shape. An entry under the name "json" may
// not have been checked, so only types that could lose nothing have that name.
func jsonName(root *plan) string {
	for _, p := range root.familyUpTo((*plan).marshalsJSON) {
		if p.marshalsJSON() && !keepsAllInJSON(p) {
			return "checked json"
		}
	}
	return "json"
}

func keepsAllInJSON(p *plan) bool {
	switch p.typ.PkgPath() {
	case "time", "math/big", "net/netip", "encoding/json", decimalPackage:
		return true
	}
	if p.kind != reflect.Array || !p.isBytes() {
		return false
	}
	// An id such as a UUID keeps all its bytes, or none if it is a masked key.
	id, back := p.alloc(), p.alloc()
	for i := range p.length {
		*(*byte)(p.elem.index(id, i)) = byte(i + 1)
	}
	return try(func() error {
		data, err := json.Marshal(p.pointer(id))
		return errors.Join(err, json.Unmarshal(data, p.pointer(back)), sameBytes(id, back, p.length))
	}) == nil
}
