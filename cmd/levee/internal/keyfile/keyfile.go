// Package keyfile reads lists of keys and traces: text with one key a line, plain
// or gzip, in UTF-8 or, with a byte order mark, UTF-16. Blank lines and white
// space around a key are passed over.
package keyfile

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leveecache/levee/internal/keyenc"
)

const (
	gzipMagic     = "\x1f\x8b"
	byteOrderMark = "\ufeff"
)

var errTooLong = fmt.Errorf("longer than a key can be (%d bytes); the file must have one key a line", keyenc.MaxBytes)

// A Line is a key, and where it stands in its file.
type Line struct {
	Number int
	Key    string
}

// Lines yields the keys that r holds, in constant memory. It ends at the first
// error, which names the line. A line that the error cut short is not yielded.
func Lines(r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		number := 1
		text, err := unpack(r)
		if err == nil {
			lines := newScanner(text)
			for ; lines.Scan(); number++ {
				var key string
				if key, err = keyOf(lines.Bytes()); err != nil {
					break
				}
				if key != "" && !yield(Line{number, key}, nil) {
					return
				}
			}
			err = cmp.Or(err, lines.Err())
		}
		switch {
		case err == nil:
			return
		case errors.Is(err, bufio.ErrTooLong):
			err = errTooLong
		case errors.Is(err, io.ErrUnexpectedEOF):
			err = fmt.Errorf("the file is truncated: %w", err)
		}
		yield(Line{}, fmt.Errorf("line %d: %w", number, err))
	}
}

func unpack(r io.Reader) (io.Reader, error) {
	plain := bufio.NewReader(r)
	if magic, err := plain.Peek(len(gzipMagic)); string(magic) != gzipMagic {
		if errors.Is(err, io.EOF) {
			err = nil // a file of one byte still has a key
		}
		return plain, err
	}
	return gzip.NewReader(plain)
}

// newScanner splits text at LF, CRLF and CR, with which spreadsheets on a Mac end
// their lines.
func newScanner(text io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
			return i + 1, data[:i], nil
		}
		return bufio.ScanLines(data, atEOF && lines.Err() == nil)
	})
	return lines
}

// keyOf returns "" for a blank line.
func keyOf(line []byte) (string, error) {
	key := bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))) // of files that were joined
	switch {
	case len(key) > keyenc.MaxBytes:
		return "", errTooLong
	case !utf8.Valid(key) || bytes.IndexByte(key, 0) >= 0:
		return "", errors.New("not UTF-8 text, nor UTF-16 with a byte order mark; save the file as UTF-8")
	}
	return string(key), nil
}
