package leveemysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leveecache/levee/internal/follow"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// setupLock keeps two instances from taking gtid_mode in opposite directions.
	setupLock = "levee setup"
	// drainTime is how long Setup waits for the transactions that began without a GTID.
	drainTime, drainPoll = time.Minute, 100 * time.Millisecond
)

// gtidModes are in the order in which MySQL must go through them.
var gtidModes = []string{"OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"}

// gtidSteps returns what takes gtid_mode from its value to ON. MariaDB has no such variable.
func gtidSteps(mode string) []Step {
	at := slices.Index(gtidModes, mode)
	if at < 0 || mode == "ON" {
		return nil
	}
	steps := []Step{{
		Why: "Only GTIDs show when a commit is visible. Run each statement on every replica too before the next. " +
			"This one fails transactions that write to both InnoDB and MyISAM.",
		SQL: "SET PERSIST enforce_gtid_consistency = ON",
	}}
	for _, next := range gtidModes[at+1 : len(gtidModes)-1] {
		steps = append(steps, Step{Why: "gtid_mode changes by one step at a time.", SQL: "SET GLOBAL gtid_mode = " + next})
	}
	return append(steps, Step{Why: "Once no server has a transaction without a GTID left to commit or apply.", SQL: "SET PERSIST gtid_mode = ON"})
}

func (s *source) setUp(ctx context.Context) ([]Step, error) {
	if steps, err := s.inspect(ctx); len(steps) == 0 {
		return nil, err
	}
	db, err := s.open()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, drainTime, errors.New("a transaction or another setup is still open after a minute; try again"))
	defer cancel()
	if err := awaitAnswer(ctx, conn, "1", "SELECT GET_LOCK(?, 0)", setupLock); err != nil {
		return nil, err
	}
	server, err := readSettings(ctx, conn)
	steps := gtidSteps(server["gtid_mode"])
	if len(steps) == 0 {
		return nil, err
	}
	if err := checkGTIDsAreHarmless(ctx, conn); err != nil {
		return nil, follow.Refuse("GTIDs were not turned on, since %w; have an administrator do it: %w", err, &SetupError{Steps: steps})
	}
	for i, step := range steps {
		if i == len(steps)-1 {
			err = awaitAnswer(ctx, conn, "0", "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
		}
		if err == nil {
			_, err = conn.ExecContext(ctx, step.SQL)
		}
		if err != nil {
			return steps[:i], fmt.Errorf("%s: %w", step.SQL, err)
		}
	}
	return steps, nil
}

// checkGTIDsAreHarmless needs an administrator's rights, without which it would see nothing.
func checkGTIDsAreHarmless(ctx context.Context, q querier) error {
	for _, check := range []struct{ query, harm string }{
		{"SELECT 1 FROM information_schema.innodb_trx WHERE FALSE UNION SELECT 1 FROM mysql.user WHERE FALSE", ""}, // PROCESS, and SELECT everywhere
		{"SHOW REPLICA STATUS", "the server is a replica"},
		{"SHOW REPLICAS", "the server has replicas"},
		{`SELECT 1 FROM information_schema.tables WHERE engine <> 'InnoDB'
			AND table_schema NOT IN ('mysql', 'performance_schema', 'information_schema', 'sys') LIMIT 1`, "the server has tables that are not InnoDB's"},
	} {
		if rows, err := queryAll(ctx, q, check.query); err != nil {
			return fmt.Errorf("the user cannot check that it is safe (%w)", err)
		} else if len(rows) > 0 {
			return errors.New(check.harm)
		}
	}
	return nil
}

// awaitAnswer repeats a query until its last column is as wanted.
func awaitAnswer(ctx context.Context, q querier, want, query string, args ...any) error {
	for {
		if row, err := queryRow(ctx, q, query, args...); ctx.Err() == nil && (err != nil || row[len(row)-1] == want) {
			return err
		}
		if !tasks.Sleep(ctx, drainPoll) {
			return context.Cause(ctx)
		}
	}
}
