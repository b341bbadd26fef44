package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// partError is an error in a part of a value. A walk adds the steps that led
// there on its way back up, so one that succeeds pays nothing for them.
type partError struct {
	cause   error
	steps   []string // the innermost first
	culprit *field   // whose omission would help
}

func (e *partError) Error() string { return e.cause.Error() }
func (e *partError) Unwrap() error { return e.cause }

func inPart(step string, f *field, err error) error {
	if errors.Is(err, ErrTooLarge) { // which is no fault of this part
		return err
	}
	part := asPart(err)
	part.steps = append(part.steps, step)
	// A linked structure without the links that Keep added would be a wrong one.
	if part.culprit == nil && f != nil && f.selectors != nil && (!f.kept || !errors.Is(err, errCyclic)) {
		part.culprit = f
	}
	return part
}

// behindInterface leaves the blame to the field that holds an interface, since
// Omit does not reach into one.
func behindInterface(err error) error {
	if err == nil {
		return nil
	}
	part := asPart(err)
	part.culprit = nil
	return part
}

func asPart(err error) *partError {
	if part, ok := err.(*partError); ok { //nolint:errorlint // one that a marshaler wraps is about another value
		return part
	}
	return &partError{cause: err}
}

func inField(f *field, err error) error { return inPart("."+f.name, f, err) }

func inElement(i int, err error) error { return inPart(fmt.Sprintf("[%d]", i), nil, err) }

func inEntry(key *plan, at unsafe.Pointer, err error) error {
	if key.kind == reflect.String {
		return inPart(fmt.Sprintf("[%.40q]", *(*string)(at)), nil, err)
	}
	return inPart("[]", nil, err)
}

// endSteps is how much of each end of a long path is shown.
const endSteps = 8

// withPath spells out where in a value of the root type an error is, and the way out.
func withPath(root *plan, err error) error {
	part := asPart(err)
	steps := part.steps
	if steps == nil {
		return err
	}
	if len(steps) > 2*endSteps {
		steps = slices.Concat(steps[:endSteps], []string{"…"}, steps[len(steps)-endSteps:])
	}
	slices.Reverse(steps)
	wayOut := "Change the value in the loader, or change Options.Codec"
	if f := part.culprit; f != nil {
		wayOut += fmt.Sprintf(", or leave the field out with Omit: []string{%q}", f.selector())
		if f.kept {
			wayOut += " and stop keeping it"
		}
	}
	return fmt.Errorf("%s%s: %w. %s", rootName(root.typ), strings.Join(steps, ""), part.cause, wayOut)
}

// step is what the path of a type gains from p to its elem.
func (p *plan) step() string {
	if p.kind == reflect.Pointer {
		return ""
	}
	return "[]"
}

func rootName(t reflect.Type) string {
	if t.Name() == "" {
		t = indirect(t)
	}
	if t.Name() == "" {
		return "V"
	}
	return bareName(t)
}
