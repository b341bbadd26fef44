package origin

import (
	"database/sql"
	"errors"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver
)

// The kinds of database.
const (
	PostgreSQL = "PostgreSQL"
	MySQL      = "MySQL"
	SQLite     = "SQLite"
)

// errBadDSN stands in for the parsers' errors, which can quote a password.
var errBadDSN = errors.New("the address must be postgres://USER:PASSWORD@HOST/DB, mysql://USER:PASSWORD@HOST/DB or sqlite:PATH, " +
	"with special characters in the password percent-encoded")

func open(dsn string) (db *sql.DB, kind string, err error) {
	switch scheme, rest, _ := strings.Cut(dsn, ":"); scheme {
	case "postgres", "postgresql":
		db, err = openPostgres(dsn)
		return db, PostgreSQL, err
	case "mysql":
		db, err = openMySQL(dsn)
		return db, MySQL, err
	case "sqlite":
		if path := strings.TrimPrefix(rest, "//"); path != "" {
			db, err = sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(10000)")
			return db, SQLite, err
		}
	}
	return nil, "", errBadDSN
}

func openPostgres(dsn string) (*sql.DB, error) {
	_, ok := parseURL(dsn)
	config, err := pgx.ParseConfig(dsn)
	if !ok || err != nil {
		return nil, errBadDSN
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // no statement is used twice
	return stdlib.OpenDB(*config), nil
}

func openMySQL(dsn string) (*sql.DB, error) {
	u, ok := parseURL(dsn)
	if !ok {
		return nil, errBadDSN
	}
	config, err := mysql.ParseDSN("tcp(" + u.Host + ")/" + strings.TrimPrefix(u.EscapedPath(), "/") + "?" + u.RawQuery)
	if err != nil {
		return nil, errBadDSN
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.Logger = &mysql.NopLogger{} // its errors are returned as well
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, errBadDSN
	}
	return sql.OpenDB(connector), nil
}

// parseURL refuses an '@' past the host: it is the end of a password that was
// not encoded, and a driver would quote that as the name of a database.
func parseURL(dsn string) (*url.URL, bool) {
	u, err := url.Parse(dsn)
	return u, err == nil && u.Opaque == "" && u.Fragment == "" && !strings.Contains(u.EscapedPath()+u.RawQuery, "@")
}
