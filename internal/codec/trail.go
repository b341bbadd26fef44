package codec

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// maxDepth is the most references that a walk follows in a row. It is the
// limit of encoding/json and protobuf too.
const maxDepth = 10_000

var (
	errCyclic  = errors.New("the value is cyclic")
	errTooDeep = fmt.Errorf("the value is cyclic or nested more than %d deep", maxDepth)
)

// trail notices that a walk is going round in circles, by Brent's method: it
// marks the reference followed at each depth that is a power of two, and
// watches for that mark further down. A walk restores it on the way back up.
type trail struct {
	depth int
	mark  reference
}

type reference struct {
	plan *plan
	to   uintptr // only compared; a number keeps the value from escaping
	len  int
}

// referenceAt reads the pointer, slice or map at the address.
func referenceAt(p *plan, at unsafe.Pointer) reference {
	r := reference{plan: p, to: uintptr(pointee(at))}
	if p.kind == reflect.Slice {
		r.len = (*sliceHeader)(at).len
	}
	return r
}

// mayLoop reports whether following a value of this type must go on the trail.
func (p *plan) mayLoop() bool {
	return p.open && (p.kind == reflect.Pointer || p.kind == reflect.Slice || p.kind == reflect.Map)
}

func (t *trail) follow(p *plan, at unsafe.Pointer) error {
	r := referenceAt(p, at)
	t.depth++
	switch {
	case r.to == 0:
	case r == t.mark:
		return errCyclic
	case t.depth > maxDepth:
		return errTooDeep
	case t.depth&(t.depth-1) == 0:
		t.mark = r
	}
	return nil
}

// checkAcyclic guards marshalers that are not ours: most would overflow the
// stack on a cyclic value, and that cannot be recovered from.
func checkAcyclic(p *plan, at unsafe.Pointer) error { return trail{}.check(p, at) }

func (t trail) check(p *plan, at unsafe.Pointer) (err error) {
	if p == nil || !p.open {
		return nil
	}
	if p.mayLoop() {
		if err := t.follow(p, at); err != nil {
			return err
		}
	}
	eachPart(p, at, func(part *plan, at unsafe.Pointer, hidden bool) bool {
		if !hidden {
			err = t.check(part, at)
		}
		return err == nil
	})
	return err
}

// eachPart calls visit for what the value directly holds or refers to, until it
// returns false. It leaves out elements that have no pointers.
func eachPart(p *plan, at unsafe.Pointer, visit func(part *plan, at unsafe.Pointer, hidden bool) bool) {
	switch p.kind {
	case reflect.Struct:
		fields := p.fields
		for i := range fields {
			if f := &fields[i]; !f.scalar && !visit(f.plan, f.in(at), f.hidden()) {
				return
			}
		}
	case reflect.Array, reflect.Slice:
		run := sliceHeader{data: at, len: p.length}
		if p.kind == reflect.Slice {
			run = *(*sliceHeader)(at)
		}
		for i := 0; i < run.len && !p.elem.scalar; i++ {
			if !visit(p.elem, p.elem.index(run.data, i), false) {
				return
			}
		}
	case reflect.Pointer:
		if to := pointee(at); to != nil {
			visit(p.elem, to, false)
		}
	case reflect.Map:
		if m := pointee(at); m != nil && (!p.key.scalar || !p.elem.scalar) {
			p.eachEntry(m, func(key, elem unsafe.Pointer) bool {
				return visit(p.key, key, false) && visit(p.elem, elem, false)
			})
		}
	case reflect.Interface:
		if held, content := p.unbox(at); held != nil {
			visit(held, content, false)
		}
	default:
	}
}
