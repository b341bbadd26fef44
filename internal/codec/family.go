package codec

import (
	"reflect"
	"slices"
)

func (p *plan) children() []*plan {
	var all []*plan
	for _, f := range p.fields {
		all = append(all, f.plan)
	}
	return slices.DeleteFunc(append(all, p.key, p.elem), func(q *plan) bool { return q == nil })
}

// family lists p and every plan that it leads to, once each.
func (p *plan) family() []*plan { return p.familyUpTo(func(*plan) bool { return false }) }

// familyUpTo is family without what lies behind the plans for which isLeaf holds.
func (p *plan) familyUpTo(isLeaf func(*plan) bool) []*plan {
	seen := map[*plan]bool{p: true}
	all := []*plan{p}
	for i := 0; i < len(all); i++ {
		if isLeaf(all[i]) {
			continue
		}
		for _, q := range all[i].children() {
			if !seen[q] {
				seen[q] = true
				all = append(all, q)
			}
		}
	}
	return all
}

func (p *plan) isStruct() bool { return p.kind == reflect.Struct }

func (p *plan) isOpaque() bool { return p.opaque }

func (p *plan) isBytes() bool {
	return (p.kind == reflect.Slice || p.kind == reflect.Array) && p.elem.kind == reflect.Uint8
}

func (p *plan) hasExportedField() bool {
	return slices.ContainsFunc(p.fields, func(f field) bool { return f.exported })
}

// mayHoldText reports whether a value can hold a string or bytes, as a secret does.
func (p *plan) mayHoldText() bool {
	return slices.ContainsFunc(p.familyUpTo((*plan).isExact), func(q *plan) bool {
		return q.kind == reflect.String || q.kind == reflect.Interface || q.isBytes() || q.isMessage()
	})
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
