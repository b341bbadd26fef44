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
// omitted fields zeroed. It reports false if it had to leave something
// shared: a cycle, or a hidden pointer, whose identity may matter to its owner.
//
// The address must not escape, or every local hit would pay an allocation.
func detach(p *plan, at unsafe.Pointer) (complete bool) {
	var c copier
	c.value(p, at, false)
	return !c.incomplete
}

// detachGraph is detach for what detach cannot finish: it follows every pointer,
// and keeps cycles as they are. Only functions and channels stay shared.
func detachGraph(p *plan, at unsafe.Pointer) {
	c := copier{copies: map[reference]unsafe.Pointer{}}
	c.value(p, at, false)
}

type copier struct {
	copies     map[reference]unsafe.Pointer // made so far; only for detachGraph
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
		c.held(p, at)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		c.incomplete = c.incomplete || pointee(at) != nil
	default:
	}
}

func (c *copier) held(p *plan, at unsafe.Pointer) {
	if p.isAny {
		switch (*(*any)(at)).(type) {
		case string, float64, bool, int, int64: // spares the commonest their unboxing
			return
		}
	}
	if held, content := p.unbox(at); held != nil && !held.settled() {
		// A pointer to a type that we do not know may be a sentinel, as errors are.
		_, common := commonTypes().tags[held.typ]
		c.value(held, content, !common)
		p.box(at, held.reflected(content))
	}
}

func (c *copier) structure(p *plan, at unsafe.Pointer, hidden bool) {
	if p.isMessage() && c.copies == nil { // held by value: it has no address to give to proto
		c.incomplete = true
		return
	}
	for i := range p.dropped {
		f := &p.dropped[i]
		f.reflected(f.in(at)).SetZero()
	}
	shared := p.shared
	for i := range shared {
		f := &shared[i]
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
	switch {
	case c.copies != nil:
		if to, ok := c.copies[referenceAt(p, at)]; ok {
			p.repoint(at, to)
		} else {
			c.replace(p, at, false)
		}
	case p.open:
		above := c.trail
		if c.cyclic || c.trail.follow(p, at) != nil {
			c.cyclic, c.incomplete = true, true
			return
		}
		c.replace(p, at, hidden)
		c.trail = above
	default:
		c.replace(p, at, hidden)
	}
}

// replace points the pointer, slice or map at the address to a copy of its target.
func (c *copier) replace(p *plan, at unsafe.Pointer, hidden bool) {
	from := pointee(at)
	switch {
	case p.cloneMap != nil:
		setPointee(at, p.cloneMap(from))
	case p.kind == reflect.Map:
		c.entries(p, at, hidden)
	case p.kind == reflect.Slice:
		n := (*sliceHeader)(at).len
		c.adopt(p, at, p.elem.cloneRun(from, n))
		c.elements(p.elem, pointee(at), n, hidden)
	case p.elem.isMessage():
		setPointee(at, reflect.ValueOf(proto.Clone(p.elem.pointer(from).(proto.Message))).UnsafePointer())
	case hidden && p.elem.kind != kindBigInt && p.elem.kind != kindLock:
		c.incomplete = true
	default:
		c.adopt(p, at, p.elem.cloneRun(from, 1))
		c.elements(p.elem, pointee(at), 1, hidden)
	}
}

// adopt installs a copy before its content is walked, so that a cycle finds it.
func (c *copier) adopt(p *plan, at, to unsafe.Pointer) {
	if c.copies != nil {
		c.copies[referenceAt(p, at)] = to
	}
	p.repoint(at, to)
}

func (c *copier) entries(p *plan, at unsafe.Pointer, hidden bool) {
	from := pointee(at)
	m := reflect.MakeMapWithSize(p.typ, p.reflected(at).Len())
	c.adopt(p, at, m.UnsafePointer())
	p.eachEntry(from, func(key, elem unsafe.Pointer) bool {
		c.value(p.key, key, true)
		c.value(p.elem, elem, hidden)
		m.SetMapIndex(p.key.reflected(key), p.elem.reflected(elem))
		return true
	})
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
