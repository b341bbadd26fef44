package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"math/bits"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// maxAliased is the longest payload whose strings are used in place. Past it
// they are copied, or one short string in a caller's hands would pin it all.
const maxAliased = 4 << 10

var (
	errCorrupt      = errors.New("corrupt payload")
	errDuplicateKey = errors.New("two map keys are equal once decoded")
)

// decoder reads the default encoding into zeroed memory. After the first error
// it sees no more input, so every walk comes to an end by itself.
type decoder struct {
	data string
	pos  int
	// unclaimed is the input that no allocation has yet been justified by.
	// Comparing each length with the remaining input would not do: nested
	// slices could all claim the same bytes.
	unclaimed int
	depth     int
	own       *ownTypes
	err       error
}

func (d *decoder) run(p *plan, at unsafe.Pointer, data string) error {
	d.data, d.unclaimed = data, len(data)
	d.value(p, at)
	if d.pos != len(d.data) {
		d.fail(errCorrupt)
	}
	return d.err
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err, d.pos = err, len(d.data)
	}
}

func (d *decoder) value(p *plan, at unsafe.Pointer) {
	switch p.kind {
	case reflect.Bool:
		*(*bool)(at) = d.atMost(1) == 1
	case reflect.Int8, reflect.Uint8:
		copy(unsafe.Slice((*byte)(at), 1), d.take(1))
	case reflect.Int:
		store[int](d, at, d.int())
	case reflect.Int16:
		store[int16](d, at, d.int())
	case reflect.Int32:
		store[int32](d, at, d.int())
	case reflect.Int64:
		*(*int64)(at) = d.int()
	case reflect.Uint, reflect.Uintptr:
		store[uint](d, at, d.uint())
	case reflect.Uint16:
		store[uint16](d, at, d.uint())
	case reflect.Uint32:
		store[uint32](d, at, d.uint())
	case reflect.Uint64:
		*(*uint64)(at) = d.uint()
	case reflect.Float32, reflect.Complex64:
		for b := bytesOf(d.take(uint64(p.size))); len(b) > 0; b = b[4:] {
			*(*uint32)(unsafe.Add(at, int(p.size)-len(b))) = binary.LittleEndian.Uint32(b)
		}
	case reflect.Float64, reflect.Complex128:
		for b := bytesOf(d.take(uint64(p.size))); len(b) > 0; b = b[8:] {
			*(*uint64)(unsafe.Add(at, int(p.size)-len(b))) = binary.LittleEndian.Uint64(b)
		}
	case reflect.String:
		*(*string)(at) = d.string()
	case kindTime:
		*(*time.Time)(at) = d.time()
	case kindBigInt:
		d.bigInt((*big.Int)(at))
	case reflect.Struct:
		d.structure(p, at)
	case reflect.Array:
		if p.length == 0 {
			d.atMost(0)
		}
		d.elements(p.elem, at, p.length)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		d.reference(p, at)
	case reflect.Interface:
		d.held(p, at)
	case kindEnum:
		d.enum(p, at)
	case kindLocation:
		*(**time.Location)(at) = d.location()
	default: // a lock, or what is carried only while it is zero
		d.atMost(0)
	}
}

// store writes n as a T, which it has to fit: the writer may have had a wider int.
func store[T int | int16 | int32 | uint | uint16 | uint32, N int64 | uint64](d *decoder, at unsafe.Pointer, n N) {
	if N(T(n)) != n {
		d.fail(fmt.Errorf("%d overflows %T", n, T(0)))
	}
	*(*T)(at) = T(n)
}

func (d *decoder) uint() uint64 {
	n, width := binary.Uvarint(bytesOf(d.data[d.pos:]))
	if width <= 0 {
		d.fail(errCorrupt)
		return 0
	}
	d.pos += width
	return n
}

func (d *decoder) int() int64 {
	n := d.uint()
	return int64(n>>1) ^ -int64(n&1)
}

func (d *decoder) atMost(limit uint64) uint64 {
	n := d.uint()
	if n > limit {
		d.fail(errCorrupt)
		return 0
	}
	return n
}

// take returns the next n bytes, or none.
func (d *decoder) take(n uint64) string {
	rest := d.data[d.pos:]
	if n > uint64(len(rest)) {
		d.fail(errCorrupt)
		return ""
	}
	d.pos += int(n)
	return rest[:n]
}

func (d *decoder) string() string {
	s := d.take(d.uint())
	if len(d.data) > maxAliased || s == "" {
		return strings.Clone(s)
	}
	return s
}

func (d *decoder) bigInt(n *big.Int) {
	length := d.int()
	n.SetBytes(bytesOf(d.take(uint64(max(length, -length)))))
	if length < 0 {
		n.Neg(n)
	}
}

func (d *decoder) structure(p *plan, at unsafe.Pointer) {
	switch {
	case p.opaque:
		d.opaque(p, at)
	case len(p.fields) == 0:
		d.atMost(0)
	default:
		fields := p.fields
		for i := range fields {
			f := &fields[i]
			d.value(f.plan, f.in(at))
		}
	}
}

// claim reports whether the input can hold n more values of at least the given
// encoded size.
func (d *decoder) claim(n uint64, each int) bool {
	if overflow, total := bits.Mul64(n, uint64(each)); overflow == 0 && total <= uint64(d.unclaimed) {
		d.unclaimed -= int(total)
		return true
	}
	d.fail(errCorrupt)
	return false
}

func (d *decoder) reference(p *plan, at unsafe.Pointer) {
	n := d.uint()
	if n == 0 {
		return
	}
	n--
	above := d.depth
	if p.open {
		d.depth++
	}
	switch {
	case d.depth > maxDepth:
		d.fail(errTooDeep)
	case p.kind == reflect.Pointer && n == 0 && d.claim(1, p.elem.minWire):
		setPointee(at, p.elem.alloc())
		d.value(p.elem, pointee(at))
	case p.kind == reflect.Slice && d.claim(n, p.elem.minWire):
		first := p.elem.allocRun(int(n))
		*(*sliceHeader)(at) = sliceHeader{first, int(n), int(n)}
		d.elements(p.elem, first, int(n))
	case p.kind == reflect.Map && (n == 0 || p.key.settled()) && d.claim(n, p.key.minWire+p.elem.minWire):
		if d.entries(p, at, int(n)) != int(n) {
			d.fail(errDuplicateKey)
		}
	default:
		d.fail(errCorrupt)
	}
	d.depth = above
}

func (d *decoder) elements(elem *plan, first unsafe.Pointer, n int) {
	if elem.kind == reflect.Uint8 {
		copy(unsafe.Slice((*byte)(first), n), d.take(uint64(n)))
		return
	}
	for i := 0; i < n && d.err == nil; i++ {
		d.value(elem, elem.index(first, i))
	}
}

// entries reads n entries into a new map, and returns its length.
func (d *decoder) entries(p *plan, at unsafe.Pointer, n int) int {
	if p.stringMap {
		m := make(map[string]string, n)
		for ; n > 0 && d.err == nil; n-- {
			key := d.string()
			m[key] = d.string()
		}
		*(*map[string]string)(at) = m
		return len(m)
	}
	m := reflect.MakeMapWithSize(p.typ, n)
	setPointee(at, m.UnsafePointer())
	if n == 0 {
		return 0
	}
	key, elem := reflect.New(p.key.typ), reflect.New(p.elem.typ)
	for ; n > 0 && d.err == nil; n-- {
		key.Elem().SetZero()
		elem.Elem().SetZero()
		d.value(p.key, key.UnsafePointer())
		d.value(p.elem, elem.UnsafePointer())
		m.SetMapIndex(key.Elem(), elem.Elem())
	}
	return m.Len()
}
