package levee

import (
	"bytes"
	"fmt"

	"github.com/leveecache/levee/internal/option"
)

// An ExpiryMode says what callers get while an expired value is reloaded. In
// every mode the fleet loads it once.
type ExpiryMode uint8

const (
	// Wait has one caller load and the others wait. Nobody gets an old value.
	Wait ExpiryMode = iota
	// RefreshInline has one caller load, and gives the others the old value.
	RefreshInline
	// RefreshInBackground gives every caller the old value.
	RefreshInBackground
)

var expiryModes = option.Enum[ExpiryMode]{"wait", "refresh-inline", "refresh-in-background"}

// String returns "wait", "refresh-inline" or "refresh-in-background".
func (m ExpiryMode) String() string { return expiryModes.Name(m) }

// MarshalText is String. It fails for a number that is no mode.
func (m ExpiryMode) MarshalText() ([]byte, error) {
	text := []byte(m.String())
	return text, new(ExpiryMode).UnmarshalText(text)
}

// UnmarshalText reads what String returns, or the name or number of a constant.
// It ignores case, hyphens and underscores. An empty text is Wait.
func (m *ExpiryMode) UnmarshalText(text []byte) error {
	if err := expiryModes.Parse(m, string(text)); err != nil {
		return fmt.Errorf("levee: ExpiryMode: %w", err)
	}
	return nil
}

// UnmarshalJSON is UnmarshalText, for a string or a number.
func (m *ExpiryMode) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return m.UnmarshalText(bytes.Trim(data, `"`))
}
