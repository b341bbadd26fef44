package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A remedy is the option that gets a field out of New's way.
type remedy uint8

const (
	noRemedy remedy = iota
	keep
	omit
)

type obstacle struct {
	remedy remedy
	field  *field
	text   string
}

// obstacles are the reasons for which New refuses a type.
type obstacles []obstacle

func (o *obstacles) add(r remedy, f *field, path, reason string) {
	if f == nil || f.selectors == nil {
		r = noRemedy
	}
	if f == nil || !slices.ContainsFunc(*o, func(known obstacle) bool { return known.field == f }) {
		*o = append(*o, obstacle{r, f, path + " " + reason})
	}
}

// explain lists the obstacles, and the options that remove them all. Those
// include what was given, so that the line can replace it.
func (o obstacles) explain(root *plan, given Fields, codec, otherwise string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s cannot carry all of %v:\n", codec, root.typ)
	for _, each := range o {
		fmt.Fprintf(&text, "\t%s\n", each.text)
	}
	if slices.ContainsFunc(o, func(each obstacle) bool { return each.remedy == noRemedy }) {
		return errors.New(text.String() + "Use another type, or change Options.Codec")
	}
	var line []string
	if names := o.names(root, keep, given.Keep); names != nil {
		text.WriteString("Keep stores a field in Redis, so move any secret to Omit. ")
		line = append(line, fmt.Sprintf("Keep: %#v,", names))
	}
	if names := o.names(root, omit, given.Omit); names != nil {
		line = append(line, fmt.Sprintf("Omit: %#v,", names))
	}
	fmt.Fprintf(&text, "Omit makes a field zero in every tier. Put this in the Options:\n\t%s\n%s", strings.Join(line, " "), otherwise)
	return errors.New(text.String())
}

// names adds to given a selector for each field with the remedy, which picks no
// field without it. A bare name is used only where it stands for several.
func (o obstacles) names(root *plan, r remedy, given []string) []string {
	remedies := map[*field]remedy{}
	for _, each := range o {
		remedies[each.field] = each.remedy
	}
	wanted, unwanted := map[string]int{}, map[string]bool{}
	for _, p := range root.family() {
		for i := range p.fields {
			for _, selector := range p.fields[i].selectors {
				if remedies[&p.fields[i]] == r {
					wanted[selector]++
				} else {
					unwanted[selector] = true
				}
			}
		}
	}
	names := append([]string(nil), given...)
	for _, each := range o {
		if each.remedy != r {
			continue
		}
		selectors := each.field.selectors
		if wanted[selectors[0]] == 1 {
			selectors = selectors[len(selectors)-2:]
		}
		for len(selectors) > 1 && unwanted[selectors[0]] {
			selectors = selectors[1:]
		}
		if !slices.Contains(names, selectors[0]) {
			names = append(names, selectors[0])
		}
	}
	return names
}
