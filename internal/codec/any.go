package codec

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// What an any holds is stored after a tag for its type. The reader has to know
// that type, so it is a common one, one that V has elsewhere, or is made of those.
const (
	tagNil = iota
	tagOwn // followed by the type's name
	firstCommonTag
)

type typeTable struct {
	plans []*plan // by tag, from firstCommonTag
	tags  map[reflect.Type]uint64
}

// commonTypes are what encoding/json and SQL drivers put in an any, and Go's
// numbers. The order is part of the stored format: add only at the end.
var commonTypes = sync.OnceValue(func() typeTable {
	table := typeTable{tags: map[reflect.Type]uint64{}}
	for _, sample := range []any{
		false, "", 0.0, map[string]any(nil), []any(nil), json.Number(""), json.RawMessage(nil),
		0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), uintptr(0),
		float32(0), complex64(0), complex128(0), (*big.Int)(nil), (*big.Rat)(nil), (*big.Float)(nil),
		[]byte(nil), [16]byte{}, []string(nil), time.Time{}, time.Duration(0),
		netip.Addr{}, netip.Prefix{}, net.IP(nil), net.HardwareAddr(nil),
		sql.NullString{}, sql.NullInt64{}, sql.NullInt32{}, sql.NullInt16{}, sql.NullByte{}, sql.NullFloat64{}, sql.NullBool{}, sql.NullTime{},
		sql.RawBytes(nil),
	} {
		t := reflect.TypeOf(sample)
		for _, t := range []reflect.Type{t, reflect.PointerTo(t), reflect.SliceOf(t), reflect.MapOf(reflect.TypeFor[string](), t)} {
			if _, ok := table.tags[t]; !ok {
				p := newPlan(t, new(choice))
				prepareDefault(p)
				table.tags[t] = uint64(firstCommonTag + len(table.plans))
				table.plans = append(table.plans, p)
			}
		}
	}
	return table
})

// ownTypes are the types within V, by name. The shape covers their structure.
type ownTypes struct {
	plans map[string]*plan

	composed      sync.Map // name to *plan
	composedCount atomic.Int64
}

func newOwnTypes(carried []*plan) *ownTypes {
	own := &ownTypes{plans: map[string]*plan{}}
	for _, p := range carried {
		if name := p.typ.String(); own.plans[name] == nil && p.kind != reflect.Interface {
			own.plans[name] = p
		}
	}
	return own
}

// nestsDirectly reports whether an any that holds a p can hold another with no
// reference in between, at which the depth would be counted.
func (p *plan) nestsDirectly() bool { return p.open && !p.mayLoop() }

func (e *encoder) held(p *plan, at unsafe.Pointer) {
	value := p.reflected(at).Elem()
	if !value.IsValid() {
		e.uint(tagNil)
		return
	}
	t, common := value.Type(), commonTypes()
	var held *plan
	if tag, ok := common.tags[t]; ok {
		held = common.plans[tag-firstCommonTag]
		e.uint(tag)
	} else if own := e.own.named(t.String()); own != nil && own.typ == t {
		held = own
		e.uint(tagOwn)
		e.string(t.String())
	}
	if held == nil || !p.isAny {
		e.fail(fmt.Errorf("a %v in an interface cannot be stored", t))
		return
	}
	above := e.trail
	if held.nestsDirectly() {
		if e.trail.depth++; e.trail.depth > maxDepth {
			e.fail(errTooDeep)
		}
	}
	content := reflect.New(t)
	content.Elem().Set(value)
	e.value(held, content.UnsafePointer())
	e.trail = above
}

func (d *decoder) held(p *plan, at unsafe.Pointer) {
	common := commonTypes()
	var held *plan
	switch tag := d.atMost(uint64(firstCommonTag + len(common.plans) - 1)); tag {
	case tagNil:
		return
	case tagOwn:
		held = d.own.named(d.take(d.uint()))
	default:
		held = common.plans[tag-firstCommonTag]
	}
	above := d.depth
	switch {
	case held == nil || !p.isAny:
		d.fail(errCorrupt)
		return
	case held.nestsDirectly():
		d.depth++
	}
	if d.depth > maxDepth {
		d.fail(errTooDeep)
	} else if d.claim(1, held.minWire) {
		content := reflect.New(held.typ)
		d.value(held, content.UnsafePointer())
		*(*any)(at) = content.Elem().Interface()
	}
	d.depth = above
}
