package keyenc

import (
	"reflect"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// Own returns a key with the same text that shares no memory with k, whose
// bytes the caller may use again: web frameworks such as Fiber do. Its strings
// point into text where they can, which costs no allocation.
func (e *Encoder[K]) Own(k K, text string) K {
	if e.indirect {
		return ownIndirect(k)
	}
	for _, offset := range e.strings {
		s := (*string)(unsafe.Add(unsafe.Pointer(&k), offset))
		if i := strings.Index(text, *s); i >= 0 {
			*s = text[i : i+len(*s)]
		} else {
			*s = strings.Clone(*s)
		}
	}
	return k
}

// ownIndirect takes its own copy of the key, so that only this path moves one to
// the heap.
//
//go:noinline
func ownIndirect[K comparable](k K) K {
	detach(reflect.ValueOf(&k).Elem())
	return k
}

// detach turns the shallow copy in v, which is addressable, into a deep one. It
// leaves alone what is not plain data, such as a pointer to a connection pool.
func detach(v reflect.Value) {
	t := v.Type()
	v = settable(v)
	switch kind := t.Kind(); {
	case isImmutable(t), v.IsZero():
	case kind == reflect.String:
		v.SetString(strings.Clone(v.String()))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			detach(field)
		}
	case kind == reflect.Array:
		detachElements(v)
	case kind == reflect.Interface:
		v.Set(copyOf(v.Elem()))
	case !isData(t):
	case kind == reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(t, 0, v.Len()), v))
		detachElements(v)
	case kind == reflect.Map:
		m := reflect.MakeMapWithSize(t, v.Len())
		for key, elem := range v.Seq2() {
			m.SetMapIndex(copyOf(key), copyOf(elem))
		}
		v.Set(m)
	}
}

func detachElements(v reflect.Value) {
	for i := range v.Len() {
		detach(v.Index(i))
	}
}

func copyOf(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	detach(c)
	return c
}

var locationType = reflect.TypeFor[*time.Location]()

// isImmutable reports whether t's pointers lead to what never changes, and whose
// address is its identity.
func isImmutable(t reflect.Type) bool {
	return t == locationType || t.ConvertibleTo(timeType) || t.PkgPath() == "unique"
}

var dataTypes sync.Map // reflect.Type to bool

// isData reports whether a copy of a t is as good as the original: it leads to
// no lock, channel, function or interface, and cannot be cyclic.
func isData(t reflect.Type) bool {
	data, known := dataTypes.Load(t)
	if !known {
		data, _ = dataTypes.LoadOrStore(t, leadsToData(t, map[reflect.Type]bool{}))
	}
	return data.(bool)
}

// leadsToData notes each type in verdicts as false until it has passed, and so
// refuses one that contains itself.
func leadsToData(t reflect.Type, verdicts map[reflect.Type]bool) (data bool) {
	if data, seen := verdicts[t]; seen {
		return data
	}
	verdicts[t] = false
	defer func() { verdicts[t] = data }()
	if isImmutable(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.UnsafePointer:
		return false
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return leadsToData(t.Elem(), verdicts)
	case reflect.Map:
		return leadsToData(t.Key(), verdicts) && leadsToData(t.Elem(), verdicts)
	case reflect.Struct:
		for f := range t.Fields() {
			if !leadsToData(f.Type, verdicts) {
				return false
			}
		}
		return t.PkgPath() != "sync" && t.PkgPath() != "sync/atomic"
	default:
		return true
	}
}
