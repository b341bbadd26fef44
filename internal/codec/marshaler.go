package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// A struct with hidden fields is stored through its marshaler, which knows what
// the fields cannot tell: that a pointer is to a singleton, or that a number is
// an index into a table of this process. But marshalers lose things. So the
// encoder reads the bytes back, and adds each field that came back different.

var (
	errSingleton = errors.New("it points to an object that its package shares, for which a copy cannot stand")
	errUnlisted  = errors.New(`it is tagged json:"-" and may be a secret, which only Keep stores in Redis`)
)

// endOfFields follows the added fields, each of which follows its index + 1.
const endOfFields = 0

func (e *encoder) opaque(p *plan, at unsafe.Pointer) {
	if e.err = checkAcyclic(p, at); e.err != nil {
		return
	}
	if p.drops {
		at = p.withoutDropped(at)
	}
	at = p.unlocked(at)
	// Many marshalers reject the zero value, or return it as something else.
	if !p.isMessage() && p.reflected(at).IsZero() {
		e.uint(0)
	} else if data, err := p.methods.write(p, at); err != nil {
		e.err = fmt.Errorf("%s of %v: %w", p.methods.name, p.typ, err)
	} else if p.isExact() {
		e.present(len(data))
		e.bytes(data)
	} else {
		e.checked(p, at, string(data))
	}
	if !p.isExact() {
		e.uint(endOfFields)
	}
}

// unlocked returns the struct, or if one of its locks is held, a copy with a new
// one. Its marshaler might wait for that lock for ever.
func (p *plan) unlocked(at unsafe.Pointer) unsafe.Pointer {
	for i := range p.fields {
		switch f := &p.fields[i]; {
		case f.kind == kindLock && isInUse(f.reflected(f.in(at))):
			at = p.cloneRun(at, 1)
			f.reflected(f.in(at)).SetZero()
		case f.kind == reflect.Pointer && f.elem.kind == kindLock && isInUse(f.reflected(f.in(at))):
			at = p.cloneRun(at, 1)
			setPointee(f.in(at), f.elem.alloc())
		}
	}
	return at
}

// checked writes what a marshaler gave, and the fields that this would lose.
func (e *encoder) checked(p *plan, at unsafe.Pointer, data string) {
	trip := roundTrip{plan: p, from: at, back: p.alloc(), data: data}
	if trip.readable = p.methods.read(p, trip.back, data) == nil; trip.readable {
		e.present(len(data))
		e.bytes(bytesOf(data))
	} else {
		trip.back = p.alloc()
		e.uint(0)
	}
	if e.err != nil {
		return
	}
	start := len(e.buf)
	err := e.lostFields(&trip)
	if err != nil && trip.readable && p.callsEqual(at, trip.back) && (&comparer{loose: true}).compare(p, at, trip.back) == nil {
		// It has the same value in another form, which must not be mixed with this one.
		e.buf, err = e.buf[:start], nil
	}
	e.err = err
}

// roundTrip is a struct, and what its marshaler made of it.
type roundTrip struct {
	*plan
	from, back unsafe.Pointer
	data       string
	readable   bool // else back is zero
}

func (e *encoder) lostFields(trip *roundTrip) error {
	var onces []int
	rebuilds := false // a field is left to be built again
	for i := range trip.fields {
		f := &trip.fields[i]
		from, back := f.in(trip.from), f.in(trip.back)
		if new(comparer).compare(f.plan, from, back) == nil {
			continue
		}
		if f.isOnce() {
			onces = append(onces, i)
			continue
		}
		switch err := e.lostField(trip, i); {
		case err == nil:
		case errors.Is(err, ErrTooLarge):
			return err
		case (&comparer{loose: true}).compare(f.plan, from, back) == nil:
		case trip.isCache(f, trip.from, trip.back):
			rebuilds = true
		default:
			return trip.blame(f, err)
		}
	}
	for _, i := range onces {
		if f := &trip.fields[i]; !rebuilds {
			e.uint(uint64(i) + 1)
			e.value(f.plan, f.in(trip.from))
		}
	}
	return e.err
}

// lostField writes field i, or nothing if it cannot.
func (e *encoder) lostField(trip *roundTrip, i int) (err error) {
	f := &trip.fields[i]
	if at := f.in(trip.from); !f.reflected(at).IsZero() {
		if f.unlisted {
			return errUnlisted
		}
		if trip.hasSingleton(f) {
			return errSingleton
		}
	}
	start := len(e.buf)
	e.uint(uint64(i) + 1)
	if e.value(f.plan, f.in(trip.from)); e.err != nil {
		e.buf, err, e.err = e.buf[:start], e.err, nil
	}
	return err
}

// hasSingleton reports whether two readings of the data share an object in the field.
func (t *roundTrip) hasSingleton(f *field) bool {
	if f.flat || !t.readable {
		return false
	}
	var c comparer
	again := t.alloc()
	return t.methods.read(t.plan, again, t.data) == nil && c.compare(f.plan, f.in(t.back), f.in(again)) == nil && c.shared
}

func (t *roundTrip) blame(f *field, err error) error {
	part := asPart(err)
	if !errors.Is(err, errUnlisted) {
		part.culprit = nil // the field as a whole, not something inside another package's type
	}
	if len(part.steps) <= 2*endSteps { // a recursive type would say it at every level
		part.cause = fmt.Errorf("%s of %v loses %s, and %w", t.methods.name, t.typ, f.name, part.cause)
	}
	return inField(f, part)
}

// holdsUnlisted fails if the struct has something in a json:"-" field. New allows
// such a field only inside a struct that has a marshaler.
func (e *encoder) holdsUnlisted(p *plan, at unsafe.Pointer) bool {
	i := slices.IndexFunc(p.fields, func(f field) bool { return f.unlisted && !f.reflected(f.in(at)).IsZero() })
	if i >= 0 {
		e.err = inField(&p.fields[i], errUnlisted)
	}
	return i >= 0
}

func (d *decoder) opaque(p *plan, at unsafe.Pointer) {
	if n := d.uint(); n > 0 {
		if data := d.take(n - 1); d.err == nil {
			if err := p.methods.read(p, at, data); err != nil {
				d.fail(fmt.Errorf("%v: %w", p.typ, err))
			}
		}
	}
	for !p.isExact() {
		n := d.atMost(uint64(len(p.fields)))
		if n == endOfFields {
			break
		}
		f := &p.fields[n-1]
		f.reflected(f.in(at)).SetZero()
		d.value(f.plan, f.in(at))
	}
	if p.drops && d.err == nil {
		p.reflected(at).Set(p.reflected(p.withoutDropped(at)))
	}
}
