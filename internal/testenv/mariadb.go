package testenv

import (
	"slices"
	"testing"
)

// NewMariaDB is [StartMariaDB] for a test.
func NewMariaDB(tb testing.TB, settings ...string) *MySQL {
	tb.Helper()
	m, err := StartMariaDB(settings...)
	return own(tb, m, err)
}

// StartMariaDB starts a MariaDB server that logs rows. The settings are further
// arguments of the server, such as --skip-log-bin.
func StartMariaDB(settings ...string) (*MySQL, error) {
	const install = "MariaDB (Debian: mariadb-server)"
	server, err := lookPath(install, "mariadbd", "/usr/sbin/mariadbd")
	if err != nil {
		return nil, err
	}
	installer, err := lookPath(install, "mariadb-install-db")
	if err != nil {
		return nil, err
	}
	m := &MySQL{program: server, ready: "ready for connections"}
	return m.start(
		[]string{installer, "--skip-test-db", "--auth-root-authentication-method=normal"},
		[]string{"--innodb-log-file-size=8M"},
		slices.Concat([]string{"--binlog-format=ROW"}, settings))
}
