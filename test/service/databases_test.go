package service_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// An account's Version is the round that wrote it.
type account struct {
	ID      int64
	Email   string
	Version int64
}

type accountCaches struct {
	client  *levee.Client
	byID    *levee.Cache[int64, account]
	byEmail *levee.Index[string, int64, account]
}

func (c accountCaches) changed(ctx context.Context, a account) error {
	return errors.Join(c.byID.Set(ctx, a.ID, a), c.byEmail.Invalidate(ctx, a.Email))
}

// A bank is a service's data layer. It has accounts 1 and 2.
type bank struct {
	notFound  error
	byID      func(context.Context, int64) (account, error)
	byEmail   func(context.Context, string) (account, error)
	spellings []func(string) string // that the database takes for one address
	// transact saves the accounts, tells the caches, and commits unless beforeCommit fails.
	transact func(ctx context.Context, c accountCaches, accounts []account, beforeCommit func() error) error
}

func (b bank) caches(t *testing.T, client *levee.Client, local levee.LocalOptions) accountCaches {
	byID := fleettest.Cache(t, client, "account", levee.Options[int64, account]{
		Load: b.byID, NotFoundError: b.notFound, Local: local, KeyLoadsPerSecond: levee.Off,
	})
	byEmail, err := levee.NewIndex(byID, "account-by-email", levee.IndexOptions[string, int64, account]{
		Load: b.byEmail, Keys: func(a account) (string, int64) { return a.Email, a.ID },
	})
	testenv.Check(t, err)
	return accountCaches{client, byID, byEmail}
}

const sharedAddress = "desk@example.com"

func addressOf(round int64) string { return fmt.Sprintf("user%d@example.com", round) }

// check reads what the rounds up to the settled one have written. Every third round is
// rolled back. The others hand sharedAddress on, and retire the address of the one before.
func (b bank) check(ctx context.Context, c accountCaches, settled int64) error {
	for id := int64(1); id <= 2; id++ {
		if a, err := c.byID.Get(ctx, id); err != nil || a.Version < settled || a.Version%3 == 0 {
			return errors.Join(fmt.Errorf("after round %d, account %d is %+v", settled, id, a), err)
		}
	}
	for _, spell := range b.spellings {
		if a, err := c.byEmail.Get(ctx, spell(sharedAddress)); err != nil || a.Email != sharedAddress || a.Version < settled || a.Version%3 == 0 {
			return errors.Join(fmt.Errorf("after round %d, %s finds %+v", settled, spell(sharedAddress), a), err)
		}
		_, _ = c.byEmail.Get(ctx, spell(addressOf(settled)))                              // which is to be retired
		if a, err := c.byEmail.Get(ctx, spell(addressOf(settled-1))); err != b.notFound { //nolint:errorlint // it is exactly that
			return errors.Join(fmt.Errorf("after round %d, a retired address finds %+v", settled, a), err)
		}
	}
	return nil
}

// handOver runs transactions under readers in three instances: the writer, one with no
// local tier, and one that follows by messages.
func (b bank) handOver(t *testing.T) {
	const rounds = 30
	fleet, ctx := sites.Standalone(t).Fleet(t), t.Context()
	writer, follower := b.caches(t, fleet.Client(), levee.LocalOptions{}), b.caches(t, fleet.Client(), levee.LocalOptions{MaxAge: time.Hour})
	strict := b.caches(t, fleet.Client(), levee.LocalOptions{MaxBytes: levee.Off})
	var (
		settled atomic.Int64
		stop    atomic.Bool
		readers sync.WaitGroup
	)
	settled.Store(1)
	defer readers.Wait()
	defer stop.Store(true)
	for _, c := range []accountCaches{writer, writer, writer, strict, strict, follower} {
		readers.Go(func() {
			for start := time.Now(); !stop.Load() && time.Since(start) < time.Minute; time.Sleep(time.Millisecond) {
				if err := b.check(ctx, c, settled.Load()); err != nil && c != follower {
					t.Error(err)
					return
				}
			}
		})
	}

	errRollBack, owner := errors.New("roll back"), int64(1)
	for round := int64(2); round <= rounds; round++ {
		tx, flush := writer.client.Defer(ctx)
		err := b.transact(tx, writer, []account{{owner, addressOf(round), round}, {3 - owner, sharedAddress, round}}, func() error {
			// Had the writes gone out, this would cache the old rows again.
			if err := b.check(ctx, writer, settled.Load()); err != nil || round%3 != 0 {
				return err
			}
			return errRollBack
		})
		if testenv.Check(t, flush()); !errors.Is(err, errRollBack) {
			testenv.Check(t, err)
			owner = 3 - owner
			settled.Store(round)
		}
		testenv.Check(t, errors.Join(b.check(ctx, writer, settled.Load()), b.check(ctx, strict, settled.Load())))
		fleettest.Eventually(t, "the third instance follows", func() bool { return b.check(ctx, follower, settled.Load()) == nil })
	}
}

var accountsTable = []string{
	"CREATE TABLE accounts (id BIGINT PRIMARY KEY, email VARCHAR(100) %s NOT NULL UNIQUE, version BIGINT NOT NULL)",
	"INSERT INTO accounts VALUES (1, '" + sharedAddress + "', 1), (2, '" + addressOf(1) + "', 1)",
}

func createAccounts(t *testing.T, db *sql.DB, collation string) {
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(16)
	for _, statement := range []string{fmt.Sprintf(accountsTable[0], collation), accountsTable[1]} {
		_, err := db.ExecContext(t.Context(), statement)
		testenv.Check(t, err)
	}
}

type cachesKey struct{}

// AfterSave is a GORM hook, which runs before the commit.
func (a *account) AfterSave(tx *gorm.DB) error {
	ctx := tx.Statement.Context
	return ctx.Value(cachesKey{}).(accountCaches).changed(ctx, *a)
}

func TestOnPostgreSQLWithGORMHooksNoOldRowOrFormerOwnerIsServed(t *testing.T) {
	t.Parallel()
	db, err := gorm.Open(postgres.Open(testenv.NewPostgres(t).DSN()), &gorm.Config{Logger: logger.Discard})
	testenv.Check(t, err)
	pool, err := db.DB()
	testenv.Check(t, err)
	createAccounts(t, pool, "")
	take := func(ctx context.Context, where account) (a account, err error) {
		err = db.WithContext(ctx).Where(&where).Take(&a).Error
		return a, err
	}
	bank{
		notFound:  gorm.ErrRecordNotFound,
		byID:      func(ctx context.Context, id int64) (account, error) { return take(ctx, account{ID: id}) },
		byEmail:   func(ctx context.Context, email string) (account, error) { return take(ctx, account{Email: email}) },
		spellings: []func(string) string{strings.ToLower},
		transact: func(ctx context.Context, c accountCaches, accounts []account, beforeCommit func() error) error {
			return db.WithContext(context.WithValue(ctx, cachesKey{}, c)).Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Save(&accounts[0]).Error, tx.Save(&accounts[1]).Error, beforeCommit())
			})
		},
	}.handOver(t)
}

func TestOnMariaDBNoSpellingOfAnAddressFindsItsFormerOwner(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("mysql", testenv.NewMariaDB(t).DSN())
	testenv.Check(t, err)
	createAccounts(t, db, "COLLATE utf8mb4_general_ci")
	scan := func(row *sql.Row) (a account, err error) {
		err = row.Scan(&a.ID, &a.Email, &a.Version)
		return a, err
	}
	bank{
		notFound: sql.ErrNoRows,
		byID: func(ctx context.Context, id int64) (account, error) {
			return scan(db.QueryRowContext(ctx, "SELECT * FROM accounts WHERE id = ?", id))
		},
		byEmail: func(ctx context.Context, email string) (account, error) {
			return scan(db.QueryRowContext(ctx, "SELECT * FROM accounts WHERE email = ?", email))
		},
		spellings: []func(string) string{strings.ToLower, strings.ToUpper, func(s string) string { return strings.ReplaceAll(s, "e", "é") + " " }},
		transact: func(ctx context.Context, c accountCaches, accounts []account, beforeCommit func() error) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
			for _, a := range accounts {
				_, err := tx.ExecContext(ctx, "UPDATE accounts SET email = ?, version = ? WHERE id = ?", a.Email, a.Version, a.ID)
				if err := errors.Join(err, c.changed(ctx, a)); err != nil {
					return err
				}
			}
			if err := beforeCommit(); err != nil {
				return err
			}
			return tx.Commit()
		},
	}.handOver(t)
}
