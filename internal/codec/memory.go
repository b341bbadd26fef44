package codec

import (
	"reflect"
	"unsafe"
)

// The walks of this package pass around a plan and the address of a value of
// its type. They read and write a value as its underlying type, and step to its
// parts by the offsets that reflection gave. What needs more than that is here.
//
// Memory that holds pointers is always allocated and written under its real
// type, so the garbage collector sees what it would see in ordinary code.

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// pointee reads the single word that a pointer or a map is.
func pointee(at unsafe.Pointer) unsafe.Pointer { return *(*unsafe.Pointer)(at) }

func setPointee(at, to unsafe.Pointer) { *(*unsafe.Pointer)(at) = to }

// in returns the address of the field in the struct at the given address.
func (f *field) in(parent unsafe.Pointer) unsafe.Pointer { return unsafe.Add(parent, f.offset) }

// index returns the address of value i in a run of values of type p.
func (p *plan) index(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*p.size)
}

// reflected returns the value at the address, settable even if unexported.
func (p *plan) reflected(at unsafe.Pointer) reflect.Value { return reflect.NewAt(p.typ, at).Elem() }

// pointer returns the address as a *T, for calling methods.
func (p *plan) pointer(at unsafe.Pointer) any { return reflect.NewAt(p.typ, at).Interface() }

func (p *plan) alloc() unsafe.Pointer { return reflect.New(p.typ).UnsafePointer() }

// allocRun returns n zero values in a row; never nil. Unlike reflect.MakeSlice
// it allocates once.
func (p *plan) allocRun(n int) unsafe.Pointer {
	switch {
	case p.scalar || n == 0: // words, for their alignment
		return unsafe.Pointer(unsafe.SliceData(make([]uint64, (uintptr(n)*p.size+7)/8)))
	case p.kind == reflect.String:
		return unsafe.Pointer(unsafe.SliceData(make([]string, n)))
	}
	var run sliceHeader
	reflect.NewAt(p.sliceType, unsafe.Pointer(&run)).Elem().Grow(n)
	return run.data
}

// copyRun assigns n values in a row.
func (p *plan) copyRun(dst, src unsafe.Pointer, n int) {
	switch {
	case p.scalar:
		size := uintptr(n) * p.size
		copy(unsafe.Slice((*byte)(dst), size), unsafe.Slice((*byte)(src), size))
	case p.kind == reflect.String:
		copy(unsafe.Slice((*string)(dst), n), unsafe.Slice((*string)(src), n))
	default:
		to, from := sliceHeader{dst, n, n}, sliceHeader{src, n, n}
		reflect.Copy(reflect.NewAt(p.sliceType, unsafe.Pointer(&to)).Elem(), reflect.NewAt(p.sliceType, unsafe.Pointer(&from)).Elem())
	}
}

// mapValue returns the map whose word is m.
func (p *plan) mapValue(m unsafe.Pointer) reflect.Value { return p.reflected(unsafe.Pointer(&m)) }

// eachEntry calls visit with the addresses of a copy of each key and element of
// the map m, until it returns false. The next call reuses that memory.
func (p *plan) eachEntry(m unsafe.Pointer, visit func(key, elem unsafe.Pointer) bool) {
	key, elem := reflect.New(p.key.typ), reflect.New(p.elem.typ)
	for entries := p.mapValue(m).MapRange(); entries.Next(); {
		key.Elem().SetIterKey(entries)
		elem.Elem().SetIterValue(entries)
		if !visit(key.UnsafePointer(), elem.UnsafePointer()) {
			return
		}
	}
}

// unbox returns the plan and the address of a copy of what the interface at the
// address holds, or nils.
func (p *plan) unbox(at unsafe.Pointer) (*plan, unsafe.Pointer) {
	words := *(*[2]unsafe.Pointer)(at) // a copy, so that at may point to a stack
	held := p.reflected(unsafe.Pointer(&words)).Elem()
	if !held.IsValid() {
		return nil, nil
	}
	content := reflect.New(held.Type())
	content.Elem().Set(held)
	return dynamicPlan(held.Type()), content.UnsafePointer()
}

// box stores a value in the interface at the address.
func (p *plan) box(at unsafe.Pointer, content reflect.Value) {
	boxed := p.alloc()
	p.reflected(boxed).Set(content)
	p.copyRun(at, boxed, 1)
}

// stringOf returns b as a string. Nothing may write to b afterwards.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// bytesOf returns s as bytes, to be read only.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
