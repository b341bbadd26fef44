package codec

import (
	"cmp"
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
	kindLock   // a mutex, whose state is not part of a value

	// Only the default codec has these.
	kindLocation // a *time.Location
	kindEnum     // an integer that has a name; elem is the bare number
)

// plan is what reflection found out about one type. It does not change once
// New has returned.
type plan struct {
	typ  reflect.Type
	kind reflect.Kind
	size uintptr

	key, elem *plan   // as in reflect.Type
	length    int     // of an array
	fields    []field // of a struct, without the omitted ones
	dropped   []field // the omitted fields
	shared    []field // the fields that an assignment does not finish copying

	methods  *methods     // a struct's own marshaler, if it has one
	opaque   bool         // the default codec calls methods instead of reading fields
	standard reflect.Type // the one of exactTypes that typ is, or is named over
	names    []*methods   // the ways in which an enum names its numbers

	scalar bool // holds no pointer at all
	flat   bool // holds no pointer to anything mutable
	drops  bool // leads to an omitted field
	open   bool // leads to a recursive type or an interface: values may be cyclic
	isAny  bool // an interface without methods

	unlisted bool // a struct that has an unlisted field
	jsonAny  bool // leads to an any that encoding/json fills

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
	// unless it is kept.
	private, unlisted bool

	kept, exported, embedded bool
	// selectors are the names that pick this field in Keep and Omit, the most
	// general first. The internals of a type that we know have none.
	selectors []string
}

// hidden reports whether the field's content is the business of its owner's
// code alone. A pointer in there may lead to anything, such as a singleton.
func (f *field) hidden() bool { return f.private || f.unlisted }

const decimalPackage = "github.com/shopspring/decimal"

// sealedPackages have types that are stored whole. Keep and Omit do not see
// their unexported fields, which a bare name such as "name" would match.
var sealedPackages = []string{"math/big", "net/netip", "time"}

var (
	timeType     = reflect.TypeFor[time.Time]()
	locationType = reflect.TypeFor[time.Location]()
	onceType     = reflect.TypeFor[sync.Once]()
	bigIntType   = reflect.TypeFor[big.Int]()
)

// planner builds the plans of a type and of all types it refers to.
type planner struct {
	plans  map[reflect.Type]*plan
	choice *choice
	// References are followed last. A type contains itself only through one,
	// so the parts of a struct or array are always complete before the whole.
	unlinked []*plan
}

func newPlan(t reflect.Type, c *choice) *plan {
	b := planner{plans: map[reflect.Type]*plan{}, choice: c}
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
		p.flat = t.Kind() == reflect.Pointer && t.Elem() == locationType
		b.unlinked = append(b.unlinked, p)
	case reflect.String:
		p.flat = true
	case reflect.Interface:
		p.isAny = t.NumMethod() == 0
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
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
	case isLockType(t):
		p.kind, p.scalar, p.flat = kindLock, true, true
		return
	}
	p.standard = exactTypeOf(p.typ)
	p.methods = methodsOf(cmp.Or(p.standard, p.typ))
	p.scalar, p.flat = true, !p.isMessage()
	for sf := range p.typ.Fields() {
		f, omitted := b.field(p, sf)
		p.scalar = p.scalar && f.scalar
		switch {
		case omitted:
			p.dropped = append(p.dropped, f)
		case sf.Name == "_", f.private && f.size == 0, sf.Type == messageStateType:
		default:
			p.fields = append(p.fields, f)
			p.flat, p.unlisted = p.flat && f.flat, p.unlisted || f.unlisted
		}
	}
}

func (b *planner) field(owner *plan, sf reflect.StructField) (f field, omitted bool) {
	t := sf.Type
	if sf.PkgPath == "sync/atomic" && t.Kind() == reflect.UnsafePointer {
		t = owner.typ.Field(0).Type.Elem() // an atomic.Pointer[T] begins with a [0]*T
	}
	f = field{plan: b.plan(t), name: sf.Name, tag: sf.Tag, offset: sf.Offset, exported: sf.IsExported(), embedded: sf.Anonymous}
	// These hide nothing but plain data. A decimal's marshaler would be slower,
	// and turn the zero value into an allocated zero.
	plain := sf.PkgPath == decimalPackage || sf.PkgPath == "sync/atomic" || owner.typ == onceType || owner.isMessage()
	if f.exported || !plain && !slices.Contains(sealedPackages, sf.PkgPath) {
		f.selectors = selectorsOf(owner.typ, sf.Name)
	}
	f.kept, omitted = b.choice.decide(&f)
	if !f.kept && !isLockType(indirect(t)) {
		f.private, f.unlisted = !f.exported && !f.embedded && !plain, sf.Tag.Get("json") == "-"
	}
	return f, omitted
}

func isLockType(t reflect.Type) bool {
	return t.ConvertibleTo(reflect.TypeFor[sync.Mutex]()) || t.ConvertibleTo(reflect.TypeFor[sync.RWMutex]())
}

// settled reports whether an assignment leaves nothing to copy or to zero.
func (p *plan) settled() bool { return p.flat && !p.drops }

func (p *plan) isMessage() bool { return p.methods == messageMethods }

var dynamicPlans sync.Map // reflect.Type to *plan

// dynamicPlan returns the plan for a type met inside an interface.
func dynamicPlan(t reflect.Type) *plan {
	p, ok := dynamicPlans.Load(t)
	if !ok {
		p, _ = dynamicPlans.LoadOrStore(t, newPlan(t, new(choice)))
	}
	return p.(*plan)
}
