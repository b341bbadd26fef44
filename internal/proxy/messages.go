package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

// LoseMessages drops the Pub/Sub messages of one channel, on connections that are
// made from now on. Subscriptions stand, and other channels work.
func (p *Proxy) LoseMessages(channel string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.muted = channel
}

// LostMessages returns how many messages LoseMessages has dropped.
func (p *Proxy) LostMessages() int64 { return p.lostMessages.Load() }

// without returns a server's replies, less the messages of a channel.
func (p *Proxy) without(channel string, server io.Reader) io.Reader {
	if channel == "" {
		return server
	}
	head := fmt.Appendf(nil, "3\r\n$7\r\nmessage\r\n$%d\r\n%s\r\n", len(channel), channel)
	return &messageFilter{proxy: p, from: bufio.NewReader(server), head: head}
}

type messageFilter struct {
	proxy *Proxy
	from  *bufio.Reader
	// head is how a message begins after its first byte, which differs between RESP2 and RESP3.
	head    []byte
	pending bytes.Buffer
}

func (f *messageFilter) Read(buf []byte) (int, error) {
	for f.pending.Len() == 0 {
		if err := copyReply(&f.pending, f.from); err != nil {
			return 0, err
		}
		if bytes.HasPrefix(f.pending.Bytes()[1:], f.head) {
			f.proxy.lostMessages.Add(1)
			f.pending.Reset()
		}
	}
	return f.pending.Read(buf)
}

// copyReply copies one value of RESP2 or RESP3, with all that is nested in it.
func copyReply(to *bytes.Buffer, from *bufio.Reader) error {
	for values := 1; values > 0; values-- {
		line, err := from.ReadBytes('\n')
		if err != nil {
			return err
		}
		to.Write(line)
		size, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
		if err != nil || size < 0 {
			continue // the line is the whole value
		}
		switch line[0] {
		case '$', '=', '!':
			if _, err := io.CopyN(to, from, int64(size+len("\r\n"))); err != nil {
				return err
			}
		case '*', '>', '~':
			values += size
		case '%':
			values += 2 * size
		}
	}
	return nil
}
