package keyenc

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// marshal returns the text that a part gives itself. If that is an instant with
// an offset, it is the text in UTC. A date or a time on the wall keeps its zone,
// since it would be another in UTC.
//
// It takes its own copy of the key, so that only this path moves one to the heap.
//
//go:noinline
func marshal[K comparable](k K, p *part) (string, error) {
	at := unsafe.Add(unsafe.Pointer(&k), p.offset)
	text, err := p.callMarshaler(at)
	if len(p.times) == 0 || err != nil || strings.HasSuffix(text, "Z") {
		return text, err
	}
	if _, err := time.Parse(time.RFC3339, strings.Trim(text, `"`)); err != nil {
		return text, nil
	}
	for _, offset := range p.times {
		t := (*time.Time)(unsafe.Add(at, offset))
		*t = t.UTC()
	}
	return p.callMarshaler(at)
}

func (p *part) callMarshaler(at unsafe.Pointer) (string, error) {
	value := reflect.NewAt(p.typ, at).Interface()
	if p.kind == marshaledJSON {
		text, err := value.(json.Marshaler).MarshalJSON()
		if err != nil {
			return "", fmt.Errorf("MarshalJSON of %v: %w", p.typ, err)
		}
		return strings.Trim(string(text), `"`), nil
	}
	text, err := value.(encoding.TextMarshaler).MarshalText()
	if err != nil {
		return "", fmt.Errorf("MarshalText of %v: %w", p.typ, err)
	}
	return string(text), nil
}
