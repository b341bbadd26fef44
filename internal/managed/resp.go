package managed

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A frame is one RESP2 value.
type frame struct {
	kind  byte
	text  string  // of a status, an error, an integer or a bulk string
	items []frame // of an array
	null  bool
}

func bulk(text string) frame     { return frame{kind: '$', text: text} }
func array(items ...frame) frame { return frame{kind: '*', items: items} }
func refusal(text string) frame  { return frame{kind: '-', text: text} }

func command(args []string) frame {
	items := make([]frame, len(args))
	for i, arg := range args {
		items[i] = bulk(arg)
	}
	return array(items...)
}

func (f frame) failed() bool { return f.kind == '-' }

func (f frame) strings() []string {
	texts := make([]string, len(f.items))
	for i, item := range f.items {
		texts[i] = item.text
	}
	return texts
}

func readFrame(r *bufio.Reader) (f frame, err error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return f, err
	}
	if len(line) < len("+\r\n") {
		return f, errors.New("an empty line")
	}
	f.kind, f.text = line[0], strings.TrimSuffix(line[1:], "\r\n")
	if f.kind != '$' && f.kind != '*' {
		return f, nil
	}
	size, err := strconv.Atoi(f.text)
	if f.null = size < 0; err != nil || f.null {
		return f, err
	}
	if f.kind == '$' {
		body := make([]byte, size+len("\r\n"))
		_, err = io.ReadFull(r, body)
		return bulk(string(body[:size])), err
	}
	f.items = make([]frame, size)
	for i := 0; i < size && err == nil; i++ {
		f.items[i], err = readFrame(r)
	}
	return f, err
}

// write leaves its error in w, where Flush finds it.
func (f frame) write(w *bufio.Writer) {
	switch {
	case f.null:
		fmt.Fprintf(w, "%c-1\r\n", f.kind)
	case f.kind == '$':
		fmt.Fprintf(w, "$%d\r\n%s\r\n", len(f.text), f.text)
	case f.kind == '*':
		fmt.Fprintf(w, "*%d\r\n", len(f.items))
		for _, item := range f.items {
			item.write(w)
		}
	default:
		fmt.Fprintf(w, "%c%s\r\n", f.kind, f.text)
	}
}
