package codec

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// build gives the names that one build of a program has for its constants.
type build interface{ names() []string }

type (
	before struct{}
	after  struct{}
)

func (before) names() []string { return []string{"viewer", "editor"} }
func (after) names() []string  { return []string{"viewer", "admin", "editor"} }

func nameIn[B build](n int64) string { return (*new(B)).names()[n] } // panics for a number that has none

type (
	textRole[B build]   uint8
	jsonRole[B build]   int
	sqlRole[B build]    int16
	sparseRole[B build] int64
	flags[B build]      uint32
)

func (r textRole[B]) MarshalText() ([]byte, error)  { return []byte(nameIn[B](int64(r))), nil }
func (r *jsonRole[B]) MarshalJSON() ([]byte, error) { return json.Marshal(nameIn[B](int64(*r))) }
func (r sqlRole[B]) Value() (driver.Value, error)   { return nameIn[B](int64(r)), nil }

func (r sparseRole[B]) MarshalText() ([]byte, error) {
	return strconv.AppendInt(nil, int64(r), 10), nil
}
func (r sparseRole[B]) MarshalJSON() ([]byte, error) { return json.Marshal(nameIn[B](int64(r) >> 40)) }

// MarshalText gives the names in any order, as one that ranges over a map does.
func (f flags[B]) MarshalText() ([]byte, error) {
	var set []string
	names := (*new(B)).names()
	for _, bit := range rand.Perm(len(names)) {
		if f&(1<<bit) != 0 {
			set = append(set, names[bit])
		}
	}
	return []byte(strings.Join(set, "|")), nil
}

// salted has another text each time, as an encrypted id does.
type salted int

func (s salted) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d/%d", s, rand.Int64()), nil }
func (s *salted) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d/", s)
	return err
}

// afterDeploy returns the error of reading as a New what was stored as an Old.
func afterDeploy[New, Old any](t *testing.T, v Old) error {
	t.Helper()
	survives(t, v)
	_, p := stored(t, mustNew[Old](t, nil), v)
	_, err := mustNew[New](t, nil).Decode(p, noLimit)
	return err
}

func TestANumberThatChangedItsMeaningIsAMiss(t *testing.T) {
	for _, err := range []error{
		afterDeploy[textRole[after]](t, textRole[before](1)),
		afterDeploy[[]textRole[after]](t, []textRole[before]{0, 1}),
		afterDeploy[map[textRole[after]]int](t, map[textRole[before]]int{1: 1}),
		afterDeploy[jsonRole[after]](t, jsonRole[before](1)),
		afterDeploy[sqlRole[after]](t, sqlRole[before](1)),
		afterDeploy[sparseRole[after]](t, sparseRole[before](1<<40)),
		afterDeploy[flags[after]](t, flags[before](3)),
	} {
		wantError(t, err, "editor", "admin")
	}
	wantError(t, afterDeploy[textRole[after]](t, textRole[before](2)), "editor")
}

func TestANumberThatKeptItsMeaningIsAHit(t *testing.T) {
	if err := afterDeploy[textRole[after]](t, textRole[before](0)); err != nil {
		t.Error(err)
	}
	survives(t, textRole[before](200))
	survives(t, salted(7))
	survives(t, slices.Repeat([]flags[after]{7}, 50))
}
