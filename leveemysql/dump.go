package leveemysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	// A server finds that a reader has gone when it sends a heartbeat.
	heartbeat = time.Second
	// firstOffset is that of a file's first event.
	firstOffset = 4
	// stopAtEnd is the flag of a request that does not wait for more events.
	stopAtEnd = 1
)

var errHungUp = errors.New("the server has closed the connection")

// A dump is a connection that reads the log.
//
// It does not use go-mysql's BinlogSyncer. That sends KILL for its former connection,
// whose id is another session's after a restart or a failover. It also registers as a
// replica, which failover tools may try to promote.
type dump struct {
	conn    *client.Conn
	packets *packets
	close   func()
	// begun says that the status of the next message has been read.
	begun bool
}

// dial returns a dump that is closed, at the latest, when ctx ends.
func (a address) dial(ctx context.Context) (*dump, error) {
	d, err := a.dialWith(ctx, func(c *client.Conn) error { c.SetTLSConfig(a.config.TLS); return nil })
	if err != nil && a.config.AllowFallbackToPlaintext {
		return a.dialWith(ctx)
	}
	return d, err
}

func (a address) dialWith(ctx context.Context, options ...client.Option) (*dump, error) {
	socket, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, a.config.Net, a.config.Addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	d := &dump{close: func() { stop(); socket.Close() }}
	_ = socket.SetDeadline(time.Now().Add(patience)) // if it is closed, the next call fails
	d.conn, err = client.ConnectWithDialer(ctx, a.config.Net, a.config.Addr, a.config.User, a.config.Passwd, "",
		func(context.Context, string, string) (net.Conn, error) { return socket, nil }, options...)
	if err == nil {
		// A reader must say that it knows of checksums. Each file then has its own kind.
		_, err = d.conn.Execute(fmt.Sprintf(`SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',
			@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d, @mariadb_slave_capability = 4`, heartbeat))
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// identity is as identityQuery has it.
func (d *dump) identity() (string, error) {
	result, err := d.conn.Execute(identityQuery)
	if err != nil {
		return "", err
	}
	return result.GetString(0, 0)
}

// peekAt asks for what the log has now, after a place.
func (d *dump) peekAt(p place) error { return d.request(byPlace(p, stopAtEnd)) }

func (d *dump) startAt(p place) error { return d.request(byPlace(p, 0)) }

// startAfter asks for the transactions that are not in a set.
func (d *dump) startAfter(set mysql.GTIDSet) error {
	if _, ok := set.(*mysql.MariadbGTIDSet); ok {
		if _, err := d.conn.Execute(fmt.Sprintf("SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", set)); err != nil {
			return err
		}
		return d.startAt(place{offset: firstOffset})
	}
	encoded := set.Encode()
	request := binary.LittleEndian.AppendUint32([]byte{mysql.COM_BINLOG_DUMP_GTID, 0, 0}, randomServerID())
	request = binary.LittleEndian.AppendUint32(request, 0) // no file's name
	request = binary.LittleEndian.AppendUint64(request, firstOffset)
	request = binary.LittleEndian.AppendUint32(request, uint32(len(encoded)))
	return d.request(append(request, encoded...))
}

func byPlace(p place, flags uint16) []byte {
	request := binary.LittleEndian.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, uint32(p.offset))
	request = binary.LittleEndian.AppendUint16(request, flags)
	return append(binary.LittleEndian.AppendUint32(request, randomServerID()), p.file...)
}

// randomServerID is new each time, since a server drops a reader when another has its id.
// It is above the small numbers that people choose.
func randomServerID() uint32 { return 1<<31 | rand.Uint32() }

// request waits for the first message, which is the only answer that a request gets.
func (d *dump) request(command []byte) error {
	d.conn.ResetSequence()
	if err := d.conn.WritePacket(append(make([]byte, 4), command...)); err != nil { // after room for the header
		return err
	}
	d.packets = newPackets(d.conn.Conn.Conn)
	_, err := d.next()
	d.begun = true
	return err
}

// next returns the bytes of the next event.
func (d *dump) next() (io.Reader, error) {
	if d.begun {
		d.begun = false
		return d.packets, nil
	}
	var status [1]byte
	if err := d.packets.next(); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(d.packets, status[:]); err != nil {
		return nil, err
	}
	switch status[0] {
	case mysql.OK_HEADER:
		return d.packets, nil
	case mysql.ERR_HEADER:
		rest, err := io.ReadAll(d.packets)
		if err != nil {
			return nil, err
		}
		return nil, d.conn.HandleErrorPacket(append(status[:], rest...))
	}
	return nil, errHungUp
}
