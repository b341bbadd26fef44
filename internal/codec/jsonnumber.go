package codec

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// A number in an any is a float64, as encoding/json has it, unless that would
// change an integer.

const (
	// maxExactInteger is where float64 begins to skip integers.
	maxExactInteger = 1 << 53
	// longInteger is the number of digits in maxExactInteger.
	longInteger = 16
)

// hasLongInteger may also report digits within a string, which costs only time.
func hasLongInteger(data []byte) bool {
	run := 0
	for i, b := range data {
		if b < '0' || b > '9' {
			run = 0
		} else if run++; run == longInteger && (i < run || data[i-run] != '.') {
			return true
		}
	}
	return false
}

func unmarshalWithNumbers(data []byte, into any) error {
	if !json.Valid(data) { // a Decoder would ignore what follows the value
		return errCorrupt
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return d.Decode(into)
}

// replaceNumbers returns a copy of the value in which replace has seen all that
// its any parts hold, other than JSON's objects and arrays.
func replaceNumbers(p *plan, at unsafe.Pointer, replace func(any) any) unsafe.Pointer {
	r := rewriter{affects: func(q *plan) bool { return q.jsonAny }}
	r.held = func(v any) any {
		switch v := v.(type) {
		case map[string]any:
			v = maps.Clone(v)
			for key, elem := range v {
				v[key] = r.held(elem)
			}
			return v
		case []any:
			v = slices.Clone(v)
			for i, elem := range v {
				v[i] = r.held(elem)
			}
			return v
		default:
			return replace(v)
		}
	}
	return r.rewrite(p, at)
}

// markFloat gives a big float64 an exponent, or it would be read as an integer.
func markFloat(v any) any {
	if f, ok := v.(float64); ok && math.Abs(f) > maxExactInteger {
		return json.Number(strconv.FormatFloat(f, 'e', -1, 64))
	}
	return v
}

// parseNumber turns a json.Number into the first of float64, int64 and uint64
// that keeps an integer's digits.
func parseNumber(v any) any {
	number, ok := v.(json.Number)
	if !ok {
		return v
	}
	text := string(number)
	f, err := number.Float64()
	if err == nil && (strings.ContainsAny(text, ".eE") || math.Abs(f) < maxExactInteger) {
		return f
	}
	if n, err := number.Int64(); err == nil {
		if max(n, -n) == maxExactInteger {
			return f
		}
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	return number
}
