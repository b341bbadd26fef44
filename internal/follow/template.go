package follow

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/leveecache/levee/internal/keyenc"
)

// A function gives a value the one text that a service uses for it.
type function struct {
	takes []Kind
	apply func(Value) Value
}

var functions = map[string]function{
	"lower": {[]Kind{Text}, func(v Value) Value { return Value{Kind: Text, Text: strings.ToLower(v.Text)} }},
	"uuid":  {[]Kind{Text, Bytes, UUID}, func(v Value) Value { return v.asID(keyenc.BinaryID) }},
	"ulid":  {[]Kind{Bytes, UUID}, func(v Value) Value { return v.asID(ulidText) }},
}

// asID formats a value of 16 bytes, and leaves any other as it is.
func (v Value) asID(format func([]byte) string) Value {
	id, ok := []byte(v.Text), len(v.Text) == uuidBytes
	if v.Kind != Bytes {
		id, ok = uuidOf(v.Text)
	}
	if !ok {
		return v
	}
	return Value{Kind: UUID, Text: format(id)}
}

func ulidText(id []byte) string {
	const digits, crockford, length = "0123456789abcdefghijklmnopqrstuv", "0123456789ABCDEFGHJKMNPQRSTVWXYZ", 26
	text := new(big.Int).SetBytes(id).Text(len(digits))
	return strings.Map(func(r rune) rune { return rune(crockford[strings.IndexRune(digits, r)]) }, strings.Repeat("0", length-len(text))+text)
}

// A field is a column in a key or a tag, as in "email" or "lower(email)".
type field struct {
	column   string
	function string // or empty
	index    int    // among the Table's Columns
}

func parseField(text string) (field, error) {
	text = strings.TrimSpace(text)
	f := field{column: text}
	if name, rest, ok := strings.Cut(text, "("); ok && strings.HasSuffix(rest, ")") {
		f = field{function: strings.ToLower(name), column: strings.TrimSpace(strings.TrimSuffix(rest, ")"))}
		if _, ok := functions[f.function]; !ok {
			return f, fmt.Errorf("there is no function %q, only %s", name, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
		}
	}
	if f.column == "" {
		return f, errors.New("a column's name is empty")
	}
	return f, nil
}

func (f field) of(row []Value) Value {
	v := row[f.index]
	if f.function == "" || v.Null {
		return v
	}
	return functions[f.function].apply(v)
}

// A template makes the keys or the tags of a row.
type template struct {
	// There is one more literal than there are fields, and they take turns.
	literals []string
	fields   []field
	// ofType says that the text is the one that levee gives a Go key of these fields.
	ofType bool
}

// parseKey takes columns, or one template for a cache that has a Key function.
func parseKey(columns []string) (template, error) {
	if len(columns) == 1 && strings.Contains(columns[0], "{") {
		return parseTemplate(columns[0])
	}
	t := template{literals: []string{""}, ofType: true}
	for _, column := range columns {
		f, err := parseField(column)
		if err != nil {
			return t, err
		}
		t.fields, t.literals = append(t.fields, f), append(t.literals, ":")
	}
	t.literals[len(columns)] = ""
	return t, nil
}

// parseTemplate takes a text such as "category:{category_id}". A doubled brace is itself.
func parseTemplate(text string) (t template, err error) {
	var literal strings.Builder
	for rest := text; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			literal.WriteByte(rest[0])
			rest = rest[2:]
		case rest[0] == '}':
			return t, fmt.Errorf("%q has a } that closes nothing", text)
		case rest[0] == '{':
			inner, after, closed := strings.Cut(rest[1:], "}")
			if !closed {
				return t, fmt.Errorf("%q has a { that is not closed", text)
			}
			f, err := parseField(inner)
			if err != nil {
				return t, fmt.Errorf("%q: %w", text, err)
			}
			t.fields, t.literals, rest = append(t.fields, f), append(t.literals, literal.String()), after
			literal.Reset()
		default:
			literal.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	t.literals = append(t.literals, literal.String())
	return t, nil
}

// shownBy reports whether a row has all that the template needs.
func (t *template) shownBy(row []Value) bool {
	return !slices.ContainsFunc(t.fields, func(f field) bool { return row[f.index].Kind == Unknown })
}

// expand calls add with each text that the row can have, after a prefix.
func (t *template) expand(prefix string, row []Value, add func(string)) {
	t.expandFrom(0, prefix, row, add)
}

func (t *template) expandFrom(i int, start string, row []Value, add func(string)) {
	if start += t.literals[i]; i == len(t.fields) {
		add(start)
		return
	}
	var scratch [4]string
	texts := scratch[:0]
	if v := t.fields[i].of(row); t.ofType {
		texts = v.appendParts(texts, len(t.fields) > 1)
	} else {
		texts = v.appendTexts(texts)
	}
	for _, text := range texts {
		t.expandFrom(i+1, start+text, row, add)
	}
}
