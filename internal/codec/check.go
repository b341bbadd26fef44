package codec

import (
	"fmt"
	"reflect"
	"slices"
)

// checkDefault finds every part of a type that the default codec would not
// bring back unchanged. If there is none, it returns the types that it carries.
func checkDefault(root *plan, given Fields) (*ownTypes, error) {
	c := checker{seen: map[*plan]bool{}, inKey: map[*plan]bool{}}
	carried := root.familyUpTo((*plan).isOpaque)
	for _, p := range carried {
		if p.kind == reflect.Map {
			for _, q := range p.key.family() {
				c.inKey[q] = true
			}
		}
	}
	if path := rootName(root.typ); !c.refuses(nil, root, nil, path) {
		c.value(root, path)
	}
	if c.found == nil {
		return newOwnTypes(carried), nil
	}
	return nil, c.found.explain(root, given, "the default codec",
		`In a type of your own, the tags levee:"keep" and levee:"-" do the same. Or set Options.Codec`)
}

type checker struct {
	seen, inKey map[*plan]bool
	found       obstacles
}

func (c *checker) value(p *plan, path string) {
	if c.seen[p] || p.opaque {
		return
	}
	c.seen[p] = true
	for i := range p.fields {
		c.field(p, &p.fields[i], path+"."+p.fields[i].name)
	}
	if p.key != nil {
		c.value(p.key, path+"[key]")
	}
	if p.elem != nil {
		c.value(p.elem, path+p.step())
	}
}

// field proposes to keep data, and to omit what cannot be stored or may be a secret.
func (c *checker) field(owner *plan, f *field, path string) {
	if c.refuses(owner, f.plan, f, path) {
		return
	}
	switch {
	case f.unlisted && holdsUncarriable(f.plan):
		c.found.add(omit, f, path, `is tagged json:"-" and holds what cannot be stored`)
		return
	case f.unlisted && f.mayHoldText() && !c.inKey[owner]: // keys that lack a field would collide
		c.found.add(omit, f, path, `is tagged json:"-" and may be a secret: move it to Keep if callers need it`)
		return
	case f.unlisted:
		c.found.add(keep, f, path, `is tagged json:"-"`)
	case f.private:
		c.found.add(keep, f, path, "is unexported"+promotionHint(owner.typ))
	}
	c.value(f.plan, path)
}

// refuses reports a type that is, or is a collection of, what no Keep would help.
func (c *checker) refuses(owner, p *plan, f *field, path string) bool {
	for seen := map[*plan]bool{}; p != nil && !seen[p]; p, path = p.elem, path+p.step() {
		seen[p] = true
		switch {
		case p.kind == reflect.Map && p.cannotBeCarried():
			c.found.add(omit, f, path, fmt.Sprintf("has keys of type %v, which would not be equal after a copy", p.key.typ))
		case p.cannotBeCarried(), owner != nil && isResource(p, owner):
			c.found.add(omit, f, path, fmt.Sprintf("has type %v, which cannot be stored", p.typ))
		default:
			continue
		}
		return true
	}
	return false
}

// isResource reports whether p is like a sql.DB or a logger: another package's
// struct that shows no data and hides what cannot be stored. Half of one is useless.
func isResource(p, owner *plan) bool {
	return p.isStruct() && !p.opaque && !p.hasExportedField() && p.typ.Name() != "" && p.typ.PkgPath() != owner.typ.PkgPath() && holdsUncarriable(p)
}

func holdsUncarriable(p *plan) bool {
	return slices.ContainsFunc(p.familyUpTo((*plan).isOpaque), (*plan).cannotBeCarried)
}

func promotionHint(t reflect.Type) string {
	if slices.ContainsFunc(conventions, func(m *methods) bool { return m.offeredBy(t) }) {
		return " (the struct's marshaler is not used: it is a MarshalJSON beside exported fields, or an embedded field has it too)"
	}
	return ""
}
