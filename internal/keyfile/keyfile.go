// Package keyfile reads lists of keys and traces: UTF-8 text with one key a
// line, plain or gzip. A byte order mark, blank lines, CRLF and white space
// around a key are passed over.
package keyfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"unicode/utf8"

	"github.com/leveecache/levee/internal/keyenc"
)

const (
	gzipMagic     = "\x1f\x8b"
	byteOrderMark = "\ufeff"
)

var errTooLong = fmt.Errorf("longer than a key can be (%d bytes); the file must have one key a line", keyenc.MaxBytes)

// ReadFile returns the keys of the file at path, in order.
func ReadFile(path string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var keys []string
	for key, err := range Keys(f) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Keys yields the keys that r holds, in constant memory. It ends at the first
// error, which names the line. A line that the error cut short is not yielded.
func Keys(r io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		lines, err := unpack(r)
		number := 1
		for ; err == nil; number++ {
			var key string
			if key, err = readKey(lines); key != "" && !yield(key, nil) {
				return
			}
			if err != nil {
				break
			}
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("the file is truncated: %w", err)
		}
		if !errors.Is(err, io.EOF) {
			yield("", fmt.Errorf("line %d: %w", number, err))
		}
	}
}

func unpack(r io.Reader) (*bufio.Reader, error) {
	plain := bufio.NewReader(r)
	if magic, err := plain.Peek(len(gzipMagic)); string(magic) != gzipMagic {
		if errors.Is(err, io.EOF) {
			err = nil // a file of one byte still has a key
		}
		return plain, err
	}
	unpacked, err := gzip.NewReader(plain)
	return bufio.NewReader(unpacked), err
}

// readKey returns "" for a blank line. The last key may come with io.EOF.
func readKey(lines *bufio.Reader) (string, error) {
	line, err := lines.ReadSlice('\n')
	key := bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
	switch {
	case errors.Is(err, bufio.ErrBufferFull), len(key) > keyenc.MaxBytes:
		return "", errTooLong
	case err != nil && !errors.Is(err, io.EOF):
		return "", err
	case !utf8.Valid(key) || bytes.IndexByte(key, 0) >= 0:
		return "", errors.New("not UTF-8 text; if the file is UTF-16 or in a legacy encoding, save it as UTF-8")
	case bytes.IndexByte(key, '\r') >= 0:
		return "", errors.New("a carriage return inside a key; save the file with LF or CRLF line ends")
	}
	return string(key), err
}
