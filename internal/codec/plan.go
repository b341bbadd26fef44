package codec

import (
	"math/big"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"
)

// Kinds of our own, for types that are not treated as their reflect.Kind says.
const (
	kindTime = reflect.UnsafePointer + 1 + iota
	kindBigInt
	kindHandle // a unique.Handle, as in netip.Addr: an immutable pointer
)

// plan is what reflection found out about one type. It does not change once
// New has returned.
type plan struct {
	typ  reflect.Type
	kind reflect.Kind
	size uintptr

	key, elem *plan   // as in reflect.Type
	length    int     // of an array
	fields    []field // of a struct, without those tagged levee:"-"
	dropped   []field // the fields tagged levee:"-"
	shared    []field // the fields that an assignment does not finish copying

	methods *methods // a struct's own marshaler, if it has one
	opaque  bool     // the default codec calls methods instead of reading fields

	scalar bool // holds no pointer at all
	flat   bool // holds no pointer to anything mutable
	drops  bool // leads to a field tagged levee:"-"
	open   bool // leads to a recursive type or an interface: values may be cyclic

	minWire   int                                 // fewest bytes that encode a value
	runsType  reflect.Type                        // [2][]typ
	cloneMap  func(unsafe.Pointer) unsafe.Pointer // for common map types
	stringMap bool                                // a map[string]string
}

type field struct {
	*plan
	name   string
	tag    reflect.StructTag
	offset uintptr
	// private is set for an unexported field and unlisted for a json:"-" one,
	// unless levee:"keep" vouches for it.
	private, unlisted bool
}

// hidden reports whether the field's content is the business of its owner's
// code alone. A pointer in there may lead to anything, such as a singleton.
func (f *field) hidden() bool { return f.private || f.unlisted }

const decimalPackage = "github.com/shopspring/decimal"

var (
	timeType     = reflect.TypeFor[time.Time]()
	locationType = reflect.TypeFor[*time.Location]()
	bigIntType   = reflect.TypeFor[big.Int]()
)

// planner builds the plans of a type and of all types it refers to.
type planner struct {
	plans map[reflect.Type]*plan
	// References are followed last. A type contains itself only through one,
	// so the parts of a struct or array are always complete before the whole.
	unlinked []*plan
}

func newPlan(t reflect.Type) *plan {
	b := planner{plans: map[reflect.Type]*plan{}}
	root := b.plan(t)
	for len(b.unlinked) > 0 {
		p := b.unlinked[0]
		b.unlinked = b.unlinked[1:]
		p.elem = b.plan(p.typ.Elem())
		if p.kind == reflect.Map {
			p.key = b.plan(p.typ.Key())
		}
	}
	b.propagate()
	for _, p := range b.plans {
		for _, f := range p.fields {
			if !f.settled() {
				p.shared = append(p.shared, f)
			}
		}
	}
	return root
}

// propagate settles the facts that depend on every type a type leads to. Each
// plan starts out open, and is closed once all its children are: that never
// happens to one that leads to a cycle.
func (b *planner) propagate() {
	for changed := true; changed; {
		changed = false
		for _, p := range b.plans {
			drops, open := len(p.dropped) > 0, p.kind == reflect.Interface
			for _, child := range p.children() {
				drops, open = drops || child.drops, open || child.open
			}
			changed = changed || drops != p.drops || open != p.open
			p.drops, p.open = drops, open
		}
	}
}

func (b *planner) plan(t reflect.Type) *plan {
	if p := b.plans[t]; p != nil {
		return p
	}
	p := &plan{typ: t, kind: t.Kind(), size: t.Size(), open: true}
	p.runsType = reflect.ArrayOf(2, reflect.SliceOf(t))
	b.plans[t] = p
	switch t.Kind() {
	case reflect.Struct:
		b.structure(p)
	case reflect.Array:
		p.elem, p.length = b.plan(t.Elem()), t.Len()
		p.scalar, p.flat = p.elem.scalar, p.elem.flat
	case reflect.Map:
		p.cloneMap, p.stringMap = mapCloner(t), t.ConvertibleTo(reflect.TypeFor[map[string]string]())
		b.unlinked = append(b.unlinked, p)
	case reflect.Pointer, reflect.Slice:
		p.flat = t == locationType
		b.unlinked = append(b.unlinked, p)
	case reflect.String:
		p.flat = true
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
	default:
		p.scalar, p.flat = true, true
	}
	return p
}

func (b *planner) structure(p *plan) {
	// Convertibility also catches named types such as "type Date time.Time".
	switch t := p.typ; {
	case t.ConvertibleTo(timeType):
		p.kind, p.flat = kindTime, true
		return
	case t.ConvertibleTo(bigIntType):
		p.kind = kindBigInt
		return
	case t.PkgPath() == "unique":
		p.kind, p.flat = kindHandle, true
		return
	}
	p.methods = methodsOf(p.typ)
	p.scalar, p.flat = true, !p.isMessage()
	for sf := range p.typ.Fields() {
		f := field{plan: b.plan(sf.Type), name: sf.Name, tag: sf.Tag, offset: sf.Offset}
		p.scalar = p.scalar && f.scalar
		// The two fields of a decimal are plain data, and its marshaler would
		// be slower and turn the zero value into an allocated zero.
		visible := sf.IsExported() || sf.Anonymous || sf.PkgPath == decimalPackage || p.isMessage()
		kept := sf.Tag.Get("levee") == "keep"
		f.private, f.unlisted = !visible && !kept, sf.Tag.Get("json") == "-" && !kept
		switch {
		case sf.Tag.Get("levee") == "-":
			p.dropped = append(p.dropped, f)
		case sf.Name == "_", f.private && f.size == 0, sf.Type == messageStateType:
		default:
			p.fields = append(p.fields, f)
			p.flat = p.flat && f.flat
		}
	}
}

// settled reports whether an assignment leaves nothing to copy or to zero.
func (p *plan) settled() bool { return p.flat && !p.drops }

func (p *plan) isMessage() bool { return p.methods == messageMethods }

func (p *plan) children() []*plan {
	var all []*plan
	for _, f := range p.fields {
		all = append(all, f.plan)
	}
	return slices.DeleteFunc(append(all, p.key, p.elem), func(q *plan) bool { return q == nil })
}

// family lists p and every plan that it leads to, once each.
func (p *plan) family() []*plan {
	seen := map[*plan]bool{p: true}
	all := []*plan{p}
	for i := 0; i < len(all); i++ {
		for _, q := range all[i].children() {
			if !seen[q] {
				seen[q] = true
				all = append(all, q)
			}
		}
	}
	return all
}

var dynamicPlans sync.Map // reflect.Type to *plan

// dynamicPlan returns the plan for a type met inside an interface.
func dynamicPlan(t reflect.Type) *plan {
	p, ok := dynamicPlans.Load(t)
	if !ok {
		p, _ = dynamicPlans.LoadOrStore(t, newPlan(t))
	}
	return p.(*plan)
}
