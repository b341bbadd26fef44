package keyenc

import (
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// The id types of database drivers are known by their structure, because a type
// such as "type UserID pgtype.UUID" has none of their methods.

// The sizes of the ids that databases keep as bytes.
const (
	objectIDBytes = 12
	uuidBytes     = 16
)

var (
	valuer        = reflect.TypeFor[driver.Valuer]()
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
)

func isBinaryID(t reflect.Type) bool {
	return t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8 && (t.Len() == uuidBytes || t.Len() == objectIDBytes)
}

func appendBinaryID(dst, id []byte) []byte {
	if len(id) == uuidBytes {
		for _, group := range [...]int{4, 2, 2, 2} {
			dst, id = append(hex.AppendEncode(dst, id[:group]), '-'), id[group:]
		}
	}
	return hex.AppendEncode(dst, id)
}

// isNullable reports whether t is a value and a Valid flag, as sql.NullInt64,
// sql.Null[T] and pgtype.UUID are. Drivers name the value after its type, which
// tells these from a key such as struct{ UserID int64; Valid bool }.
func isNullable(t reflect.Type) bool {
	if !endsWithValid(t) || t.NumField() != 2 {
		return false
	}
	value := t.Field(0)
	return t.Implements(valuer) || strings.EqualFold(value.Name, value.Type.Name()) || value.Name == "V" || value.Name == "Bytes"
}

// isDriverTime reports whether t is a driver's date or timestamp, such as
// pgtype.Date. Only its JSON says whether it means a day, a time on the wall or
// an instant.
func isDriverTime(t reflect.Type) bool {
	return endsWithValid(t) && t.Field(0).Type == timeType && !t.Field(0).Anonymous && t.Implements(valuer) && t.Implements(jsonMarshaler)
}

func endsWithValid(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return false
	}
	last := t.Field(t.NumField() - 1)
	return last.Name == "Valid" && last.Type.Kind() == reflect.Bool
}

// markNull puts \N before the text at dst[start:] if it is that of a NULL. A
// valid text that begins with a backslash gets another, so that the two differ.
func markNull(dst []byte, start int, valid bool) []byte {
	switch {
	case !valid:
		return slices.Insert(dst, start, '\\', 'N')
	case len(dst) > start && dst[start] == '\\':
		return slices.Insert(dst, start, '\\')
	}
	return dst
}
