package rulefile

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/leveecache/levee/internal/follow"
)

func read(t *testing.T, text string) (*File, error) {
	path := filepath.Join(t.TempDir(), "r")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestAFileReadsAlikeHoweverItIsSaved(t *testing.T) {
	want := []follow.Rule{
		{Table: "products", Cache: "product", Key: []string{"id"}},
		{Table: "products", Cache: "listing", Tags: []string{"category:{category_id}"}},
		{Table: "settings", Cache: "settings"},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(Example)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		Example, utf16, "\ufeff" + strings.ReplaceAll(Example, "\n", "\r\n"), "---\n" + Example + "\n---\n",
		strings.Replace(Example, "\n  - {table: settings", "\n---\nrules:\n  - {table: settings", 1),
		"rules:\n- table: &t products\n  cache: product\n  key: id\n- table: *t\n  cache: listing\n  tags: category:{category_id}\n- {\"table\": \"settings\", \"cache\": \"settings\"}",
	} {
		if f, err := read(t, text); err != nil || !reflect.DeepEqual(f.Rules, want) {
			t.Errorf("%q: got %+v, %v", text, f, err)
		}
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	const start = "rules:\n  - {table: t, cache: c}\n  - "
	for text, want := range map[string]string{
		"":                       "has no rules",
		"rules:":                 "has no rules",
		"- {table: t, cache: c}": "r:1: the file must have rules",
		"\nrule: []":             `r:2: the file has no field "rule"`,
		"rules: {table: t}":      "r:1: rules must be a list",
		start + "products":       "r:3: a rule must have table, cache",
		start + "{cache: c}":     "r:3: it names no table",
		start + "table: t\n    cache: c\n    keys: [id]":          `r:5: a rule has no field "keys", only table, cache, key, tags`,
		start + "{table: t, cache: c, key: []}":                   "r:3: key is empty",
		start + "table: t\n    cache: c\n    tags:":               "r:5: tags is empty",
		start + "{table: t, cache: c, key: [{id}]}":               "r:3: key has a mapping where a text should be; a text with { in it needs quotes",
		start + "{table: [t, u], cache: c}":                       "r:3: table has a list",
		start + "{table: t, cache: c, tags: [a:{b}]}\n  - {}\n":   "r:3: did not find expected ',' or ']'; a text with { in it needs quotes",
		start + "{table: t, cache: c\n  - {table: t, cache: c}\n": "r:3: did not find expected",
		start + "table: t\n\tcache: c":                            "r:4: found a tab",
		start + "table: t\n    cache: c\n    table: u":            `line 5: mapping key "table" already defined`,
		start + `{table: t, cache: c, tags: ["a:{b"]}`:            "r:3: tags: ",
		start + "{table: caf\xe9, cache: c}":                      "r:3: invalid",
		"rules:\n\t- {table: t, cache: c}":                        "indent with spaces",
		"```yaml\n" + Example:                                     "r:1: found character that cannot start any token; remove the lines with ```",
		start + "table:\u00a0t\n    cache: c":                     "no-break space",
		strings.Repeat("#", maxBytes+1):                           "larger than 1 MiB",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}
