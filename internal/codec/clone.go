package codec

import (
	"maps"
	"math/big"
	"reflect"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/proto"
)

// detach turns the shallow copy at the address into a deep one, with its
// levee:"-" fields zeroed. It reports false if it had to leave something
// shared: a cycle, or a hidden pointer, whose identity may matter to its owner.
//
// The address must not escape, or every local hit would pay an allocation.
func detach(p *plan, at unsafe.Pointer) (complete bool) {
	var c copier
	c.value(p, at, false)
	return !c.incomplete
}

type copier struct {
	trail      trail
	incomplete bool
	cyclic     bool
}

func (c *copier) value(p *plan, at unsafe.Pointer, hidden bool) {
	switch p.kind {
	case reflect.Struct:
		c.structure(p, at, hidden)
	case reflect.Array:
		c.elements(p.elem, at, p.length, hidden)
	case kindBigInt:
		n := (*big.Int)(at)
		negative := n.Sign() < 0
		if n.SetBits(slices.Clone(n.Bits())); negative {
			n.Neg(n)
		}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if pointee(at) != nil && !p.flat {
			c.reference(p, at, hidden)
		}
	case reflect.Interface:
		if held, content := p.unbox(at); held != nil && !held.settled() {
			c.value(held, content, true)
			p.box(at, held.reflected(content))
		}
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		c.incomplete = c.incomplete || pointee(at) != nil
	default:
	}
}

func (c *copier) structure(p *plan, at unsafe.Pointer, hidden bool) {
	if p.isMessage() { // held by value, so it has no address to give to proto
		c.incomplete = true
		return
	}
	for i := range p.dropped {
		f := &p.dropped[i]
		f.reflected(f.in(at)).SetZero()
	}
	for i := range p.shared {
		f := &p.shared[i]
		c.value(f.plan, f.in(at), hidden || p.opaque || f.hidden())
	}
}

func (c *copier) elements(elem *plan, first unsafe.Pointer, n int, hidden bool) {
	if elem.settled() {
		return
	}
	for i := range n {
		c.value(elem, elem.index(first, i), hidden)
	}
}

func (c *copier) reference(p *plan, at unsafe.Pointer, hidden bool) {
	if !p.open {
		c.replace(p, at, hidden)
		return
	}
	above := c.trail
	if c.cyclic || c.trail.follow(p, at) != nil {
		c.cyclic, c.incomplete = true, true
		return
	}
	c.replace(p, at, hidden)
	c.trail = above
}

// replace points the pointer, slice or map at the address to a copy of its target.
func (c *copier) replace(p *plan, at unsafe.Pointer, hidden bool) {
	from := pointee(at)
	switch {
	case p.kind == reflect.Slice:
		s := (*sliceHeader)(at)
		s.data, s.cap = c.run(p.elem, from, s.len, hidden), s.len
	case p.kind == reflect.Map:
		setPointee(at, c.entries(p, from, hidden))
	case p.elem.isMessage():
		setPointee(at, reflect.ValueOf(proto.Clone(p.elem.pointer(from).(proto.Message))).UnsafePointer())
	case hidden && p.elem.kind != kindBigInt:
		c.incomplete = true
	default:
		setPointee(at, c.run(p.elem, from, 1, hidden))
	}
}

// run returns a deep copy of n values in a row.
func (c *copier) run(elem *plan, from unsafe.Pointer, n int, hidden bool) unsafe.Pointer {
	to := elem.allocRun(n)
	elem.copyRun(to, from, n)
	c.elements(elem, to, n, hidden)
	return to
}

func (c *copier) entries(p *plan, from unsafe.Pointer, hidden bool) unsafe.Pointer {
	if p.cloneMap != nil {
		return p.cloneMap(from)
	}
	m := reflect.MakeMapWithSize(p.typ, p.mapValue(from).Len())
	p.eachEntry(from, func(key, elem unsafe.Pointer) bool {
		c.value(p.key, key, true)
		c.value(p.elem, elem, hidden)
		m.SetMapIndex(p.key.reflected(key), p.elem.reflected(elem))
		return true
	})
	return m.UnsafePointer()
}

// mapCloner returns maps.Clone for t if t is a common type, else nil. It is
// several times as fast as reflection, but exists only for types named here.
func mapCloner(t reflect.Type) func(unsafe.Pointer) unsafe.Pointer {
	return mapCloners[reflect.MapOf(t.Key(), t.Elem())]
}

var mapCloners = func() cloners {
	all := cloners{}
	addKey[string](all)
	addKey[int](all)
	addKey[int64](all)
	return all
}()

type cloners map[reflect.Type]func(unsafe.Pointer) unsafe.Pointer

func addKey[K comparable](all cloners) {
	addMap[K, string](all)
	addMap[K, int](all)
	addMap[K, int64](all)
	addMap[K, float64](all)
	addMap[K, bool](all)
	addMap[K, struct{}](all)
}

func addMap[K comparable, E any](all cloners) {
	all[reflect.TypeFor[map[K]E]()] = func(from unsafe.Pointer) unsafe.Pointer {
		m := maps.Clone(*(*map[K]E)(unsafe.Pointer(&from)))
		return pointee(unsafe.Pointer(&m))
	}
}
