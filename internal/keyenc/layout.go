package keyenc

import (
	"reflect"
	"unsafe"
)

// A layout says where a key has the things that == and assignment treat
// otherwise than its text does. The numbers are offsets into the key.
type layout struct {
	strings, times []uintptr
	floats         []float
	// indirect says that the key has a pointer or an interface.
	indirect   bool
	interfaces bool
}

type float struct{ offset, size uintptr }

func layoutOf(t reflect.Type) (l layout) {
	l.add(t, 0)
	return l
}

func (l *layout) add(t reflect.Type, offset uintptr) {
	switch kind := t.Kind(); {
	case t.ConvertibleTo(timeType):
		l.times = append(l.times, offset)
	case isImmutable(t):
	case kind == reflect.String:
		l.strings = append(l.strings, offset)
	case kind == reflect.Float32, kind == reflect.Float64:
		l.floats = append(l.floats, float{offset, t.Size()})
	case kind == reflect.Complex64, kind == reflect.Complex128:
		half := t.Size() / 2
		l.floats = append(l.floats, float{offset, half}, float{offset + half, half})
	case kind == reflect.Pointer, kind == reflect.Interface:
		l.indirect, l.interfaces = true, l.interfaces || kind == reflect.Interface
	case kind == reflect.Struct:
		for f := range t.Fields() {
			l.add(f.Type, offset+f.Offset)
		}
	case kind == reflect.Array:
		for i := range uintptr(t.Len()) {
			l.add(t.Elem(), offset+i*t.Elem().Size())
		}
	}
}

// dropSignOfZero turns each -0 in a key into 0, which is == to it.
func (l *layout) dropSignOfZero(key unsafe.Pointer) {
	for _, f := range l.floats {
		switch at := unsafe.Add(key, f.offset); {
		case f.size == 4 && *(*float32)(at) == 0:
			*(*float32)(at) = 0
		case f.size == 8 && *(*float64)(at) == 0:
			*(*float64)(at) = 0
		}
	}
}

// equalsItself reports whether a map that k was put in could find it again.
func (e *Encoder[K]) equalsItself(k K) bool {
	same := k
	return (!e.interfaces || reflect.ValueOf(k).Comparable()) && k == same
}
