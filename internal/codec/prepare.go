package codec

import (
	"reflect"
	"slices"
)

// prepareDefault settles how the default codec stores each type within root.
func prepareDefault(root *plan) {
	for _, p := range root.family() {
		if p.kind == reflect.Pointer && p.elem.typ == locationType {
			p.kind, p.elem = kindLocation, nil
		} else if p.names = namesOf(p); p.names != nil {
			number := *p
			p.kind, p.elem = kindEnum, &number
		}
	}
	for _, p := range root.family() {
		p.opaque = p.methods != nil && (p.isExact() || needsMarshaler(p))
	}
	for _, p := range root.family() {
		p.minWire = minWire(p)
	}
}

// needsMarshaler reports whether some value of struct p cannot be carried by
// its visible fields, which are faster than a marshaler and lose nothing.
func needsMarshaler(p *plan) bool {
	marshalsItself := func(q *plan) bool { return q != p && q.methods != nil }
	return slices.ContainsFunc(p.familyUpTo(marshalsItself), func(q *plan) bool {
		hides := slices.ContainsFunc(q.fields, func(f field) bool { return f.hidden() })
		return hides && !marshalsItself(q) || q.isAny || q.cannotBeCarried()
	})
}

// cannotBeCarried looks at the type alone, not at those that it leads to.
func (p *plan) cannotBeCarried() bool {
	switch p.kind {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, kindHandle:
		return true
	case reflect.Interface:
		return !p.isAny
	case reflect.Map:
		return !p.key.settled()
	default:
		return false
	}
}

// minWire is never zero, so that the length of a payload bounds the number of
// elements in it.
func minWire(p *plan) int {
	n := 0
	switch {
	case p.opaque:
	case p.kind == reflect.Array:
		n = p.length * minWire(p.elem)
	case p.kind == reflect.Struct:
		for _, f := range p.fields {
			n += minWire(f.plan)
		}
	case p.kind == kindTime:
		n = 3
	case p.isFloat():
		n = int(p.size)
	}
	return max(n, 1)
}

func (p *plan) isFloat() bool { return reflect.Float32 <= p.kind && p.kind <= reflect.Complex128 }
