package codec

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"reflect"
	"time"
	"unsafe"
)

// encoder writes the default encoding. After the first error it does nothing.
type encoder struct {
	buf      []byte
	maxBytes int
	trail    trail
	own      *ownTypes
	err      error
}

func (e *encoder) run(p *plan, at unsafe.Pointer, maxBytes int) ([]byte, error) {
	e.maxBytes = maxBytes
	e.value(p, at)
	return e.buf, e.err
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *encoder) value(p *plan, at unsafe.Pointer) {
	switch p.kind {
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		e.buf = append(e.buf, *(*byte)(at))
	case reflect.Int:
		e.int(int64(*(*int)(at)))
	case reflect.Int16:
		e.int(int64(*(*int16)(at)))
	case reflect.Int32:
		e.int(int64(*(*int32)(at)))
	case reflect.Int64:
		e.int(*(*int64)(at))
	case reflect.Uint, reflect.Uintptr:
		e.uint(uint64(*(*uint)(at)))
	case reflect.Uint16:
		e.uint(uint64(*(*uint16)(at)))
	case reflect.Uint32:
		e.uint(uint64(*(*uint32)(at)))
	case reflect.Uint64:
		e.uint(*(*uint64)(at))
	case reflect.Float32, reflect.Complex64:
		for _, bits := range unsafe.Slice((*uint32)(at), p.size/4) {
			e.buf = binary.LittleEndian.AppendUint32(e.buf, bits)
		}
	case reflect.Float64, reflect.Complex128:
		for _, bits := range unsafe.Slice((*uint64)(at), p.size/8) {
			e.buf = binary.LittleEndian.AppendUint64(e.buf, bits)
		}
	case reflect.String:
		e.string(*(*string)(at))
	case kindTime:
		e.time(*(*time.Time)(at))
	case kindBigInt:
		e.bigInt((*big.Int)(at))
	case reflect.Struct:
		e.structure(p, at)
	case reflect.Array:
		if p.length == 0 {
			e.uint(0)
		}
		e.elements(p.elem, at, p.length)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		e.reference(p, at)
	case reflect.Interface:
		e.held(p, at)
	case kindEnum:
		e.enum(p, at)
	case kindLocation:
		e.location(*(**time.Location)(at))
	case kindLock:
		e.uint(0)
	default:
		e.nothing(p, at)
	}
}

func (e *encoder) int(n int64)   { e.buf = binary.AppendVarint(e.buf, n) }
func (e *encoder) uint(n uint64) { e.buf = binary.AppendUvarint(e.buf, n) }

// present writes the size of something that could have been nil, which is 0.
func (e *encoder) present(n int) { e.uint(uint64(n) + 1) }

func (e *encoder) string(s string) {
	if e.hasRoom(len(s)) {
		e.buf = append(binary.AppendUvarint(e.buf, uint64(len(s))), s...)
	}
}

func (e *encoder) bytes(b []byte) {
	if e.hasRoom(len(b)) {
		e.buf = append(e.buf, b...)
	}
}

// hasRoom stops the work on an oversized value as soon as that is certain.
func (e *encoder) hasRoom(n int) bool {
	if e.err == nil && n > e.maxBytes-len(e.buf) {
		e.err = tooLarge(e.maxBytes)
	}
	return e.err == nil
}

func (e *encoder) bigInt(n *big.Int) {
	magnitude := n.Bytes()
	e.int(int64(n.Sign() * len(magnitude)))
	e.bytes(magnitude)
}

func (e *encoder) structure(p *plan, at unsafe.Pointer) {
	switch {
	case e.err != nil:
	case p.opaque:
		e.opaque(p, at)
	case len(p.fields) == 0:
		e.uint(0)
	case p.unlisted && e.holdsUnlisted(p, at):
	default:
		fields := p.fields
		for i := range fields {
			f := &fields[i]
			if e.value(f.plan, f.in(at)); e.err != nil {
				e.err = inField(f, e.err)
				return
			}
		}
	}
}

// nothing writes a value of a type that is carried only while it is zero. New
// allows such a type only inside a struct that has a marshaler.
func (e *encoder) nothing(p *plan, at unsafe.Pointer) {
	if pointee(at) != nil {
		e.fail(fmt.Errorf("a %v cannot be stored", p.typ))
	}
	e.uint(0)
}

func (e *encoder) reference(p *plan, at unsafe.Pointer) {
	to := pointee(at)
	if to == nil {
		e.uint(0)
		return
	}
	above := e.trail
	if p.open && e.err == nil {
		e.err = e.trail.follow(p, at)
	}
	switch {
	case !e.hasRoom(0):
	case p.kind == reflect.Pointer:
		e.uint(1)
		e.value(p.elem, to)
	case p.kind == reflect.Slice:
		n := (*sliceHeader)(at).len
		e.present(n)
		e.elements(p.elem, to, n)
	default:
		e.entries(p, at)
	}
	e.trail = above
}

func (e *encoder) elements(elem *plan, first unsafe.Pointer, n int) {
	if elem.kind == reflect.Uint8 {
		e.bytes(unsafe.Slice((*byte)(first), n))
		return
	}
	for i := 0; i < n && e.hasRoom(n-i); i++ {
		if e.value(elem, elem.index(first, i)); e.err != nil {
			e.err = inElement(i, e.err)
		}
	}
}

func (e *encoder) entries(p *plan, at unsafe.Pointer) {
	if p.stringMap {
		m := *(*map[string]string)(at)
		e.present(len(m))
		for key, elem := range m {
			e.string(key)
			e.string(elem)
			if e.err != nil {
				return
			}
		}
		return
	}
	n := p.reflected(at).Len()
	if n > 0 && !p.key.settled() {
		e.fail(fmt.Errorf("keys of type %v would not be equal after a copy", p.key.typ))
		return
	}
	e.present(n)
	p.eachEntry(pointee(at), func(key, elem unsafe.Pointer) bool {
		e.value(p.key, key)
		if e.value(p.elem, elem); e.err != nil {
			e.err = inEntry(p.key, key, e.err)
		}
		return e.hasRoom(0)
	})
}
