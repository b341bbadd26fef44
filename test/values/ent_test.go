package values_test

import (
	"context"
	"database/sql"
	"reflect"
	"testing"
	"time"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/testenv"
	"github.com/leveecache/levee/test/values/ent"
	"github.com/leveecache/levee/test/values/ent/user"
)

// userView is all that a program can learn from an entity without a query.
type userView struct {
	Text, PasswordHash string
	Settings           map[string]any
	Joined             time.Time
	ForeignKey         int64
	Selected           any
	ManagerErr         error
	ReportsErr         error
	Reports            []userView
}

func viewOf(u *ent.User) userView {
	v := userView{Text: u.String(), PasswordHash: u.PasswordHash, Settings: u.Settings, Joined: u.Joined}
	if key := reflect.ValueOf(u).Elem().FieldByName("user_reports"); !key.IsNil() {
		v.ForeignKey = key.Elem().Int()
	}
	v.Selected, _ = u.Value("report_count")
	_, v.ManagerErr = u.Edges.ManagerOrErr()
	_, v.ReportsErr = u.Edges.ReportsOrErr()
	for _, report := range u.Edges.Reports {
		v.Reports = append(v.Reports, viewOf(report))
	}
	return v
}

func TestAnEntEntityWorksWithTheLineThatNewProposes(t *testing.T) {
	db, err := sql.Open("pgx", postgres.Get(t).DSN())
	testenv.Check(t, err)
	client, ctx := ent.NewClient(ent.Driver(entsql.OpenDB(dialect.Postgres, db))), t.Context()
	defer client.Close()
	testenv.Check(t, client.Schema.Create(ctx))
	ann := client.User.Create().SetName("ann").SetPasswordHash("hash").SetJoined(noon).SetSettings(map[string]any{"seats": 3}).SaveX(ctx)
	client.User.Create().SetName("bob").SetPasswordHash("").SetJoined(noon).SetManager(ann).SaveX(ctx)

	opts := levee.Options[int, *ent.User]{TTL: time.Hour, Load: func(ctx context.Context, _ int) (*ent.User, error) {
		return client.User.Query().Where(user.ID(ann.ID)).WithReports().WithManager().
			Order(user.ByReportsCount(entsql.OrderSelectAs("report_count"))).Only(ctx)
	}}
	mentions(t, newError(t, opts),
		`Keep: []string{"UserEdges.loadedTypes", "User.user_reports", "User.selectValues"}, Omit: []string{"User.config", "User.PasswordHash"},`)
	loaded, err := opts.Load(ctx, 0)
	testenv.Check(t, err)
	want := viewOf(loaded)
	if want.Selected != int64(1) || !ent.IsNotFound(want.ManagerErr) || want.Reports[0].ForeignKey != int64(ann.ID) || !ent.IsNotLoaded(want.Reports[0].ReportsErr) {
		t.Fatalf("ent loaded %+v", want)
	}
	check := func(got *ent.User) {
		if !reflect.DeepEqual(viewOf(got), want) {
			t.Errorf("got  %+v\nwant %+v", viewOf(got), want)
		}
	}

	opts.Keep, opts.Omit = []string{"loadedTypes", "user_reports", "selectValues", "PasswordHash"}, []string{"config"}
	fromEveryTier(t, opts, check)

	opts.Keep, opts.Omit = []string{"UserEdges.loadedTypes", "User.user_reports", "User.selectValues"}, []string{"User.config", "User.PasswordHash"}
	want.PasswordHash = ""
	fromEveryTier(t, opts, check)
}
