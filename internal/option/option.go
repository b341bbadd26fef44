// Package option checks numeric options and fills in their defaults.
package option

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Off is levee.Off.
const Off = -1

// A Checker collects all that is wrong with a set of options.
type Checker struct{ errs []error }

// Require notes a fault unless ok.
func (c *Checker) Require(ok bool, format string, args ...any) {
	if !ok {
		c.errs = append(c.errs, fmt.Errorf(format, args...))
	}
}

// Err returns the faults, or nil.
func (c *Checker) Err() error { return errors.Join(c.errs...) }

// Number replaces an option that is zero with its default, and one that is Off
// with the value that has no effect.
func Number[T ~int | ~int64 | ~float64](c *Checker, name string, option *T, unset, off T) {
	switch *option {
	case 0:
		*option = unset
	case Off:
		*option = off
	default:
		c.Require(*option > 0 && !math.IsInf(float64(*option), 0), "%s is %v; it must be a positive number, zero or levee.Off", name, *option)
	}
}

// Duration is Number, and also catches a bare number of nanoseconds.
func Duration(c *Checker, name string, option *time.Duration, unset, off time.Duration) {
	c.Require(*option <= 0 || *option >= time.Millisecond, "%s is %v; it must be at least a millisecond", name, *option)
	Number(c, name, option, unset, off)
}
