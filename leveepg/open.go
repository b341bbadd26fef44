package leveepg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leveecache/levee/internal/follow"
)

// sessionSQL fixes the text of values, which a role's or a database's settings would change.
// The timeout is how long a follower that has fallen silent keeps the slot from the next.
const sessionSQL = `SELECT pg_backend_pid(), set_config('wal_sender_timeout', '3s', false),
	set_config('TimeZone', 'UTC', false), set_config('DateStyle', 'ISO', false), set_config('bytea_output', 'hex', false),
	set_config('statement_timeout', '0', false), set_config('lock_timeout', '0', false),
	set_config('client_encoding', CASE current_setting('server_encoding') WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false)`

// slotNotice is how long making a slot may take before the log and the status say why.
const slotNotice = 2 * time.Second

var errSlotWaits = errors.New("making the slot waits for open transactions, in any database of the server; " +
	"see the rows of pg_stat_activity that have a backend_xid, and pg_prepared_xacts")

// Open implements [follow.Source].
func (d *database) Open(ctx context.Context, saved follow.Position, sink *follow.Sink[xid]) (follow.Stream[xid], error) {
	s := &stream{database: d, sink: sink, relations: map[uint32]*relation{}}
	if err := s.open(ctx, parsePosition(saved)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *stream) open(ctx context.Context, saved position) (err error) {
	if s.watcher, err = s.connect(ctx); err != nil {
		return err
	}
	quick, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := s.inspect(quick, s.watcher)
	if err != nil {
		return err
	}
	if err := s.checkStart(c); err != nil {
		return err
	}
	if s.visibility.conn, err = s.connect(ctx); err != nil {
		return err
	}
	conn, server, err := s.connectToLog(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn) // unless it has been hijacked

	s.at, s.publishing = saved, c.publishing()
	history, slot := server+"/"+s.publishing, s.name
	if s.temporary {
		slot, c.server.Slot = "levee_"+strings.ToLower(rand.Text()), nil
	}
	gap := gapBefore(saved, history, &c.server)
	if gap != "" {
		if s.at.lsn, err = s.makeSlot(ctx, conn, slot, c); err != nil {
			return err
		}
		s.at.history = history
		s.sink.Gap(gap)
	}
	s.applyCatalog(c, gap == "")
	return s.start(ctx, conn, slot)
}

// checkStart lets the stream start without some of the tables, for the sake of the others.
func (s *stream) checkStart(c *catalog) error {
	switch slot := c.server.Slot; {
	case c.server.check(s.name) != nil, c.publication == nil:
		return c.faults()
	case slot != nil && slot.PID != 0 && !s.temporary:
		return fmt.Errorf("the slot %q is in use by server process %d, as it is for a moment in a takeover and during a deploy of "+
			"new rules; if that lasts, give each follower its own name", s.name, slot.PID)
	}
	return nil
}

// connectToLog also returns the identity of the server and of its timeline.
func (s *stream) connectToLog(ctx context.Context) (_ *pgconn.PgConn, server string, _ error) {
	config := s.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, "", fmt.Errorf("opening a replication connection, which a pooler may not pass on: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results, err := conn.Exec(ctx, sessionSQL).ReadAll()
	if err == nil {
		s.pid, err = strconv.Atoi(string(results[0].Rows[0][0]))
	}
	var system pglogrepl.IdentifySystemResult
	if err == nil {
		system, err = pglogrepl.IdentifySystem(ctx, conn)
	}
	if err != nil {
		hangUp(conn)
		return nil, "", err
	}
	return conn, fmt.Sprint(system.SystemID, "/", system.Timeline), nil
}

// makeSlot returns a place in the log before which every commit is visible. It waits for
// the transactions that are open, in any database of the server.
//
// It never uses an old slot again, whose log may be from before the publication.
func (s *stream) makeSlot(ctx context.Context, conn *pgconn.PgConn, name string, c *catalog) (start lsn, err error) {
	if !c.server.Capped {
		return 0, c.faults()
	}
	if c.server.Slot != nil {
		if err := pglogrepl.DropReplicationSlot(ctx, conn, identifier(name), pglogrepl.DropReplicationSlotOptions{}); err != nil {
			return 0, fmt.Errorf("dropping the slot: %w", err)
		}
	}
	defer time.AfterFunc(slotNotice, func() { s.sink.Fault(errSlotWaits) }).Stop()
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn, identifier(name), "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: s.temporary, SnapshotAction: "NOEXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication})
	if err != nil {
		return 0, fmt.Errorf("making the slot: %w", err)
	}
	err = errors.Join(start.UnmarshalText([]byte(made.ConsistentPoint)), s.visibility.awaitAll(ctx))
	return start, err
}

// start takes the socket over from pgx, which cannot write to one while it reads.
func (s *stream) start(ctx context.Context, conn *pgconn.PgConn, slot string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := pglogrepl.StartReplication(ctx, conn, identifier(slot), pglogrepl.LSN(s.at.lsn), pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", "publication_names " + literal(identifier(s.name))},
	})
	if err != nil {
		return fmt.Errorf("starting replication: %w", err)
	}
	s.log, err = conn.Hijack()
	return err
}
