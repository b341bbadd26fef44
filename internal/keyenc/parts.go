package keyenc

import (
	"encoding"
	"fmt"
	"reflect"
	"time"
)

type partKind uint8

const (
	signed partKind = iota
	unsigned
	boolean
	plainText
	binaryID
	marshaledText
	marshaledJSON
)

// part is a piece of a key that has a text of its own. Every key of a type has
// the same number of parts, so nesting needs no brackets.
type part struct {
	kind         partKind
	offset, size uintptr
	typ          reflect.Type
	times        []uintptr // in a part that is marshaled, from its own start

	// A nullable part is NULL unless the bool at validOffset is set.
	nullable    bool
	validOffset uintptr
}

var (
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
	timeType      = reflect.TypeFor[time.Time]()
)

func partsOf(t reflect.Type, offset uintptr, path string) ([]part, error) {
	switch p, ok := singlePart(t, offset); {
	case ok && p.kind == marshaledText && p.masks():
		return nil, fmt.Errorf("key %s has type %v, whose MarshalText gives different keys one text: set Options.Key, to a hash if the key is a secret", path, p.typ)
	case ok:
		return []part{p}, nil
	case t.Kind() == reflect.Struct && !t.ConvertibleTo(timeType):
		return fieldParts(t, offset, path)
	case t.Kind() == reflect.Array:
		return elementParts(t, offset, path)
	}
	return nil, fmt.Errorf("key %s has type %v, which has no text form: use a string, an integer, a bool or a TextMarshaler, or set Options.Key", path, t)
}

// singlePart returns the part for a type that has one text for all of it.
func singlePart(t reflect.Type, offset uintptr) (p part, ok bool) {
	p = part{offset: offset, size: t.Size(), typ: t}
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		p.kind = signed
	case zero.CanUint():
		p.kind = unsigned
	case t.Kind() == reflect.Bool:
		p.kind = boolean
	case t.Kind() == reflect.String:
		p.kind = plainText
	case usesText(t):
		p.kind, p.times = marshaledText, layoutOf(t).times
		if flag, hidden := p.nullFlag(); hidden {
			p.nullable, p.validOffset = true, offset+flag
		}
	case isDriverTime(t):
		p.kind, p.times = marshaledJSON, layoutOf(t).times
	case isBinaryID(t):
		p.kind = binaryID
	case isNullable(t):
		value, valid := t.Field(0), t.Field(1)
		p, ok = singlePart(value.Type, offset+value.Offset)
		ok = ok && !p.nullable
		p.nullable, p.validOffset = true, offset+valid.Offset
		return p, ok
	default:
		return p, false
	}
	return p, true
}

func fieldParts(t reflect.Type, offset uintptr, path string) ([]part, error) {
	var all []part
	for f := range t.Fields() {
		if f.Name == "_" { // == ignores it too
			continue
		}
		parts, err := partsOf(f.Type, offset+f.Offset, path+"."+f.Name)
		if err != nil {
			return nil, err
		}
		all = append(all, parts...)
	}
	return all, nil
}

func elementParts(t reflect.Type, offset uintptr, path string) ([]part, error) {
	if t.Len() > MaxBytes {
		return nil, fmt.Errorf("key %s has %d elements, which cannot fit in %d bytes: use a hash of it, or set Options.Key", path, t.Len(), MaxBytes)
	}
	var all []part
	for i := range uintptr(t.Len()) {
		parts, err := partsOf(t.Elem(), offset+i*t.Elem().Size(), path+"[]")
		if err != nil {
			return nil, err
		}
		all = append(all, parts...)
	}
	return all, nil
}

// usesText reports whether t has a MarshalText that speaks for all of it. One
// that an embedded field also has may be promoted, and blind to other fields.
func usesText(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return (t.Kind() == reflect.Array || reflect.Zero(t).CanFloat()) && hasText(t)
	}
	for f := range t.Fields() {
		if f.Anonymous && hasText(f.Type) {
			return t.NumField() == 1 && usesText(f.Type)
		}
	}
	return hasText(t)
}

func hasText(t reflect.Type) bool {
	return t.Implements(textMarshaler) || reflect.PointerTo(t).Implements(textMarshaler)
}
