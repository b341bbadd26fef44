package follow

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveecache/levee/internal/keyenc"
)

// A Kind is a family of column types whose values become keys in the same way.
type Kind uint8

// The Kinds, with what a Value of each holds.
const (
	// Unknown is the Kind of a value that the log does not show, and of a column whose
	// type cannot be in a key, such as a float or JSON.
	Unknown   Kind = iota
	Integer        // Text, in decimal
	Decimal        // Text, as the database prints it
	Text           // Text, in UTF-8
	Bytes          // Text, as raw bytes
	UUID           // Text, in lower case with dashes
	Bool           // Text, an integer that is 0 for false
	Date           // Time, at midnight in the zone that the service's driver gives it
	Timestamp      // Time, a time on the wall in that zone
	Instant        // Time
)

// A Value is one column of one row.
type Value struct {
	Kind Kind
	Null bool
	Text string
	Time time.Time
}

const (
	objectIDBytes = 12
	uuidBytes     = 16
	nilUUID       = "00000000-0000-0000-0000-000000000000"
	wallClock     = "2006-01-02T15:04:05.999999999"
)

// appendTexts appends each text that the value can have in a key or a tag. The log does
// not say which Go type a service reads a column into. An invalidation too many costs
// little and one too few is an old value, so all that are likely are written.
func (v Value) appendTexts(texts []string) []string {
	if v.Null {
		return v.zero().appendTexts(texts)
	}
	switch v.Kind {
	case Decimal: // decimal types drop the zeros that the column's scale adds
		if texts = append(texts, v.Text); strings.Contains(v.Text, ".") && strings.HasSuffix(v.Text, "0") {
			texts = append(texts, strings.TrimSuffix(strings.TrimRight(v.Text, "0"), "."))
		}
	case Text:
		texts = append(texts, v.Text)
		if id, ok := parseUUID(v.Text); ok && id != v.Text {
			texts = append(texts, id)
		} else if unpadded := strings.TrimRight(v.Text, " "); unpadded != v.Text {
			texts = append(texts, unpadded)
		}
	case Bytes:
		texts = append(texts, v.Text, hex.EncodeToString([]byte(v.Text)))
		if len(v.Text) == uuidBytes {
			texts = append(texts, keyenc.BinaryID([]byte(v.Text)), keyenc.BinaryID(unswap(v.Text)))
		}
	case Bool:
		texts = append(texts, strconv.FormatBool(v.Text != "0"), v.Text)
	case Date:
		texts = append(texts, v.Time.Format(time.DateOnly), v.Time.UTC().Format(time.RFC3339Nano))
	case Timestamp:
		texts = append(texts, v.Time.UTC().Format(time.RFC3339Nano), v.Time.Format(wallClock))
	case Instant:
		texts = append(texts, v.Time.UTC().Format(time.RFC3339Nano))
	default:
		texts = append(texts, v.Text)
	}
	return texts
}

// zero returns what a Go program holds for a NULL of the value's Kind.
func (v Value) zero() Value {
	zero := Value{Kind: v.Kind}
	switch v.Kind {
	case Integer, Decimal, Bool:
		zero.Text = "0"
	case UUID:
		zero.Text = nilUUID
	default:
	}
	return zero
}

// appendParts is appendTexts for a part of a key, which is escaped if it has others
// beside it. It adds the forms that only Go's types have.
func (v Value) appendParts(texts []string, joined bool) []string {
	first := len(texts)
	texts = v.appendTexts(texts)
	for i, end := first, len(texts); i < end; i++ {
		if joined && strings.ContainsAny(texts[i], "%:") {
			texts[i] = string(keyenc.AppendPart(nil, texts[i]))
		}
		if v.Null { // in a type such as sql.NullInt64
			texts = append(texts, `\N`+texts[i])
		} else if strings.HasPrefix(texts[i], `\`) {
			texts = append(texts, `\`+texts[i])
		}
	}
	if size := len(v.Text); v.Kind == Bytes && size > 0 && size != uuidBytes && size != objectIDBytes && size < keyenc.MaxBytes {
		texts = append(texts, arrayText(v.Text))
	}
	return texts
}

// arrayText returns the text of a key such as [32]byte.
func arrayText(bytes string) string {
	var text []byte
	for i := range len(bytes) {
		text = append(strconv.AppendUint(text, uint64(bytes[i]), 10), ':')
	}
	return string(text[:len(text)-1])
}

// unswap undoes MySQL's UUID_TO_BIN(id, 1), which exchanges the first and third groups.
func unswap(id string) []byte { return []byte(id[4:8] + id[2:4] + id[:2] + id[8:]) }

// parseUUID returns the usual text of a UUID that is in either case, with or without dashes.
func parseUUID(text string) (string, bool) {
	id, ok := uuidOf(text)
	if !ok {
		return "", false
	}
	return keyenc.BinaryID(id), true
}

func uuidOf(text string) ([]byte, bool) {
	if len(text) == len(nilUUID) {
		text = strings.ReplaceAll(text, "-", "")
	}
	if len(text) != hex.EncodedLen(uuidBytes) {
		return nil, false
	}
	id, err := hex.DecodeString(text)
	return slices.Clip(id), err == nil
}
