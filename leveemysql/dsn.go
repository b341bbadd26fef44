package leveemysql

import (
	"database/sql"
	"errors"
	"net/url"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"
)

const (
	// patience bounds connecting, and each query.
	patience = 10 * time.Second
	// A connection is replaced after connectionLife, to find an address that has come to
	// mean another server.
	connectionLife = 30 * time.Second
)

// These stand in for the parsers' errors, which can quote a password.
var (
	errBadDSN = errors.New("the database must be given as USER:PASSWORD@tcp(HOST:PORT)/DB, or as mysql://USER:PASSWORD@HOST:PORT/DB " +
		"with special characters in the password percent-encoded, and with the parameters of go-sql-driver/mysql")
	errSSL = errors.New("the database's address asks for TLS in another driver's way: use tls=true, tls=skip-verify or tls=preferred")
)

// An address says how to reach a server, and how the service reads it.
type address struct {
	config *driver.Config
	// schema is that of a table whose name has none.
	schema string
	// zone is the one in which the service's driver reads a DATETIME.
	zone *time.Location
}

func parseDSN(dsn string) (address, error) {
	given, err := parseConfig(dsn)
	// An '@' in the name of the database is the end of a password.
	if err != nil || given.Net != "tcp" && given.Net != "unix" || strings.Contains(given.DBName, "@") {
		return address{}, errBadDSN
	}
	for name := range given.Params {
		if strings.Contains(strings.ToLower(name), "ssl") {
			return address{}, errSSL
		}
	}
	// The service's session variables and timeouts are not for these connections.
	c := driver.NewConfig()
	c.Net, c.Addr, c.User, c.Passwd = given.Net, given.Addr, given.User, given.Passwd
	c.TLS, c.AllowFallbackToPlaintext = given.TLS, given.AllowFallbackToPlaintext
	c.AllowCleartextPasswords, c.ServerPubKey = given.AllowCleartextPasswords, given.ServerPubKey
	c.Timeout, c.ReadTimeout, c.WriteTimeout = patience, patience, patience
	c.Params = map[string]string{"autocommit": "1"} // in a transaction, MariaDB's snapshot would stand still
	c.InterpolateParams = true
	c.Logger = &driver.NopLogger{} // its errors are returned as well
	return address{config: c, schema: given.DBName, zone: given.Loc}, nil
}

func parseConfig(dsn string) (*driver.Config, error) {
	if !strings.HasPrefix(dsn, "mysql://") && !strings.HasPrefix(dsn, "mariadb://") {
		if dsn == "" {
			return nil, errBadDSN
		}
		return driver.ParseDSN(dsn)
	}
	u, err := url.Parse(dsn)
	if err != nil || u.Fragment != "" || strings.Contains(u.RawQuery, "@") {
		return nil, errBadDSN
	}
	// The driver takes the last slash for the start of the database's name.
	query := strings.ReplaceAll(u.RawQuery, "/", "%2F")
	config, err := driver.ParseDSN("tcp(" + u.Host + ")/" + strings.TrimPrefix(u.EscapedPath(), "/") + "?" + query)
	if err == nil {
		config.User = u.User.Username()
		config.Passwd, _ = u.User.Password()
	}
	return config, err
}

func (a address) open() (*sql.DB, error) {
	connector, err := driver.NewConnector(a.config)
	if err != nil {
		return nil, errBadDSN
	}
	db := sql.OpenDB(connector)
	db.SetConnMaxLifetime(connectionLife)
	return db, nil
}
