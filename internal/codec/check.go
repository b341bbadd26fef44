package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

const orDropOrCodec = `tag the field levee:"-" to leave it out, or set Options.Codec`

// checkDefault walks a type, and fails at the first part that would not come
// back unchanged. On the way it settles which structs go through their
// marshalers.
func checkDefault(root *plan) error {
	if err := (checked{}).value(root, rootName(root.typ)); err != nil {
		return err
	}
	for _, p := range root.family() {
		p.minWire = minWire(p)
	}
	return nil
}

// checkCustom reports tags that cannot be honoured. All else is for the user's
// codec to judge.
func checkCustom(root *plan, isJSON bool) error {
	for _, p := range root.family() {
		for _, f := range p.fields {
			path := rootName(p.typ) + "." + f.name
			if err := checkTag(&f, path); err != nil {
				return err
			}
			if isJSON && f.tag.Get("levee") == "keep" && f.tag.Get("json") == "-" {
				return fmt.Errorf(`%s is tagged levee:"keep", but the JSON codec leaves out json:"-" fields: remove one of the tags, or use the default codec`, path)
			}
		}
	}
	return nil
}

func checkTag(f *field, path string) error {
	if tag := f.tag.Get("levee"); tag != "" && tag != "keep" {
		return fmt.Errorf(`%s has the unknown tag levee:%q: use levee:"keep" or levee:"-"`, path, tag)
	}
	return nil
}

func rootName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	if t.Name() == "" {
		return "V"
	}
	return bareName(t)
}

// checked holds the plans that have passed or are being checked.
type checked map[*plan]bool

func (c checked) value(p *plan, path string) error {
	if c[p] {
		return nil
	}
	c[p] = true
	switch p.kind {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer, kindHandle:
		return fmt.Errorf("%s has type %v, which the default codec cannot carry: use a concrete data type, %s", path, p.typ, orDropOrCodec)
	case reflect.Pointer:
		return c.value(p.elem, path)
	case reflect.Slice, reflect.Array:
		return c.value(p.elem, path+"[]")
	case reflect.Map:
		if !p.key.settled() {
			return fmt.Errorf("%s has keys of type %v, which would not be equal after a copy: use keys of plain data, %s", path, p.key.typ, orDropOrCodec)
		}
		if err := c.value(p.key, path+"[key]"); err != nil {
			return err
		}
		return c.value(p.elem, path+"[]")
	case reflect.Struct:
		return c.structure(p, path)
	default:
		return nil
	}
}

// structure prefers fields to a marshaler: they are faster, and lose nothing.
func (c checked) structure(p *plan, path string) error {
	if p.methods == nil {
		return c.fields(p, path)
	}
	// What passed during a failed trial may have relied on the part that failed.
	trial := maps.Clone(c)
	p.opaque = p.isMessage() || trial.fields(p, path) != nil
	if !p.opaque {
		maps.Copy(c, trial)
	} else if p.drops {
		return fmt.Errorf(`%s is stored through its %s, which cannot honour levee:"-": remove the tag and leave the field out in that method`, path, p.methods.name)
	}
	return nil
}

func (c checked) fields(p *plan, path string) error {
	for _, f := range p.fields {
		path := path + "." + f.name
		if err := checkTag(&f, path); err != nil {
			return err
		}
		switch {
		case f.private:
			return fmt.Errorf(`%s is unexported: export it, tag it levee:"keep", give %v MarshalBinary and UnmarshalBinary methods%s, %s`, path, p.typ, promotionHint(p.typ), orDropOrCodec)
		case f.unlisted:
			return fmt.Errorf(`%s is tagged json:"-" and may be a secret: add levee:"keep" to store it in Redis, or levee:"-" to have it zero in every tier`, path)
		}
		if err := c.value(f.plan, path); err != nil {
			return err
		}
	}
	return nil
}

func promotionHint(t reflect.Type) string {
	if slices.ContainsFunc(conventions, func(m *methods) bool { return m.offeredBy(t) }) {
		return " (its present marshaler may not cover every field; a method that an embedded field also has is not used)"
	}
	return ""
}

// minWire is never zero, so that the length of a payload bounds the number of
// elements in it.
func minWire(p *plan) int {
	n := 0
	switch {
	case p.opaque:
	case p.kind == reflect.Array:
		n = p.length * minWire(p.elem)
	case p.kind == reflect.Struct:
		for _, f := range p.fields {
			n += minWire(f.plan)
		}
	case p.kind == kindTime:
		n = 3
	case p.isFloat():
		n = int(p.size)
	}
	return max(n, 1)
}

func (p *plan) isFloat() bool { return reflect.Float32 <= p.kind && p.kind <= reflect.Complex128 }
