// Package rulefile reads the rules of "levee follow" from YAML, and remembers their lines.
package rulefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leveecache/levee/internal/follow"
)

// maxBytes is room for some ten thousand rules.
const maxBytes = 1 << 20

const (
	// Example is a whole file.
	Example = `rules:
  - {table: products, cache: product, key: [id]}
  - {table: products, cache: listing, tags: ["category:{category_id}"]}
  - {table: settings, cache: settings}`
	quoteHint = `a text with { in it needs quotes, as in "category:{category_id}"`
)

// A File is a list of rules.
type File struct {
	Rules []follow.Rule
	path  string
	lines []int
}

// Read returns an error with a line for each mistake, as "path:line: what".
func Read(path string) (*File, error) {
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB, so it is not a file of rules", path)
	}
	f := &File{path: path}
	list, err := f.parse(text)
	if err != nil {
		return nil, err
	}
	var mistakes []error
	for _, node := range list {
		rule, err := f.rule(node)
		f.Rules, f.lines, mistakes = append(f.Rules, rule), append(f.lines, node.Line), append(mistakes, err)
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	if _, err := follow.Compile(f.Rules); err != nil {
		return nil, f.Explain(err)
	}
	return f, nil
}

// parse returns the nodes of the rules.
func (f *File) parse(text []byte) ([]*yaml.Node, error) {
	var list []*yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, f.syntaxError(text, err)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		fields, err := f.fields(root, "the file", "rules")
		if err != nil {
			return nil, err
		}
		switch rules := fields["rules"]; {
		case rules == nil || isNull(rules):
		case rules.Kind != yaml.SequenceNode:
			return nil, f.at(rules.Line, "rules must be a list, as in:\n%s", Example)
		default:
			list = append(list, rules.Content...)
		}
	}
	if len(list) == 0 {
		return nil, fmt.Errorf("%s has no rules; it should be like this:\n%s", f.path, Example)
	}
	return list, nil
}

// syntaxError names the line itself, since the parser gives the start of what it was in, or
// the line before that. The mistake is on the line after the longest start that parses.
func (f *File) syntaxError(text []byte, err error) error {
	const searched = 2000 // lines, each of which costs a parse
	what := strings.TrimPrefix(err.Error(), "yaml: ")
	lines := bytes.SplitAfter(text, []byte("\n"))
	if len(lines) > searched || bytes.IndexByte(text, 0) >= 0 { // or UTF-16
		return fmt.Errorf("%s: %s", f.path, what)
	}
	good := len(lines) - 1
	for good > 0 && !parses(bytes.Join(lines[:good], nil)) {
		good--
	}
	if _, rest, ok := strings.Cut(what, ": "); ok && strings.HasPrefix(what, "line ") {
		what = rest
	}
	return f.at(good+1, "%s%s", what, hintFor(string(bytes.Join(lines[max(0, good-1):good], nil)), string(lines[good])))
}

// hintFor names the likely cause of a syntax error, which the parser's message does not.
func hintFor(previous, line string) string {
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return "; remove the lines with ```"
	case strings.ContainsRune(previous+line, '\u00a0'):
		return "; this line or the one before has a no-break space"
	case strings.Contains(line, ":{") && !strings.ContainsAny(line, `"'`):
		return "; " + quoteHint
	}
	return ""
}

func parses(text []byte) bool {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		if err := documents.Decode(new(yaml.Node)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// fields returns those of a mapping, which may have only some.
func (f *File) fields(node *yaml.Node, what string, allowed ...string) (map[string]*yaml.Node, error) {
	if resolve(node).Kind != yaml.MappingNode {
		return nil, f.at(node.Line, "%s must have %s, as in:\n%s", what, strings.Join(allowed, ", "), Example)
	}
	var given map[string]yaml.Node
	if err := node.Decode(&given); err != nil {
		if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
			err = errors.New(wrong.Errors[0])
		}
		return nil, f.at(node.Line, "%v", err)
	}
	fields := map[string]*yaml.Node{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value := given[name]
		if !slices.Contains(allowed, name) {
			return nil, f.at(value.Line, "%s has no field %.40q, only %s", what, name, strings.Join(allowed, ", "))
		}
		fields[name] = resolve(&value)
	}
	return fields, nil
}

func (f *File) rule(node *yaml.Node) (rule follow.Rule, err error) {
	fields, err := f.fields(node, "a rule", "table", "cache", "key", "tags")
	if err != nil {
		return rule, err
	}
	var mistakes [4]error
	rule.Table, mistakes[0] = f.text(fields["table"], "table")
	rule.Cache, mistakes[1] = f.text(fields["cache"], "cache")
	rule.Key, mistakes[2] = f.texts(fields["key"], "key")
	rule.Tags, mistakes[3] = f.texts(fields["tags"], "tags")
	return rule, errors.Join(mistakes[:]...)
}

// text takes a scalar as it is written, so that a column may be named "no" or "1".
func (f *File) text(node *yaml.Node, field string) (string, error) {
	switch {
	case node == nil:
		return "", nil
	case node.Kind == yaml.MappingNode:
		return "", f.at(node.Line, "%s has a mapping where a text should be; %s", field, quoteHint)
	case node.Kind != yaml.ScalarNode:
		return "", f.at(node.Line, "%s has a list where a text should be", field)
	case isNull(node) || strings.TrimSpace(node.Value) == "":
		return "", f.at(node.Line, "%s is empty", field)
	}
	return node.Value, nil
}

// texts takes one text or a list. It refuses none, which would make a rule that clears its cache.
func (f *File) texts(node *yaml.Node, field string) (texts []string, err error) {
	if node == nil {
		return nil, nil
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	if len(items) == 0 {
		return nil, f.at(node.Line, "%s is empty", field)
	}
	for _, item := range items {
		text, err := f.text(resolve(item), field)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (f *File) at(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.path, line, fmt.Sprintf(format, args...))
}

// Explain puts the line in place of the index in each [follow.RuleError] that err holds.
func (f *File) Explain(err error) error {
	if !errors.As(err, new(*follow.RuleError)) {
		return err
	}
	switch err := err.(type) { //nolint:errorlint // it walks the tree
	case *follow.RuleError:
		return f.at(f.lines[err.Index], "%v", err.Err)
	case interface{ Unwrap() []error }:
		var all []error
		for _, each := range err.Unwrap() {
			all = append(all, f.Explain(each))
		}
		return errors.Join(all...)
	}
	return f.Explain(errors.Unwrap(err))
}
