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

var errOtherServer = errors.New("the database's address leads to another server than it did a moment ago")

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
func (s *stream) resume(ctx context.Context, saved follow.Position) error {
	if saved == "" {
		return s.restart(ctx, "the follower has no position yet")
	}
	end, err := s.End(ctx)
	if err != nil {
		return err
	}
	if !s.Covers(end, saved) { // a failover or a restore has undone commits that caches may hold
		return s.restart(ctx, "the database lacks transactions that it once had")
	}
	if err = s.startAfter(ctx, saved); isLost(err) {
		return s.restart(ctx, err.Error())
	} else if err == nil {
		s.sink.Advance(saved)
	}
	return err
}

// isLost reports whether the log cannot be read past some point, as when it is purged.
func isLost(err error) bool {
	return errorCode(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG || errors.Is(err, errUnreadable)
}

// restart begins at the log's end. It clears nothing until it is sure to follow from there.
func (s *stream) restart(ctx context.Context, cause string) error {
	end, err := s.End(ctx)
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
	s.sink.Begin(transaction{position: end, reached: status.end})
	s.sink.Gap(cause)
	s.sink.Advance(end)
	return nil
}

func (s *stream) startAfter(ctx context.Context, position follow.Position) error {
	set, err := parsePosition(position)
	if err != nil {
		return err
	}
	if s.dump != nil {
		s.dump.close()
	}
	if s.dump, err = s.dial(ctx); err != nil {
		return err
	}
	if identity, err := s.dump.identity(); err != nil {
		return err
	} else if identity != s.identity {
		return errOtherServer
	}
	if err := s.dump.startAfter(set); err != nil {
		return err
	}
	s.reader = &reader{stream: s, read: set}
	return nil
}

func (s *stream) Read(ctx context.Context) error {
	err := s.reader.run(ctx)
	if isLost(err) { // only once, so that the pause between attempts applies
		if err = s.restart(ctx, err.Error()); err == nil {
			err = s.reader.run(ctx)
		}
	}
	return fmt.Errorf("reading the binary log: %w", err)
}

func (s *stream) AwaitVisible(ctx context.Context, transactions []transaction) error {
	return s.visibility.await(ctx, transactions...)
}

// Confirm has nothing to do: a server keeps its log for a time, whoever reads it.
func (*stream) Confirm(context.Context, follow.Position) error { return nil }

func (s *stream) End(ctx context.Context) (follow.Position, error) {
	variable := "gtid_executed"
	if s.server.isMariaDB() {
		variable = "gtid_binlog_pos"
	}
	row, err := queryRow(ctx, s.db, identityQuery+", @@global."+variable)
	if err != nil {
		return "", err
	}
	if row[0] != s.identity {
		return "", errOtherServer
	}
	return positionOf(s.server.flavor(), strings.ReplaceAll(row[1], "\n", "")), nil
}

func (*stream) Covers(at, end follow.Position) bool {
	read, err := parsePosition(at)
	if err != nil {
		return false
	}
	wanted, err := parsePosition(end)
	return err == nil && read.Contain(wanted)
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

// positionOf returns a flavor, a space and a set of GTIDs. Unlike a place, that means the
// same on the server that takes over.
func positionOf(flavor, gtids string) follow.Position { return follow.Position(flavor + " " + gtids) }

func splitPosition(p follow.Position) (flavor, gtids string) {
	flavor, gtids, _ = strings.Cut(string(p), " ")
	return flavor, gtids
}

func parsePosition(p follow.Position) (mysql.GTIDSet, error) {
	return mysql.ParseGTIDSet(splitPosition(p))
}
