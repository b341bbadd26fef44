package leveepg

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leveecache/levee/internal/tasks"
)

// A commit is usually visible within microseconds, but not before a synchronous standby
// has answered. So the pause between looks grows with the wait, up to longestPoll.
const longestPoll = 50 * time.Millisecond

// An xid identifies a transaction. The log has only the low 32 bits, and a snapshot has 64.
type xid uint32

func (x xid) precedes(y xid) bool { return int32(x-y) < 0 }

// A snapshot says which transactions have ended.
type snapshot struct {
	xmin, xmax xid
	running    []xid
}

// parseSnapshot reads a text such as "10:20:10,14".
func parseSnapshot(text string) (snapshot, error) {
	var all []xid
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		full, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return snapshot{}, err
		}
		all = append(all, xid(full))
	}
	if len(all) < 2 {
		return snapshot{}, fmt.Errorf("%q is no snapshot", text)
	}
	return snapshot{all[0], all[1], all[2:]}, nil
}

func (s *snapshot) shows(x xid) bool { return x.precedes(s.xmax) && !slices.Contains(s.running, x) }

// visibility asks the database what a new query would see.
type visibility struct{ conn *pgx.Conn }

func (v visibility) await(ctx context.Context, transactions []xid) error {
	return v.poll(ctx, func(s *snapshot) bool {
		return !slices.ContainsFunc(transactions, func(x xid) bool { return !s.shows(x) })
	})
}

// awaitAll waits for every transaction that has written anything by now.
func (v visibility) awaitAll(ctx context.Context) error {
	var next int64
	if err := v.conn.QueryRow(ctx, "SELECT pg_current_xact_id()::text::bigint").Scan(&next); err != nil {
		return err
	}
	return v.poll(ctx, func(s *snapshot) bool { return xid(next).precedes(s.xmin) })
}

func (v visibility) poll(ctx context.Context, done func(*snapshot) bool) error {
	for began := time.Now(); ; tasks.Sleep(ctx, min(time.Since(began)/4, longestPoll)) {
		s, err := v.snapshot(ctx)
		if err != nil {
			return fmt.Errorf("waiting for a commit to be visible: %w", err)
		}
		if done(&s) {
			return nil
		}
	}
}

func (v visibility) snapshot(ctx context.Context) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var text string
	if err := v.conn.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&text); err != nil {
		return snapshot{}, err
	}
	return parseSnapshot(text)
}
