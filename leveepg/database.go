package leveepg

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/leveecache/levee/internal/follow"
)

const (
	// patience bounds a connection attempt, and a query that takes no time.
	patience = 10 * time.Second
	// applicationName is that of every connection. The DSN's could be a synchronous standby's.
	applicationName = "levee-follow"
)

// The SQLSTATEs that are told apart.
const (
	invalidAuthorization  = "28000"
	invalidPassword       = "28P01"
	unknownDatabase       = "3D000"
	insufficientPrivilege = "42501"
	unknownParameter      = "42704"
	lockNotAvailable      = "55P03"
)

// errBadDSN says no more, since pgx cannot be sure to mask the password of a DSN that
// it cannot parse.
var errBadDSN = errors.New("the DSN is not valid, or names a file that cannot be read; it should be like " +
	"postgres://user:password@host:5432/database, with any of @ / ? # % in the password percent-encoded")

// errEmptySetting is for "dbname= password=x", where the password becomes the database's name.
var errEmptySetting = errors.New("the DSN's setting before the password has no value; give it one, or leave it out")

// A database is the [follow.Source].
type database struct {
	config *pgx.ConnConfig
	// name is that of the publication and of the slot.
	name  string
	rules *follow.Rules
	// temporary says that the instance has no Redis. Its caches end with it, and so can its slot.
	temporary bool
}

func newDatabase(dsn string, opts Options) (*database, error) {
	name, err := follow.NameOf(opts)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(dsn) == "" {
		return nil, errors.New("the DSN is empty")
	}
	pool, err := pgxpool.ParseConfig(dsn) // a service's DSN may have the settings of its pool
	if err != nil {
		return nil, errBadDSN
	}
	config := pool.ConnConfig
	if strings.Contains(config.Host+config.Database, "@") { // the rest of a password
		return nil, errBadDSN
	}
	if strings.Contains(config.Host+config.User+config.Database, "password=") {
		return nil, errEmptySetting
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, patience)
	config.RuntimeParams["application_name"] = applicationName
	delete(config.RuntimeParams, "replication")
	return &database{config: config, name: name, rules: &follow.Rules{}}, nil
}

// Database implements [follow.Source].
func (d *database) Database() string {
	return "postgres://" + net.JoinHostPort(d.config.Host, strconv.Itoa(int(d.config.Port))) + "/" + cmp.Or(d.config.Database, d.config.User)
}

func (d *database) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, d.config)
	if hasCode(err, invalidAuthorization, invalidPassword, unknownDatabase, insufficientPrivilege, unknownParameter) {
		return nil, follow.Refuse("%w", err)
	}
	return conn, err
}

// Check implements [follow.Source]. It opens no replication connection, of which a server has
// too few for a fleet.
func (d *database) Check(ctx context.Context) error {
	conn, err := d.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	c, err := d.inspect(ctx, conn)
	if err != nil {
		return err
	}
	return errors.Join(c.server.checkFollower(d.temporary), c.faults())
}

func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
}

func hasCode(err error, codes ...string) bool {
	pg, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, pg.Code)
}

func identifier(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// literal does not depend on standard_conforming_strings.
func literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}
