package leveepg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leveecache/levee/internal/follow"
	"github.com/leveecache/levee/internal/tasks"
)

// statusEvery leaves room for several to be late within the wal_sender_timeout of sessionSQL.
const statusEvery = 500 * time.Millisecond

// A stream is the [follow.Stream]. It has three connections: to the log, to wait for
// visibility, and to watch the catalog, since the log shows no DDL.
type stream struct {
	*database
	sink       *follow.Sink[xid]
	log        *pgconn.HijackedConn
	pid        int // of the server's process for log
	visibility visibility
	watcher    *pgx.Conn

	publishing string
	catalog    atomic.Pointer[catalog]
	confirmed  atomic.Uint64

	mu sync.Mutex // orders the calls of Advance
	at position

	// Only Read touches these.
	relations     map[uint32]*relation
	inTransaction bool
}

// Read implements [follow.Stream].
func (s *stream) Read(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var status sync.WaitGroup
	defer status.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { s.log.Conn.Close() })
	status.Go(func() {
		for ctx.Err() == nil && s.sendStatus() == nil { // Receive reports a broken socket
			tasks.Sleep(ctx, statusEvery)
		}
	})
	for {
		message, err := s.log.Frontend.Receive()
		switch message := message.(type) {
		case *pgproto3.CopyData:
			err = s.applyData(ctx, message.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server has ended the stream")
		}
		if err != nil {
			return fmt.Errorf("reading the log: %w", err)
		}
	}
}

// sendStatus asks for a keepalive in return, which says how far the server has read.
func (s *stream) sendStatus() error {
	const places, replyRequested = 3, 1 // written, flushed and applied
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for range places {
		status = binary.BigEndian.AppendUint64(status, s.confirmed.Load())
	}
	now := time.Since(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC))
	status = append(binary.BigEndian.AppendUint64(status, uint64(now.Microseconds())), replyRequested)
	message, err := (&pgproto3.CopyData{Data: status}).Encode(nil)
	if err == nil {
		_, err = s.log.Conn.Write(message)
	}
	return err
}

func (s *stream) applyData(ctx context.Context, data []byte) error {
	switch data[0] {
	case pglogrepl.PrimaryKeepaliveMessageByteID:
		// Without this, writes to other tables and databases would pile up behind the slot.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err == nil && !s.inTransaction {
			s.advance(lsn(keepalive.ServerWALEnd))
		}
		return err
	case pglogrepl.XLogDataByteID:
		record, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return err
		}
		message, err := pglogrepl.Parse(record.WALData)
		if err != nil {
			return err
		}
		return s.applyMessage(ctx, message)
	}
	return nil
}

func (s *stream) advance(to lsn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to > s.at.lsn {
		s.at.lsn = to
		s.sink.Advance(s.at.text())
	}
}

// applyCatalog takes in a new catalog. With compare, it resets the tables that have changed
// since the position was taken, which may be while nobody followed.
func (s *stream) applyCatalog(c *catalog, compare bool) {
	s.sink.Fault(c.faults())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalog.Store(c) // first, so that the reset covers every row that was read without it
	var fingerprints []string
	for _, t := range c.tables {
		withVersions, withFiles := t.fingerprints()
		fingerprints = append(fingerprints, withVersions, withFiles)
		if compare && !strings.Contains(s.at.tables, withVersions) && !strings.Contains(s.at.tables, withFiles) {
			s.sink.Reset(t.rules, fmt.Sprintf("the definition of table %q has changed", t.rules.Name))
		}
	}
	s.at.tables = strings.Join(fingerprints, ",")
	s.sink.Advance(s.at.text())
}

// AwaitVisible implements [follow.Stream].
func (s *stream) AwaitVisible(ctx context.Context, transactions []xid) error {
	return s.visibility.await(ctx, transactions)
}

// Confirm implements [follow.Stream].
func (s *stream) Confirm(_ context.Context, saved follow.Position) error {
	s.confirmed.Store(uint64(parsePosition(saved).lsn))
	return nil
}

// End implements [follow.Stream].
func (s *stream) End(ctx context.Context) (follow.Position, error) {
	c, err := s.inspect(ctx, s.watcher)
	if err != nil {
		return "", err
	}
	switch slot := c.server.Slot; {
	case c.server.check(s.name) != nil:
		return "", c.faults()
	case c.publishing() != s.publishing: // without a publication, version 18 would go on and skip every change
		return "", fmt.Errorf("the publication %q or its tables have changed", s.name)
	case !s.temporary && (slot == nil || slot.PID != s.pid):
		return "", errors.New("the server has given up the replication connection")
	}
	s.applyCatalog(c, true)
	return position{lsn: c.server.Flushed}.text(), nil
}

// Covers implements [follow.Stream].
func (*stream) Covers(at, end follow.Position) bool {
	return parsePosition(at).lsn >= parsePosition(end).lsn
}

// Close implements [follow.Stream].
func (s *stream) Close() {
	if s.log != nil {
		s.log.Conn.Close()
	}
	for _, conn := range []*pgx.Conn{s.watcher, s.visibility.conn} {
		if conn != nil {
			hangUp(conn)
		}
	}
}
