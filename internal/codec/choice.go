package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Fields names the fields to treat as if tagged levee:"keep" and levee:"-".
type Fields struct {
	Keep, Omit []string
	// KeepAll keeps every field that is not omitted.
	KeepAll bool
}

// selectorsOf returns "Token", "User.Token" and "auth.User.Token". The last is
// for telling types of one name apart.
func selectorsOf(owner reflect.Type, field string) []string {
	if owner.Name() == "" {
		return []string{field, owner.String() + "." + field}
	}
	return []string{field, bareName(owner) + "." + field, owner.String() + "." + field}
}

// choice applies tags and Fields while a plan is built.
type choice struct {
	Fields
	seen      [][]string // the selectors of every field
	conflicts []error
}

func (c *choice) decide(f *field) (kept, omitted bool) {
	selects := func(name string) bool { return slices.Contains(f.selectors, name) }
	kept, omitted = slices.ContainsFunc(c.Keep, selects), slices.ContainsFunc(c.Omit, selects) || f.tag.Get("levee") == "-"
	if kept && omitted {
		c.conflicts = append(c.conflicts, fmt.Errorf(`%s is in Keep, and also in Omit or tagged levee:"-"`, f.selector()))
	}
	if f.selectors != nil {
		c.seen = append(c.seen, f.selectors)
	}
	return kept || c.KeepAll && !omitted || f.tag.Get("levee") == "keep", omitted
}

// check reports the names that contradict each other or match no field.
func (c *choice) check() error {
	return errors.Join(slices.Concat(c.conflicts, c.unmatched("Keep", c.Keep), c.unmatched("Omit", c.Omit))...)
}

func (c *choice) unmatched(option string, names []string) (errs []error) {
	for _, name := range names {
		if slices.ContainsFunc(c.seen, func(selectors []string) bool { return slices.Contains(selectors, name) }) {
			continue
		}
		// A promoted field goes by the type that declares it.
		hint, bare := "", name[strings.LastIndex(name, ".")+1:]
		if i := slices.IndexFunc(c.seen, func(selectors []string) bool { return strings.EqualFold(selectors[0], bare) }); i >= 0 {
			hint = fmt.Sprintf(": did you mean %q?", usualSelector(c.seen[i]))
		}
		errs = append(errs, fmt.Errorf("%s has %q, which matches no field%s", option, name, hint))
	}
	return errs
}

// selector is the usual name of the field in Keep and Omit, or "" if it has none.
func (f *field) selector() string { return usualSelector(f.selectors) }

func usualSelector(selectors []string) string {
	if selectors == nil {
		return ""
	}
	return selectors[len(selectors)-2]
}

func checkTags(root *plan) error {
	var errs []error
	for _, p := range root.family() {
		for _, f := range p.fields {
			if tag := f.tag.Get("levee"); tag != "" && tag != "keep" {
				errs = append(errs, fmt.Errorf(`%s.%s has the unknown tag levee:%q: use levee:"keep" or levee:"-"`, rootName(p.typ), f.name, tag))
			}
		}
	}
	return errors.Join(errs...)
}
