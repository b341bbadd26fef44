package keyenc

import (
	"reflect"
	"strings"
)

// Keys that share a text share a value, so a key's own MarshalText is tried on
// samples before it is trusted.

// masks reports whether the marshaler gives one text to values that hold other
// strings or bytes, as that of a secret does.
func (p *part) masks() bool {
	for _, flags := range []bool{true, false} {
		a, b := reflect.New(p.typ).Elem(), reflect.New(p.typ).Elem()
		if !fill(a, 1, flags) || !fill(b, 2, flags) || !p.confuses(a, b) {
			return false
		}
	}
	return true
}

// nullFlag returns the offset of a Valid flag that the marshaler does not show,
// so that NULL would have the text of an empty string.
func (p *part) nullFlag() (offset uintptr, hidden bool) {
	t := p.typ
	for t.Kind() == reflect.Struct && t.NumField() == 1 {
		t = t.Field(0).Type
	}
	if !endsWithValid(t) {
		return 0, false
	}
	null, valid := reflect.New(p.typ).Elem(), reflect.New(p.typ).Elem()
	flag := t.NumField() - 1
	reflect.NewAt(t, valid.Addr().UnsafePointer()).Elem().Field(flag).SetBool(true)
	return t.Field(flag).Offset, p.confuses(null, valid)
}

// confuses reports whether two addressable values get one text. A marshaler that
// rejects a sample proves nothing.
func (p *part) confuses(a, b reflect.Value) (same bool) {
	defer func() { _ = recover() }()
	textA, errA := p.callMarshaler(a.Addr().UnsafePointer())
	textB, errB := p.callMarshaler(b.Addr().UnsafePointer())
	return errA == nil && errB == nil && textA == textB
}

// fill makes v sample n, and reports whether it holds a string or bytes. Strings
// differ only in the middle, since a mask may show their ends.
func fill(v reflect.Value, n byte, flags bool) (text bool) {
	t := v.Type()
	v = settable(v)
	switch kind := t.Kind(); {
	case isImmutable(t):
	case kind == reflect.String:
		end := strings.Repeat("a", 16)
		v.SetString(end + string(rune('0'+n)) + end[1:])
		return true
	case kind == reflect.Bool:
		v.SetBool(flags)
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanUint():
		v.SetUint(uint64(n))
	case kind == reflect.Pointer && isData(t):
		v.Set(reflect.New(t.Elem()))
		return fill(v.Elem(), n, flags)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			text = fill(field, n, flags) || text
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			text = fill(v.Index(i), n, flags) || text || t.Elem().Kind() == reflect.Uint8
		}
	}
	return text
}

// settable returns v, which is addressable, as settable even if it is unexported.
func settable(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}
