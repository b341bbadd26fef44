package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// MySQL is a MySQL or MariaDB server that takes 300 connections. It has a binary
// log, an empty database named levee, and a user root without a password. It
// never syncs to disk.
type MySQL struct {
	database
	program string
	args    []string
	ready   string
}

// NewMySQL is [StartMySQL] for a test.
func NewMySQL(tb testing.TB, settings ...string) *MySQL {
	tb.Helper()
	m, err := StartMySQL(settings...)
	return own(tb, m, err)
}

// StartMySQL starts the mysqld that LEVEE_MYSQL_SERVER names, with GTIDs. It does
// not look on the PATH, where that name is often MariaDB's. The settings are
// further arguments of the server.
func StartMySQL(settings ...string) (*MySQL, error) {
	server := os.Getenv("LEVEE_MYSQL_SERVER")
	if server == "" {
		return nil, fmt.Errorf("MySQL is %w: install it, and name its mysqld in LEVEE_MYSQL_SERVER", ErrUnavailable)
	}
	m := &MySQL{program: server, ready: "ready for connections. version"}
	return m.start(
		[]string{server, "--initialize-insecure"},
		[]string{"--innodb-redo-log-capacity=32M", "--innodb-flush-method=nosync"},
		slices.Concat([]string{"--mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency"}, settings))
}

// start fills the data directory with the create command, and serves it. Both get
// the storage arguments.
func (m *MySQL) start(create, storage, settings []string) (*MySQL, error) {
	err := m.prepare()
	common := slices.Concat([]string{
		"--no-defaults", "--datadir=" + m.data(), "--tmpdir=" + m.dir, "--performance-schema=OFF",
		"--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF",
	}, storage)
	setup := filepath.Join(m.dir, "setup.sql")
	m.args = slices.Concat(common, []string{
		"--bind-address=" + loopback, "--port=" + m.port.number, "--socket=" + filepath.Join(m.dir, "mysql.sock"),
		"--init-file=" + setup, "--skip-name-resolve", "--character-set-server=utf8mb4", "--max-connections=300",
		"--log-bin=binlog", "--sync-binlog=0",
	}, settings)
	if err == nil {
		_, err = m.run(create[0], slices.Concat(common, create[1:])...)
	}
	if err == nil {
		err = os.WriteFile(setup, []byte(mysqlSetup), 0o644)
	}
	if err == nil {
		err = m.serve(m.ready, m.program, m.args...)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// mysqlSetup runs at each start.
const mysqlSetup = `SET sql_log_bin = 0;
CREATE DATABASE IF NOT EXISTS levee;
CREATE USER IF NOT EXISTS root@'` + loopback + `';
GRANT ALL ON *.* TO root@'` + loopback + `' WITH GRANT OPTION;
`

// Restart shuts the server down, and starts it again on the same port and files.
func (m *MySQL) Restart() error {
	m.process.stop(syscall.SIGTERM)
	return m.serve(m.ready, m.program, m.args...)
}

// DSN returns a data source name for go-sql-driver/mysql.
func (m *MySQL) DSN() string { return "root@tcp(" + m.Addr() + ")/levee?parseTime=true" }

// URL returns the same as a mysql:// URL.
func (m *MySQL) URL() string { return "mysql://root@" + m.Addr() + "/levee" }

// Exec runs SQL, and returns any rows one a line, with tabs between columns.
func (m *MySQL) Exec(sql string) (string, error) {
	client, err := lookPath("MariaDB's client (Debian: mariadb-client)", "mariadb")
	if err != nil {
		return "", err
	}
	return m.run(client, "--no-defaults", "--host="+loopback, "--port="+m.port.number, "--user=root",
		"--default-character-set=utf8mb4", "--batch", "--skip-column-names", "--execute="+sql, "levee")
}

// Close kills the server and removes its files.
func (m *MySQL) Close() { m.close(os.Kill) }
