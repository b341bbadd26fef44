package leveemysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
)

// preparedXA is the flag in MariaDB's GTID event for what MySQL begins with XA START.
const preparedXA = 64

// A reader gives a dump's events to the Sink.
type reader struct {
	*stream
	catalog *catalog
	// read is the transactions so far, with the current one.
	read    mysql.GTIDSet
	file    string
	current transaction
	// standalone says that the current transaction ends with its first statement.
	standalone bool
	branches   branches
}

func (r *reader) run(ctx context.Context) error {
	if err := r.loadCatalog(ctx); err != nil {
		return err
	}
	decoder := newDecoder(r.server.flavor())
	handle := func(e event) error { return r.handle(ctx, e) }
	for {
		bytes, err := r.dump.next()
		if err == nil {
			err = decoder.decode(bytes, handle)
		}
		if err != nil {
			return err
		}
	}
}

func (r *reader) handle(ctx context.Context, e event) error {
	switch data := e.Event.(type) {
	case *replication.RotateEvent:
		r.file = string(data.NextLogName)
	case *replication.GTIDEvent:
		return r.beginMySQL(e, data)
	case *replication.GtidTaggedLogEvent:
		return r.beginMySQL(e, &data.GTIDEvent)
	case *replication.MariadbGTIDEvent:
		if data.Flags&preparedXA != 0 {
			r.branches.open = &branch{}
		}
		return r.begin(e, data.GTID.String(), data.IsStandalone())
	case *replication.RowsEvent:
		return r.applyRows(ctx, data, e.body)
	case *replication.QueryEvent:
		return r.applyQuery(ctx, string(data.Query), string(data.Schema))
	case *replication.ExecuteLoadQueryEvent: // LOAD DATA as text, after the session's state and schema
		const fixedBytes = 26
		schema, text, _ := strings.Cut(string(e.body[fixedBytes+int(data.StatusVars):]), "\x00")
		return r.applyStatement(ctx, newStatement(text, schema))
	case *replication.XIDEvent:
		r.commit()
	case *replication.GenericEvent:
		return r.handleOther(ctx, e)
	}
	return nil
}

func (r *reader) handleOther(ctx context.Context, e event) error {
	switch e.Header.EventType {
	case replication.XA_PREPARE_LOG_EVENT:
		if r.branches.open == nil {
			return fmt.Errorf("%w: XA PREPARE of no transaction", errUnreadable)
		}
		if id, onePhase := r.branches.prepare(), e.body[0] != 0; onePhase {
			return r.commitBranch(ctx, id)
		}
		r.commit()
	case replication.INCIDENT_EVENT:
		return fmt.Errorf("%w: the server says that its log lacks changes", errUnreadable)
	default:
	}
	return nil
}

func (r *reader) beginMySQL(e event, g *replication.GTIDEvent) error {
	server, err := uuid.FromBytes(g.SID)
	if err != nil || g.GNO == 0 {
		return fmt.Errorf("%w: a transaction has no GTID", errUnreadable)
	}
	if tag := g.Tag.String(); tag != "" {
		return r.begin(e, fmt.Sprintf("%s:%s:%d", server, tag, g.GNO), true)
	}
	return r.begin(e, fmt.Sprintf("%s:%d", server, g.GNO), true)
}

func (r *reader) begin(e event, gtid string, standalone bool) error {
	if err := r.read.Update(gtid); err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	r.standalone = standalone
	r.current = transaction{position: positionOf(r.server.flavor(), r.read.String()), reached: place{r.file, uint64(e.Header.LogPos)}}
	r.sink.Begin(r.current)
	return nil
}

func (r *reader) commit() { r.sink.Advance(r.current.position) }

func (r *reader) applyQuery(ctx context.Context, text, schema string) error {
	if verb, id, ok := parseXA(text); ok {
		return r.applyXA(ctx, verb, id)
	}
	switch text {
	case "BEGIN":
		r.standalone = false
	case "COMMIT", "ROLLBACK": // what a rollback leaves in the log could not be undone
		r.commit()
	default:
		if err := r.applyStatement(ctx, newStatement(text, schema)); err != nil {
			return err
		}
		// MySQL's CREATE TABLE ... SELECT goes on with its rows.
		if r.standalone = r.standalone && !strings.HasSuffix(text, " START TRANSACTION"); r.standalone {
			r.commit()
		}
	}
	return nil
}

func (r *reader) applyXA(ctx context.Context, verb string, id xid) error {
	switch verb {
	case "START":
		r.standalone, r.branches.open = false, &branch{}
	case "END":
		if r.branches.open != nil {
			r.branches.open.id = id
		}
	case "COMMIT":
		r.current.xid = id
		r.sink.Begin(r.current)
		return r.commitBranch(ctx, id)
	case "ROLLBACK":
		r.branches.end(id)
		r.commit()
	}
	return nil
}

func (r *reader) commitBranch(ctx context.Context, id xid) error {
	b := r.branches.end(id)
	if b.incomplete {
		r.sink.Gap("the rows of an XA transaction are not known")
	}
	for _, c := range b.changes {
		if err := r.emit(ctx, c); err != nil {
			return err
		}
	}
	r.commit()
	return nil
}

func (r *reader) emit(ctx context.Context, c change) error {
	if r.branches.open != nil {
		r.branches.hold(c)
		return nil
	}
	return r.sink.Row(ctx, c.table, c.before, c.after)
}

// reset says that any row of a table may have changed.
func (r *reader) reset(t *table, cause string) {
	if r.branches.open != nil {
		r.branches.open.incomplete = true
		return
	}
	for _, p := range t.direct {
		r.sink.Reset(p.rules, cause)
	}
	for _, c := range t.cascades {
		r.sink.Reset(c.rules, cause)
	}
}

func (r *reader) applyStatement(ctx context.Context, s statement) error {
	effect, stale := s.effect(), false
	for _, t := range r.catalog.tables {
		switch {
		case effect == changesRows && s.inSchema(t.name.schema):
			r.reset(t, "a session with another binlog_format than ROW has written to "+t.name.schema)
		case effect == changesTables && s.names(t.name), effect == dropsSchema && s.mentions(t.name.schema, false):
			r.reset(t, t.name.String()+" was truncated or altered")
			stale, t.layout = true, layout{}
		case effect == createsTable && s.names(t.name):
			stale = true
		}
	}
	if !stale {
		return nil
	}
	return r.reloadCatalog(ctx)
}

// reloadCatalog may find a schema that is newer than the events which come next. Their keys
// are then wrong, until the change that made it comes too, and clears their caches.
func (r *reader) reloadCatalog(ctx context.Context) error {
	if err := r.visibility.await(ctx, r.current); err != nil {
		return err
	}
	former := r.catalog
	if err := r.loadCatalog(ctx); err != nil {
		return err
	}
	for name, t := range r.catalog.tables {
		if was := former.tables[name]; was != nil {
			t.layout = was.layout
		}
	}
	return nil
}

// loadCatalog reports rules that no longer fit, and goes on with the others.
func (r *reader) loadCatalog(ctx context.Context) (err error) {
	if r.catalog, err = r.readCatalog(ctx, r.db, r.server); err == nil {
		r.sink.Fault(r.checkCatalog(ctx, r.db, r.catalog))
	}
	return err
}
