package leveemysql

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"time"

	"github.com/leveecache/levee/internal/tasks"
)

// The pause between two looks doubles from the one to the other. A commit is as a rule
// visible within a disk's sync, but waits for as long as a semi-synchronous replica is away.
const shortestPoll, longestPoll = 100 * time.Microsecond, 20 * time.Millisecond

// A transaction is what is needed to tell when one is visible.
type transaction struct {
	// gtids are those up to and with it.
	gtids string
	// reached is a place inside it, or at its end.
	reached place
	// xid is set if it is an XA COMMIT.
	xid xid
}

// visibility waits for commits to be visible, on the server whose log is being read.
type visibility struct {
	conn      *sql.Conn
	isMariaDB bool

	mu sync.Mutex
	// visible is how far MariaDB's log is known to be visible.
	visible place
}

func (v *visibility) await(ctx context.Context, transactions ...transaction) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for pause := shortestPoll; ; pause = min(2*pause, longestPoll) {
		if visible, err := v.areVisible(ctx, transactions); visible || err != nil {
			return err
		}
		if !tasks.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

func (v *visibility) areVisible(ctx context.Context, transactions []transaction) (bool, error) {
	last := transactions[len(transactions)-1]
	if !v.isMariaDB {
		row, err := queryRow(ctx, v.conn, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 1)", last.gtids)
		return err == nil && row[0] == "0", err
	}
	if v.visible.compare(last.reached) < 0 {
		if err := v.readSnapshot(ctx); err != nil || v.visible.compare(last.reached) < 0 {
			return false, err
		}
	}
	// MariaDB's snapshot passes an XA COMMIT before the engine has it.
	if !slices.ContainsFunc(transactions, func(t transaction) bool { return t.xid != "" }) {
		return true, nil
	}
	prepared, err := preparedXIDs(ctx, v.conn)
	return err == nil && !slices.ContainsFunc(transactions, func(t transaction) bool { return prepared[t.xid] }), err
}

// readSnapshot moves visible to where MariaDB says that a snapshot would begin.
func (v *visibility) readSnapshot(ctx context.Context) error {
	status, err := queryNamed(ctx, v.conn, `SHOW STATUS LIKE 'binlog_snapshot%'`)
	if err != nil {
		return err
	}
	snapshot, err := parsePlace(status["Binlog_snapshot_file"], status["Binlog_snapshot_position"])
	if err != nil {
		return err
	}
	if snapshot.file != v.visible.file {
		events, err := queryAll(ctx, v.conn, "SHOW BINLOG EVENTS IN ? LIMIT 32", snapshot.file)
		if err != nil || !showsEarlierFilesCommitted(events, snapshot) {
			return err
		}
	}
	v.visible = snapshot
	return nil
}

// showsEarlierFilesCommitted takes the first events of the snapshot's file. The commit that
// fills a file moves the snapshot to the next before it is visible itself. It is visible once
// the snapshot has passed a later transaction, or a checkpoint that needs no earlier file.
func showsEarlierFilesCommitted(events [][]string, snapshot place) bool {
	return slices.ContainsFunc(events, func(e []string) bool {
		at, err := parsePlace(e[0], e[1])
		kind, info := e[2], e[5]
		return err == nil && at.offset < snapshot.offset && (kind == "Gtid" || kind == "Binlog_checkpoint" && info == snapshot.file)
	})
}
