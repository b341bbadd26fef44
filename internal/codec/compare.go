package codec

import (
	"bytes"
	"errors"
	"maps"
	"math/big"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"google.golang.org/protobuf/proto"
)

var (
	errDifferent   = errors.New("it comes back different")
	errClockChange = errors.New("it comes back with a fixed offset, without its zone's clock changes")
)

// comparer finds where a value and what a marshaler made of it differ. Its
// errors never quote either, since they may be secrets. It is good for one use.
type comparer struct {
	// loose lets another form of the same value pass: see loose.go.
	loose bool
	// json lets an any hold JSON's form of what it held.
	json bool
	// shared is set once both values are seen to point to one object.
	shared bool

	depth    int
	seen     map[[2]reference]bool
	deferred []pair // what lies too deep for the stack, such as the rest of a linked list
}

type pair struct {
	plan       *plan
	from, back unsafe.Pointer
}

func (c *comparer) compare(p *plan, from, back unsafe.Pointer) error {
	err := c.value(p, from, back)
	for err == nil && len(c.deferred) > 0 {
		next := c.deferred[0]
		c.deferred = c.deferred[1:]
		err = c.value(next.plan, next.from, next.back)
	}
	return err
}

func (c *comparer) value(p *plan, from, back unsafe.Pointer) error {
	err := c.content(p, from, back)
	if err != nil && c.loose && p.isEquivalent(from, back) {
		return nil
	}
	return err
}

func same(equal bool) error {
	if equal {
		return nil
	}
	return errDifferent
}

func (c *comparer) content(p *plan, from, back unsafe.Pointer) error {
	switch p.kind {
	case reflect.String:
		return same(*(*string)(from) == *(*string)(back))
	case reflect.Struct:
		return c.structure(p, from, back)
	case reflect.Array:
		return c.elements(p.elem, from, back, p.length)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return c.reference(p, from, back)
	case reflect.Interface:
		return c.held(p, from, back)
	case reflect.Func: // by their code: no two closures are equal
		return same(p.reflected(from).Pointer() == p.reflected(back).Pointer())
	case reflect.Chan:
		return same((pointee(from) == nil) == (pointee(back) == nil))
	case kindLock:
		return nil
	case kindBigInt:
		return same((*big.Int)(from).Cmp((*big.Int)(back)) == 0)
	case kindTime:
		return c.time(*(*time.Time)(from), *(*time.Time)(back))
	case kindLocation:
		a, b := *(**time.Location)(from), *(**time.Location)(back)
		if a == nil || b == nil {
			return same(a == b)
		}
		return c.time(zoneSample.In(a), zoneSample.In(b))
	default:
		return sameBytes(from, back, int(p.size))
	}
}

func sameBytes(a, b unsafe.Pointer, n int) error {
	return same(bytes.Equal(unsafe.Slice((*byte)(a), n), unsafe.Slice((*byte)(b), n)))
}

func (c *comparer) time(from, back time.Time) error {
	switch {
	case !from.Equal(back):
		return errDifferent
	case from.Location().String() == back.Location().String() && sameZone(from, back):
		return nil
	case !c.loose || offsetOf(from) != offsetOf(back):
		return errDifferent
	case from.Location() != time.Local && changesClock(from):
		return errClockChange
	default:
		return nil
	}
}

func (c *comparer) structure(p *plan, from, back unsafe.Pointer) error {
	if p.isMessage() {
		return same(proto.Equal(p.pointer(from).(proto.Message), p.pointer(back).(proto.Message)))
	}
	if p.typ == syncMapType { // its fields depend on a random seed
		a, b := contentOf((*sync.Map)(from)), contentOf((*sync.Map)(back))
		return c.entries(dynamicPlan(reflect.TypeOf(a)), unsafe.Pointer(&a), unsafe.Pointer(&b))
	}
	calledEqual := false
	for i := range p.fields {
		f := &p.fields[i]
		if c.loose && (f.isOnce() || p.isCache(f, from, back)) {
			continue
		}
		if err := c.value(f.plan, f.in(from), f.in(back)); err != nil {
			calledEqual = calledEqual || c.loose && p.marshalsItself() && p.callsEqual(from, back)
			if !calledEqual || !p.vouchesFor(f, from) {
				return inField(f, err)
			}
		}
	}
	return nil
}

var syncMapType = reflect.TypeFor[sync.Map]()

func contentOf(m *sync.Map) map[any]any {
	if reflect.ValueOf(m).Elem().IsZero() { // which it would not be after Range
		return nil
	}
	return maps.Collect(m.Range)
}

func (c *comparer) elements(elem *plan, from, back unsafe.Pointer, n int) error {
	if elem.kind == reflect.Uint8 {
		return sameBytes(from, back, n)
	}
	for i := range n {
		if err := c.value(elem, elem.index(from, i), elem.index(back, i)); err != nil {
			return inElement(i, err)
		}
	}
	return nil
}

func (c *comparer) reference(p *plan, from, back unsafe.Pointer) error {
	both := [2]reference{referenceAt(p, from), referenceAt(p, back)}
	switch {
	case both[0] == both[1]:
		c.shared = c.shared || p.kind == reflect.Pointer && both[0].to != 0 && p.elem.size > 0 && p.elem.kind != kindBigInt
		return nil
	case both[0].to == 0, both[1].to == 0, both[0].len != both[1].len:
		return errDifferent
	case !p.open:
		return c.target(p, from, back)
	case c.seen[both]:
		return nil
	case c.depth >= maxDepth:
		c.deferred = append(c.deferred, pair{p, p.cloneRun(from, 1), p.cloneRun(back, 1)})
		return nil
	case c.seen == nil:
		c.seen = map[[2]reference]bool{}
	}
	c.seen[both] = true
	c.depth++
	err := c.target(p, from, back)
	c.depth--
	c.seen[both] = err == nil
	return err
}

func (c *comparer) target(p *plan, from, back unsafe.Pointer) error {
	switch p.kind {
	case reflect.Pointer:
		return c.value(p.elem, pointee(from), pointee(back))
	case reflect.Slice:
		return c.elements(p.elem, pointee(from), pointee(back), (*sliceHeader)(from).len)
	default:
		return c.entries(p, from, back)
	}
}

func (c *comparer) entries(p *plan, from, back unsafe.Pointer) (err error) {
	m, found, others := p.reflected(back), p.elem.alloc(), entryIndex{}
	if p.reflected(from).Len() != m.Len() {
		return errDifferent
	}
	p.eachEntry(pointee(from), func(key, elem unsafe.Pointer) bool {
		if value := m.MapIndex(p.key.reflected(key)); value.IsValid() {
			p.elem.reflected(found).Set(value)
			err = c.value(p.elem, elem, found)
		} else {
			err = c.search(p, entry{key, elem}, back, others)
		}
		if err != nil {
			err = inEntry(p.key, key, err)
		}
		return err == nil
	})
	return err
}

func (c *comparer) held(p *plan, from, back unsafe.Pointer) error {
	held, content := p.unbox(from)
	heldBack, contentBack := p.unbox(back)
	switch {
	case held == nil:
		return same(heldBack == nil)
	case held == heldBack:
		return behindInterface(c.value(held, content, contentBack))
	case c.json && p.isAny:
		return behindInterface(c.convertible(held, content, *(*any)(back)))
	default:
		return errDifferent
	}
}
