package leveemysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/leveecache/levee/internal/follow"
)

// Errors that go-mysql has no names for.
const mysqlAccountLocked, mariaDBAccountLocked, tlsRequired = 3118, 4151, 3159

// A source is a database and the rules for it.
type source struct {
	address
	rules    []Rule
	compiled *follow.Rules
	log      *slog.Logger
	// lost is why the latest stream could not go on, if the next would not either.
	lost error
}

func newSource(dsn string, rules []Rule) (*source, error) {
	a, err := parseDSN(dsn)
	if err != nil {
		return nil, err
	}
	compiled, err := follow.Compile(rules)
	return &source{address: a, rules: rules, compiled: compiled, log: slog.New(slog.DiscardHandler)}, err
}

func (s *source) Database() string { return s.config.Addr + "/" + s.schema }

func (s *source) Check(ctx context.Context) error {
	steps, err := s.inspect(ctx)
	if err == nil && len(steps) > 0 {
		return &SetupError{Steps: steps}
	}
	return err
}

// inspect returns why the database cannot be followed, or what it needs first.
func (s *source) inspect(ctx context.Context) ([]Step, error) {
	db, err := s.open()
	if err != nil {
		return nil, follow.Refuse("%w", err)
	}
	defer db.Close()
	server, err := readSettings(ctx, db)
	if err != nil {
		return nil, explainLogin(err)
	}
	if err := server.refusal(); err != nil {
		return nil, err
	}
	status, err := s.tryLog(ctx, db)
	if err != nil {
		return nil, err
	}
	c, err := s.readCatalog(ctx, db, server)
	if err != nil {
		return nil, err
	}
	if err := s.checkCatalog(ctx, db, c); err != nil {
		return nil, err
	}
	for name := range c.tables {
		if !status.logs(name.schema) {
			return nil, follow.Refuse("the binary log leaves out the database %q: change binlog_do_db or binlog_ignore_db, and restart the server", name.schema)
		}
	}
	s.warn(c)
	return gtidSteps(server["gtid_mode"]), nil
}

func explainLogin(err error) error {
	switch errorCode(err) {
	case mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR, mysql.ER_HOST_NOT_PRIVILEGED,
		mysql.ER_MUST_CHANGE_PASSWORD_LOGIN, mysqlAccountLocked, mariaDBAccountLocked, tlsRequired:
		return follow.Refuse("the database refuses the login; check the user, the password, and whether it needs tls=true: %w", err)
	}
	switch {
	case errors.Is(err, driver.ErrNoTLS), errors.As(err, new(*tls.CertificateVerificationError)):
		return follow.Refuse("cannot connect with TLS: %w", err)
	case errors.Is(err, driver.ErrInvalidConn):
		return fmt.Errorf("no MySQL or MariaDB has answered at that address: %w", err)
	}
	return err
}

// tryLog makes sure that the log can be read. It asks by place, which unlike a GTID costs
// the server no search, since a whole fleet may start at once.
func (s *source) tryLog(ctx context.Context, q querier) (logStatus, error) {
	status, err := readLogStatus(ctx, q)
	if err == nil {
		var d *dump
		if d, err = s.dial(ctx); err == nil {
			defer d.close()
			err = d.peekAt(status.end)
		}
	}
	if code := errorCode(err); code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || code == mysql.ER_ACCESS_DENIED_ERROR {
		err = follow.Refuse("the user may not read the binary log; have an administrator run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s", currentUser(ctx, q))
	}
	return status, err
}
