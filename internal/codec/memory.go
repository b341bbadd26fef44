package codec

import (
	"cmp"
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

// repoint gives the pointer, map or slice at the address a new target, which
// for a slice has no spare capacity.
func (p *plan) repoint(at, to unsafe.Pointer) {
	setPointee(at, to)
	if p.kind == reflect.Slice {
		s := (*sliceHeader)(at)
		s.cap = s.len
	}
}

// reflected returns the value at the address, settable even if unexported.
func (p *plan) reflected(at unsafe.Pointer) reflect.Value { return reflect.NewAt(p.typ, at).Elem() }

// pointer returns the address as a *T, for calling methods.
func (p *plan) pointer(at unsafe.Pointer) any {
	return reflect.NewAt(cmp.Or(p.standard, p.typ), at).Interface()
}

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
	var runs [2]sliceHeader
	run, _ := p.reflectedRuns(&runs)
	run.Grow(n)
	return runs[0].data
}

// reflectedRuns returns two slice headers as []T. They come as a pair because
// each reflect.NewAt looks up a type, which costs as much as an allocation.
func (p *plan) reflectedRuns(runs *[2]sliceHeader) (first, second reflect.Value) {
	pair := reflect.NewAt(p.runsType, unsafe.Pointer(runs)).Elem()
	return pair.Index(0), pair.Index(1)
}

// cloneRun returns a shallow copy of n values in a row; never nil.
func (p *plan) cloneRun(from unsafe.Pointer, n int) unsafe.Pointer {
	switch {
	case p.kind == reflect.Uint8:
		return cloneRun[byte](from, n)
	case p.kind == reflect.String:
		return cloneRun[string](from, n)
	case p.scalar || n == 0:
		to, size := p.allocRun(n), uintptr(n)*p.size
		copy(unsafe.Slice((*byte)(to), size), unsafe.Slice((*byte)(from), size))
		return to
	}
	runs := [2]sliceHeader{1: {from, n, n}}
	dst, src := p.reflectedRuns(&runs)
	dst.Grow(n)
	runs[0].len = n
	reflect.Copy(dst, src)
	return runs[0].data
}

func cloneRun[T any](first unsafe.Pointer, n int) unsafe.Pointer {
	from := unsafe.Slice((*T)(first), n)
	to := make([]T, len(from))
	copy(to, from)
	return unsafe.Pointer(unsafe.SliceData(to))
}

// eachEntry calls visit with the addresses of a copy of each key and element of
// the map m, until it returns false. The next call reuses that memory.
func (p *plan) eachEntry(m unsafe.Pointer, visit func(key, elem unsafe.Pointer) bool) {
	key, elem := reflect.New(p.key.typ), reflect.New(p.elem.typ)
	for entries := p.reflected(unsafe.Pointer(&m)).MapRange(); entries.Next(); {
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
	*(*[2]unsafe.Pointer)(at) = *(*[2]unsafe.Pointer)(boxed)
}

// stringOf returns b as a string. Nothing may write to b afterwards.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// bytesOf returns s as bytes, to be read only.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
