// Package keys_test tries levee with the keys of real frameworks and drivers.
package keys_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// servers are a Redis, and a PostgreSQL that says how it prints each key.
type servers struct {
	*testing.T
	redis *testenv.Redis
	db    *pgx.Conn
}

func start(t *testing.T) servers {
	t.Parallel()
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	db, err := pgx.Connect(t.Context(), testenv.NewPostgres(t).DSN())
	testenv.Check(t, err)
	t.Cleanup(func() { db.Close(context.Background()) })
	return servers{t, redis, db}
}

// isStoredAsPrinted checks that a key's entry is under the text that the
// database gives a value, as a column of the named type.
func isStoredAsPrinted[K comparable, V any](s servers, key K, column string, value V) {
	s.Helper()
	var text string
	testenv.Check(s, s.db.QueryRow(s.Context(), "SELECT $1::"+column+"::text", value).Scan(&text))
	fleet := fleettest.New(s, s.redis.URL(), levee.ClientOptions{})
	c := fleettest.Caches(fleet, 1, levee.Options[K, bool]{Load: func(context.Context, K) (bool, error) { return true, nil }})[0]
	testenv.Check(s, c.Set(s.Context(), key, true))
	stored, err := s.redis.List("KEYS", fleet.Options.Prefix+":row:*")
	if want := fleet.Options.Prefix + ":row:" + text; err != nil || len(stored) != 1 || stored[0] != want {
		s.Errorf("a %T is stored under %q, %v; want %q", key, stored, err, want)
	}
}

func TestAnIDIsStoredUnderTheTextThatTheDatabasePrints(t *testing.T) {
	type (
		userID  pgtype.UUID
		orderID uuid.UUID
		shopID  struct{ pgtype.UUID }
		itemID  pgtype.Int8
	)
	s, id := start(t), uuid.MustParse("0b1e6f2a-9c3d-4e5f-8a7b-000102030405")
	native := pgtype.UUID{Bytes: id, Valid: true}
	isStoredAsPrinted(s, native, "uuid", native)
	isStoredAsPrinted(s, userID(native), "uuid", native)
	isStoredAsPrinted(s, shopID{native}, "uuid", native)
	isStoredAsPrinted(s, id, "uuid", native)
	isStoredAsPrinted(s, orderID(id), "uuid", native)
	isStoredAsPrinted(s, uuid.NullUUID{UUID: id, Valid: true}, "uuid", native)
	isStoredAsPrinted(s, sql.Null[orderID]{V: orderID(id), Valid: true}, "uuid", native)
	isStoredAsPrinted(s, pgtype.Int4{Int32: -7, Valid: true}, "int4", -7)
	isStoredAsPrinted(s, itemID{Int64: 1 << 40, Valid: true}, "int8", 1<<40)
	isStoredAsPrinted(s, sql.NullInt64{Int64: 42, Valid: true}, "int8", 42)
	isStoredAsPrinted(s, pgtype.Text{String: "eu:50%", Valid: true}, "text", "eu:50%")

	// In UTC, this is still the day before.
	day := pgtype.Date{Time: time.Date(2030, 5, 1, 0, 0, 0, 0, time.FixedZone("JST", 9*3600)), Valid: true}
	isStoredAsPrinted(s, day, "date", day)
}

func TestSlugsThatPostgreSQLRefusesLockOutNoValidOne(t *testing.T) {
	s := start(t)
	c := fleettest.Caches(fleettest.New(t, s.redis.URL(), levee.ClientOptions{}), 1, levee.Options[string, string]{
		Load: func(ctx context.Context, slug string) (name string, err error) {
			err = s.db.QueryRow(ctx, "SELECT $1::text", slug).Scan(&name)
			return name, err
		},
	})[0]
	for i := range 400 {
		slug := uuid.NewString()
		if i%20 == 19 {
			if name, err := c.Get(t.Context(), slug); name != slug {
				t.Errorf("a valid slug gave %q, %v", name, err)
			}
		} else if _, err := c.Get(t.Context(), slug+"\xff"); err == nil || errors.Is(err, levee.ErrOverloaded) {
			t.Fatalf("a malformed slug gave %v, want the database's error", err)
		}
	}
}
