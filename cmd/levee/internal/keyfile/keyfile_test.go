package keyfile_test

import (
	"bytes"
	"compress/gzip"
	"slices"
	"strings"
	"testing"

	"github.com/leveecache/levee/cmd/levee/internal/keyfile"
)

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text)) // a Buffer does not fail
	w.Close()
	return b.String()
}

func read(text string) (keys []string, err error) {
	for line, err := range keyfile.Lines(strings.NewReader(text)) {
		if err != nil {
			return keys, err
		}
		keys = append(keys, line.Key)
	}
	return keys, nil
}

func TestUntidyFilesReadLikeACleanOne(t *testing.T) {
	want := []string{"1", "a b", "café"}
	for name, text := range map[string]string{
		"clean":            "1\na b\ncafé\n",
		"no final newline": "1\na b\ncafé",
		"CRLF":             "1\r\na b\r\ncafé\r\n",
		"CR":               "1\ra b\rcafé\r",
		"byte order mark":  "\ufeff1\na b\ncafé\n",
		"UTF-16LE":         "\xff\xfe1\x00\r\x00\n\x00a\x00 \x00b\x00\r\x00\n\x00c\x00a\x00f\x00\xe9\x00",
		"UTF-16BE":         "\xfe\xff\x001\x00\n\x00a\x00 \x00b\x00\n\x00c\x00a\x00f\x00\xe9",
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
		{"1\x00\n\x00", "line 1: not UTF-8", 0},
		{"1\ncaf\xe9\n", "line 2: not UTF-8", 1},
		{whole[:len(whole)-4], "line 3: the file is truncated", 2},
		{whole[:4], "line 1: the file is truncated", 0},
	} {
		keys, err := read(c.text)
		if err == nil || !strings.HasPrefix(err.Error(), c.want) || len(keys) != c.keys {
			t.Errorf("got %q, %v; want %d keys, then %q", keys, err, c.keys, c.want)
		}
	}
}
