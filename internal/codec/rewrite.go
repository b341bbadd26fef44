package codec

import (
	"reflect"
	"unsafe"
)

// rewriter makes a changed copy of a value. Unlike a copier it shares every part
// that it has no need to change, singletons among them.
type rewriter struct {
	affects func(*plan) bool
	held    func(any) any // replaces what an any holds
	copies  map[reference]unsafe.Pointer
}

// withoutDropped returns a copy of the value in which the omitted fields are zero.
func (p *plan) withoutDropped(at unsafe.Pointer) unsafe.Pointer {
	return (&rewriter{affects: func(q *plan) bool { return q.drops }}).rewrite(p, at)
}

func (r *rewriter) rewrite(p *plan, at unsafe.Pointer) unsafe.Pointer {
	at = p.cloneRun(at, 1)
	r.value(p, at)
	return at
}

func (r *rewriter) value(p *plan, at unsafe.Pointer) {
	if !r.affects(p) {
		return
	}
	switch p.kind {
	case reflect.Struct:
		for i := range p.dropped {
			f := &p.dropped[i]
			f.reflected(f.in(at)).SetZero()
		}
		for i := range p.fields {
			r.value(p.fields[i].plan, p.fields[i].in(at))
		}
	case reflect.Array:
		r.elements(p.elem, at, p.length)
	case reflect.Interface:
		*(*any)(at) = r.held(*(*any)(at))
	default:
		if pointee(at) != nil {
			r.reference(p, at)
		}
	}
}

func (r *rewriter) elements(elem *plan, first unsafe.Pointer, n int) {
	for i := range n {
		r.value(elem, elem.index(first, i))
	}
}

func (r *rewriter) reference(p *plan, at unsafe.Pointer) {
	ref, from := referenceAt(p, at), pointee(at)
	if to, ok := r.copies[ref]; ok {
		p.repoint(at, to)
		return
	}
	// A copy is installed before its content is walked, so that a cycle finds it.
	install := func(to unsafe.Pointer) {
		if r.copies == nil {
			r.copies = map[reference]unsafe.Pointer{}
		}
		r.copies[ref] = to
		p.repoint(at, to)
	}
	if p.kind != reflect.Map {
		n := 1
		if p.kind == reflect.Slice {
			n = ref.len
		}
		install(p.elem.cloneRun(from, n))
		r.elements(p.elem, pointee(at), n)
		return
	}
	m := reflect.MakeMapWithSize(p.typ, p.reflected(at).Len())
	install(m.UnsafePointer())
	p.eachEntry(from, func(key, elem unsafe.Pointer) bool {
		r.value(p.key, key)
		r.value(p.elem, elem)
		m.SetMapIndex(p.key.reflected(key), p.elem.reflected(elem))
		return true
	})
}
