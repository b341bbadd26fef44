package codec

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// An integer type that marshals itself may be an enum whose numbers mean nothing
// outside one build of the program. Each number is stored with its name, and a
// reader for which it has another name takes the entry for a miss. A list of
// names in the shape would not do: no method lists them, and flags combine.

var valuerMethods = convention("Value",
	func(v driver.Valuer) ([]byte, error) {
		value, err := v.Value()
		switch value := value.(type) {
		case string:
			return []byte(value), err
		case []byte:
			return value, err
		case int64:
			return fmt.Append(nil, value), err
		default:
			return nil, err
		}
	},
	func(s sql.Scanner, name []byte) error { return s.Scan(string(name)) })

// namesOf returns the ways in which integer type p names its numbers.
func namesOf(p *plan) (ways []*methods) {
	if p.kind < reflect.Int || p.kind > reflect.Uintptr {
		return nil
	}
	for _, m := range []*methods{textMethods, valuerMethods, jsonMethods} {
		if reflect.PointerTo(p.typ).Implements(m.out) {
			ways = append(ways, m)
		}
	}
	return ways
}

// nameOf returns the first name that is more than the number itself, or none.
// A number that a marshaler rejects is still carried.
func (p *plan) nameOf(at unsafe.Pointer) []byte {
	for _, m := range p.names {
		if name, err := m.write(p, at); err == nil && len(name) > 0 && !p.isNumber(at, name) {
			return name
		}
	}
	return nil
}

func (p *plan) isNumber(at unsafe.Pointer, text []byte) bool {
	var buf [20]byte
	n := p.reflected(at)
	if n.CanInt() {
		return string(text) == string(strconv.AppendInt(buf[:0], n.Int(), 10))
	}
	return string(text) == string(strconv.AppendUint(buf[:0], n.Uint(), 10))
}

// parsesAs reports whether the name stands for the number, though it is not what
// nameOf gives: a timestamp may be in any zone, and an id newly encrypted. Zero
// proves nothing, since many parsers give it for a name that they do not know.
func (p *plan) parsesAs(name string, at unsafe.Pointer) bool {
	n := p.reflected(at)
	return name != "" && !n.IsZero() && slices.ContainsFunc(p.names, func(m *methods) bool {
		parsed := p.alloc()
		return m.offeredBy(p.typ) && m.read(p, parsed, name) == nil && p.reflected(parsed).Equal(n)
	})
}

// sameFlags reports whether two names list the same words. A marshaler that ranges
// over a map gives them in any order.
func sameFlags(a, b string) bool {
	words := func(name string) []string {
		return slices.Sorted(strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune(`|,+ "[]{}`, r) }))
	}
	return slices.Equal(words(a), words(b))
}

func (e *encoder) enum(p *plan, at unsafe.Pointer) {
	e.value(p.elem, at)
	e.string(stringOf(p.nameOf(at)))
}

func (d *decoder) enum(p *plan, at unsafe.Pointer) {
	d.value(p.elem, at)
	name := d.take(d.uint())
	if d.err != nil {
		return
	}
	if now := p.nameOf(at); string(now) != name && !sameFlags(string(now), name) && !p.parsesAs(name, at) {
		d.fail(fmt.Errorf("the %v that was stored as %.40q is now %.40q", p.typ, name, now))
	}
}
