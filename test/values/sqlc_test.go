package values_test

import (
	"database/sql"
	"net/netip"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/leveecache/levee/internal/testenv"
)

// orderRow has the types that sqlc gives columns for pgx, and any for the
// expressions whose type it cannot infer.
type orderRow struct {
	ID       pgtype.UUID
	Total    pgtype.Numeric
	Placed   pgtype.Timestamptz
	Due      pgtype.Date
	Wait     pgtype.Interval
	Note     pgtype.Text
	Client   *netip.Addr
	Labels   []string
	Document []byte
	Sum      any
	Latest   any
}

// untyped has a column of each kind that a driver decodes by itself.
const untyped = `select null::int, true, 1::smallint, 2::int, 4244637855813302974, 1.5::real, 1.5::float8, '水', '\xff'::bytea,
	now(), now()::timestamp, current_date, gen_random_uuid(), '10.0.0.0/8'::cidr, '08:00:2b:01:02:03'::macaddr,
	array[1, null], '{"a": [1, null]}'::jsonb`

func connect(t *testing.T) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), postgres.Get(t).DSN())
	testenv.Check(t, err)
	t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	return conn
}

func queryOne[V any](t *testing.T, query string, scan pgx.RowToFunc[V]) V {
	rows, err := connect(t).Query(t.Context(), query)
	testenv.Check(t, err)
	row, err := pgx.CollectOneRow(rows, scan)
	testenv.Check(t, err)
	return row
}

func TestSQLCRowsComeBackEqual(t *testing.T) {
	survives(t, queryOne(t, `select gen_random_uuid(), 19.900, now(), 'infinity'::date, '1 month 2 s'::interval, null::text,
		'10.0.0.1'::inet, array['a'], '{"a": 1}'::jsonb, coalesce(sum(2.50), 0), max(now())`, pgx.RowToStructByPos[orderRow]))
}

func TestWhatDriversPutInAnAnyComesBackEqual(t *testing.T) {
	survives(t, queryOne(t, untyped, pgx.CollectableRow.Values))

	db, err := sql.Open("pgx", postgres.Get(t).DSN())
	testenv.Check(t, err)
	defer db.Close()
	var row [17]any
	var into []any
	for i := range row {
		into = append(into, &row[i])
	}
	testenv.Check(t, db.QueryRowContext(t.Context(), untyped).Scan(into...))
	survives(t, row)
}

func TestADriversOwnTypeInAnAnyIsAnErrorThatNamesTheColumn(t *testing.T) {
	type totalRow struct{ Sum any }
	mentions(t, readError(t, loading(queryOne(t, "select sum(2.50)", pgx.RowToStructByPos[totalRow]))), "totalRow.Sum", "pgtype.Numeric")
}
