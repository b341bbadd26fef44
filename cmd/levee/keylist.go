package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/leveecache/levee/cmd/levee/internal/keyfile"
	"github.com/leveecache/levee/cmd/levee/internal/server"
)

// Any text can be a key, so a line's form alone does not show that a list has the
// wrong shape. What Redis has entries for does.

// maxColumns is how many parts of a line are looked up.
const maxColumns = 16

// A keyList turns what an operator has given into keys.
type keyList struct {
	server *server.Server
	// entries is what the cache's Redis keys start with.
	entries string
	exact   bool

	// odd is the first line that has no entry and looks like something other than
	// a key, and misread the first of which a part has an entry.
	odd, misread *oddLine
	// oddKeys says that a line that looks so has had an entry: keys are like that.
	oddKeys bool
}

type oddLine struct {
	keyfile.Line
	part     string // that has an entry, if any
	redisKey bool
}

func newKeyList(s *server.Server, cache string, exact bool) *keyList {
	return &keyList{server: s, entries: s.Names(cache).Entries, exact: exact}
}

// read returns the keys that some lines stand for, and how many of the lines have
// an entry. A quoted cell or a respelled id stands for its content and also for
// itself, since one key too many costs nothing.
func (l *keyList) read(ctx context.Context, lines []keyfile.Line) (keys []string, cached int, err error) {
	meanings, parts := make([][]string, len(lines)), make([][]string, len(lines))
	var lookups []string
	for i, line := range lines {
		meanings[i], parts[i] = l.interpret(line.Key)
		keys = append(keys, meanings[i]...)
		for _, text := range slices.Concat(meanings[i], parts[i]) {
			lookups = append(lookups, l.entries+text)
		}
	}
	has, err := l.server.Has(ctx, lookups...)
	if err != nil {
		return nil, 0, err
	}
	for i, line := range lines {
		whole, ofParts := has[:len(meanings[i])], has[len(meanings[i]):][:len(parts[i])]
		has = has[len(whole)+len(ofParts):]
		if slices.Contains(whole, true) {
			cached++
			l.oddKeys = l.oddKeys || len(parts[i]) > 0
		} else if len(parts[i]) > 0 {
			l.noteOdd(line, parts[i], ofParts)
		}
	}
	return keys, cached, nil
}

// interpret returns the keys that a line stands for and, if it looks like
// something other than a key, the parts of it that could be one.
func (l *keyList) interpret(text string) (keys, parts []string) {
	if l.exact {
		return []string{text}, nil
	}
	keys = []string{text}
	if cell, ok := onlyCell(text); ok && cell != text {
		keys, text = append(keys, cell), cell
	}
	if id, ok := respell(text); ok && id != text {
		return append(keys, id), nil
	}
	if key, ok := strings.CutPrefix(text, l.entries); ok {
		return keys, []string{key}
	}
	parts = strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;|"'[]()=`, r) })
	if len(parts) == 1 && parts[0] == text {
		return keys, nil
	}
	if parts = parts[:min(len(parts), maxColumns)]; len(parts) > 1 {
		parts = append(parts, strings.Join(parts, ":")) // the columns of a struct key
	}
	return keys, parts
}

var (
	wholeNumber = regexp.MustCompile(`^(?:\+|(-))?0*(\d+)(?:\.0+)?$`)
	anyUUID     = regexp.MustCompile(`^(?:0x|\\x|\{)?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$`)
)

// respell returns the text of an integer or a UUID that an export has written
// otherwise, as pandas writes 41.0 and SQL Server capitals.
func respell(text string) (id string, ok bool) {
	if m := anyUUID.FindStringSubmatch(strings.ToLower(text)); m != nil {
		return strings.Join(m[1:], "-"), true
	}
	if m := wholeNumber.FindStringSubmatch(text); m != nil {
		return m[1] + m[2], true
	}
	return "", false
}

// onlyCell returns the content of a CSV record that has one cell with any.
func onlyCell(text string) (cell string, ok bool) {
	if !strings.ContainsAny(text, `",;`) {
		return text, true
	}
	cells, err := csv.NewReader(strings.NewReader(strings.Trim(text, ",; \t"))).Read()
	if err != nil || len(cells) != 1 {
		return "", false
	}
	return cells[0], true
}

func (l *keyList) noteOdd(line keyfile.Line, parts []string, have []bool) {
	odd := &oddLine{Line: line, redisKey: strings.Contains(line.Key, l.entries)}
	if i := slices.Index(have, true); i >= 0 {
		odd.part = parts[i]
	}
	if l.odd == nil {
		l.odd = odd
	}
	if l.misread == nil && (odd.part != "" || odd.redisKey) {
		l.misread = odd
	}
}

// mistake returns an error if the lines so far are shown not to be keys.
func (l *keyList) mistake() error { return l.explain(l.misread) }

// doubt returns an error if they only look as if they were not.
func (l *keyList) doubt() error { return l.explain(l.odd) }

func (l *keyList) explain(line *oddLine) error {
	if line == nil || l.oddKeys {
		return nil
	}
	where, cause := "", "it looks like several columns or values; give one key a line or argument"
	if line.Number > 0 {
		where = fmt.Sprintf("line %d: ", line.Number)
	}
	if line.redisKey {
		cause = fmt.Sprintf("it looks like a Redis key; leave out %q", l.entries)
	}
	if line.part != "" {
		cause = fmt.Sprintf("%q has, so %s", line.part, cause)
	}
	return fmt.Errorf("%s%q has no entry; %s (or pass --exact if it is a key)", where, line.Key, cause)
}
