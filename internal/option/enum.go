package option

import (
	"fmt"
	"strconv"
	"strings"
)

// An Enum is the names of a type's values, from zero on.
type Enum[T ~uint8] []string

// Name returns the name of a value, or else its number.
func (e Enum[T]) Name(value T) string {
	if int(value) < len(e) {
		return e[value]
	}
	return strconv.Itoa(int(value))
}

var separators = strings.NewReplacer("-", "", "_", "")

// Parse reads a name, whatever its case, hyphens and underscores, or a number. An
// empty text is zero. After an error the value is as it was.
func (e Enum[T]) Parse(value *T, text string) error {
	for i, name := range e {
		if text == "" || text == strconv.Itoa(i) || strings.EqualFold(separators.Replace(text), separators.Replace(name)) {
			*value = T(i)
			return nil
		}
	}
	return fmt.Errorf("%.100q is none of %s", text, strings.Join(e, ", "))
}
