package leveemysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/leveecache/levee/internal/follow"
)

var (
	errOtherServer = errors.New("the database's address leads to another server than it did a moment ago")
	errReset       = errors.New("the binary log has been reset")
)

// A stream is the connections of the instance that works: one for the log, one that waits
// for commits to be visible, and a pool for the rest.
type stream struct {
	*source
	sink       *follow.Sink[transaction]
	db         *sql.DB
	server     settings
	identity   string
	visibility *visibility
	dump       *dump
	reader     *reader
	latestEnd  position
}

func (s *source) Open(ctx context.Context, saved follow.Position, sink *follow.Sink[transaction]) (follow.Stream[transaction], error) {
	db, err := s.open()
	if err != nil {
		return nil, err
	}
	st := &stream{source: s, sink: sink, db: db}
	if err = st.connect(ctx); err == nil {
		err = st.resume(ctx, saved)
	}
	if err != nil {
		st.Close()
		return nil, err
	}
	return st, nil
}

func (s *stream) connect(ctx context.Context) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	s.visibility = &visibility{conn: conn}
	row, err := queryRow(ctx, conn, identityQuery)
	if err != nil {
		return err
	}
	s.identity = row[0]
	s.server, err = readSettings(ctx, conn)
	s.visibility.isMariaDB = s.server.isMariaDB()
	return err
}

// resume begins after a position if the log still does, and otherwise at its end.
func (s *stream) resume(ctx context.Context, text follow.Position) error {
	saved, err := parsePosition(text)
	if err != nil {
		return s.restart(ctx, "the follower has no position yet")
	}
	if s.lost != nil {
		return s.restart(ctx, s.lost.Error())
	}
	end, err := s.end(ctx)
	if err != nil {
		return err
	}
	if !end.covers(saved) { // a failover or a restore has undone commits that caches may hold
		return s.restart(ctx, "the database lacks transactions that it once had")
	}
	if !s.startAtBookmark(ctx, saved) {
		err = s.startAfter(ctx, saved)
	}
	if isLost(err) {
		return s.restart(ctx, fmt.Sprintf("the log no longer has the follower's position: %.150s", err))
	} else if err == nil {
		s.sink.Advance(text)
	}
	return err
}

// isLost reports whether the log cannot be read past some point, as when it is purged.
func isLost(err error) bool {
	return errorCode(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG || errors.Is(err, errUnreadable)
}

// restart begins at the log's end. It clears nothing until it is sure to follow from there.
func (s *stream) restart(ctx context.Context, cause string) error {
	end, err := s.end(ctx)
	if err != nil {
		return err
	}
	// MariaDB's end includes commits that are not yet visible.
	status, err := readLogStatus(ctx, s.db)
	if err != nil {
		return err
	}
	if err := s.startAfter(ctx, end); err != nil {
		return err
	}
	s.sink.Begin(transaction{gtids: end.gtids, reached: status.end})
	s.sink.Gap(cause)
	s.sink.Advance(end.text())
	s.lost = nil
	return nil
}

// startAtBookmark reports whether the log has the last transaction where it was.
func (s *stream) startAtBookmark(ctx context.Context, p position) bool {
	if p.last.identity != s.identity {
		return false
	}
	if !s.server.isMariaDB() { // an import adds GTIDs that are in no file
		row, err := queryRow(ctx, s.db, "SELECT GTID_SUBSET(@@global.gtid_purged, ?)", p.gtids)
		if err != nil || row[0] != "1" {
			return false
		}
	}
	return s.newReader(ctx, p) == nil && s.dump.startAt(p.last.start) == nil && s.reader.skip(p.last.gtid)
}

func (s *stream) startAfter(ctx context.Context, p position) error {
	if err := s.newReader(ctx, p); err != nil {
		return err
	}
	return s.dump.startAfter(s.reader.read)
}

// newReader replaces the dump and its reader.
func (s *stream) newReader(ctx context.Context, p position) error {
	set, err := p.set()
	if err != nil {
		return err
	}
	if s.dump != nil {
		s.dump.close()
	}
	if s.dump, err = s.dial(ctx); err != nil {
		return err
	}
	identity, err := s.dump.identity()
	if err == nil && identity != s.identity {
		return errOtherServer
	}
	s.reader = &reader{stream: s, decoder: newDecoder(p.flavor), read: set}
	return err
}

func (s *stream) Read(ctx context.Context) error {
	err := s.reader.run(ctx)
	if isLost(err) {
		s.lost = err
	}
	return fmt.Errorf("reading the binary log: %w", err)
}

func (s *stream) AwaitVisible(ctx context.Context, transactions []transaction) error {
	return s.visibility.await(ctx, transactions...)
}

// Confirm has nothing to do: a server keeps its log for a time, whoever reads it.
func (*stream) Confirm(context.Context, follow.Position) error { return nil }

func (s *stream) End(ctx context.Context) (follow.Position, error) {
	end, err := s.end(ctx)
	return end.text(), err
}

func (s *stream) end(ctx context.Context) (position, error) {
	variable := "gtid_executed"
	if s.server.isMariaDB() {
		variable = "gtid_binlog_pos"
	}
	row, err := queryRow(ctx, s.db, identityQuery+", @@global."+variable)
	if err != nil {
		return position{}, err
	}
	if row[0] != s.identity {
		return position{}, errOtherServer
	}
	former := s.latestEnd
	s.latestEnd = position{flavor: s.server.flavor(), gtids: strings.ReplaceAll(row[1], "\n", "")}
	// MySQL resets its log under a reader, and then leaves out the GTIDs that it uses again.
	if former.flavor == mysql.MySQLFlavor && !s.latestEnd.covers(former) {
		return position{}, errReset
	}
	return s.latestEnd, nil
}

func (*stream) Covers(at, end follow.Position) bool {
	read, err := parsePosition(at)
	if err != nil {
		return false
	}
	wanted, err := parsePosition(end)
	return err == nil && read.covers(wanted)
}

func (s *stream) Close() {
	if s.dump != nil {
		s.dump.close()
	}
	if s.visibility != nil {
		s.visibility.conn.Close()
	}
	s.db.Close()
}
