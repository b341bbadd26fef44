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
	"testing/synctest"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/leveetest"
)

type person struct {
	ID     int64
	Email  string
	Roles  []string
	Secret string
}

// people is a table whose addresses ignore case, with a cache and an index.
type people struct {
	t       *testing.T
	rows    sync.Map // int64 to string, the address
	queries atomic.Int64
	delay   time.Duration // after a query has read its row
	byID    *levee.Cache[int64, *person]
	byEmail *levee.Index[string, int64, *person]
}

func personKeys(p *person) (string, int64) { return p.Email, p.ID }

func newPeople(t *testing.T, client *levee.Client) *people {
	ps := &people{t: t}
	ps.rows.Store(int64(1), "ann@example.com")
	ps.byID = fleettest.Cache(t, client, "person", levee.Options[int64, *person]{
		NotFoundError: sql.ErrNoRows, Omit: []string{"Secret"},
		Load: func(_ context.Context, id int64) (*person, error) {
			return ps.find(func(p *person) bool { return p.ID == id }), nil
		},
	})
	var err error
	ps.byEmail, err = levee.NewIndex(ps.byID, "person-by-email", levee.IndexOptions[string, int64, *person]{Load: ps.withEmail, Keys: personKeys})
	testenv.Check(t, err)
	return ps
}

func (ps *people) withEmail(_ context.Context, email string) (*person, error) {
	return ps.find(func(p *person) bool { return strings.EqualFold(p.Email, email) }), nil
}

func (ps *people) find(matches func(*person) bool) (found *person) {
	ps.queries.Add(1)
	for id, email := range ps.rows.Range {
		if p := (&person{id.(int64), email.(string), []string{"reader"}, "hunter2"}); matches(p) {
			found = p
		}
	}
	time.Sleep(ps.delay)
	return found
}

func (ps *people) write(ctx context.Context, id int64, email string) {
	ps.rows.Store(id, email)
	testenv.Check(ps.t, ps.byID.Invalidate(ctx, id))
}

// finds looks an address up, and expects an owner, or with zero none, and so many queries.
func (ps *people) finds(ctx context.Context, email string, owner, queries int64) {
	ps.t.Helper()
	before := ps.queries.Load()
	p, err := ps.byEmail.Get(ctx, email)
	switch {
	case owner == 0:
		equal(ps.t, fmt.Sprintf("the error for %s, with %+v", email, p), err, sql.ErrNoRows)
	case err != nil || p.ID != owner || p.Secret != "" || p.Roles[0] != "reader":
		ps.t.Fatalf("%s: got %+v, %v; want row %d", email, p, err, owner)
	default:
		p.Roles[0] = "changed by a caller"
	}
	equal(ps.t, "queries for "+email, ps.queries.Load()-before, queries)
}

func TestAnIndexFollowsItsRows(t *testing.T) {
	sites.Everywhere(t, func(t *testing.T, site fleettest.Site) {
		ps, ctx := newPeople(t, site.Fleet(t).Client()), t.Context()
		ps.finds(ctx, "ANN@example.com", 1, 1)
		_, err := ps.byID.GetCached(ctx, 1)
		equal(t, "the row after a cold lookup", err, levee.ErrNotCached)
		testenv.Check(t, ps.byEmail.Invalidate(ctx, "ANN@example.com"))
		ps.finds(ctx, "Ann@example.com", 1, 1)
		ps.finds(ctx, "Ann@example.com", 1, 1) // the row, by its id
		ps.finds(ctx, "Ann@example.com", 1, 0)

		ps.write(ctx, 1, "ann@example.org")
		ps.write(ctx, 2, "ann@example.com")
		ps.finds(ctx, "Ann@example.com", 2, 2)
		ps.rows.Delete(int64(2))
		testenv.Check(t, ps.byID.Invalidate(ctx, 2))
		ps.finds(ctx, "Ann@example.com", 0, 2)

		ps.write(ctx, 3, "ann@example.com")
		ps.finds(ctx, "Ann@example.com", 0, 0)
		testenv.Check(t, ps.byEmail.Invalidate(ctx, "Ann@example.com"))
		ps.finds(ctx, "Ann@example.com", 3, 1)
	})
}

func TestAnIndexFollowsTheClearAndBypassOfItsRowsAndADefer(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		ps, ctx := newPeople(t, client.Client), t.Context()
		ps.finds(ctx, "bob@example.com", 0, 1)
		ps.rows.Store(int64(2), "bob@example.com")
		client.SetBypass(true, "person")
		ps.finds(ctx, "bob@example.com", 2, 1)
		ps.finds(ctx, "bob@example.com", 2, 1)
		client.SetBypass(false, "person")
		ps.finds(ctx, "bob@example.com", 0, 0)
		testenv.Check(t, ps.byID.Clear(ctx))
		ps.finds(ctx, "bob@example.com", 2, 1)
		ps.finds(ctx, "bob@example.com", 2, 1)
		ps.finds(ctx, "cy@example.com", 0, 1)

		tx, flush := client.Defer(ctx)
		ps.write(tx, 2, "cy@example.com")
		testenv.Check(t, ps.byEmail.Invalidate(tx, "cy@example.com"))
		ps.finds(tx, "cy@example.com", 2, 1)
		ps.finds(ctx, "cy@example.com", 0, 0)
		ps.finds(tx, "bob@example.com", 0, 2)
		testenv.Check(t, flush())
		ps.finds(ctx, "cy@example.com", 2, 1)
	})
}

func TestALookupThatJoinsALoadAfterAWriteDoesNotGetItsRow(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		ps, ctx := newPeople(t, client.Client), t.Context()
		ps.delay = time.Second
		go func() { _, _ = ps.byEmail.Get(ctx, "ann@example.com") }()
		synctest.Wait()
		ps.write(ctx, 1, "ann@example.org")
		ps.finds(ctx, "ann@example.com", 0, 2)
	})
}

func TestAnIndexRepairsARowThatChangedWithoutAWrite(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		ps, ctx := newPeople(t, client.Client), t.Context()
		_, err := ps.byID.Get(ctx, 1)
		testenv.Check(t, err)
		ps.rows.Store(int64(1), "ann@example.org")
		for _, queries := range []int64{1, 1, 1, 0} {
			ps.finds(ctx, "ann@example.org", 1, queries)
		}
	})
}

func TestAnIndexStoresAPrimaryKeyWithUnexportedFields(t *testing.T) {
	type key struct {
		tenant string
		id     int64
	}
	fleet := sites.Standalone(t).Fleet(t)
	for _, source := range []string{"the loader", "Redis"} {
		rows := fleettest.Cache(t, fleet.Client(), "row", levee.Options[key, string]{
			Local: levee.LocalOptions{MaxBytes: levee.Off},
			Load:  func(_ context.Context, k key) (string, error) { return fmt.Sprint(k.tenant, k.id), nil },
		})
		index, err := levee.NewIndex(rows, "index", levee.IndexOptions[string, key, string]{
			Load: func(_ context.Context, name string) (string, error) {
				if source == "Redis" {
					return "", errors.New("loaded again")
				}
				return name, nil
			},
			Keys: func(name string) (string, key) { return name, key{"acme", 7} },
		})
		testenv.Check(t, err)
		got, err := index.Get(t.Context(), "acme7")
		equal(t, fmt.Sprint("from ", source, err), got, "acme7")
	}
}

func TestAnIndexSaysWhatIsWrongWithIt(t *testing.T) {
	inBubble(t, levee.ClientOptions{}, func(t *testing.T, client *leveetest.Client) {
		type indexOptions = levee.IndexOptions[string, int64, *person]
		ps := newPeople(t, client.Client)
		says := func(err error, want string) {
			t.Helper()
			equal(t, fmt.Sprintf("%v says %q", err, want), strings.Contains(fmt.Sprint(err), want), true)
		}
		_, err := levee.NewIndex(ps.byID, "x", indexOptions{Load: ps.withEmail})
		says(err, "Keys are required")
		_, err = levee.NewIndex(nil, "x", indexOptions{Load: ps.withEmail, Keys: personKeys})
		says(err, "rows, Load")
		_, err = levee.NewIndex(ps.byID, "person", indexOptions{Load: ps.withEmail, Keys: personKeys})
		says(err, "already has a cache")
		bySecret, err := levee.NewIndex(ps.byID, "x", indexOptions{Load: ps.withEmail, Keys: func(p *person) (string, int64) { return p.Secret, p.ID }})
		testenv.Check(t, err)
		_, err = bySecret.Get(t.Context(), "ann@example.com")
		says(err, "a field that is not cached")
		_, err = ps.byEmail.Get(t.Context(), strings.Repeat("a", 2000))
		says(err, levee.ErrInvalidKey.Error())
	})
}
