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
	decoder *decoder
	catalog *catalog
	// read is the transactions so far, with the current one.
	read    mysql.GTIDSet
	file    string
	current transaction
	mark    bookmark
	// standalone says that the current transaction ends with its first statement.
	standalone bool
	// skipping says that it has been read before.
	skipping bool
	branches branches
}

func (r *reader) run(ctx context.Context) error {
	err := r.loadCatalog(ctx)
	handle := func(e event) error { return r.handle(ctx, e) }
	for err == nil {
		err = r.next(handle)
	}
	return err
}

func (r *reader) next(handle func(event) error) error {
	bytes, err := r.dump.next()
	if err != nil {
		return err
	}
	return r.decoder.decode(bytes, func(e event) error {
		if rotate, ok := e.Event.(*replication.RotateEvent); ok {
			r.file = string(rotate.NextLogName)
		}
		return handle(e)
	})
}

// skip reports whether the dump begins with a transaction, which is then passed over.
func (r *reader) skip(gtid string) bool {
	for preamble := true; preamble; {
		if r.next(func(e event) error {
			preamble = e.Header.EventType == replication.ROTATE_EVENT || e.Header.EventType == replication.FORMAT_DESCRIPTION_EVENT
			r.skipping = gtidOf(e) == gtid
			return nil
		}) != nil {
			return false
		}
	}
	return r.skipping
}

func (r *reader) handle(ctx context.Context, e event) error {
	if gtid := gtidOf(e); gtid != "" {
		return r.begin(e, gtid)
	}
	if r.skipping && e.Header.EventType != replication.INCIDENT_EVENT {
		return nil
	}
	switch data := e.Event.(type) {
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

// gtidOf returns the GTID of an event that begins a transaction, and otherwise "".
func gtidOf(e event) string {
	switch g := e.Event.(type) {
	case *replication.GTIDEvent:
		return fmt.Sprintf("%s:%d", uuid.UUID(g.SID), g.GNO)
	case *replication.GtidTaggedLogEvent:
		return fmt.Sprintf("%s:%s:%d", uuid.UUID(g.SID), g.Tag, g.GNO)
	case *replication.MariadbGTIDEvent:
		return g.GTID.String()
	}
	return ""
}

func (r *reader) begin(e event, gtid string) error {
	if e.Header.EventType == replication.ANONYMOUS_GTID_EVENT || r.read.Update(gtid) != nil {
		return fmt.Errorf("%w: a transaction has no GTID; is gtid_mode still ON?", errUnreadable)
	}
	r.standalone, r.skipping, r.branches.open = true, false, nil
	if g, ok := e.Event.(*replication.MariadbGTIDEvent); ok {
		if r.standalone = g.IsStandalone(); g.Flags&preparedXA != 0 {
			r.branches.open = &branch{}
		}
	}
	r.mark = bookmark{r.identity, gtid, place{r.file, uint64(e.Header.LogPos - e.Header.EventSize)}}
	r.current = transaction{gtids: r.read.String(), reached: place{r.file, uint64(e.Header.LogPos)}}
	r.sink.Begin(r.current)
	return nil
}

func (r *reader) commit() {
	r.sink.Advance(position{r.server.flavor(), r.current.gtids, r.mark}.text())
}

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
