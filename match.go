package levee

import (
	"errors"
	"strings"
)

var errOtherKey = errors.New("LoadMany returned a row under another key than the one asked for; " +
	"return each row under the key as it was given, or set Options.Key to give both spellings one text")

// match gives each flight its row from the result of LoadMany. A key that is
// left out has no row, unless the result has keys that nobody asked for: the
// origin may know the key by another spelling.
func (c *Cache[K, V]) match(flights []*flight[K, V], values map[K]V, rows []row[V]) {
	matched := 0
	for i, f := range flights {
		value, found := values[f.key]
		if rows[i] = (row[V]{value: value, found: found, answered: true}); found {
			matched++
		}
	}
	if matched == len(flights) || matched == len(values) {
		return
	}

	unasked := make(map[string]V, len(values))
	for key, value := range values {
		var scratch keyScratch
		text, _ := c.writer.keys.Append(scratch[:0], key) // a key without a text is another unasked one
		unasked[string(text)] = value
	}
	for i, f := range flights {
		if !rows[i].found {
			rows[i].value, rows[i].found = unasked[c.space.keyText(f.id)]
		}
	}
	for _, f := range flights {
		delete(unasked, c.space.keyText(f.id))
	}
	for i, f := range flights {
		switch {
		case rows[i].found || len(unasked) == 0:
		case len(flights) > 1:
			rows[i].err = errLoadAgain
		case mayBeRowOf(c.space.keyText(f.id), unasked):
			rows[i].err = errOtherKey
		}
	}
}

// mayBeRowOf reports whether the result of a call for one key may have that
// key's row under another text. A loader that returns many rows for one key
// returns more than it is asked for, such as a whole small table.
func mayBeRowOf[V any](text string, unasked map[string]V) bool {
	for other := range unasked {
		if len(unasked) == 1 || strings.EqualFold(strings.TrimSpace(other), strings.TrimSpace(text)) {
			return true
		}
	}
	return false
}
