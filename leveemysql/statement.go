package leveemysql

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An effect is what a statement in the log can do to rows.
type effect uint8

const (
	noEffect effect = iota
	// createsTable changes no row. Many services run CREATE TABLE IF NOT EXISTS at each start.
	createsTable
	// changesTables is for TRUNCATE and for a schema change, of the tables that are named.
	changesTables
	// dropsSchema is for the schema that is named.
	dropsSchema
	// changesRows is for a write that was logged as its text. Through a view, a trigger or
	// a function it can reach tables that it does not name.
	changesRows
)

// A statement is one that the log has as text. It is not parsed, since no parser knows the
// syntax of every version: whatever may be the name of a table is taken for one.
type statement struct {
	// text is in lower case, and so is schema, the session's default.
	text, schema string
}

func newStatement(text, schema string) statement {
	return statement{strings.ToLower(text), strings.ToLower(schema)}
}

var (
	// comment matches what is not run. The start of /*!80000 this */ is among it, the rest is not.
	comment = regexp.MustCompile(`(?s)^(\s+|/\*m?!\d*|\*/|/\*.*?\*/|(#|--\s)[^\n]*)`)
	word    = regexp.MustCompile(`^\w+`)

	modifiers = []string{"or", "replace", "online", "offline", "ignore"}
	// harmless are the first words of what changes no row.
	harmless = []string{"savepoint", "release", "rollback", "grant", "revoke", "analyze", "optimize", "flush", "install", "uninstall"}
)

// firstWords returns enough words to tell what kind of statement it is.
func (s statement) firstWords() []string {
	const enough = 5
	var words []string
	for rest := s.text; len(words) < enough; {
		if skipped := comment.FindString(rest); skipped != "" {
			rest = rest[len(skipped):]
			continue
		}
		next := word.FindString(rest)
		words, rest = append(words, next), rest[len(next):]
	}
	return words
}

func (s statement) effect() effect {
	words := s.firstWords()
	verb := words[0]
	object := slices.DeleteFunc(slices.Clone(words[1:]), func(w string) bool { return slices.Contains(modifiers, w) })
	switch {
	case verb == "set" && words[1] == "statement": // MariaDB's SET STATEMENT variable=value FOR statement
		if _, rest, ok := strings.Cut(strings.Join(strings.Fields(s.text), " "), " for "); ok {
			return statement{text: rest}.effect()
		}
	case s.text == "", verb == "set", slices.Contains(harmless, verb):
		return noEffect
	case verb == "truncate", verb == "repair":
		return changesTables
	case len(object) > 0 && slices.Contains([]string{"create", "alter", "drop", "rename"}, verb):
		switch object[0] {
		case "table", "tables":
			if verb == "create" && words[1] == "table" && !s.mentions("select", false) {
				return createsTable
			}
			return changesTables
		case "database", "schema":
			if verb == "drop" || strings.Contains(s.text, "replace") {
				return dropsSchema
			}
		}
		return noEffect
	}
	return changesRows
}

// names reports whether a table may be among those that the statement names.
func (s statement) names(t tableName) bool {
	return s.inSchema(t.schema) && s.mentions(t.table, true)
}

// inSchema reports whether the statement runs in a schema, or may name it.
func (s statement) inSchema(schema string) bool {
	return s.schema == strings.ToLower(schema) || s.mentions(schema, false)
}

// mentions reports whether the text has a name as a whole word. As a table's it does not count
// after REFERENCES, where another table only points to it.
func (s statement) mentions(name string, asTable bool) bool {
	name = strings.ToLower(name)
	// A quote in a name is doubled, and the text is in the client's character set.
	if strings.ContainsAny(name, "`\"") || strings.ContainsRune(s.text, utf8.RuneError) && len(name) > utf8.RuneCountInString(name) {
		return true
	}
	for from := 0; ; {
		i := strings.Index(s.text[from:], name)
		if i < 0 {
			return false
		}
		before, after := s.text[:from+i], s.text[from+i+len(name):]
		last, _ := utf8.DecodeLastRuneInString(before)
		next, _ := utf8.DecodeRuneInString(after)
		if !isNamePart(last) && !isNamePart(next) && (!asTable || !strings.HasSuffix(strings.TrimRight(before, "`\" \t\r\n"), " references")) {
			return true
		}
		from += i + 1
	}
}

func isNamePart(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r)
}
