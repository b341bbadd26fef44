// Package keyenc gives each cache key its text, the part of a Redis key that
// follows the cache's name. Keys that mean the same get one text, and others get
// distinct texts.
//
// A string, the text of a TextMarshaler and the result of a custom function are
// used as they are. An integer is decimal, a bool is true or false, and an id of
// a database driver is what the database prints. A struct or an array is its
// parts in order, joined by ':', with '%' and ':' inside a part written as %25
// and %3A.
package keyenc

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"unsafe"
)

// MaxBytes is the longest text of a key.
const MaxBytes = 1024

var (
	errTooLong  = fmt.Errorf("key is longer than %d bytes", MaxBytes)
	errNotEqual = errors.New("key is not equal to itself: it holds NaN, or a slice, map or function in an interface")
)

// Encoder writes keys of one type. It is safe for concurrent use.
type Encoder[K comparable] struct {
	custom func(K) string
	parts  []part
	// joined is set for a struct or an array of several texts, which are escaped.
	joined bool
	layout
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
	e := &Encoder[K]{custom: custom, layout: layoutOf(t)}
	if custom != nil {
		return e, nil
	}
	_, single := singlePart(t, 0)
	var err error
	e.joined = !single
	if e.parts, err = partsOf(t, 0, t.String()); err != nil {
		return nil, err
	}
	return e, nil
}

// ByValue reports whether keys that are == always have the same text. They may
// not if they point to memory, which can change.
func (e *Encoder[K]) ByValue() bool { return !e.indirect }

// Unique reports whether keys have the same text only if they are ==.
func (e *Encoder[K]) Unique() bool { return e.custom == nil && !e.indirect && len(e.times) == 0 }

// HasStrings reports whether a key can hold text, which an origin may compare
// otherwise than == does.
func (e *Encoder[K]) HasStrings() bool { return len(e.strings) > 0 || e.indirect }

// Revised reports whether the texts of K differ from those that levee's first
// version gave it. What was stored under those cannot stand for these.
func (e *Encoder[K]) Revised() bool {
	return slices.ContainsFunc(e.parts, func(p part) bool { return p.kind == binaryID || p.nullable || len(p.times) > 0 })
}

// Append appends the text of k to dst. On an error it returns dst as it was.
func (e *Encoder[K]) Append(dst []byte, k K) ([]byte, error) {
	if len(e.floats) > 0 || e.indirect {
		if !e.equalsItself(k) {
			return dst, errNotEqual
		}
		e.dropSignOfZero(unsafe.Pointer(&k))
	}
	if e.custom != nil {
		return withinLimit(dst, appendText(dst, e.custom(k), false))
	}
	out := dst
	for i := 0; i < len(e.parts) && len(out)-len(dst) <= MaxBytes; i++ {
		if i > 0 {
			out = append(out, ':')
		}
		var err error
		if out, err = e.appendPart(out, &k, &e.parts[i]); err != nil {
			return dst, err
		}
	}
	return withinLimit(dst, out)
}

func withinLimit(before, after []byte) ([]byte, error) {
	if len(after)-len(before) > MaxBytes {
		return before, errTooLong
	}
	return after, nil
}

func (e *Encoder[K]) appendPart(dst []byte, k *K, p *part) ([]byte, error) {
	// The offset and the kind come from reflection on K. Reading through them,
	// unlike through a reflect.Value, keeps k on the stack.
	at, start := unsafe.Add(unsafe.Pointer(k), p.offset), len(dst)
	switch p.kind {
	case signed:
		dst = strconv.AppendInt(dst, readInt(at, p.size), 10)
	case unsigned:
		dst = strconv.AppendUint(dst, readUint(at, p.size), 10)
	case boolean:
		dst = strconv.AppendBool(dst, *(*bool)(at))
	case plainText:
		dst = appendText(dst, *(*string)(at), e.joined)
	case binaryID:
		dst = appendBinaryID(dst, unsafe.Slice((*byte)(at), p.size))
	case marshaledText, marshaledJSON:
		text, err := marshal(*k, p)
		if err != nil {
			return dst, err
		}
		dst = appendText(dst, text, e.joined)
	}
	if p.nullable {
		dst = markNull(dst, start, *(*bool)(unsafe.Add(unsafe.Pointer(k), p.validOffset)))
	}
	return dst, nil
}

// AppendPart appends the text of one part of a struct or an array, without the ':'.
func AppendPart(dst []byte, text string) []byte { return appendText(dst, text, true) }

// BinaryID returns the text of an array of 12 or 16 bytes.
func BinaryID(id []byte) string { return string(appendBinaryID(nil, id)) }

func appendText(dst []byte, text string, escape bool) []byte {
	// One byte past the limit is enough to have the key refused.
	text = text[:min(len(text), MaxBytes+1)]
	done := 0
	for i := 0; escape && i < len(text); i++ {
		switch text[i] {
		case '%':
			dst, done = append(append(dst, text[done:i]...), "%25"...), i+1
		case ':':
			dst, done = append(append(dst, text[done:i]...), "%3A"...), i+1
		}
	}
	return append(dst, text[done:]...)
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
