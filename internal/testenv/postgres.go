package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

const postgresReady = "database system is ready to accept connections"

// Postgres is a PostgreSQL server that trusts loopback and never syncs to disk.
type Postgres struct {
	database
	bin  string
	args []string
}

// NewPostgres is [StartPostgres] for a test.
func NewPostgres(tb testing.TB, settings ...string) *Postgres {
	tb.Helper()
	p, err := StartPostgres(settings...)
	return own(tb, p, err)
}

// SharedPostgres returns a server for all tests of a package.
func SharedPostgres(settings ...string) *Shared[*Postgres] {
	return &Shared[*Postgres]{Start: func() (*Postgres, error) { return StartPostgres(settings...) }}
}

// StartPostgres starts an empty server that takes 300 connections. The settings are
// further arguments of the server. LEVEE_POSTGRES_BIN names the directory of another
// version's programs.
func StartPostgres(settings ...string) (*Postgres, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	slices.Reverse(debian)
	programs := append([]string{"initdb"}, debian...)
	if bin := os.Getenv("LEVEE_POSTGRES_BIN"); bin != "" {
		programs = []string{filepath.Join(bin, "initdb")}
	}
	initdb, err := lookPath("PostgreSQL (Debian: postgresql)", programs...)
	if err != nil {
		return nil, err
	}
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil { // the other programs lie beside the real one
		return nil, err
	}
	p := &Postgres{bin: filepath.Dir(initdb)}
	return p.start([]string{"initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"},
		postgresReady, settings...)
}

// NewReplica is startReplica for a test.
func (p *Postgres) NewReplica(tb testing.TB, lag time.Duration, settings ...string) *Postgres {
	tb.Helper()
	replica, err := p.startReplica(lag, settings)
	return own(tb, replica, err)
}

// startReplica starts a streaming replica that has what p holds now, and shows
// each later commit lag after it was made.
func (p *Postgres) startReplica(lag time.Duration, settings []string) (*Postgres, error) {
	replica := &Postgres{bin: p.bin}
	return replica.start([]string{"pg_basebackup", "--dbname=" + p.DSN(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"},
		"database system is ready to accept read", append(settings, fmt.Sprint("--recovery_min_apply_delay=", lag.Milliseconds()))...)
}

// start fills the data directory with the create command, and serves it.
func (p *Postgres) start(create []string, ready string, settings ...string) (*Postgres, error) {
	err := p.prepare()
	if err == nil {
		_, err = p.run(filepath.Join(p.bin, create[0]), append(create[1:], "--pgdata="+p.data())...)
	}
	if err == nil {
		p.args = append([]string{
			"-D", p.data(), "-h", loopback, "-p", p.port.number, "--unix_socket_directories=", "--lc_messages=C",
			"--max_connections=300", "--shared_buffers=32MB", "--fsync=off", "--full_page_writes=off",
		}, settings...)
		err = p.serve(ready, filepath.Join(p.bin, "postgres"), p.args...)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Restart shuts the server down, and starts it again on the same port and files.
func (p *Postgres) Restart() error { return p.RestartAfter("") }

// RestartAfter is Restart, and in between runs one of the server's programs, such as
// pg_resetwal, on its files.
func (p *Postgres) RestartAfter(program string, args ...string) error {
	p.process.stop(syscall.SIGINT)
	if program != "" {
		if _, err := p.run(filepath.Join(p.bin, program), append(args, p.data())...); err != nil {
			return err
		}
	}
	return p.serve(postgresReady, filepath.Join(p.bin, "postgres"), p.args...)
}

// DSN returns a URL for pgx, as the superuser.
func (p *Postgres) DSN() string {
	return "postgres://postgres@" + p.Addr() + "/postgres?sslmode=disable"
}

// Exec runs SQL, and returns any rows one a line, with | between columns.
func (p *Postgres) Exec(sql string) (string, error) {
	return p.run(filepath.Join(p.bin, "psql"), "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--dbname="+p.DSN(), "--command="+sql)
}

// Close stops the server and removes its files. SIGQUIT, unlike SIGKILL, lets
// it end its children and free its shared memory.
func (p *Postgres) Close() { p.close(syscall.SIGQUIT) }
