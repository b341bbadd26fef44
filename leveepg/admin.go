package leveepg

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/leveecache/levee/internal/follow"
	"github.com/leveecache/levee/internal/tasks"
)

const (
	// An ALTER TABLE that waits for its lock holds up every query behind it. So it waits only for
	// shortLockWait, and tries again after lockPause, until patience runs out.
	shortLockWait = "250ms"
	lockPause     = time.Second
	// Other locks hold up no query. An autovacuum gives way only after a second of waiting.
	longLockWait = "5s"
	// settlePoll is how often Setup looks whether the configuration has been reloaded.
	settlePoll = 20 * time.Millisecond
)

// alterIdentity finds the table, as [identifier] quotes it.
var alterIdentity = regexp.MustCompile(`^ALTER TABLE ((?:"[^"]*"|\.)+) REPLICA IDENTITY `)

// An admin sets a database up, or undoes that. It leaves no setting or lock in a session, which
// a pooler could hand to the application next.
type admin struct {
	*database
	conn, turn *pgx.Conn
	done       []Step
}

func (d *database) administer(ctx context.Context, job func(*admin, context.Context) ([]Step, error)) ([]Step, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, named(err)
	}
	defer hangUp(conn)
	a := &admin{database: d, conn: conn}
	steps, err := job(a, ctx)
	if a.turn != nil {
		hangUp(a.turn)
	}
	return steps, named(err)
}

func (a *admin) needed(ctx context.Context) ([]Step, error) {
	c, err := a.inspect(ctx, a.conn)
	if err != nil {
		return nil, err
	}
	return c.steps()
}

// takeTurn waits for any other admin of the database. The turn is an open transaction on a
// connection of its own, and lasts until that is closed.
func (a *admin) takeTurn(ctx context.Context) (err error) {
	if a.turn, err = a.connect(ctx); err == nil {
		_, err = a.turn.Exec(ctx, fmt.Sprintf("BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(%d)", int64(xxh3.HashString(applicationName))))
	}
	return err
}

func (a *admin) setUp(ctx context.Context) ([]Step, error) {
	if steps, err := a.needed(ctx); err != nil || len(steps) == 0 {
		return nil, err
	}
	if err := a.takeTurn(ctx); err != nil {
		return nil, err
	}
	steps, err := a.needed(ctx)
	if err == nil {
		err = a.run(ctx, steps...)
	}
	for began := time.Now(); err == nil && len(steps) > 0; tasks.Sleep(ctx, settlePoll) {
		if steps, err = a.needed(ctx); len(steps) > 0 && time.Since(began) > patience {
			err = fmt.Errorf("a statement had no effect, as when the server's command line overrides it: %w", &SetupError{Steps: steps})
		}
	}
	return a.done, err
}

func (a *admin) run(ctx context.Context, steps ...Step) error {
	for i, step := range steps {
		for began := time.Now(); ; tasks.Sleep(ctx, lockPause) {
			_, err := a.conn.Exec(ctx, withLocks(step.SQL))
			if err == nil {
				break
			}
			if !hasCode(err, lockNotAvailable) || time.Since(began) > patience {
				return fmt.Errorf("%w; this has not been run:%s", err, follow.Script(steps[i:]))
			}
		}
		a.done = append(a.done, step)
	}
	return nil
}

// withLocks bounds a statement's wait for locks. A change of identity waits first for the table's
// maintenance, and only then for its queries.
func withLocks(sql string) string {
	const wait = "SET LOCAL lock_timeout = '%s'; %s"
	if strings.HasPrefix(sql, "ALTER SYSTEM ") { // which has to come alone
		return sql
	}
	if alter := alterIdentity.FindStringSubmatch(sql); alter != nil {
		sql = "LOCK TABLE ONLY " + alter[1] + " IN SHARE UPDATE EXCLUSIVE MODE; " + fmt.Sprintf(wait, shortLockWait, sql)
	}
	return fmt.Sprintf(wait, longLockWait, sql)
}

func (a *admin) remove(ctx context.Context) ([]Step, error) {
	if err := a.takeTurn(ctx); err != nil {
		return nil, err
	}
	c, err := a.awaitIdleSlot(ctx)
	if err != nil {
		return nil, err
	}
	steps, err := a.removal(ctx, c)
	if err == nil {
		err = a.run(ctx, steps...)
	}
	return a.done, err
}

// awaitIdleSlot gives the server time to notice that a follower has just stopped.
func (a *admin) awaitIdleSlot(ctx context.Context) (*catalog, error) {
	for began := time.Now(); ; tasks.Sleep(ctx, settlePoll) {
		c, err := a.inspect(ctx, a.conn)
		if err != nil || c.server.Slot == nil || !c.server.Slot.Ours || c.server.Slot.PID == 0 {
			return c, err
		}
		if time.Since(began) > time.Second {
			return nil, fmt.Errorf("a follower is using the slot %q; stop every instance of it first", a.name)
		}
	}
}

// removal drops the publication before it restores an identity, which could be none.
func (a *admin) removal(ctx context.Context, c *catalog) (steps []Step, err error) {
	if s := c.server.Slot; s != nil && s.Ours {
		steps = append(steps, Step{Why: "The slot holds back the log.", SQL: "SELECT pg_drop_replication_slot(" + literal(a.name) + ")"})
	}
	if c.publication == nil {
		return steps, nil
	}
	steps = append(steps, Step{Why: "Nothing reads the publication any more.", SQL: "DROP PUBLICATION " + identifier(a.name)})
	// A table that another publication has keeps its identity, since that one may rely on it.
	const restorable = `SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE nspname = $1 AND relname = $2 AND relreplident = 'f'
		AND ($3 = '' OR EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = $3))
		AND NOT EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = $1 AND tablename = $2 AND pubname <> $4))`
	for _, f := range c.publication.formers() {
		var restore bool
		if err := a.conn.QueryRow(ctx, restorable, f.Schema, f.Table, f.Index, a.name).Scan(&restore); err != nil {
			return nil, err
		}
		if restore {
			steps = append(steps, Step{Why: "The table had this before.", SQL: "ALTER TABLE " + identifier(f.Schema, f.Table) + " REPLICA IDENTITY " + f.clause()})
		}
	}
	return steps, nil
}

func (f former) clause() string {
	switch {
	case f.Index != "":
		return "USING INDEX " + identifier(f.Index)
	case f.Identity == noIdentity:
		return "NOTHING"
	}
	return "DEFAULT"
}
