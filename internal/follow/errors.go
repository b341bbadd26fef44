package follow

import (
	"errors"
	"fmt"
	"strings"
)

// A RuleError is a mistake in one rule. Several are joined by [errors.Join].
type RuleError struct {
	// Index is the rule's place in the list, from 0.
	Index int
	Err   error
}

func (e *RuleError) Error() string { return fmt.Sprintf("rule %d: %v", e.Index+1, e.Err) }

func (e *RuleError) Unwrap() error { return e.Err }

// A Step is a statement that the database needs before it can be followed.
type Step struct {
	// Why is one line.
	Why string
	// SQL has no semicolon at its end.
	SQL string
}

// String returns the Step as a script would have it.
func (s Step) String() string {
	return "-- " + strings.NewReplacer("\n", " ", "\r", " ").Replace(s.Why) + "\n" + s.SQL + ";"
}

// A SetupError says that the database still needs some statements.
type SetupError struct{ Steps []Step }

func (e *SetupError) Error() string { return "the database is not set up; it needs:" + Script(e.Steps) }

// Script returns the steps, each after a line break.
func Script(steps []Step) string {
	var text strings.Builder
	for _, step := range steps {
		text.WriteString("\n" + step.String())
	}
	return text.String()
}

// A Refusal is an error that waiting does not fix, such as a wrong password.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

// Refuse returns a Refusal, formatted as by [fmt.Errorf]. It should give the fix.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

func isPermanent(err error) bool {
	return errors.As(err, new(Refusal)) || errors.As(err, new(*RuleError)) || errors.As(err, new(*SetupError))
}
