package codec

import (
	"math/big"
	"math/bits"
	"reflect"
	"unsafe"
)

// unseenFactor is the heap assumed per encoded byte of a value that cannot be
// walked in full. Most of it is headers and pointers, so it follows the word size.
const unseenFactor = bits.UintSize / 16

// weigh estimates the heap behind the value at the address, which was decoded
// from the given number of bytes. If aliased, its strings point into those.
func weigh(p *plan, at unsafe.Pointer, encoded int, aliased bool) int {
	var s scale
	s.value(p, at, view{aliased: aliased})
	if s.pinsPayload {
		s.total += allocated(encoded)
	}
	if s.unseen {
		s.total += unseenFactor * encoded
	}
	return s.total
}

type scale struct {
	total       int
	pinsPayload bool
	unseen      bool
	cyclic      bool
}

// view is what a part of a value inherits from the parts above it.
type view struct {
	trail           trail
	aliased, hidden bool
}

func (s *scale) value(p *plan, at unsafe.Pointer, v view) {
	if p.mayLoop() && v.trail.follow(p, at) != nil {
		s.cyclic, s.unseen = true, true
		return
	}
	switch p.kind {
	case reflect.String:
		if n := len(*(*string)(at)); v.aliased {
			s.pinsPayload = s.pinsPayload || n > 0
		} else {
			s.total += allocated(n)
		}
		return
	case kindBigInt:
		s.total += allocated(cap((*big.Int)(at).Bits()) * bits.UintSize / 8)
	case reflect.Slice:
		s.total += allocated((*sliceHeader)(at).cap * int(p.elem.size))
	case reflect.Map:
		if pointee(at) != nil {
			s.total += mapBytes(p, p.reflected(at).Len())
		}
		if p.stringMap && v.aliased && s.pinsPayload { // spares the slow walk
			return
		}
	case reflect.Interface:
		if held := p.reflected(at).Elem(); held.IsValid() && held.Kind() != reflect.Pointer && held.Kind() != reflect.Map {
			s.total += allocated(int(held.Type().Size()))
		}
	case reflect.Pointer:
		if pointee(at) == nil || p.flat {
			return
		}
		s.total += allocated(int(p.elem.size))
		// A hidden pointer may lead to shared state that is changing right now.
		if v.hidden && p.elem.kind != kindBigInt {
			s.unseen = s.unseen || !p.elem.scalar
			return
		}
	case reflect.Struct:
		v.aliased = v.aliased && !p.opaque
	default:
	}
	eachPart(p, at, func(part *plan, at unsafe.Pointer, hidden bool) bool {
		below := v
		below.hidden = v.hidden || hidden
		s.value(part, at, below)
		return !s.cyclic
	})
}

// allocated approximates the allocator's rounding to size classes and pages.
func allocated(n int) int {
	const page, largestClass = 8 << 10, 32 << 10
	step := page
	if n <= largestClass {
		step = max(8, 1<<bits.Len(uint(n))/16)
	}
	return (n + step - 1) / step * step
}

// mapBytes follows the runtime's maps: groups of eight slots and a control
// word, a power of two of them, at most seven eighths full.
func mapBytes(p *plan, n int) int {
	const header, table, groupSlots, maxInline = 48, 40, 8, 128
	if n == 0 {
		return header
	}
	total, slot := header, 0
	for _, size := range []int{int(p.key.size), int(p.elem.size)} {
		if size > maxInline {
			total += n * allocated(size)
			size = bits.UintSize / 8
		}
		slot += max(size, 1)
	}
	align := max(p.key.typ.Align(), p.elem.typ.Align())
	group := groupSlots + groupSlots*((slot+align-1)/align*align)
	if n <= groupSlots {
		return total + allocated(group)
	}
	slots := 1 << bits.Len(uint(n+n/7-1))
	return total + table + allocated(slots/groupSlots*group)
}
