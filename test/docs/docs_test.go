// Package docs_test holds the manual to the code.
package docs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/leveecache/levee"
)

const root = "../.."

// pages returns the text of each page of the manual, by its path from the root.
func pages(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[filepath.ToSlash(path[len(root)+1:])] = strings.ReplaceAll(string(text), "\r\n", "\n")
		}
	}
	return texts
}

// packages are those that a snippet may use without importing them.
var packages = []string{
	"cmp", "context", "crypto/tls", "database/sql", "encoding/json", "encoding/xml", "errors", "fmt", "iter", "log", "log/slog",
	"maps", "net/http", "os", "os/signal", "slices", "strconv", "strings", "sync", "syscall", "testing",
	"testing/synctest", "time",
	"github.com/leveecache/levee",
	"github.com/leveecache/levee/dashboard",
	"github.com/leveecache/levee/leveegoredis",
	"github.com/leveecache/levee/leveeotel",
	"github.com/leveecache/levee/leveepg",
	"github.com/leveecache/levee/leveeprom",
	"github.com/leveecache/levee/leveetest",
	"github.com/leveecache/levee/opaqueid",
	"github.com/leveecache/levee/test/values/ent",
	"github.com/jackc/pgx/v5/pgtype",
	"github.com/prometheus/client_golang/prometheus",
	"github.com/prometheus/client_golang/prometheus/promhttp",
	"github.com/redis/go-redis/v9",
	"go.opentelemetry.io/otel",
	"gorm.io/gorm",
}

// given are the types that a page has unless it declares its own.
var given = map[string]string{
	"Product": "type Product struct { ID int64; Slug, Name string; CategoryID int64; Stock int }",
	"DB": `type DB interface {
		ProductByID(context.Context, int64) (Product, error)
		ProductsByID(context.Context, []int64) (map[int64]Product, error)
		ProductIDs(context.Context) iter.Seq2[int64, error]
	}`,
}

var (
	goBlock  = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	notCode  = regexp.MustCompile("\"(\\\\.|[^\"\\\\\n])*\"|`[^`]*`|//.*")
	pageLink = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

// sources returns a file for each whole program on a page, and one for all its
// other snippets, which are declarations.
func sources(path, text string) (files []string) {
	var body strings.Builder
	for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		code := text[at[2]:at[3]]
		if strings.HasPrefix(code, "package ") {
			files = append(files, code)
		} else {
			fmt.Fprintf(&body, "//line %s:%d\n%s\n", path, 1+strings.Count(text[:at[2]], "\n"), code)
		}
	}
	if body.Len() == 0 {
		return files
	}
	for name, declaration := range given {
		if !regexp.MustCompile(`(?m)^type ` + name + `\b`).MatchString(body.String()) {
			body.WriteString(declaration + "\n")
		}
	}
	file, code := "package page\n", notCode.ReplaceAllString(body.String(), "")
	for _, pkg := range packages {
		name := strings.TrimPrefix(filepath.Base(strings.TrimSuffix(pkg, "/v9")), "go-")
		if regexp.MustCompile(`[^\w.]` + name + `\.[A-Z]`).MatchString(code) {
			file += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return append(files, file+body.String())
}

func TestEveryGoSnippetCompiles(t *testing.T) {
	dir, overlay := t.TempDir(), map[string]string{}
	args := []string{"build", "-overlay", filepath.Join(dir, "overlay.json")}
	for path, text := range pages(t) {
		for _, source := range sources(path, text) {
			pkg := fmt.Sprintf("page%d", len(overlay))
			overlay[filepath.Join(pkg, "page.go")] = filepath.Join(dir, pkg)
			args = append(args, "./"+pkg)
			write(t, filepath.Join(dir, pkg), []byte(source))
		}
	}
	config, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	if err != nil || len(overlay) < 2 {
		t.Fatalf("%d files of snippets, %v", len(overlay), err)
	}
	write(t, args[2], config)
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestLinksLeadSomewhereAndTheReadmesListEveryPage(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, link := range pageLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(root, filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, link[1])
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(all)) {
		for _, readme := range []string{"README.md", "README.zh-CN.md"} {
			if strings.HasPrefix(path, "docs/") && !strings.Contains(all[readme], "("+path+")") {
				t.Errorf("%s does not list %s", readme, path)
			}
		}
	}
}

func TestEveryOptionIsOnTheOptionsPage(t *testing.T) {
	page := pages(t)["docs/options.md"]
	for _, options := range []reflect.Type{
		reflect.TypeFor[levee.ClientOptions](), reflect.TypeFor[levee.Options[int, int]](), reflect.TypeFor[levee.LocalOptions](),
		reflect.TypeFor[levee.BloomOptions[int]](), reflect.TypeFor[levee.WarmOptions](), reflect.TypeFor[levee.IndexOptions[int, int, int]](),
	} {
		for field := range options.Fields() {
			if !regexp.MustCompile("[`.]" + field.Name + "[`.]").MatchString(page) {
				t.Errorf("%s.%s is missing", options.Name(), field.Name)
			}
		}
	}
}
