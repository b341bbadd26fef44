package codec

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"math/big"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// Where a difference cannot be stored, it is an error only if something is lost.
// These are the differences that lose nothing.

// isEquivalent reports whether two values that differ are forms of one value.
func (p *plan) isEquivalent(a, b unsafe.Pointer) bool {
	x, y := p.reflected(a), p.reflected(b)
	switch {
	case (p.kind == reflect.Slice || p.kind == reflect.Map) && x.Len() == 0 && y.Len() == 0:
		return true
	case x.CanFloat():
		return x.Float() == y.Float()
	case p.typ == reflect.TypeFor[json.Number]():
		m, okM := new(big.Rat).SetString(cmp.Or(x.String(), "0"))
		n, okN := new(big.Rat).SetString(y.String())
		return okM && okN && m.Cmp(n) == 0
	case p.kind == kindTime || p.isStruct() || !p.marshalsItself(): // a struct is asked field by field
		return false
	case p.kind == reflect.Slice && p.isBytes() && sameJSON(x.Bytes(), y.Bytes()):
		return true
	default:
		return p.callsEqual(a, b)
	}
}

// sameJSON reports whether b is what encoding/json makes of the raw JSON in a.
func sameJSON(a, b []byte) bool {
	compact, err := json.Marshal(json.RawMessage(a))
	return err == nil && bytes.Equal(compact, b)
}

func (p *plan) marshalsItself() bool { return p.methods != nil || p.marshalsJSON() }

// vouchesFor reports whether the verdict of struct p, that from is equal to what
// came back, covers a field that differs. An entity compares nothing but its id,
// so a field with data in it counts only if the verdict changes without it.
func (p *plan) vouchesFor(f *field, from unsafe.Pointer) bool {
	switch {
	case p.isNumeral(): // whose zero is equal at any scale
		return true
	case f.exported && p.mayHoldText():
		return false
	case !f.exported && f.reflected(f.in(from)).IsZero(): // filled in by the unmarshaler
		return true
	case !p.hasExportedField() && holdsUncarriable(f.plan): // its workings, not its data
		return true
	}
	without := p.cloneRun(from, 1)
	f.reflected(f.in(without)).SetZero()
	return !p.callsEqual(from, without)
}

// isNumeral reports whether the struct is a number, such as a decimal.
func (p *plan) isNumeral() bool {
	_, ordered := reflect.PointerTo(p.typ).MethodByName("Cmp")
	return !p.mayHoldText() && (ordered || slices.ContainsFunc(p.family(), func(q *plan) bool { return q.kind == kindBigInt }))
}

// callsEqual reports whether the type's own methods take two values for equal.
func (p *plan) callsEqual(a, b unsafe.Pointer) (equal bool) {
	numeric := !p.mayHoldText()
	x, y := reflect.NewAt(p.typ, a), reflect.NewAt(p.typ, b)
	// The names are constants, so that the linker can still drop other methods.
	methods := []reflect.Value{x.MethodByName("Equal"), x.MethodByName("Equals"), x.MethodByName("Cmp")}
	_ = try(func() error {
		equal = slices.ContainsFunc(methods, func(m reflect.Value) bool { return saysEqual(m, y) }) || numeric && sameInSQL(x, y)
		return nil
	})
	return equal
}

// saysEqual calls a method that takes a T or a *T, and gives true or 0 for equal.
func saysEqual(method, pointer reflect.Value) bool {
	if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().NumOut() != 1 {
		return false
	}
	for _, other := range []reflect.Value{pointer, pointer.Elem()} {
		if other.Type().AssignableTo(method.Type().In(0)) {
			result := method.Call([]reflect.Value{other})[0]
			return result.Kind() == reflect.Bool && result.Bool() || result.CanInt() && result.Int() == 0
		}
	}
	return false
}

func sameInSQL(x, y reflect.Value) bool {
	valuer, ok := reflect.TypeAssert[driver.Valuer](x)
	if !ok {
		return false
	}
	a, errA := valuer.Value()
	b, errB := y.Interface().(driver.Valuer).Value()
	return errA == nil && errB == nil && reflect.DeepEqual(a, b)
}

// isCache reports whether a field of struct p is filled on demand, as far as can
// be told. The marshaler leaves it zero, and it is a container made for that, or
// stands beside a sync.Once that has run in from and has yet to run in back.
func (p *plan) isCache(f *field, from, back unsafe.Pointer) bool {
	if !f.private || !f.reflected(f.in(back)).IsZero() {
		return false
	}
	if pkg := f.typ.PkgPath(); !f.scalar && (pkg == "sync" || pkg == "sync/atomic") {
		return true
	}
	return slices.ContainsFunc(p.fields, func(once field) bool {
		return once.isOnce() && isInUse(once.reflected(once.in(from))) && !isInUse(once.reflected(once.in(back)))
	})
}

func (f *field) isOnce() bool { return indirect(f.typ) == onceType }

// isInUse reports whether a sync.Once has run or a lock is held. It may be behind a pointer.
func isInUse(v reflect.Value) bool {
	v = reflect.Indirect(v)
	return v.IsValid() && !v.IsZero()
}

func offsetOf(t time.Time) int {
	_, offset := t.Zone()
	return offset
}

// changesClock reports whether t's zone has another offset within a year of it.
// In any other zone, a fixed offset gives the same answers for that long.
func changesClock(t time.Time) bool {
	const monthsInYear = 12
	for months := -monthsInYear; months <= monthsInYear; months++ {
		if offsetOf(t.AddDate(0, months, 0)) != offsetOf(t) {
			return true
		}
	}
	return false
}
