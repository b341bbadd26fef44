package leveemysql

import (
	"bufio"
	"errors"
	"io"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	// silence is how long the log may be silent. An idle server sends heartbeats, but
	// MariaDB sends none while it searches a file for a GTID.
	silence        = time.Minute
	readBufferSize = 64 << 10
)

// packets reads the server's messages. A message is a stream, since one can be a whole
// compressed transaction.
type packets struct {
	from *bufio.Reader
	// left is the rest of this packet, and continued says that the message has another.
	left      int
	continued bool
}

func newPackets(socket net.Conn) *packets {
	return &packets{from: bufio.NewReaderSize(timedReader{socket}, readBufferSize)}
}

// next skips to the next message.
func (p *packets) next() error {
	if p.left > 0 || p.continued {
		if _, err := io.Copy(io.Discard, p); err != nil {
			return err
		}
	}
	p.continued = true
	return nil
}

// Read gives io.EOF at the end of the message.
func (p *packets) Read(into []byte) (int, error) {
	for p.left == 0 {
		if !p.continued {
			return 0, io.EOF
		}
		var header [4]byte
		if _, err := io.ReadFull(p.from, header[:]); err != nil {
			return 0, err
		}
		p.left = int(mysql.FixedLengthInt(header[:3]))
		p.continued = p.left == mysql.MaxPayloadLen
	}
	n, err := p.from.Read(into[:min(len(into), p.left)])
	p.left -= n
	return n, err
}

type timedReader struct{ socket net.Conn }

// Read never gives io.EOF, which would pass for the end of a message.
func (r timedReader) Read(into []byte) (int, error) {
	if err := r.socket.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	n, err := r.socket.Read(into)
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	return n, err
}
