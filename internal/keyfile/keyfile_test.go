package keyfile_test

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leveecache/levee/internal/keyfile"
)

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text)) // a Buffer does not fail
	w.Close()
	return b.String()
}

func read(text string) (keys []string, err error) {
	for key, err := range keyfile.Keys(strings.NewReader(text)) {
		if err != nil {
			return keys, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func TestUntidyFilesReadLikeACleanOne(t *testing.T) {
	want := []string{"1", "a b", "café"}
	for name, text := range map[string]string{
		"clean":            "1\na b\ncafé\n",
		"no final newline": "1\na b\ncafé",
		"CRLF":             "1\r\na b\r\ncafé\r\n",
		"byte order mark":  "\ufeff1\na b\ncafé\n",
		"blank lines":      "\n1\n \t\n\r\na b\ncafé\n\n",
		"padding":          " 1\na b\t\ncafé \n",
	} {
		for _, content := range []string{text, gzipped(text)} {
			if got, err := read(content); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
}

func TestShortestAndLongestKeysAreRead(t *testing.T) {
	for _, text := range []string{"", "7", strings.Repeat("k", 1024)} {
		if got, err := read(text); err != nil || strings.Join(got, "|") != text {
			t.Errorf("%d bytes: got %q, %v", len(text), got, err)
		}
	}
}

func TestErrorNamesTheLineAndTheCause(t *testing.T) {
	whole := gzipped("1\n2\n345")
	for _, c := range []struct {
		text, want string
		keys       int
	}{
		{"1\n\n" + strings.Repeat("k", 1025), "line 3: longer than", 1},
		{strings.Repeat("k", 1<<20), "line 1: longer than", 0},
		{"\xff\xfe1\x00\n\x00", "line 1: not UTF-8", 0},
		{"1\x00\n\x00", "line 1: not UTF-8", 0},
		{"1\ncaf\xe9\n", "line 2: not UTF-8", 1},
		{"1\r2\r", "line 1: a carriage return", 0},
		{whole[:len(whole)-4], "line 3: the file is truncated", 2},
		{whole[:4], "line 1: the file is truncated", 0},
	} {
		keys, err := read(c.text)
		if err == nil || !strings.HasPrefix(err.Error(), c.want) || len(keys) != c.keys {
			t.Errorf("got %q, %v; want %d keys, then %q", keys, err, c.keys, c.want)
		}
	}
}

func TestReadFileNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.txt")
	if err := os.WriteFile(path, []byte("1\n\xff\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := keyfile.ReadFile(path); err == nil || !strings.HasPrefix(err.Error(), path+": line 2") {
		t.Errorf("got %v", err)
	}
}
