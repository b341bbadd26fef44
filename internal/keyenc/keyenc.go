// Package keyenc gives each cache key its text, the part of a Redis key that
// follows the cache's name. Distinct keys get distinct texts.
//
// A string, the text of a TextMarshaler and the result of a custom function are
// used as they are. An integer is decimal, and a bool is true or false. A struct
// or an array is its parts in order, joined by ':', with '%' and ':' inside a
// part written as %25 and %3A.
package keyenc

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"
)

// MaxBytes is the longest text of a key.
const MaxBytes = 1024

var errTooLong = fmt.Errorf("key is longer than %d bytes", MaxBytes)

// Encoder writes keys of one type. It is safe for concurrent use.
type Encoder[K comparable] struct {
	custom func(K) string
	parts  []part
	// joined is set for a struct or an array, whose parts are escaped.
	joined bool
}

// New returns an encoder that uses custom, or derives the text from K if custom
// is nil. The error names the type or field that is in the way.
func New[K comparable](custom func(K) string) (*Encoder[K], error) {
	t := reflect.TypeFor[K]()
	switch t.Kind() {
	case reflect.Pointer, reflect.UnsafePointer, reflect.Chan, reflect.Interface:
		return nil, fmt.Errorf("key type %v cannot be compared by value: use a string, an integer or a struct of those", t)
	default:
	}
	if custom != nil {
		return &Encoder[K]{custom: custom}, nil
	}
	parts, err := partsOf(t, 0, t.String())
	if err != nil {
		return nil, err
	}
	joined := (t.Kind() == reflect.Struct || t.Kind() == reflect.Array) && !usesText(t)
	return &Encoder[K]{parts: parts, joined: joined}, nil
}

// Append appends the text of k to dst. On an error it returns dst as it was.
func (e *Encoder[K]) Append(dst []byte, k K) ([]byte, error) {
	if text, ok, err := e.whole(k); ok {
		return append(dst, text...), err
	}
	out := dst
	for i := range e.parts {
		p := &e.parts[i]
		if i > 0 {
			out = append(out, ':')
		}
		// The offset and the kind come from reflection on K. Reading through
		// them, unlike through a reflect.Value, keeps k on the stack.
		at := unsafe.Add(unsafe.Pointer(&k), p.offset)
		switch p.kind {
		case signed:
			out = strconv.AppendInt(out, readInt(at, p.size), 10)
		case unsigned:
			out = strconv.AppendUint(out, readUint(at, p.size), 10)
		case boolean:
			out = strconv.AppendBool(out, *(*bool)(at))
		case plainText:
			out = e.appendText(out, *(*string)(at))
		case marshaledText:
			text, err := marshalText(k, p)
			if err != nil {
				return dst, err
			}
			out = e.appendText(out, text)
		}
		if len(out)-len(dst) > MaxBytes {
			return dst, errTooLong
		}
	}
	return out, nil
}

// String returns the text of k.
func (e *Encoder[K]) String(k K) (string, error) {
	if text, ok, err := e.whole(k); ok {
		return text, err
	}
	var buf [128]byte
	text, err := e.Append(buf[:0], k)
	return string(text), err
}

// whole returns the text of a key that has it as one string already.
func (e *Encoder[K]) whole(k K) (text string, ok bool, err error) {
	switch {
	case e.custom != nil:
		text = e.custom(k)
	case !e.joined && e.parts[0].kind == plainText:
		text = *(*string)(unsafe.Pointer(&k))
	default:
		return "", false, nil
	}
	if len(text) > MaxBytes {
		return "", true, errTooLong
	}
	return text, true, nil
}

func (e *Encoder[K]) appendText(dst []byte, text string) []byte {
	// One byte past the limit is enough to have the key refused.
	text = text[:min(len(text), MaxBytes+1)]
	done := 0
	for i := 0; e.joined && i < len(text); i++ {
		switch text[i] {
		case '%':
			dst, done = append(append(dst, text[done:i]...), "%25"...), i+1
		case ':':
			dst, done = append(append(dst, text[done:i]...), "%3A"...), i+1
		}
	}
	return append(dst, text[done:]...)
}

// marshalText takes its own copy of the key, so that only this path moves one
// to the heap.
//
//go:noinline
func marshalText[K any](k K, p *part) (string, error) {
	at := unsafe.Add(unsafe.Pointer(&k), p.offset)
	text, err := reflect.NewAt(p.typ, at).Interface().(encoding.TextMarshaler).MarshalText()
	if err != nil {
		return "", fmt.Errorf("MarshalText of %v: %w", p.typ, err)
	}
	return string(text), nil
}

func readUint(at unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(at))
	case 2:
		return uint64(*(*uint16)(at))
	case 4:
		return uint64(*(*uint32)(at))
	default:
		return *(*uint64)(at)
	}
}

func readInt(at unsafe.Pointer, size uintptr) int64 {
	unused := 64 - 8*size
	return int64(readUint(at, size)<<unused) >> unused
}
