package follow

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/leveecache/levee/internal/keyenc"
)

func textOf[K comparable](t *testing.T, key K) string {
	t.Helper()
	encoder, err := keyenc.New[K](nil)
	if err != nil {
		t.Fatal(err)
	}
	text, err := encoder.Append(nil, key)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func compile(t *testing.T, rules ...Rule) *Rules {
	t.Helper()
	compiled, err := Compile(rules)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestARowHasTheTextOfEachLikelyGoKey(t *testing.T) {
	type pair struct {
		A string
		B time.Time
	}
	type nullable struct {
		A sql.NullString
		B sql.NullInt64
	}
	id := uuid.MustParse("6ccd780c-baba-1026-9564-5b8c656024db")
	swapped := "\x10\x26\xba\xba\x6c\xcd\x78\x0c" + string(id[8:])
	berlin := time.Date(2030, 5, 1, 0, 0, 0, 0, time.FixedZone("", 7200))
	for _, c := range []struct {
		key  string
		row  []Value
		want []string
		all  int
	}{
		{"a", []Value{{Kind: Integer, Text: "-42"}}, []string{textOf(t, -42)}, 1},
		{"a", []Value{{Kind: Text, Text: "a:b%"}}, []string{textOf(t, "a:b%")}, 1},
		{"a", []Value{{Kind: Text, Text: "ab  "}}, []string{"ab  ", "ab"}, 2},
		{"a", []Value{{Kind: Text, Text: strings.ReplaceAll(id.String(), "-", "")}}, []string{textOf(t, id)}, 2},
		{"a", []Value{{Kind: Text, Text: id.String()}}, []string{textOf(t, id)}, 1},
		{"a", []Value{{Kind: Decimal, Text: "100.00"}}, []string{"100.00", "100"}, 2},
		{"a", []Value{{Kind: Decimal, Text: "100"}}, []string{"100"}, 1},
		{"a", []Value{{Kind: Bool, Text: "2"}}, []string{textOf(t, true), "2"}, 2},
		{"a", []Value{{Kind: Bytes, Text: string(id[:])}}, []string{textOf(t, id), string(id[:])}, 4},
		{"a", []Value{{Kind: Bytes, Text: swapped}}, []string{textOf(t, id)}, 4},
		{"a", []Value{{Kind: Bytes, Text: string(id[:12])}}, []string{textOf(t, [12]byte(id[:12]))}, 2},
		{"a", []Value{{Kind: Bytes, Text: "\x00\xff"}}, []string{textOf(t, [2]byte{0, 255}), "00ff"}, 3},
		{"a", []Value{{Kind: Date, Time: berlin}}, []string{textOf(t, berlin), "2030-05-01"}, 2},
		{"uuid(a)", []Value{{Kind: Bytes, Text: string(id[:])}}, []string{textOf(t, id)}, 1},
		{"ulid(a)", []Value{{Kind: Bytes, Text: strings.Repeat("\x00", 15) + "\x3f"}}, []string{strings.Repeat("0", 24) + "1Z"}, 1},
		{"LOWER( a )", []Value{{Kind: Text, Text: "ÁB"}}, []string{"áb"}, 1},
		{"a,b", []Value{{Kind: Text, Text: "a:b%"}, {Kind: Instant, Time: berlin}}, []string{textOf(t, pair{"a:b%", berlin})}, 1},
		{"a,b", []Value{{Kind: Text, Text: `\N`}, {Kind: Integer, Null: true}}, []string{textOf(t, nullable{A: sql.NullString{String: `\N`, Valid: true}})}, 4},
		{"{{{a}}}:{b}/{a}", []Value{{Kind: Text, Text: "x:y"}, {Kind: Integer, Null: true}}, []string{"{x:y}:0/x:y"}, 1},
	} {
		var got []string
		table := compile(t, Rule{Table: "t", Cache: "c", Key: strings.Split(c.key, ",")}).Tables[0]
		table.rules[0].key.expand("", c.row, func(text string) { got = append(got, text) })
		if len(got) != c.all || slices.ContainsFunc(c.want, func(text string) bool { return !slices.Contains(got, text) }) {
			t.Errorf("%s of %v is %q; want %d texts with %q", c.key, c.row, got, c.all, c.want)
		}
	}
}

func TestAMistakeNamesItsRule(t *testing.T) {
	for words, rule := range map[string]Rule{
		"no table":                        {Cache: "c"},
		"no cache":                        {Table: "t"},
		"key: a column's name is empty":   {Table: "t", Cache: "c", Key: []string{"a", " "}},
		"only lower, ulid, uuid":          {Table: "t", Cache: "c", Key: []string{"upper(a)"}},
		"not closed":                      {Table: "t", Cache: "c", Tags: []string{"a:{b"}},
		"closes nothing":                  {Table: "t", Cache: "c", Tags: []string{"a:b}"}},
		`"a:{}": a column's name is empt`: {Table: "t", Cache: "c", Tags: []string{"a:{}"}},
	} {
		_, err := Compile([]Rule{{Table: "t", Cache: "c"}, rule})
		if mistake, ok := errors.AsType[*RuleError](err); !ok || mistake.Index != 1 || !strings.Contains(err.Error(), words) {
			t.Errorf("%v: got %v, want an error of rule 2 with %q", rule, err, words)
		}
	}
}

func TestOnlyTheContentOfRulesTellsThemApart(t *testing.T) {
	a, b, c := Rule{Table: "t", Cache: "c", Key: []string{"x"}}, Rule{Table: "u", Cache: "c"}, Rule{Table: "t", Cache: "c", Tags: []string{"x"}}
	if compile(t, a, b).hash != compile(t, b, a).hash || compile(t, a, b).hash == compile(t, c, b).hash {
		t.Error("the hash depends on the order, or not on the content")
	}
}
