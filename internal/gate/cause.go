package gate

// A loader's error often quotes its key, and a key can be private, as an e-mail
// address is. A caller who is failed on the evidence of other keys gets only
// what does not depend on them.

// maxCauses bounds the walk through an error's tree.
const maxCauses = 64

// causes returns an error and those that it wraps, the outermost first.
func causes(err error) []error {
	all := []error{err}
	for i := 0; i < len(all) && len(all) < maxCauses; i++ {
		switch err := all[i].(type) { //nolint:errorlint // this is the unwrapping
		case interface{ Unwrap() error }:
			if inner := err.Unwrap(); inner != nil {
				all = append(all, inner)
			}
		case interface{ Unwrap() []error }:
			all = append(all, err.Unwrap()...)
		}
	}
	return all
}

// commonCause returns the outermost error within a whose message is also within
// b, or nil. If the two are for different keys, it cannot quote any.
func commonCause(a, b error) error {
	messages := map[string]bool{}
	for _, err := range causes(b) {
		messages[err.Error()] = true
	}
	for _, err := range causes(a) {
		if messages[err.Error()] {
			return err
		}
	}
	return nil
}

// withheld is another key's error, for errors.Is but not to be shown.
type withheld struct{ err error }

func (withheld) Error() string {
	return "loads of other keys have failed, with errors that are in the log"
}
func (w withheld) Unwrap() error { return w.err }

// openError is ErrOpen with its cause.
type openError struct{ cause error }

func (e openError) Error() string   { return ErrOpen.Error() + ": " + e.cause.Error() }
func (e openError) Unwrap() []error { return []error{ErrOpen, e.cause} }
