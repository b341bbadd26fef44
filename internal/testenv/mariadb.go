package testenv

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// MariaDB is a MariaDB server with an empty database named levee, and no
// access control.
type MariaDB struct{ database }

// NewMariaDB is startMariaDB for a test.
func NewMariaDB(tb testing.TB) *MariaDB {
	tb.Helper()
	m, err := startMariaDB()
	return own(tb, m, err)
}

// startMariaDB starts a server that takes 300 connections.
func startMariaDB() (*MariaDB, error) {
	m := &MariaDB{}
	if err := m.start(); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *MariaDB) start() error {
	const install = "MariaDB (Debian: mariadb-server)"
	server, err := lookPath(install, "mariadbd", "/usr/sbin/mariadbd")
	if err != nil {
		return err
	}
	installer, err := lookPath(install, "mariadb-install-db")
	if err != nil {
		return err
	}
	if err := m.prepare(); err != nil {
		return err
	}
	common := []string{
		"--no-defaults", "--datadir=" + m.data(), "--tmpdir=" + m.dir, "--skip-name-resolve",
		"--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0",
	}
	if _, err := m.run(installer, slices.Concat(common, []string{"--skip-test-db"})...); err != nil {
		return err
	}
	setup := filepath.Join(m.dir, "setup.sql")
	if err := os.WriteFile(setup, []byte("CREATE DATABASE levee;\n"), 0o644); err != nil {
		return err
	}
	return m.serve("ready for connections", server, append(common,
		"--bind-address="+loopback, "--port="+m.port.number, "--socket="+filepath.Join(m.dir, "mariadb.sock"),
		"--skip-grant-tables", "--init-file="+setup, "--character-set-server=utf8mb4", "--max-connections=300")...)
}

// DSN returns a data source name for go-sql-driver/mysql.
func (m *MariaDB) DSN() string { return "root@tcp(" + m.Addr() + ")/levee?parseTime=true" }

// URL returns the same as a mysql:// URL.
func (m *MariaDB) URL() string { return "mysql://root@" + m.Addr() + "/levee" }

// Exec runs SQL, and returns any rows one a line, with tabs between columns.
func (m *MariaDB) Exec(sql string) (string, error) {
	client, err := lookPath("MariaDB's client (Debian: mariadb-client)", "mariadb")
	if err != nil {
		return "", err
	}
	return m.run(client, "--no-defaults", "--host="+loopback, "--port="+m.port.number, "--user=root",
		"--batch", "--skip-column-names", "--execute="+sql, "levee")
}

// Close kills the server and removes its files.
func (m *MariaDB) Close() { m.close(os.Kill) }
