package codec

import (
	"reflect"
	"strings"
	"sync"
)

// A pointer, slice or map type without a name of its own, such as [][]float64, is
// built from its spelling. Reflection never frees a type, so both the spelling
// and the number of types are bounded.
const (
	maxComposedDepth = 8
	maxComposed      = 1024
)

var commonByName = sync.OnceValue(func() map[string]*plan {
	plans := map[string]*plan{}
	for _, p := range commonTypes().plans {
		plans[p.typ.String()] = p
	}
	anyPlan := plans[reflect.TypeFor[[]any]().String()].elem
	plans[anyPlan.typ.String()] = anyPlan
	return plans
})

// named returns the plan of a type that an any may hold, or nil.
func (o *ownTypes) named(name string) *plan {
	if p := o.part(name, maxComposedDepth); p != nil && p.kind != reflect.Interface {
		return p
	}
	return nil
}

func (o *ownTypes) part(name string, depth int) *plan {
	if p := o.plans[name]; p != nil {
		return p
	}
	if p := commonByName()[name]; p != nil {
		return p
	}
	if p, ok := o.composed.Load(name); ok {
		return p.(*plan)
	}
	if depth == 0 || o.composedCount.Load() >= maxComposed {
		return nil
	}
	p := o.compose(name, depth-1)
	if p == nil {
		return nil
	}
	first, known := o.composed.LoadOrStore(strings.Clone(name), p)
	if !known {
		o.composedCount.Add(1)
	}
	return first.(*plan)
}

func (o *ownTypes) compose(name string, depth int) *plan {
	var key *plan
	var typeOf func(elem reflect.Type) reflect.Type
	if rest, ok := strings.CutPrefix(name, "[]"); ok {
		name, typeOf = rest, reflect.SliceOf
	} else if rest, ok := strings.CutPrefix(name, "*"); ok {
		name, typeOf = rest, reflect.PointerTo
	} else if rest, ok := strings.CutPrefix(name, "map["); ok {
		keyName, rest, _ := strings.Cut(rest, "]")
		if key = o.part(keyName, 0); key == nil || !key.settled() || !key.typ.Comparable() {
			return nil
		}
		name, typeOf = rest, func(elem reflect.Type) reflect.Type { return reflect.MapOf(key.typ, elem) }
	} else {
		return nil
	}
	elem := o.part(name, depth)
	if elem == nil {
		return nil
	}
	// The parts keep the plans that they have, which know of Keep and Omit.
	p := (&planner{plans: map[reflect.Type]*plan{}}).plan(typeOf(elem.typ))
	p.key, p.elem, p.open, p.drops, p.minWire = key, elem, elem.open, elem.drops, 1
	return p
}
